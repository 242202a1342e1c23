//! Seeding a server that is ready, one call at a time.

use super::deployment::Deployment;
use crate::placeholder::value::Typed;
use crate::plan::server::Action;
use crate::trial::calls::scenario::CallSequence;
use crate::{Result, humanize};
use std::collections::HashMap;

impl Deployment<'_> {
    /// Runs a server's seed steps: those marked `once`, or the others.
    pub fn seed(&mut self, position: usize, once: bool) -> Result<()> {
        let steps = self.layout.server(position).seed.iter().filter(|step| step.once == once);
        let abort = self.abort.clone();
        abort.block_on(async |timer| {
            // Steps that call one server share a connection, so that one can log in for the next.
            let mut callers = HashMap::new();
            for step in steps {
                let (call, server, count) = match &step.action {
                    Action::Call { call, server, count } => (call, *server, *count),
                    Action::Run(run) => {
                        self.run_to_success(position, run)?;
                        // The runtime has stood still, and has yet to see a connection that was closed meanwhile.
                        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                        continue;
                    }
                    Action::Write { .. } => unreachable!("a seed step never writes a file"),
                };
                let (peer, mut placeholders) = (self.peer(server), self.layout.placeholders(position));
                let sequence =
                    CallSequence::of_calls("seed", std::slice::from_ref(call), peer, &mut placeholders, &self.layout)?;
                let role = format!("{}{position}x{server}", if once { "o" } else { "s" });
                let caller = callers.entry(server).or_insert_with(|| self.caller(server, &role));
                caller.start_over();
                for done in 0..count {
                    if let Err(error) = caller.run_now(&sequence, timer).await {
                        let which = if count > 1 {
                            format!("call {} of {}", humanize::count(done + 1), humanize::count(count))
                        } else {
                            "the call".into()
                        };
                        let death = self.death_behind_errors()?.map_or(String::new(), |death| format!("; {death}"));
                        return Err(self.layout.error_at(&step.at, format_args!("{which} failed: {error}{death}")));
                    }
                }
                for (name, slot) in placeholders.locals {
                    let Typed { text, of } = caller.scope.locals[slot].clone();
                    self.layout.shared.types.insert(name.clone(), of);
                    self.layout.shared.fixed.insert(name, text);
                }
            }
            Ok(())
        })
    }
}
