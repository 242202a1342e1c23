//! Which calls can be compared. What one side hides is not taken for calls that it does not make.

use crate::analysis::calls::words;
use crate::analysis::{Warning, WarningKind};
use crate::record::{CallCounts, Unseen};

pub(super) fn not_compared(message: String) -> Warning {
    Warning { kind: WarningKind::CallsNotCompared, message, advice: "Only timing can show a change there.".into() }
}

/// Whether a side's connections to a service all pass its relay.
fn is_relayed(own: &CallCounts, other: &CallCounts, name: &str) -> bool {
    let is_elsewhere = |unseen: &Unseen| {
        matches!(unseen, Unseen::OutsideAddress { .. } | Unseen::Sqlite { .. }) && !other.unseen.contains(unseen)
    };
    let hides = |unseen: &Unseen| match unseen {
        Unseen::Bypassed { service } | Unseen::NoRelay { service } => service == name,
        Unseen::NotConnected { service } => service == name && own.unseen.iter().any(is_elsewhere),
        _ => false,
    };
    own.services.iter().any(|service| service == name) && !own.unseen.iter().any(hides)
}

/// The services whose connections are seen on both sides.
pub(super) fn relayed([base, candidate]: [&CallCounts; 2]) -> Vec<&str> {
    let services = base.services.iter().map(String::as_str);
    services.filter(|name| is_relayed(base, candidate, name) && is_relayed(candidate, base, name)).collect()
}

/// Those of them whose calls can be read too. A candidate with more calls than can be kept still shows its loop.
pub(super) fn readable(sides @ [base, candidate]: [&CallCounts; 2]) -> Vec<&str> {
    let mut services = relayed(sides);
    for unseen in base.unseen.iter().chain(&candidate.unseen) {
        if let Unseen::Encrypted { service } | Unseen::Undecoded { service } = unseen {
            services.retain(|name| name != service);
        }
    }
    services.retain(|name| !base.unseen.contains(&Unseen::TooManyCalls { service: name.to_string() }));
    services
}

pub(super) fn warnings(sides @ [base, candidate]: [&CallCounts; 2]) -> Vec<Warning> {
    let (mut warnings, readable) = (Vec::new(), readable(sides));
    let is_connected = |name: &&str| {
        sides.iter().any(|side| !side.unseen.contains(&Unseen::NotConnected { service: name.to_string() }))
    };
    for unseen in base.unseen.iter().chain(candidate.unseen.iter().filter(|own| !base.unseen.contains(own))) {
        // The chosen operations may well have no use for one of several services.
        if let Unseen::NotConnected { service } = unseen
            && readable.contains(&service.as_str())
            && readable.iter().any(is_connected)
        {
            continue;
        }
        let whose = match sides.map(|side| side.unseen.contains(unseen)) {
            [true, false] => "In the base: ",
            [false, true] => "In the candidate: ",
            _ => "",
        };
        warnings.push(not_compared(format!("{whose}{}", words::unseen(unseen))));
    }
    warnings
}
