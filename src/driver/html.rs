//! Parses an HTML page as a browser does, and selects in it, within limits on time and memory.
//!
//! By the standard, each tag looks through all open elements, and each paragraph opens every unclosed `<b>` again.
//! So a small page can take quadratic time and memory.

use super::interface::Failure;
use super::limits::CpuLimit;
use crate::humanize;
use crate::record::Cause;
use html5ever::TokenizerResult;
use html5ever::tokenizer::{BufferQueue, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts};
use html5ever::tree_builder::{TreeBuilder, TreeSink};
use scraper::selector::{Parser, Simple};
use scraper::{ElementRef, Html, HtmlTreeSink};
use selectors::matching::{self, MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags};
use selectors::parser::{ParseRelative, SelectorList};
use std::cell::{Cell, OnceCell};

/// Twice what browsers keep.
const MAX_DEPTH: usize = 1024;
/// Elements, attributes, texts and comments.
const MAX_PARTS: usize = 1_000_000;
/// What the parser may add to a page of any size, such as `<html>` and `<tbody>`.
const IMPLIED_PARTS: usize = 10_000;
const BYTES_BETWEEN_CHECKS: usize = 4096;
const NODES_BETWEEN_CHECKS: usize = 64;

type NodeId = <HtmlTreeSink as TreeSink>::Handle;

/// A CSS selector.
#[derive(Clone, Debug)]
pub(crate) struct Selector(SelectorList<Simple>);

impl Selector {
    pub fn parse(text: &str) -> Option<Self> {
        SelectorList::parse(&Parser, &mut cssparser::Parser::new(text), ParseRelative::No).ok().map(Self)
    }
}

pub(crate) struct ParsedHtml(Html);

impl ParsedHtml {
    /// The failure's detail says which limit the page is past.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        Self::parse_within(text, CpuLimit::default())
    }

    fn parse_within(text: &str, mut cpu: CpuLimit) -> Result<Self, Failure> {
        let builder = LimitedBuilder {
            builder: TreeBuilder::new(HtmlTreeSink::new(Html::new_document()), Default::default()),
            page_bytes: text.len(),
            nodes: Cell::new(0),
            parts: Cell::new(0),
            refusal: OnceCell::new(),
        };
        // The tokenizer would look for a byte order mark at the start of every piece.
        let tokenizer = Tokenizer::new(builder, TokenizerOpts { discard_bom: false, ..Default::default() });
        let mut rest = crate::input::without_bom(text);
        let input = BufferQueue::default();
        while !rest.is_empty() && tokenizer.sink.refusal.get().is_none() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(BYTES_BETWEEN_CHECKS));
            input.push_back(piece.into());
            // It pauses at each script, for a browser to run it.
            while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
            rest = after;
            if !rest.is_empty() {
                cpu.check("parsing the page")?;
            }
        }
        tokenizer.end();
        match tokenizer.sink.refusal.into_inner() {
            Some(failure) => Err(failure),
            None => Ok(Self(tokenizer.sink.builder.sink.finish())),
        }
    }

    /// The elements that match. After a failure the caller must stop.
    pub fn select<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = Result<ElementRef<'a>, Failure>> {
        self.select_within(selector, CpuLimit::default())
    }

    fn select_within<'a>(
        &'a self,
        selector: &'a Selector,
        mut cpu: CpuLimit,
    ) -> impl Iterator<Item = Result<ElementRef<'a>, Failure>> {
        let mut caches = matching::SelectorCaches::default();
        self.0.tree.nodes().enumerate().filter_map(move |(position, node)| {
            if (position + 1).is_multiple_of(NODES_BETWEEN_CHECKS)
                && let Err(failure) = cpu.check("selecting in the page")
            {
                return Some(Err(failure));
            }
            // The parser leaves behind what it has taken out of the page.
            node.parent()?;
            let element = ElementRef::wrap(node)?;
            let mut context = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                matching::QuirksMode::NoQuirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            matching::matches_selector_list(&selector.0, &element, &mut context).then_some(Ok(element))
        })
    }
}

/// Passes tokens on to the builder until its tree is past a limit.
struct LimitedBuilder {
    builder: TreeBuilder<NodeId, HtmlTreeSink>,
    page_bytes: usize,
    /// How many nodes have been counted, and how many parts they have.
    nodes: Cell<usize>,
    parts: Cell<usize>,
    refusal: OnceCell<Failure>,
}

impl LimitedBuilder {
    fn check_new_nodes(&self) -> Result<(), String> {
        let page = self.builder.sink.0.borrow();
        let nodes = page.tree.nodes();
        let numbers = self.nodes.replace(nodes.len())..nodes.len();
        for (number, node) in numbers.rev().zip(nodes.rev()) {
            let attributes = node.value().as_element().map_or(0, |element| element.attrs.len());
            self.parts.set(self.parts.get() + 1 + attributes);
            if number.is_multiple_of(NODES_BETWEEN_CHECKS) && node.ancestors().count() > MAX_DEPTH + 1 {
                let limit = humanize::count(MAX_DEPTH as u64);
                return Err(format!("the page nests deeper than the limit of {limit} elements; close its tags"));
            }
        }
        if self.parts.get() > MAX_PARTS {
            let limit = humanize::count(MAX_PARTS as u64);
            return Err(format!("the page is over the limit of {limit} elements, attributes and texts; ask for less"));
        }
        if self.parts.get() > self.page_bytes + IMPLIED_PARTS {
            return Err(
                "the page's unclosed tags make more elements and attributes than it has bytes; close them".into()
            );
        }
        Ok(())
    }
}

impl TokenSink for LimitedBuilder {
    type Handle = NodeId;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<NodeId> {
        if self.refusal.get().is_some() {
            return TokenSinkResult::Continue;
        }
        let result = self.builder.process_token(token, line);
        if let Err(detail) = self.check_new_nodes() {
            self.refusal.get_or_init(|| Cause::ReplyTooLarge.failure(detail));
        }
        result
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::time::Duration;

    fn refusal(text: &str) -> String {
        let failure = ParsedHtml::parse(text).err().unwrap();
        assert_eq!(failure.cause.to_string(), "reply too large");
        failure.detail
    }

    #[test]
    fn a_page_that_would_take_quadratic_time_or_memory_is_refused() {
        let reopened: String = (0..5000).map(|number| format!("<p><b a={number}>x")).collect();
        assert!(refusal(&reopened).contains("unclosed tags"));
        let attributes: String = (0..500).map(|number| format!(" a{number}")).collect();
        assert!(refusal(&format!("<p><b{attributes}>{}", "<p>x".repeat(500))).contains("unclosed tags"));
        assert!(refusal(&"<div>".repeat(100_000)).contains("limit of 1,024 elements"));
        assert!(ParsedHtml::parse(&format!("{}x", "<div>".repeat(MAX_DEPTH - 2))).is_ok());
    }

    #[test]
    fn parsing_and_selecting_end_when_their_time_is_spent() {
        let (text, no_time) = ("<p>x".repeat(2000), || CpuLimit::of(Duration::ZERO));
        assert!(ParsedHtml::parse_within(&text, no_time()).err().unwrap().detail.starts_with("parsing the page takes"));
        let (page, selector) = (ParsedHtml::parse(&text).unwrap(), Selector::parse("h1 ~ p").unwrap());
        assert!(page.select(&selector).next().is_none());
        assert!(page.select_within(&selector, no_time()).next().unwrap().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(48))]

        #[test]
        fn it_finds_what_the_library_finds_wherever_a_piece_ends(
            padding in BYTES_BETWEEN_CHECKS - 100..BYTES_BETWEEN_CHECKS,
            tags in "(</?(p|b|td|table|svg|script|template)( a=1)?>|&amp;|é|\u{feff}|\r\n|<!--x-->){0,40}",
        ) {
            let text = format!("\u{feff}{}{tags}", " ".repeat(padding));
            let (page, whole) = (ParsedHtml::parse(&text).unwrap(), Html::parse_document(&text));
            for selector in ["*", "p > b[a], td:nth-child(2)"] {
                let found: Vec<_> = page.select(&Selector::parse(selector).unwrap()).map(|one| one.unwrap().html()).collect();
                let expected: Vec<_> = whole.select(&scraper::Selector::parse(selector).unwrap()).map(|one| one.html()).collect();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
