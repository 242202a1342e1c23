//! What every test needs: a folder of its own, the programs, and a proof that nothing was left behind.

mod agent;
mod command;
mod console;
#[path = "../../../src/report/tests/devtools.rs"]
#[allow(dead_code, reason = "the tests of the report use the rest")]
mod devtools;
mod firefox;
mod fixture;
pub mod json;
mod leftovers;
mod repository;
mod sandbox;
pub mod versions;
mod visitor;

pub use command::{Outcome, Running};
pub use console::Console;
pub use devtools::Browser;
pub use firefox::Firefox;
pub use fixture::{APPEND, PAGE, RunningFixture, WORK, example};
pub use leftovers::SharedMemory;
pub use sandbox::Sandbox;
pub use visitor::{Steered, Visitor};

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const KNEEPOINT: &str = env!("CARGO_BIN_EXE_kneepoint");
/// Only a hang takes this long. Waits that a test must cut short are set to ten minutes.
const PATIENCE: Duration = Duration::from_secs(90);

/// A file of the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether the condition came true before patience ran out.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    false
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
