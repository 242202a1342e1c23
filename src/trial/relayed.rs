//! A service's relay, and what one trial with relays leaves for the next.

use super::value_masks::ValueMasks;
use crate::relay::{Example, Relay, ServiceProtocol};
use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

pub(crate) struct ServiceRelay {
    /// Of its service, among the target's servers.
    pub position: usize,
    pub service: String,
    pub relay: Relay,
}

/// What earlier trials have shown of how the server connects to its services, by their positions.
#[derive(Clone, Default)]
pub(crate) struct KnownConnections {
    pub needs_tls: BTreeSet<usize>,
    pub fails_with_relays: bool,
    pub masks: OnceLock<ValueMasks>,
    pub logins: HashMap<usize, SeenLogin>,
}

/// What a connection to a database gave as it started.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SeenLogin {
    pub protocol: ServiceProtocol,
    pub user: Option<String>,
    pub database: Option<String>,
}

impl SeenLogin {
    pub fn of(protocol: ServiceProtocol, example: &Example) -> Self {
        Self { protocol, user: example.user.clone(), database: example.database.clone() }
    }
}
