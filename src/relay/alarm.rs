//! Wakes the relay's loop when a delayed reply is due. A poll's own timeout counts in whole milliseconds.

#[cfg(target_os = "linux")]
pub(super) use precise::PreciseAlarm as RelayAlarm;
#[cfg(not(target_os = "linux"))]
pub(super) use rough::RoughAlarm as RelayAlarm;

/// As the pacer does, it sets a timerfd a little early and spins for the rest, so that waking up adds no delay.
#[cfg(target_os = "linux")]
mod precise {
    use crate::load::WakeUpMargin;
    use mio::unix::SourceFd;
    use mio::{Interest, Registry, Token};
    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use std::io;
    use std::os::fd::{AsFd as _, AsRawFd as _};
    use std::time::{Duration, Instant};

    pub(in crate::relay) struct PreciseAlarm {
        timer: TimerFd,
        margin: WakeUpMargin,
        /// When it rings, and the time that it is set for.
        times: Option<(Instant, Instant)>,
    }

    impl PreciseAlarm {
        pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
            registry.register(&mut SourceFd(&timer.as_fd().as_raw_fd()), token, Interest::READABLE)?;
            Ok(Self { timer, margin: WakeUpMargin::default(), times: None })
        }

        /// Gives the timeout that the poll needs as well, if any.
        pub fn set(&mut self, due: Instant) -> Option<Duration> {
            if self.times.is_some_and(|(_, set_for)| set_for == due) {
                return None;
            }
            let ring_at = due - Duration::from_nanos(self.margin.nanoseconds());
            // Zero would turn it off. Setting it resets it, so it is never read.
            let left = ring_at.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
            self.timer.set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty()).expect("the timer is valid");
            self.times = Some((ring_at, due));
            None
        }

        /// If it has rung, returns at the time that it was set for.
        pub fn wait_out(&mut self) {
            let now = Instant::now();
            let Some((_, due)) = self.times.take_if(|(ring_at, _)| now >= *ring_at) else { return };
            self.margin.learn(now < due);
            while Instant::now() < due {
                std::hint::spin_loop();
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod rough {
    use mio::{Registry, Token};
    use std::io;
    use std::time::{Duration, Instant};

    pub(in crate::relay) struct RoughAlarm;

    impl RoughAlarm {
        pub fn new(_: &Registry, _: Token) -> io::Result<Self> {
            Ok(Self)
        }

        pub fn set(&mut self, due: Instant) -> Option<Duration> {
            Some(due.saturating_duration_since(Instant::now()))
        }

        pub fn wait_out(&mut self) {}
    }
}
