//! A target's calls, compiled for one trial and shared by its workers.

use super::judge::{Baseline, Judge};
use super::layout::Layout;
use super::link::Peer;
use crate::Result;
use crate::driver::{AnyRequest, EXCERPT_BYTES, Placeholders, Template};
use crate::plan::DataFile;
use crate::plan::call::{Call, Select};
use crate::plan::placeholders::mentioned;
use crate::plan::target::{Counter, Operation};
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

/// A request, and the judge of its reply.
pub(super) struct Exchange {
    pub number: usize,
    pub request: AnyRequest,
    pub judge: Judge,
    /// What it selects is read whatever it expects, as in a stable read.
    is_compared: bool,
}

/// Calls that are made one after another with the same values: an operation, or a worker's setup.
#[derive(Default)]
pub(super) struct Routine {
    pub name: String,
    pub steps: Vec<Exchange>,
    /// Empty unless it is a flow.
    pub step_names: Vec<String>,
    /// A slot of the scope, and the text that fills it before the first step.
    pub generate: Vec<(usize, Template)>,
    pub each: Option<Arc<[String]>>,
    /// The data files that it takes a row from.
    pub data_files: Vec<usize>,
    /// Sending it twice changes nothing that is checked.
    pub is_read: bool,
    /// For a stable read, one for each value of `each`. Set once, before the load.
    pub baselines: OnceLock<Vec<Baseline>>,
}

pub(super) struct Script {
    pub worker_setup: Routine,
    /// In the order of the target's.
    pub operations: Vec<Routine>,
    pub counters: Vec<Routine>,
    pub data_files: Vec<DataFile>,
    /// `worker_setup` leaves its state in the connection, where HTTP keeps it in cookies and tokens.
    pub login_is_per_connection: bool,
    /// How many values a worker's scope may have to hold.
    pub locals: usize,
}

impl Exchange {
    /// Adds the call's captures to `placeholders`.
    pub fn compile(call: &Call, peer: &Peer, placeholders: &mut Placeholders, layout: &Layout<'_>) -> Result<Self> {
        let request = peer.driver.compile(&call.request, placeholders);
        let request = request.map_err(|problem| layout.blame(&call.at.key(call.protocol), problem))?;
        let judge = Judge::compile(call, placeholders).map_err(|mistake| layout.resolved.refuse(mistake))?;
        Ok(Self::new(request, judge, layout))
    }

    fn new(request: AnyRequest, judge: Judge, layout: &Layout<'_>) -> Self {
        let mut exchange = Self { number: layout.next_exchange(), request, judge, is_compared: false };
        exchange.keep_if_read(EXCERPT_BYTES);
        exchange
    }

    /// Of a body that nothing reads, only the first `most` bytes are kept.
    fn keep_if_read(&mut self, most: usize) {
        let is_read = self.judge.reads_body() || (self.is_compared && self.judge.selects_body());
        self.request.discard_after((!is_read).then_some(most));
    }

    /// The call that shows a server to be ready: the plan's, or else its protocol's, if that has one.
    pub fn readiness(call: Option<&Call>, position: usize, peer: &Peer, layout: &Layout<'_>) -> Result<Option<Self>> {
        let mut placeholders = layout.placeholders(position);
        if let Some(call) = call {
            return Self::compile(call, peer, &mut placeholders, layout).map(Some);
        }
        let request = peer.driver.ping(&placeholders).transpose();
        let request =
            request.map_err(|problem| layout.blame(&layout.server(position).at.key("connection"), problem))?;
        Ok(request.map(|request| Self::new(request, Judge::for_ping(), layout)))
    }
}

impl Routine {
    pub fn of_calls(
        name: &str,
        calls: &[Call],
        peer: &Peer,
        placeholders: &mut Placeholders,
        layout: &Layout<'_>,
    ) -> Result<Self> {
        let steps = calls.iter().map(|call| Exchange::compile(call, peer, placeholders, layout));
        let mut routine = Self { name: name.to_owned(), steps: steps.collect::<Result<_>>()?, ..Self::default() };
        let texts = calls.iter().flat_map(|call| {
            [call.request.clone(), call.expect.equals.clone().into(), call.expect.contains.clone().into()]
        });
        let headers = peer.endpoint.settings.headers.iter().map(|(_, value)| value.as_str().into());
        routine.draw_on(&mentioned(&texts.chain(headers).collect()), layout);
        Ok(routine)
    }

    fn of_operation(
        name: &str,
        operation: &Operation,
        peer: &Peer,
        placeholders: &mut Placeholders,
        layout: &Layout<'_>,
    ) -> Result<Self> {
        let fill = |value: &String| {
            placeholders.constant(value).map_err(|problem| layout.blame(&operation.at.key("each"), problem))
        };
        placeholders.each = operation.each.as_ref().map(|values| values.iter().map(fill).collect()).transpose()?;
        let is_counted =
            layout.resolved.target.counters.iter().any(|counter| counter.counts.iter().any(|counted| counted == name));
        let mut generate = Vec::new();
        for (name, text) in &operation.generate {
            let template =
                placeholders.text(text).map_err(|problem| layout.blame(&operation.at.key("generate"), problem))?;
            generate.push((placeholders.add_local(name), template));
        }
        let mut routine = Self {
            step_names: operation.step_names.clone(),
            generate,
            each: operation.each.clone(),
            is_read: !operation.writes && !is_counted,
            ..Self::of_calls(name, &operation.calls, peer, placeholders, layout)?
        };
        routine.draw_on(&operation.mentions, layout);
        if let Some(last) = routine.steps.last_mut().filter(|_| operation.stable) {
            last.is_compared = true;
            last.keep_if_read(EXCERPT_BYTES);
        }
        let varies = |name: &&String| {
            matches!(name.as_str(), "worker" | "seq") || name.starts_with("data.") || name.starts_with("random.int")
        };
        if let Some(name) = operation.mentions.iter().find(varies).filter(|_| operation.stable) {
            let problem = format!(
                "compares each reply with the one for the same value of `each`, so it cannot also vary by {{{{{name}}}}}; \
                 list the values in `each`"
            );
            return Err(layout.blame(&operation.at.key("stable"), problem));
        }
        Ok(routine)
    }

    fn draw_on(&mut self, mentions: &BTreeSet<String>, layout: &Layout<'_>) {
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

impl Script {
    /// For `check`, which shows each request, what is selected, and up to `most` bytes of any other body.
    pub fn watch(&mut self, most: usize) {
        let routines = [&mut self.worker_setup].into_iter().chain(&mut self.operations).chain(&mut self.counters);
        for step in routines.flat_map(|routine| &mut routine.steps) {
            step.request.watch();
            step.is_compared |= matches!(step.judge.select, Select::Path { .. });
            step.keep_if_read(most);
        }
    }

    /// `peer` gives the server at a position.
    pub fn compile<'a>(layout: &Layout<'_>, peer: impl Fn(usize) -> &'a Peer) -> Result<Self> {
        let target = &layout.resolved.target;
        let main = target.main_position();
        let mut logged_in = layout.placeholders(main);
        let worker_setup = Routine {
            step_names: (1..=target.worker_setup.len()).map(|step| format!("step {step}")).collect(),
            ..Routine::of_calls("worker_setup", &target.worker_setup, peer(main), &mut logged_in, layout)?
        };
        let mut locals = logged_in.locals.len();
        let mut operations = Vec::new();
        for (name, operation) in &target.operations {
            let mut placeholders = logged_in.clone();
            operations.push(Routine::of_operation(name, operation, peer(main), &mut placeholders, layout)?);
            locals = locals.max(placeholders.locals.len());
        }
        let counter = |Counter { name, call, server, .. }: &Counter| {
            let mut placeholders = if *server == main { logged_in.clone() } else { layout.placeholders(main) };
            let mut routine =
                Routine::of_calls(name, std::slice::from_ref(call), peer(*server), &mut placeholders, layout)?;
            routine.steps[0].judge.make_counter();
            routine.steps[0].keep_if_read(EXCERPT_BYTES);
            Ok(Routine { is_read: true, ..routine })
        };
        let counters = target.counters.iter().map(counter).collect::<Result<_>>()?;
        let login_is_per_connection =
            !target.worker_setup.is_empty() && !matches!(target.main().protocol, Some("http" | "grpc"));
        if login_is_per_connection && peer(main).endpoint.settings.single_use {
            let problem = "would close the connection that `worker_setup` has prepared; remove one of them";
            return Err(layout.blame(&target.main().at.key("connection").key("reuse"), problem));
        }
        Ok(Self {
            worker_setup,
            operations,
            counters,
            login_is_per_connection,
            data_files: layout.resolved.data_files.clone(),
            locals,
        })
    }
}
