//! Turns signals into a cancellation, so that an interrupted run cleans up and reports like any other.

use super::exit::Exit;
use crate::error::Context as _;
use crate::{Cancel, Result, process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

static MET_FILE_SIZE_LIMIT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes a write past `ulimit -f` fail like any other, where it would end the process.
pub(super) fn outlive_file_size_limit() -> Result<()> {
    signal_hook::flag::register(SIGXFSZ, MET_FILE_SIZE_LIMIT.clone()).map(drop).or_fail("cannot handle signals")
}

pub(super) fn met_file_size_limit() -> bool {
    MET_FILE_SIZE_LIMIT.load(Ordering::Relaxed)
}

pub(super) struct Interruption {
    pub cancel: Cancel,
    first_signal: Arc<OnceLock<u8>>,
}

impl Interruption {
    /// Until this is called a signal ends the process, which is right while there is nothing to report.
    pub fn watch(say: impl Fn(&str) + Send + 'static) -> Result<Self> {
        outlive_file_size_limit()?;
        let wanted = [SIGINT, SIGTERM, SIGHUP, SIGXCPU]
            .into_iter()
            .filter(|&signal| signal != SIGHUP || !crate::process::is_under_nohup());
        let mut signals = Signals::new(wanted).or_fail("cannot handle signals")?;
        let (cancel, first_signal) = (Cancel::new(), Arc::new(OnceLock::new()));
        let watched = Self { cancel: cancel.clone(), first_signal: first_signal.clone() };
        let react = move || {
            for signal in signals.forever() {
                if first_signal.set(signal as u8).is_ok() {
                    cancel.cancel();
                    say(match signal {
                        SIGXCPU => {
                            "Kneepoint has used up its CPU time: cleaning up. Raise `ulimit -t` for a run this long."
                        }
                        _ => "Interrupted: cleaning up. Interrupt again to kill the server at once.",
                    });
                } else {
                    process::hurry();
                }
            }
        };
        let thread = std::thread::Builder::new().name("signals".into());
        thread.spawn(react).or_fail("cannot handle signals")?;
        Ok(watched)
    }

    pub fn wait(&self) {
        self.first_signal.wait();
    }

    /// A signal outranks whatever else became of the command.
    pub fn exit(&self, outcome: Result<Exit>) -> Exit {
        let exit = outcome.unwrap_or_else(|error| Exit::after(&error));
        self.first_signal.get().map_or(exit, |&signal| Exit::Signal(signal))
    }
}
