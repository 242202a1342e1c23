//! Where a plan's secrets are hidden: in the copy of it that a report keeps.

use super::{Plan, Resolved};
use crate::record::Config;
use crate::record::Mode;
pub(crate) use crate::secrets::Secrets;
use crate::secrets::{Literals, has_marker};
use crate::{Error, Result};

impl Plan {
    pub(crate) fn literals(&self) -> Literals {
        Literals::of(self.source.value(), &self.overrides.vars, &self.overrides.command)
    }

    /// A command that was copied from a report would otherwise measure with a wrong password.
    pub(super) fn refuse_markers(&self) -> Result<()> {
        let vars = self.overrides.vars.iter().map(|(name, value)| format!("{name}={value}"));
        match vars.chain(self.overrides.command.iter().cloned()).find(|word| has_marker(word)) {
            Some(word) => Err(Error::Refused(format!(
                "`{}` has the mark of a secret that Kneepoint hid; put the real value in its place",
                self.literals().secrets().excerpt(&word, 200)
            ))),
            None => Ok(()),
        }
    }
}

/// Nothing is run from these fields, so they can lose their secrets before anything shows or saves them.
pub(super) fn hide_in_config(config: &mut Config, literals: &mut Literals) {
    config.targets = literals.targets(&config.targets);
    config.command = literals.command(&config.command);
    for (name, value) in &mut config.vars {
        *value = literals.var(name, value);
    }
    let Mode::Race(race) = &mut config.mode else { return };
    for (name, values) in &mut race.tries {
        for value in values {
            *value = literals.var(name, value);
        }
    }
}

impl Resolved {
    /// A variant's name, with each `NAME=VALUE` in it as the report has that variable.
    pub fn label(&self, name: &str) -> String {
        let mut vars: Vec<(String, String)> = Vec::new();
        for (name, shown) in &self.config.vars {
            let value = &self.placeholders.fixed[&format!("var.{name}")];
            vars.push((format!("{name}={value}"), format!("{name}={shown}")));
        }
        // One may be the start of another.
        vars.sort_by_key(|(written, _)| std::cmp::Reverse(written.len()));
        vars.iter().fold(name.to_owned(), |label, (written, shown)| label.replace(written, shown))
    }
}
