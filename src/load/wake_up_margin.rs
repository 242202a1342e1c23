//! How far ahead of a due time to set the timer, so that the time it takes to wake is not added to every latency.

const STEP: u64 = 500;
/// Bounds the spinning after an early wake-up, during which no reply is read.
const LONGEST: u64 = 60_000;

/// Settles where one wake-up in three is early, so that little time is spent spinning.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WakeUpMargin(u64);

impl WakeUpMargin {
    pub fn nanoseconds(self) -> u64 {
        self.0
    }

    pub fn learn(&mut self, woke_early: bool) {
        self.0 = if woke_early { self.0.saturating_sub(2 * STEP) } else { (self.0 + STEP).min(LONGEST) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(mut margin: WakeUpMargin, wake_ups: &[u64]) -> WakeUpMargin {
        wake_ups.iter().cycle().take(3_000).for_each(|&takes| margin.learn(takes < margin.nanoseconds()));
        margin
    }

    #[test]
    fn the_margin_follows_the_quicker_wake_ups_and_is_bounded() {
        let slow = after(WakeUpMargin::default(), &[20_000, 30_000, 40_000, 900_000]);
        assert!((29_000..=32_000).contains(&slow.nanoseconds()), "{slow:?}");
        assert!(after(slow, &[2_000]).nanoseconds() <= 3_000);
        assert_eq!(after(slow, &[5_000_000]).nanoseconds(), LONGEST);
    }
}
