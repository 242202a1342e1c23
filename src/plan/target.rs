//! A checked target: its servers, what the load does to them, and what must hold afterwards.

use super::call::Call;
use super::check_name;
use super::duration::Think;
use super::file;
use super::renewal::Renewal;
use super::retry;
use super::server::{Action, Launch, PreparationStep, Server, each};
use super::source::{At, Mistake};
use crate::driver::protocols::Protocol;
use crate::humanize::did_you_mean;
use crate::placeholder::parser::mentioned;
use crate::record::{Objective, RetryRule, ThinkTime};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

const MAX_SERVICES: usize = 16;
pub(crate) const MAX_OPERATIONS: usize = 256;
pub(crate) const MAX_STEPS: usize = 64;
pub(super) const MAX_WEIGHT: u32 = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    /// In starting order: the services, then the target itself.
    pub servers: Vec<Server>,
    pub data: IndexMap<String, file::Data>,
    pub worker_setup: Vec<Call>,
    pub renewal: Option<Renewal>,
    pub operations: IndexMap<String, Operation>,
    /// Each operation by itself, then the named mixes.
    pub workloads: IndexMap<String, IndexMap<String, u32>>,
    pub counters: Vec<Counter>,
    /// The name of every placeholder in its text.
    pub mentions: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub at: At,
    /// One call, or a flow's.
    pub calls: Vec<Call>,
    /// A name for each call of a flow; empty for one call.
    pub step_names: Vec<String>,
    /// Full placeholder names, and the text that makes their values.
    pub generate: Vec<(String, String)>,
    pub each: Option<Arc<[String]>>,
    pub writes: bool,
    /// The plan says so, which is more than not saying that it writes.
    pub only_reads: bool,
    pub stable: bool,
    pub objective: Option<Objective>,
    /// The pause after it, beside that of its last step.
    pub think: Option<Think>,
    pub new_session: bool,
    pub retry: Option<RetryRule>,
    pub mentions: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub name: String,
    pub call: Call,
    /// A position in [`Target::servers`].
    pub server: usize,
    pub counts: Vec<String>,
}

impl Target {
    /// `written` is the same table as the file has it.
    pub(super) fn check(name: &str, table: &file::TargetTable, written: &Value) -> Result<Self, Mistake> {
        let at = At::default().key("targets").key(name);
        check_name(name, &at)?;
        if table.operations.is_empty() || table.operations.len() > MAX_OPERATIONS {
            return Err(at.mistake(format_args!(
                "needs from 1 to {MAX_OPERATIONS} operations, each a table [targets.{name}.operations.NAME] with a call"
            )));
        }
        let mut operations = IndexMap::new();
        for (name, operation) in &table.operations {
            let at = at.key("operations").key(name);
            operations.insert(name.clone(), Operation::check(name, operation, at, &written["operations"][name])?);
        }
        let counters = table
            .counters
            .iter()
            .map(|(name, counter)| Counter::check(name, counter, table, at.key("counters").key(name)));
        for name in table.data.keys() {
            check_name(name, &at.key("data").key(name))?;
        }
        if let Some(position) = table.worker_setup.iter().position(|step| step.think.is_some()) {
            let at = at.key("worker_setup").index(position).key("think");
            return Err(
                at.mistake("a login is made before the clock starts, so a pause there changes nothing; remove it")
            );
        }
        let has_no_own_jar = table.connection.cookies == Some(false) || !table.worker_setup.is_empty();
        if has_no_own_jar && let Some(operation) = operations.values().find(|operation| operation.new_session) {
            let problem = "empties the cookie jar, so it cannot go with `worker_setup` or `connection.cookies = false`";
            return Err(operation.at.key("new_session").mistake(problem));
        }
        let mut target = Self {
            renewal: Renewal::check(table, operations[0].calls[0].protocol, &at.key("renew_login"))?,
            servers: servers(name, table, &at, written)?,
            data: table.data.clone(),
            worker_setup: flow(&table.worker_setup, &at.key("worker_setup"))?,
            workloads: workloads(table, &at.key("workloads"))?,
            counters: counters.collect::<Result<_, _>>()?,
            operations,
            mentions: mentioned(written),
        };
        target.assign_protocols()?;
        target.check_once_steps()?;
        target.check_retried_statuses()?;
        Ok(target)
    }

    /// The server under load.
    pub fn main(&self) -> &Server {
        &self.servers[self.main_position()]
    }

    /// The protocol of the load.
    pub fn protocol(&self) -> &'static Protocol {
        self.main().protocol.unwrap_or(self.operations[0].calls[0].protocol)
    }

    /// Whether seeding it and making each of its calls may change any data.
    pub fn may_write(&self) -> bool {
        let is_a_get = |call: &Call| {
            let is_plain = |(key, value): (&String, &Value)| {
                value.is_null()
                    || ["path", "query", "headers"].contains(&key.as_str())
                    || (key == "method" && value == "GET")
            };
            call.protocol.key == "http" && call.request.as_object().is_some_and(|keys| keys.iter().all(is_plain))
        };
        let reads =
            |operation: &Operation| operation.only_reads || (!operation.writes && operation.calls.iter().all(is_a_get));
        self.servers.iter().any(|server| !server.seed.is_empty())
            || !self.worker_setup.iter().all(is_a_get)
            || !self.operations.values().all(reads)
    }

    pub fn main_position(&self) -> usize {
        self.servers.len() - 1
    }

    pub fn services(&self) -> &[Server] {
        &self.servers[..self.main_position()]
    }

    /// The most times that any of its operations is tried.
    pub fn most_tries(&self) -> u32 {
        RetryRule::most_tries(self.operations.values().filter_map(|operation| operation.retry.as_ref()))
    }

    fn check_retried_statuses(&self) -> Result<(), Mistake> {
        let Some(renewal) = &self.renewal else { return Ok(()) };
        for operation in self.operations.values() {
            let mut retried = operation.retry.iter().flat_map(|rule| &rule.statuses);
            if let Some(status) = retried.find(|status| renewal.statuses.contains(status)) {
                let problem = format!("retries the status {status}, which `renew_login` has too; remove it from one");
                return Err(operation.at.key("retry").mistake(problem));
            }
        }
        Ok(())
    }

    fn assign_protocols(&mut self) -> Result<(), Mistake> {
        let load = self.operations.values().flat_map(|operation| &operation.calls).chain(&self.worker_setup);
        let actions = self
            .servers
            .iter()
            .flat_map(|server| server.ready.iter().chain(server.seed.iter().map(|step| &step.action)));
        let calls = load
            .map(|call| (self.main_position(), call))
            .chain(self.counters.iter().map(|counter| (counter.server, &counter.call)))
            .chain(actions.filter_map(|action| match action {
                Action::Call { call, server, .. } => Some((*server, call.as_ref())),
                _ => None,
            }));
        let mut protocols: Vec<_> = self.servers.iter().map(|server| server.protocol).collect();
        for (server, call) in calls {
            let known = protocols[server].get_or_insert(call.protocol);
            if call.protocol.also_speaks == Some(known.key) {
                *known = call.protocol;
            }
            let spoken = known.key;
            if spoken != call.protocol.key && known.also_speaks != Some(call.protocol.key) {
                let name = &self.servers[server].name;
                return Err(call.at.key(call.protocol.key).mistake(format_args!(
                    "`{name}` speaks {spoken} in its other calls, and a server speaks one protocol; a seed step or counter can call another server with service = \"NAME\""
                )));
            }
        }
        for (server, protocol) in self.servers.iter_mut().zip(protocols) {
            if protocol.is_none() && server.ready.is_none() {
                return Err(server.at.mistake(r#"is never called, so nothing shows when it is ready; add a `ready`, such as { redis = ["PING"] } or { run = [...] }"#));
            }
            server.protocol = protocol;
        }
        Ok(())
    }

    /// What is done once is copied in before anything else, so it has to come first.
    fn check_once_steps(&self) -> Result<(), Mistake> {
        fn once_first<'a>(steps: impl Iterator<Item = &'a PreparationStep>) -> Result<(), Mistake> {
            match steps.skip_while(|step| step.once).find(|step| step.once) {
                Some(step) => Err(step.at.mistake("comes after a step that runs in every trial; mark the earlier ones once = true too, or move this one up")),
                None => Ok(()),
            }
        }
        let commands = |server: &'_ Server| {
            server.setup.iter().filter(|step| matches!(step.action, Action::Run(_))).cloned().collect::<Vec<_>>()
        };
        for server in &self.servers {
            once_first(commands(server).iter())?;
        }
        let seeded_once = self.servers.iter().rposition(|server| server.seed.iter().any(|step| step.once));
        let prepared = &self.servers[..seeded_once.map_or(0, |last| last + 1)];
        once_first(prepared.iter().flat_map(|server| &server.seed))?;
        for server in prepared {
            if matches!(server.launch, Launch::Address(_)) {
                return Err(server
                    .at
                    .key("address")
                    .mistake("has no directory to copy, so seed steps cannot be marked once = true"));
            }
            if let Some(step) = commands(server).iter().find(|step| !step.once) {
                return Err(step.at.mistake("would run again over data that was seeded once; mark it once = true too"));
            }
        }
        Ok(())
    }
}

fn servers(name: &str, table: &file::TargetTable, at: &At, written: &Value) -> Result<Vec<Server>, Mistake> {
    if table.services.len() > MAX_SERVICES {
        return Err(at.key("services").mistake(format_args!("a target can have at most {MAX_SERVICES} services")));
    }
    let mut servers = Vec::new();
    for (position, (service, service_table)) in table.services.iter().enumerate() {
        let at = at.key("services").key(service);
        check_name(service, &at)?;
        let target_only = ["services", "data", "worker_setup", "renew_login", "operations", "workloads", "counters"];
        if let Some(key) = target_only.into_iter().find(|key| written["services"][service].get(key).is_some()) {
            return Err(at
                .key(key)
                .mistake(format_args!("belongs to the target, not to a service; move it to [targets.{name}]")));
        }
        let find = |called: Option<&str>, at: &At| find_server(table, called, position, at);
        servers.push(Server::check(service, service_table, at, &find)?);
    }
    let find = |called: Option<&str>, at: &At| find_server(table, called, table.services.len(), at);
    servers.push(Server::check(name, table, at.clone(), &find)?);
    let (mut own, everywhere) = (written.clone(), mentioned(written));
    let services = own.as_object_mut().and_then(|keys| keys.remove("services")).unwrap_or_default();
    for (position, server) in servers.iter_mut().enumerate() {
        let written = if position < table.services.len() { &services[&server.name] } else { &own };
        server.can_know_port |=
            mentioned(written).contains("port") || everywhere.contains(&format!("port.{}", server.name));
        let files = written["setup"].as_array().into_iter().flatten().map(|step| &step["text"]);
        let given: BTreeSet<String> =
            [&written["command"], &written["env"]].into_iter().chain(files).flat_map(mentioned).collect();
        let is_given = |other: &&String| ["port", "url"].iter().any(|part| given.contains(&format!("{part}.{other}")));
        server.uses = table.services.keys().filter(|other| **other != server.name).filter(is_given).cloned().collect();
    }
    Ok(servers)
}

/// The position of the server that a step of the server at `caller` calls.
fn find_server(table: &file::TargetTable, service: Option<&str>, caller: usize, at: &At) -> Result<usize, Mistake> {
    let Some(service) = service else { return Ok(caller) };
    let complaint = match table.services.get_index_of(service) {
        Some(position) if position <= caller => return Ok(position),
        Some(_) => "has not started yet at this step; put it earlier".to_owned(),
        None => format!(
            "is not one of the target's services{}",
            did_you_mean(service, table.services.keys().map(String::as_str))
        ),
    };
    Err(at.key("service").mistake(format_args!("`{service}` {complaint}")))
}

fn flow(steps: &[file::FlowStep], at: &At) -> Result<Vec<Call>, Mistake> {
    if steps.len() > MAX_STEPS {
        return Err(at.mistake(format_args!("can have at most {MAX_STEPS} calls")));
    }
    each(steps, at, |step, at| {
        Ok(Call { think: step.think, ..Call::check(step.call_keys(), step.capture.as_ref(), &at)? })
    })
}

fn known_operation(table: &file::TargetTable, name: &str, at: &At) -> Result<(), Mistake> {
    if table.operations.contains_key(name) {
        return Ok(());
    }
    let hint = did_you_mean(name, table.operations.keys().map(String::as_str));
    Err(at.mistake(format_args!("`{name}` is not one of the target's operations{hint}")))
}

fn workloads(table: &file::TargetTable, at: &At) -> Result<IndexMap<String, IndexMap<String, u32>>, Mistake> {
    let mut workloads: IndexMap<_, _> =
        table.operations.keys().map(|name| (name.clone(), IndexMap::from([(name.clone(), 1)]))).collect();
    for (name, weights) in &table.workloads {
        let at = at.key(name);
        check_name(name, &at)?;
        for operation in weights.keys() {
            known_operation(table, operation, &at.key(operation))?;
        }
        if weights.values().all(|&weight| weight == 0) || weights.values().any(|&weight| weight > MAX_WEIGHT) {
            return Err(at.mistake(format_args!("needs weights from 0 to {MAX_WEIGHT}, at least one above 0")));
        }
        if workloads.insert(name.clone(), weights.clone()).is_some() {
            return Err(at.mistake("is also an operation, which is a workload by itself; rename one of them"));
        }
    }
    Ok(workloads)
}

impl Operation {
    /// `None` if it has no pause.
    pub fn think_time(&self) -> Option<ThinkTime> {
        let steps: Vec<Think> = self.calls.iter().map(|call| call.think.unwrap_or_default()).collect();
        let (between, all) = (&steps[..steps.len() - 1], [&steps[..], self.think.as_slice()].concat());
        let ms = |pauses: &[Think], of: fn(Think) -> Duration| {
            pauses.iter().copied().map(of).sum::<Duration>().as_secs_f64() * 1e3
        };
        let time = ThinkTime {
            mean_ms: ms(&all, Think::mean),
            longest_ms: ms(&all, |think| think.longest),
            mean_between_steps_ms: ms(between, Think::mean),
            longest_between_steps_ms: ms(between, |think| think.longest),
        };
        (time.longest_ms > 0.0).then_some(time)
    }

    fn check(name: &str, table: &file::Operation, at: At, written: &Value) -> Result<Self, Mistake> {
        check_name(name, &at)?;
        let keys = table.call_keys();
        let calls = if table.steps.is_empty() {
            vec![Call::check(keys, None, &at)?]
        } else if !keys.requests.is_empty() || keys.reads_reply() {
            return Err(at
                .key("steps")
                .mistake("a flow's calls, with their `select` and `expect`, go in its steps; move them there"));
        } else {
            flow(&table.steps, &at.key("steps"))?
        };
        let mut step_names = Vec::new();
        for (position, step) in table.steps.iter().enumerate() {
            let name = step.name.clone().unwrap_or_else(|| format!("step {}", position + 1));
            if step_names.contains(&name) {
                return Err(at
                    .key("steps")
                    .index(position)
                    .mistake(format_args!("another step is named `{name}`; rename one")));
            }
            step_names.push(name);
        }
        if table.stable && table.writes == Some(true) {
            return Err(at
                .key("stable")
                .mistake("is for reads, which are also made before and after the load; remove `stable` or `writes`"));
        }
        if table.each.as_ref().is_some_and(Vec::is_empty) {
            return Err(at.key("each").mistake("is empty; list at least one value"));
        }
        let is_usable = |objective: Objective| {
            objective != Objective::default() && objective.limits().all(|(.., ms)| ms > 0.0 && ms.is_finite())
        };
        if !table.objective.is_none_or(is_usable) {
            return Err(at.key("objective").mistake(
                "needs a limit above 0, such as p95_ms, or for a stream first_message_p95_ms; or a number of `calls`",
            ));
        }
        let retry = table.retry.as_ref().map(|table| retry::check(table, &calls, &at.key("retry"))).transpose()?;
        Ok(Self {
            retry,
            calls,
            step_names,
            generate: table.generate.iter().map(|(name, text)| (format!("generated.{name}"), text.0.clone())).collect(),
            each: table.each.as_ref().map(|values| values.iter().map(|value| value.0.clone()).collect()),
            writes: table.writes == Some(true),
            only_reads: table.writes == Some(false) || table.stable,
            stable: table.stable,
            objective: table.objective,
            think: table.think,
            new_session: table.new_session,
            mentions: mentioned(written),
            at,
        })
    }
}

impl Counter {
    fn check(name: &str, counter: &file::Counter, table: &file::TargetTable, at: At) -> Result<Self, Mistake> {
        if counter.counts.is_empty() {
            return Err(at.mistake(r#"needs counts = ["OPERATION"]: the operations that each add one to it"#));
        }
        for operation in &counter.counts {
            known_operation(table, operation, &at.key("counts"))?;
        }
        Ok(Self {
            name: name.to_owned(),
            call: Call::check(counter.call_keys(), None, &at)?,
            server: find_server(table, counter.service.as_deref(), table.services.len(), &at)?,
            counts: counter.counts.clone(),
        })
    }
}
