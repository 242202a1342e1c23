//! The changes of calls that a plan accepts, checked as far as that can be done without counting.

use super::file::PlanFile;
use super::source::{At, Mistake};
use crate::humanize::did_you_mean;
use crate::record::{Acceptance, CallChangeKind};

pub(super) fn checked(file: &PlanFile) -> Result<Vec<Acceptance>, Mistake> {
    for (position, acceptance) in file.accept.iter().enumerate() {
        let at = At::default().key("accept").index(position);
        let operations = file.targets.values().flat_map(|target| target.operations.keys());
        require_known(&acceptance.operation, operations.collect(), "operations", &at.key("operation"))?;
        let services = file.targets.values().flat_map(|target| target.services.keys());
        require_known(&acceptance.service, services.collect(), "services", &at.key("service"))?;
        match (acceptance.kind == CallChangeKind::NewConnections, &acceptance.statement) {
            (true, Some(_)) => return Err(at.key("statement").mistake("a new connection has no statement; remove it")),
            (false, None) => {
                return Err(at.mistake("needs the `statement` that changed, as the regression's message gives it"));
            }
            _ => {}
        }
    }
    Ok(file.accept.clone())
}

fn require_known(name: &str, known: Vec<&String>, plural: &str, at: &At) -> Result<(), Mistake> {
    if known.iter().any(|own| *own == name) {
        return Ok(());
    }
    let mut remedy = did_you_mean(name, known.iter().map(|own| own.as_str()));
    if remedy.is_empty() {
        remedy = "; correct it, or remove this [[accept]]".into();
    }
    Err(at.mistake(format_args!("`{name}` is not one of the plan's {plural}{remedy}")))
}
