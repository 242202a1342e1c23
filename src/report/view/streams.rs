//! The figures of operations whose replies are streams.

use super::figures::{self, figure};
use super::{Block, Cell, Column, Note, Table, Tone, names, notes};
use crate::humanize;
use crate::report::{Latency, Point, Series, StreamSummary};
use indexmap::IndexSet;

/// With fewer replies than this, a p95 rests on the slowest five or fewer.
const FEW_REPLIES: u64 = 100;

/// Each streaming operation's name, and the points at which it has figures.
pub fn of(series: &Series) -> Vec<(&str, Vec<(&Point, &StreamSummary)>)> {
    let all =
        series.points.iter().flat_map(|point| &point.operations).filter(|(_, operation)| operation.stream.is_some());
    let names: IndexSet<&str> = all.map(|(name, _)| name.as_str()).collect();
    let points = |name: &str| {
        series.points.iter().filter_map(|point| Some((point, point.operations.get(name)?.stream.as_ref()?))).collect()
    };
    names.into_iter().map(|name| (name, points(name))).collect()
}

pub fn tables(series: &Series) -> Vec<Block> {
    let of_operation = |(name, points): (&str, Vec<(&Point, &StreamSummary)>)| {
        let of_tokens = || points.iter().filter_map(|(_, stream)| stream.tokens.as_ref());
        let titles = match of_tokens().next() {
            Some(_) => ["first token p50", "p95", "per token p50", "p99", "tokens/s", "good replies/s"],
            None => ["first message p50", "p95", "gap p50", "p99", "messages/s", ""],
        };
        let row = |(point, stream): &(&Point, &StreamSummary)| {
            let (first, tokens) = (&stream.first_message_ms, stream.tokens.as_ref());
            let later = tokens.map_or(&stream.gap_ms, |of| &of.time_per_output_token_ms);
            let time = |of: &Latency, ms| figures::latency(ms, None, of.lower_bound);
            let rate = tokens.map_or(stream.messages_per_second, |of| of.tokens_per_second);
            let times =
                [time(first, first.p50), time(first, first.p95), time(later, later.p50), time(later, later.p99)];
            let rates = [rate, tokens.and_then(|of| of.goodput)].map(|rate| figure(rate, humanize::significant));
            [Cell::from(figures::level(point.value))].into_iter().chain(times).chain(rates).collect::<Vec<_>>()
        };
        let columns =
            [Column::figure(names::parameter(&series.parameter))].into_iter().chain(titles.map(Column::figure));
        let chunks = of_tokens().any(|of| of.chunks_were_counted).then(|| {
            let text = "The server sent no usage, so chunks were counted, and a chunk may hold several tokens. Add \
                        stream_options = { include_usage = true } to the request.";
            Note::new(Tone::Doubt, "Tokens", text)
        });
        let ends = points
            .iter()
            .filter(|(point, _)| [series.bracket.lower, series.bottleneck_at].contains(&Some(point.value)));
        let fewest = ends
            .filter_map(|(point, _)| Some((point.operations.get(name)?.samples, point.value)))
            .min_by_key(|(samples, _)| *samples);
        let thin = fewest.filter(|(samples, _)| (1..FEW_REPLIES).contains(samples)).map(|(samples, value)| {
            let (replies, at) = (humanize::counted(samples, "stream"), names::value(&series.parameter, value));
            let slowest = match samples / 20 + 1 {
                1 => "the slowest one".into(),
                count => format!("the slowest {count}"),
            };
            Note::new(
                Tone::Doubt,
                "Few samples",
                format!(
                    "At {at} there were {replies}. That bears a median; a p95 rests on {slowest}, and a p99 on one."
                ),
            )
        });
        let table = Block::Table(Table::new(columns, points.iter().map(row)).without_empty_columns());
        [Block::Subheading(format!("Streams of {name}")), table]
            .into_iter()
            .chain(notes(chunks.into_iter().chain(thin)))
            .collect::<Vec<_>>()
    };
    of(series).into_iter().flat_map(of_operation).collect()
}
