//! Time for the load threads, in nanoseconds. It is a trait so that tests can inject their own.

use std::io;

/// A monotonic clock that all load threads share.
pub(crate) trait Clock: Copy + Send + Sync + 'static {
    type Alarm: Alarm;

    fn now(&self) -> u64;

    /// Must be called inside the runtime that will wait on it.
    fn alarm(&self) -> io::Result<Self::Alarm>;
}

pub(crate) trait Alarm: 'static {
    /// Waits until the clock reads `time`.
    async fn until(&mut self, time: u64);
}

#[cfg(target_os = "linux")]
pub(crate) use monotonic::MonotonicClock as SystemClock;
#[cfg(not(target_os = "linux"))]
pub(crate) use runtime::RuntimeClock as SystemClock;

/// tokio's timers are up to a millisecond late, and lateness lands in the result. A timerfd is not.
#[cfg(target_os = "linux")]
mod monotonic {
    use crate::load::clock::{Alarm, Clock, io};
    use crate::load::wake_up_margin::WakeUpMargin;
    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use std::os::fd::{AsFd as _, AsRawFd, RawFd};
    use std::time::Duration;
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    #[derive(Clone, Copy, Debug)]
    pub(crate) struct MonotonicClock;

    pub(crate) struct TimerAlarm {
        timer: AsyncFd<TimerDescriptor>,
        margin: WakeUpMargin,
    }

    struct TimerDescriptor(TimerFd);

    impl AsRawFd for TimerDescriptor {
        fn as_raw_fd(&self) -> RawFd {
            self.0.as_fd().as_raw_fd()
        }
    }

    impl MonotonicClock {
        pub fn new() -> Self {
            Self
        }
    }

    impl Clock for MonotonicClock {
        type Alarm = TimerAlarm;

        #[inline]
        fn now(&self) -> u64 {
            let time = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
            time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
        }

        fn alarm(&self) -> io::Result<TimerAlarm> {
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
            // SAFETY: the timer owns its descriptor, never changes it, and closes it only when dropped with the `AsyncFd`.
            #[expect(unsafe_code)]
            let registered = unsafe { AsyncFd::register_with_interest(TimerDescriptor(timer), Interest::READABLE) };
            Ok(TimerAlarm { timer: registered?, margin: WakeUpMargin::default() })
        }
    }

    impl Alarm for TimerAlarm {
        async fn until(&mut self, time: u64) {
            let ring_at = time - self.margin.nanoseconds();
            let expiration = Expiration::OneShot(Duration::from_nanos(ring_at).into());
            self.timer
                .get_ref()
                .0
                .set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)
                .expect("the timer and the time are valid");
            // Setting the timer resets it, so it is never read. An abandoned wait can leave it ready early.
            let woke_at = loop {
                self.timer.readable().await.expect("the runtime outlives its tasks").clear_ready();
                let now = MonotonicClock.now();
                if now >= ring_at {
                    break now;
                }
            };
            self.margin.learn(woke_at < time);
            while MonotonicClock.now() < time {
                std::hint::spin_loop();
            }
        }
    }
}

/// tokio's own time: the stand-in where there is no timerfd and, paused, the tests' clock.
#[cfg(any(test, not(target_os = "linux")))]
pub(super) mod runtime {
    use crate::load::clock::{Alarm, Clock, io};
    use std::time::Duration;
    use tokio::time::Instant;

    #[derive(Clone, Copy, Debug)]
    pub(crate) struct RuntimeClock(Instant);

    impl RuntimeClock {
        pub fn new() -> Self {
            Self(Instant::now())
        }
    }

    impl Clock for RuntimeClock {
        type Alarm = Self;

        fn now(&self) -> u64 {
            self.0.elapsed().as_nanos() as u64
        }

        fn alarm(&self) -> io::Result<Self> {
            Ok(*self)
        }
    }

    impl Alarm for RuntimeClock {
        async fn until(&mut self, time: u64) {
            tokio::time::sleep_until(self.0 + Duration::from_nanos(time)).await;
        }
    }
}
