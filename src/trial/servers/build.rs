//! A variant's checkout and its `[build]` steps: once, and before any of its trials.

use crate::error::Context as _;
use crate::git::{CheckoutNeeds, outside_hooks};
use crate::plan::server::{Action, TimedCommand};
use crate::process::{Keeper, ProcessCommand};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::{Error, Result, humanize};
use std::path::Path;

/// How many of a failed build's last lines are shown.
const LAST_LINES: usize = 30;

impl TrialRunner {
    pub fn needs_build(&self) -> bool {
        self.checkout.is_some()
            || !self.resolved.build.is_empty()
            || self.prepares_early()
            || self.resolved.config.grow.is_some()
    }

    /// Under a budget, the steps marked `once` would otherwise pass for what every trial costs.
    fn prepares_early(&self) -> bool {
        (self.resolved.config.sampling().is_some() || self.resolved.config.size_rounds().is_some())
            && self.has_once_steps()
    }

    pub fn prepare_for_budget(&mut self, context: &mut TrialContext<'_>) -> Result<()> {
        if self.prepares_early() {
            self.prepare(context.directory, context.cancel, &mut context.leftovers)
        } else {
            Ok(())
        }
    }

    pub fn build(&mut self, context: &mut TrialContext<'_>) -> Result<()> {
        // Closing the keeper also ends whatever a build tool leaves running.
        let keeper = Keeper::start(context.directory, None, None)?;
        let built = self.check_out_and_build(&keeper, context);
        context.leftovers.extend(keeper.close().problems);
        // Even a build that failed may have written to what the checkouts share.
        let unshared = if self.resolved.build.is_empty() { Ok(()) } else { self.unshare_written() };
        built.and(unshared).map_err(|error| self.resolved.secrets.hide_in(error))
    }

    fn check_out_and_build(&mut self, keeper: &Keeper, context: &TrialContext<'_>) -> Result<()> {
        self.check_out(keeper, context)?;
        for step in &self.resolved.build {
            self.run_build_step(step, keeper, context)?;
        }
        Ok(())
    }

    pub(crate) fn unshare_written(&self) -> Result<()> {
        self.checkout.as_ref().map_or(Ok(()), |checkout| checkout.unshare_written())
    }

    /// Adds why its checkout lacks a file, if the message of a failure names one that was left out.
    pub fn explain(&self, message: &str) -> String {
        self.checkout.as_ref().map_or(message.into(), |checkout| checkout.explain(message))
    }

    pub(crate) fn checkout_needs(&self) -> Result<CheckoutNeeds> {
        let mut words = Vec::new();
        for step in &self.resolved.build {
            words.extend(self.resolved.build_argv(step)?);
        }
        for (command, _) in &self.commands {
            words.extend(command.argv.iter().cloned());
            words.extend(command.env.iter().map(|(name, value)| format!("{name}={value}")));
        }
        let mut setup = self.resolved.target.servers.iter().flat_map(|server| &server.setup);
        let has_steps = !self.resolved.build.is_empty()
            || setup.any(|step| matches!(step.action, Action::Run(_)))
            || words.iter().any(|word| word.split([' ', '/']).any(|part| part == "cargo"));
        Ok(CheckoutNeeds { command_dir: self.resolved.command_dir.clone(), words, has_steps })
    }

    fn check_out(&mut self, keeper: &Keeper, context: &TrialContext<'_>) -> Result<()> {
        let needs = self.checkout_needs()?;
        let Some(checkout) = &mut self.checkout else { return Ok(()) };
        let made = checkout.make(context.directory.path(), &needs, keeper, context.cancel)?;
        let (root, plan_folder, data_root) = (&made.root, &checkout.plan_folder, &checkout.data_root);
        let own = self.resolved.command_dir.clone();
        let plan_dir =
            |root: &Path| plan_folder.as_ref().map_or(own.clone(), |folder| root.join(folder).components().collect());
        std::fs::create_dir_all(plan_dir(root)).or_fail("cannot make the plan's folder in a checkout")?;
        if let Some(data_root) = data_root.as_ref().map(|shared| shared.get_or_init(|| root.clone())) {
            self.resolved.read_data_from(&plan_dir(data_root), data_root)?;
        }
        self.resolved.run_commands_in(&plan_dir(root), root);
        let name = root.file_name().unwrap_or_default().display().to_string();
        self.resolved.placeholders.fixed.insert("checkout".into(), name);
        self.resolved.relocation = made.relocation.clone();
        self.compile()
    }

    fn run_build_step(&self, step: &TimedCommand, keeper: &Keeper, context: &TrialContext<'_>) -> Result<()> {
        let argv = self.resolved.build_argv(step)?;
        let shown = humanize::cut(&self.resolved.secrets.command_line(&argv), 200);
        let argv = if self.checkout.is_some() { outside_hooks(argv) } else { argv };
        let command = ProcessCommand { argv, env: Vec::new(), cwd: self.resolved.command_dir.clone() };
        let finished = keeper.run(&self.resolved.relocation.command(command), step.timeout, context.cancel)?;
        if finished.success {
            return Ok(());
        }
        let lines: Vec<&str> = finished.output.trim_end().lines().collect();
        let output = match lines[lines.len().saturating_sub(LAST_LINES)..].join("\n") {
            output if output.is_empty() => output,
            output => format!(" Its last output:\n{output}"),
        };
        let remedy = match self.checkout {
            Some(_) => "Fix that commit, or make [build] work in a fresh checkout",
            None => "Fix the source or the plan's [build]",
        };
        Err(Error::Failed(self.explain(&format!("`{shown}` ended with {}. {remedy}.{output}", finished.status))))
    }
}
