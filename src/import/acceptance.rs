//! Sees to it that Kneepoint accepts a draft's plan. It comments out the calls that would be refused.

use super::draft::{Draft, DraftOperation, DraftStep};
use super::writer::PlanDestination;
use crate::Result;
use crate::error::Context as _;
use crate::plan::source::MAX_BYTES;
use regex::{Captures, regex};
use std::cmp::Reverse;

/// Room for what the check adds to a plan, and for the server's command.
const SPARE_BYTES: usize = 128 << 10;
/// A placeholder that has a value in every plan.
const STAND_IN: &str = "{{port";

impl Draft {
    /// `compile` reads a plan's text as a run does, and starts nothing.
    pub fn make_acceptable(&mut self, name: &str, compile: &dyn Fn(&str) -> Result<()>) -> Result<()> {
        self.fit_into_a_plan();
        if self.text(&PlanDestination::default()).len() > MAX_BYTES as usize {
            let limit = MAX_BYTES >> 20;
            return Err(format!("it would be over the limit of {limit} MiB; import a part of it"))
                .or_refuse(format_args!("{name} gives no plan"));
        }
        if compile(&self.text_to_compile()).is_ok() {
            return Ok(());
        }
        let capture = regex!(r"\{\{captured\.\w+");
        let bare = Self { connection: self.connection.clone(), ..Self::new(self.kind) };
        for step in self.steps_mut().filter(|step| step.disabled.is_none()) {
            let alone = DraftOperation { name: "call".into(), ..DraftOperation::of(DraftStep::clone(step)) };
            let text = Self { operations: vec![alone], ..bare.clone() }.text_to_compile();
            if let Err(error) = compile(&capture.replace_all(&text, STAND_IN)) {
                // The line and the key are of a plan that nobody will see.
                let message = error.to_string();
                step.disabled = Some(message.splitn(3, ": ").last().unwrap_or(&message).to_owned());
            }
        }
        self.disable_dependents();
        self.require_an_operation().map_err(|problem| crate::Error::Refused(format!("{name} {problem}")))?;
        compile(&self.text_to_compile()).or_refuse(format_args!("{name} gives no plan that Kneepoint accepts"))
    }

    /// Neither its data files nor its variables need exist yet.
    fn text_to_compile(&self) -> String {
        let mut plan = self.clone();
        for operation in &mut plan.operations {
            operation.paths.clear();
        }
        let variable = regex!(r"\{\{env\.(\w+)");
        let stand_in = |found: &Captures<'_>| match std::env::var_os(&found[1]) {
            Some(_) => found[0].to_owned(),
            None => STAND_IN.to_owned(),
        };
        variable.replace_all(&plan.text(&PlanDestination::default()), stand_in).into_owned()
    }

    /// Leaves out the largest operations, those that are commented out first.
    fn fit_into_a_plan(&mut self) {
        let to = PlanDestination::default();
        let mut excess = self.text(&to).len().saturating_sub(MAX_BYTES as usize - SPARE_BYTES);
        if excess == 0 {
            return;
        }
        let mut sizes: Vec<_> = (self.operations.iter())
            .map(|operation| (operation.is_enabled(), Reverse(operation.text(&to).len()), operation.name.clone()))
            .collect();
        sizes.sort();
        sizes.pop();
        for (_, Reverse(size), name) in sizes {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(size);
            let Some(at) = self.operations.iter().position(|operation| operation.name == name) else { continue };
            let label = self.operations.remove(at).steps.swap_remove(0).label;
            self.leave_out(&label, &format!("with it the plan would near its limit of {} MiB", MAX_BYTES >> 20));
        }
    }
}
