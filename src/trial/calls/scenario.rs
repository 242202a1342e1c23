//! A target's calls, compiled for one trial and shared by its workers.

use crate::Result;
use crate::driver::protocols::SessionKind;
use crate::driver::{AnyRequest, EXCERPT_BYTES, Placeholders, Streaming, Template};
use crate::placeholder::parser::{mentioned, unfiltered};
use crate::plan::DataFile;
use crate::plan::call::Call;
use crate::plan::duration::Think;
use crate::plan::renewal::Renewal;
use crate::plan::select::Select;
use crate::plan::server::Action;
use crate::plan::target::{Counter, Operation};
use crate::record::RetryRule;
use crate::record::TimeMeasure;
use crate::trial::layout::{Peer, ServerLayout};
use crate::trial::replies::check::{Baseline, ReplyCheck};
use crate::trial::replies::login_page;
use crate::trial::replies::streaming::StreamRules;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

/// A request, and the check of its reply.
pub(crate) struct CompiledCall {
    pub number: usize,
    pub request: AnyRequest,
    pub check: ReplyCheck,
    /// If its reply may be a stream.
    pub stream: Option<Box<StreamRules>>,
    /// The pause after it. Parsing a page is the generator's work, so it counts as one too, of no further length.
    pub think: Option<Think>,
    /// The captures that go into its path as they are.
    pub captures_in_path: Vec<String>,
    /// It fails if it is redirected to a login page.
    pub refuses_login_page: bool,
    /// What it selects is read whatever it expects, as in a stable read.
    is_compared: bool,
}

/// Calls that are made one after another with the same values: an operation, or a worker's setup.
#[derive(Default)]
pub(crate) struct CallSequence {
    pub name: String,
    pub steps: Vec<CompiledCall>,
    /// Empty unless it is a flow.
    pub step_names: Vec<String>,
    /// A slot of the scope, and the text that fills it before the first step.
    pub generate: Vec<(usize, Template)>,
    pub each: Option<Arc<[String]>>,
    /// The data files that it takes a row from.
    pub data_files: Vec<usize>,
    /// The plan neither calls it a write nor counts it.
    pub is_read: bool,
    pub resend: Resend,
    /// The pause after it, beside that of its last step.
    pub think: Option<Think>,
    pub new_session: bool,
    pub retry: Option<RetryRule>,
    /// The first step that may leave state in the connection for those after it.
    pub first_session_step: Option<usize>,
    /// For a stable read, one for each value of `each`. Set once, before the load.
    pub baselines: OnceLock<Vec<Baseline>>,
}

/// Whether a call may be sent again, when the server may have acted on it and then closed the connection.
#[derive(Clone, Copy, Default)]
pub(crate) enum Resend {
    Never,
    /// If its method or command changes nothing, by its protocol.
    #[default]
    IfSafe,
    Always,
}

impl Resend {
    pub fn allows(self, request: &AnyRequest) -> bool {
        match self {
            Self::Never => false,
            Self::IfSafe => request.is_safe(),
            Self::Always => true,
        }
    }
}

pub(crate) struct Scenario {
    pub worker_setup: CallSequence,
    pub renewal: Option<Renewal>,
    /// In the order of the target's.
    pub operations: Vec<CallSequence>,
    pub counters: Vec<CallSequence>,
    pub data_files: Vec<DataFile>,
    /// `worker_setup` leaves its state in the connection, where HTTP keeps it in cookies and tokens.
    pub login_is_per_connection: bool,
    /// How many values a worker's scope may have to hold.
    pub locals: usize,
}

impl CompiledCall {
    /// Adds the call's captures to `placeholders`.
    pub fn compile(
        call: &Call,
        peer: &Peer,
        placeholders: &mut Placeholders,
        layout: &ServerLayout<'_>,
    ) -> Result<Self> {
        let request = peer.driver.compile(&call.request, placeholders);
        let refuse = |problem| layout.error_at(&call.at.key(call.protocol.key), problem);
        let request = request.map_err(refuse)?;
        let stream = (request.streaming() != Streaming::No).then(|| StreamRules::compile(&call.stream, placeholders));
        let stream = stream.transpose().map_err(refuse)?.map(Box::new);
        let check = ReplyCheck::compile(call, placeholders).map_err(|mistake| layout.resolved.refuse(mistake))?;
        let in_path = unfiltered(call.request["path"].as_str().unwrap_or_default());
        Ok(Self {
            think: call.think.or(check.parses_html().then(Think::default)),
            captures_in_path: in_path.filter(|name| name.starts_with("captured.")).map(str::to_owned).collect(),
            ..Self::new(request, check, stream, layout)
        })
    }

    fn new(
        request: AnyRequest,
        check: ReplyCheck,
        stream: Option<Box<StreamRules>>,
        layout: &ServerLayout<'_>,
    ) -> Self {
        let (number, captures_in_path) = (layout.next_call_number(), Vec::new());
        let mut step = Self {
            number,
            request,
            check,
            stream,
            think: None,
            captures_in_path,
            refuses_login_page: false,
            is_compared: false,
        };
        step.keep_if_read(EXCERPT_BYTES);
        step
    }

    pub fn has_messages(&self) -> bool {
        self.request.streaming() != Streaming::No && self.stream.as_ref().is_some_and(|rules| rules.messages != Some(0))
    }

    #[inline]
    pub fn is_decoded(&self) -> bool {
        self.check.looks_inside || self.is_compared
    }

    /// Of a body that nothing reads, only the first `most` bytes are kept.
    fn keep_if_read(&mut self, most: usize) {
        let is_read = self.check.reads_body() || (self.is_compared && self.check.selects_body());
        if let Some(stream) = &mut self.stream {
            stream.keeps = is_read;
        }
        self.request.discard_after((!is_read).then_some(most));
    }
}

impl CallSequence {
    pub fn of_calls(
        name: &str,
        calls: &[Call],
        peer: &Peer,
        placeholders: &mut Placeholders,
        layout: &ServerLayout<'_>,
    ) -> Result<Self> {
        let steps = calls.iter().map(|call| CompiledCall::compile(call, peer, placeholders, layout));
        let mut sequence = Self { name: name.to_owned(), steps: steps.collect::<Result<_>>()?, ..Self::default() };
        for (position, step) in sequence.steps.iter_mut().enumerate() {
            step.refuses_login_page = !login_page::is_meant(&calls[position], &calls[position + 1..]);
        }
        let texts = calls.iter().map(|call| json!([call.request, call.expect.equals, call.expect.contains]));
        // A sequence with no call, such as an absent `worker_setup`, sends no header and so takes no row.
        let headers = if calls.is_empty() { &[] } else { &peer.endpoint.settings.headers[..] };
        let headers = headers.iter().map(|(_, value)| value.as_str().into());
        sequence.draw_on(&mentioned(&texts.chain(headers).collect()), layout);
        Ok(sequence)
    }

    /// The call that shows a server to be ready: the plan's, or else its protocol's, if that has one.
    pub fn readiness(position: usize, peer: &Peer, layout: &ServerLayout<'_>) -> Result<Self> {
        let (server, mut placeholders) = (layout.server(position), layout.placeholders(position));
        let step = match &server.ready {
            Some(Action::Call { call, .. }) => Some(CompiledCall::compile(call, peer, &mut placeholders, layout)?),
            _ => {
                let ping = peer.driver.ping(&placeholders).transpose();
                let ping = ping.map_err(|problem| layout.error_at(&server.at.key("connection"), problem))?;
                ping.map(|request| CompiledCall::new(request, ReplyCheck::for_ping(), None, layout))
            }
        };
        Ok(Self { steps: Vec::from_iter(step), is_read: true, resend: Resend::Always, ..Self::default() })
    }

    fn of_operation(
        name: &str,
        operation: &Operation,
        peer: &Peer,
        placeholders: &mut Placeholders,
        layout: &ServerLayout<'_>,
    ) -> Result<Self> {
        let fill = |value: &String| {
            placeholders.constant(value).map_err(|problem| layout.error_at(&operation.at.key("each"), problem))
        };
        placeholders.each = operation.each.as_ref().map(|values| values.iter().map(fill).collect()).transpose()?;
        let is_counted =
            layout.resolved.target.counters.iter().any(|counter| counter.counts.iter().any(|counted| counted == name));
        let mut generate = Vec::new();
        for (name, text) in &operation.generate {
            let template =
                placeholders.text(text).map_err(|problem| layout.error_at(&operation.at.key("generate"), problem))?;
            generate.push((placeholders.add_local(name), template));
        }
        let resend = if operation.writes || is_counted {
            Resend::Never
        } else if operation.only_reads {
            Resend::Always
        } else {
            Resend::IfSafe
        };
        let mut sequence = Self {
            resend,
            step_names: operation.step_names.clone(),
            generate,
            each: operation.each.clone(),
            is_read: !operation.writes && !is_counted,
            think: operation.think,
            new_session: operation.new_session,
            retry: operation.retry.clone(),
            first_session_step: operation.calls.iter().position(|call| call.protocol.session != SessionKind::Never),
            ..Self::of_calls(name, &operation.calls, peer, placeholders, layout)?
        };
        sequence.draw_on(&operation.mentions, layout);
        if operation.stable
            && let Some(last) = sequence.steps.last_mut()
        {
            last.is_compared = true;
            last.keep_if_read(EXCERPT_BYTES);
        }
        let has = |measure: TimeMeasure| match measure {
            TimeMeasure::Latency => true,
            TimeMeasure::TimePerToken => operation.calls.iter().any(|call| call.stream.is_of_a_model),
            _ => sequence.steps.iter().any(|step| step.stream.is_some()),
        };
        if let Some((measure, q, _)) =
            operation.objective.unwrap_or_default().limits().find(|&(measure, ..)| !has(measure))
        {
            let kind = if measure == TimeMeasure::TimePerToken { "openai" } else { "sse" };
            let problem = format!(
                r#"limits the {}, which no call here has; add stream = "{kind}" to its `http`, or remove that limit"#,
                measure.name(q)
            );
            return Err(layout.error_at(&operation.at.key("objective"), problem));
        }
        let varies = |name: &&String| {
            matches!(name.as_str(), "worker" | "seq") || name.starts_with("data.") || name.starts_with("random.int")
        };
        if operation.stable
            && let Some(name) = operation.mentions.iter().find(varies)
        {
            let problem = format!(
                "compares each reply with the one for the same value of `each`, so it cannot also vary by {{{{{name}}}}}; \
                 list the values in `each`"
            );
            return Err(layout.error_at(&operation.at.key("stable"), problem));
        }
        Ok(sequence)
    }

    fn draw_on(&mut self, mentions: &BTreeSet<String>, layout: &ServerLayout<'_>) {
        for (position, file) in layout.resolved.data_files.iter().enumerate() {
            if mentions.iter().any(|name| name.starts_with(&file.prefix)) && !self.data_files.contains(&position) {
                self.data_files.push(position);
            }
        }
    }

    /// How many different requests `each` makes of it.
    pub fn variants(&self) -> usize {
        self.each.as_ref().map_or(1, |values| values.len())
    }
}

impl Scenario {
    /// For `check`, which shows each request, what is selected, and up to `most` bytes of any other body.
    pub fn record_calls(&mut self, most: usize) {
        let sequences = [&mut self.worker_setup].into_iter().chain(&mut self.operations).chain(&mut self.counters);
        for step in sequences.flat_map(|sequence| &mut sequence.steps) {
            step.request.record_sent();
            step.is_compared |= !matches!(step.check.select, Select::Whole);
            step.keep_if_read(most);
            if let Some(stream) = &mut step.stream {
                stream.keeps = true;
            }
        }
    }

    /// Keeps this much of each reply to an operation, even if nothing checks it.
    pub fn keep_replies(&mut self, most: usize) {
        for step in self.operations.iter_mut().flat_map(|sequence| &mut sequence.steps) {
            step.keep_if_read(most);
            if let Some(stream) = &mut step.stream {
                stream.keeps = true;
            }
        }
    }

    /// `peer` gives the server at a position.
    pub fn compile<'a>(layout: &ServerLayout<'_>, peer: impl Fn(usize) -> &'a Peer) -> Result<Self> {
        let target = &layout.resolved.target;
        let main = target.main_position();
        let mut logged_in = layout.placeholders(main);
        let mut worker_setup = CallSequence {
            step_names: (1..=target.worker_setup.len()).map(|step| format!("step {step}")).collect(),
            ..CallSequence::of_calls("worker_setup", &target.worker_setup, peer(main), &mut logged_in, layout)?
        };
        for rules in worker_setup.steps.iter_mut().filter_map(|step| step.stream.as_mut()) {
            rules.is_counted = false;
        }
        let mut locals = logged_in.locals.len();
        let mut operations = Vec::new();
        for (name, operation) in &target.operations {
            let mut placeholders = logged_in.clone();
            operations.push(CallSequence::of_operation(name, operation, peer(main), &mut placeholders, layout)?);
            locals = locals.max(placeholders.locals.len());
        }
        let counter = |Counter { name, call, server, .. }: &Counter| {
            let mut placeholders = if *server == main { logged_in.clone() } else { layout.placeholders(main) };
            let mut sequence =
                CallSequence::of_calls(name, std::slice::from_ref(call), peer(*server), &mut placeholders, layout)?;
            sequence.steps[0].check.make_counter();
            sequence.steps[0].keep_if_read(EXCERPT_BYTES);
            Ok(CallSequence { is_read: true, resend: Resend::Always, ..sequence })
        };
        let counters = target.counters.iter().map(counter).collect::<Result<_>>()?;
        let login_is_per_connection =
            target.worker_setup.iter().any(|call| call.protocol.session != SessionKind::Never);
        if login_is_per_connection && peer(main).endpoint.settings.single_use {
            let problem = "would close the connection that `worker_setup` has prepared; remove one of them";
            return Err(layout.error_at(&target.main().at.key("connection").key("reuse"), problem));
        }
        Ok(Self {
            worker_setup,
            renewal: target.renewal.clone(),
            operations,
            counters,
            login_is_per_connection,
            data_files: layout.resolved.data_files.clone(),
            locals,
        })
    }
}
