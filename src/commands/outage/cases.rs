//! Which faults of which services can be tried, as far as the plan tells, and then as far as the counts do.

use super::answer::UntriedReason;
use crate::analysis::calls::words::unseen;
use crate::humanize::{did_you_mean, list, serialised};
use crate::plan::server::Server;
use crate::record::{CallCounts, Fault, Unseen};
use crate::{Error, Result};

/// The most telling first, since a budget cuts from the end.
pub const FAULTS: [Fault; 5] = [Fault::Stall, Fault::Drop, Fault::Restart, Fault::Errors, Fault::Slow];

/// One fault of one service.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultCase {
    pub service: String,
    /// Among the target's services.
    pub position: usize,
    pub fault: Fault,
}

/// The services and the faults that were named, or else all of them.
pub fn chosen(services: &[Server], named: &[String], named_faults: &[Fault]) -> Result<Vec<FaultCase>> {
    if services.is_empty() {
        let remedy = r#"Name its database, cache or API in the plan, as in services.db = { use = "postgres" }"#;
        return Err(Error::Refused(format!("the target has no services, so there is none to disturb. {remedy}")));
    }
    let names = || services.iter().map(|service| service.name.as_str());
    if let Some(unknown) = named.iter().find(|name| !names().any(|known| known == name.as_str())) {
        let (hint, known) = (did_you_mean(unknown, names()), list(names()));
        return Err(Error::Refused(format!("--service: `{unknown}` is not a service{hint} (the target has {known})")));
    }
    let (mut cases, mut left_out) = (Vec::new(), Vec::new());
    for fault in FAULTS.into_iter().filter(|fault| named_faults.is_empty() || named_faults.contains(fault)) {
        for (position, service) in services.iter().enumerate() {
            if !named.is_empty() && !named.contains(&service.name) {
                continue;
            }
            let case = FaultCase { service: service.name.clone(), position, fault };
            match obstacle_in_plan(service, fault) {
                None => cases.push(case),
                Some(why) => left_out.push((case, why)),
            }
        }
    }
    for (case, why) in left_out {
        let lacks_fault = named_faults.contains(&case.fault) && !cases.iter().any(|other| other.fault == case.fault);
        let lacks_service = named.contains(&case.service) && !cases.iter().any(|other| other.service == case.service);
        if lacks_fault || lacks_service {
            let (fault, service) = (serialised(case.fault), case.service);
            return Err(Error::Refused(format!("--fault: `{fault}` does not apply to `{service}`, {why}")));
        }
    }
    Ok(cases)
}

fn obstacle_in_plan(service: &Server, fault: Fault) -> Option<&'static str> {
    let speaks_another = service.protocol.is_some_and(|protocol| protocol.key != "http");
    match fault {
        Fault::Restart if !service.is_spawned() => Some("since Kneepoint kills only what it has started; use `drop`"),
        Fault::Restart if service.is_detached() => Some("whose processes are not Kneepoint's own; use `drop`"),
        Fault::Errors if speaks_another => Some("which does not speak HTTP; use `drop`"),
        _ => None,
    }
}

impl FaultCase {
    /// Why a trial would test nothing, with a sentence.
    pub fn obstacle(&self, counts: &CallCounts) -> Option<(UntriedReason, String)> {
        for what in &counts.unseen {
            match what {
                Unseen::NoRelay { service } | Unseen::Bypassed { service } if *service == self.service => {
                    return Some((UntriedReason::NoRelay, unseen(what)));
                }
                Unseen::NotConnected { service } if *service == self.service => {
                    return Some((UntriedReason::NotCalled, unseen(what)));
                }
                _ => {}
            }
        }
        let service = &self.service;
        if !counts.services.contains(service) {
            Some((
                UntriedReason::DoesNotApply,
                format!("The server cannot call {service}, which takes no connections."),
            ))
        } else if self.fault == Fault::Errors && !counts.http_services.contains(service) {
            Some((UntriedReason::DoesNotApply, format!("No plain HTTP was seen between the server and {service}.")))
        } else {
            None
        }
    }
}
