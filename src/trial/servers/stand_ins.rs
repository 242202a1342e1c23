//! What the stand-ins were asked and had no route for.

use super::deployment::Deployment;
use crate::plan::preset::Preset;
use crate::record::UnknownRoute;
use crate::stand_in::UNKNOWN_ROUTES_FILE;
use crate::{Error, humanize};
use std::collections::BTreeSet;

const ROUTE_EXCERPT: usize = 200;

impl Deployment<'_> {
    pub fn unknown_routes(&self) -> Vec<UnknownRoute> {
        let mut unknown = BTreeSet::new();
        for (server, keeper) in self.resolved.target.servers.iter().zip(&self.keepers) {
            if !matches!(server.preset, Some(Preset::StandIn(_))) {
                continue;
            }
            // There is no file until it has started.
            for line in std::fs::read_to_string(keeper.dir().join(UNKNOWN_ROUTES_FILE)).unwrap_or_default().lines() {
                let route = self.resolved.secrets.excerpt(line, ROUTE_EXCERPT);
                unknown.insert(UnknownRoute { stand_in: server.name.clone(), route });
            }
        }
        unknown.into_iter().collect()
    }

    /// A 404 may be why a step or a server's start has failed.
    pub fn with_unknown_routes(&self, error: Error) -> Error {
        let unknown = self.unknown_routes();
        let note = || format!("A stand-in answered 404, since it has no route for {}.", humanize::list(&unknown));
        match error {
            Error::Refused(message) if !unknown.is_empty() => Error::Refused(format!("{message}\n{}", note())),
            Error::Failed(message) if !unknown.is_empty() => Error::Failed(format!("{message}\n{}", note())),
            other => other,
        }
    }
}
