//! Every threshold that a diagnosis rests on. Shares run from 0 to 1.

use std::ops::RangeInclusive;

/// At this utilisation a station has nothing left to give.
pub const FULL: f64 = 0.85;
/// The same where the load comes in slices, since the queue empties at the end of each.
pub const FULL_IN_SLICES: f64 = 0.75;
/// Under this utilisation a station is not what operations wait for.
pub const SLACK: f64 = 0.6;
/// A smaller share of a station is left out of a sentence.
pub const WORTH_MENTIONING: f64 = 0.05;
/// From this share of failed attempts on, the failures shape the figures.
pub const MANY_ERRORS: f64 = 0.05;
/// From so many retries for each operation on, their backoff shapes the p99.
pub const MANY_RETRIES: f64 = 0.01;

/// A load thread that runs, or is ready to, for this share of the window sets the pace itself.
pub const GENERATOR_FULL: f64 = 0.9;
/// A thread that waits for a core for this share of the window is starved.
pub const STARVED: f64 = 0.5;
/// So is one that waits for this share, if it hardly ever sleeps.
pub const OFTEN_QUEUED: f64 = 0.25;
/// A server that waits for cores this many times as long as the generator has caused the crowding.
pub const CAUSES_CROWDING: f64 = 2.0;
/// A delay of this share of a latency explains it, since the burst after a delay queues at the server too.
pub const MOST_OF_LATENCY: f64 = 0.5;
/// A delay of this share explains a latency that would be within its limit without it.
pub const PART_OF_LATENCY: f64 = 0.2;

/// Service time up to this multiple of that under lighter load counts as flat.
pub const FLAT: f64 = 1.5;
/// At this utilisation, operations begin to wait for a connection.
pub const CONNECTIONS_BUSY: f64 = 0.5;
/// With this many connections busy and nothing to compare with, a queue inside the server is the likelier cause.
pub const AMPLE_CONNECTIONS: f64 = 128.0;

/// A group that is stopped in this share of the kernel's periods is held back by its quota.
pub const THROTTLED: f64 = 0.2;
/// A machine this busy has no idle time to speak of.
pub const HOST_FULL: f64 = 0.95;
/// On such a machine the generator takes its part, so a server with this share of its cores has all it can get.
pub const FULL_BESIDE_GENERATOR: f64 = 0.75;
/// Other work that takes this share of the machine disturbs a measurement.
pub const OTHER_WORK: f64 = 0.2;
/// So does a hypervisor that takes this share.
pub const STOLEN: f64 = 0.05;
/// The cores used by threads that take turns.
pub const ONE_CORE: RangeInclusive<f64> = 0.9..=1.15;
/// Workers that take turns with their services use at most this many cores each.
pub const CORES_OF_A_WORKER: f64 = 1.15;
/// A worker process with this share of the busiest one's CPU is short of work.
pub const UNEVEN: f64 = 0.5;
/// Under this many cores, a process only supervises.
pub const IDLE_PARENT: f64 = 0.01;

/// The share of the time blocked on the disk from which it holds a strained server back.
pub const DISK_BOUND: f64 = 0.4;
/// The machine's I/O wait is taken for a server's up to this multiple of what was seen of its threads.
pub const IO_WAIT_CREDIT: f64 = 4.0;

/// Mean latency at this multiple of a lighter level's shows a queue in a closed loop.
pub const CLOSED_LOOP_GROWTH: f64 = 1.5;
/// The same in an open loop.
pub const OPEN_LOOP_GROWTH: f64 = 2.0;
/// More clients that get this many times as much done show that fewer were not queueing.
pub const SCALES: f64 = 1.2;
