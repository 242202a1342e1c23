//! The least that a required load would need.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The least that a load would need, from what one operation was seen to use. A figure is a lower bound unless it is marked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sizing {
    /// Operations a second: those required, or the fewest that the required clients make within their objectives,
    /// and no fewer than were measured with fewer clients.
    pub rate: f64,
    /// The target.
    pub server: ServerNeed,
    /// Each of its services.
    pub services: IndexMap<String, ServerNeed>,
    /// What stands in the way.
    pub obstacle: Obstacle,
    /// The service that has the obstacle, if not the target itself.
    pub obstacle_service: Option<String>,
    /// Whether more cores would raise the capacity; `None` if the run cannot tell.
    pub more_cores_help: Option<bool>,
    /// All of this in plain English.
    pub sentence: String,
}

/// What one server would need. The unobserved is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerNeed {
    /// Its CPU time for each operation, under the load that costs least of those near the limit.
    pub cpu_ms_per_operation: Option<f64>,
    /// The cores that it would keep busy. Where a far lighter load shows a fixed cost, that is counted once.
    pub cores: Option<f64>,
    /// It had so little to do that `cores` is no lower bound: each operation may cost less when it is busy.
    #[serde(default)]
    pub cores_may_be_fewer: bool,
    /// The cores that it could use in this run.
    pub cores_available: Option<f64>,
    /// How long each operation holds a connection to this service.
    pub held_ms_per_operation: Option<f64>,
    /// The connections to this service that would be taken.
    pub connections: Option<u64>,
}

/// What keeps a server from a higher load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It has more work ready than cores.
    Cores,
    /// One thread does the work.
    OneThread,
    /// Its threads take turns, as under a global lock.
    GlobalLock,
    /// Each of its workers is running or waiting for a service.
    Workers,
    /// Sessions wait for a lock in a database.
    DatabaseLock,
    /// All of its connections to a service are taken.
    Pool,
    /// It waits for the disk.
    Disk,
    /// Operations wait while nothing is busy.
    Waiting,
    /// The evidence does not say.
    #[default]
    Unknown,
}

/// What a relay saw of a workload's use of one service, in a trial outside the figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServiceUse {
    /// How long each operation holds a connection; `None` if it holds none of its own, or the relay could not tell.
    pub held_ms_per_operation: Option<f64>,
    /// The size of the pool, if that was the limit.
    pub full_pool: Option<u32>,
    /// The statement in which sessions waited for a lock, if at least one did on average.
    pub waits_for_lock: Option<String>,
}
