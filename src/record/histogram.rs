//! Latency histograms: a fixed-size one to record into, and a sparse one to keep and analyse.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hdrhistogram::serialization::{Deserializer, Serializer as _, V2DeflateSerializer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One hour. Longer values are clamped to it and counted.
const HIGHEST_NS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 2;
/// A full histogram takes under half of this, so anything longer is not ours.
const MAX_ENCODED_BYTES: usize = 128 * 1024;
/// Far beyond any run, and low enough that no sum of counts can overflow.
const MAX_COUNT: u64 = 1 << 44;
const NS_PER_MS: f64 = 1e6;

type Buckets = hdrhistogram::Histogram<u64>;

fn empty_buckets() -> Buckets {
    Buckets::new_with_bounds(1, HIGHEST_NS, SIGNIFICANT_DIGITS).expect("the bounds are constants")
}

/// Takes samples on a load thread without allocating.
#[derive(Clone, Debug)]
pub(crate) struct Recorder {
    buckets: Buckets,
    sum_ns: u128,
    max_ns: u64,
    clamped: u64,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { buckets: empty_buckets(), sum_ns: 0, max_ns: 0, clamped: 0 }
    }
}

impl Recorder {
    #[inline]
    pub fn record(&mut self, ns: u64) {
        self.buckets.saturating_record(ns.min(HIGHEST_NS));
        self.sum_ns += u128::from(ns);
        self.max_ns = self.max_ns.max(ns);
        self.clamped += u64::from(ns > HIGHEST_NS);
    }

    pub fn snapshot(&self) -> Histogram {
        Histogram {
            buckets: occupied(&self.buckets),
            count: self.buckets.len(),
            sum_ns: self.sum_ns,
            max_ns: self.max_ns,
            clamped: self.clamped,
        }
    }
}

fn occupied(buckets: &Buckets) -> Vec<(u64, u64)> {
    buckets.iter_recorded().map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value())).collect()
}

/// A distribution of durations. Quantiles are at most 0.8% high; count, mean and maximum are exact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "EncodedHistogram", into = "EncodedHistogram")]
pub struct Histogram {
    buckets: Vec<(u64, u64)>,
    count: u64,
    sum_ns: u128,
    max_ns: u64,
    clamped: u64,
}

impl Histogram {
    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The upper bound of the bucket that holds quantile `q` (0 to 1), never above the maximum.
    pub fn quantile_ms(&self, q: f64) -> Option<f64> {
        let rank = Self::rank(q, self.count);
        let mut seen = 0;
        self.buckets_ms().find_map(|(upper_ms, count)| {
            seen += count;
            (seen >= rank).then_some(upper_ms)
        })
    }

    /// The exact mean.
    pub fn mean_ms(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum_ns as f64 / self.count as f64 / NS_PER_MS)
    }

    /// The exact maximum.
    pub fn max_ms(&self) -> Option<f64> {
        (self.count > 0).then(|| self.max_ns as f64 / NS_PER_MS)
    }

    /// Which of `count` sorted samples, from 1, is quantile `q`.
    pub(crate) fn rank(q: f64, count: u64) -> u64 {
        // 0.07 * 100 is a hair over 7 in binary, and must not round up to 8.
        ((q * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64).clamp(1, count.max(1))
    }

    /// The occupied buckets in ascending order: upper bound in nanoseconds, and count.
    pub(crate) fn buckets(&self) -> &[(u64, u64)] {
        &self.buckets
    }

    /// Like [`buckets`](Self::buckets), in milliseconds and never above the maximum.
    pub(crate) fn buckets_ms(&self) -> impl Iterator<Item = (f64, u64)> {
        self.buckets.iter().map(|&(upper, count)| (upper.min(self.max_ns) as f64 / NS_PER_MS, count))
    }

    /// How many samples are over a limit.
    pub(crate) fn count_over(&self, limit_ms: f64) -> u64 {
        self.buckets_ms().filter(|bucket| bucket.0 > limit_ms).map(|bucket| bucket.1).sum()
    }

    pub(crate) fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.buckets.extend_from_slice(&part.buckets);
            whole.count += part.count;
            whole.sum_ns = whole.sum_ns.saturating_add(part.sum_ns);
            whole.max_ns = whole.max_ns.max(part.max_ns);
            whole.clamped += part.clamped;
        }
        whole.buckets.sort_by_key(|bucket| bucket.0);
        whole.buckets.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 += next.1;
            }
            same
        });
        whole.buckets.shrink_to_fit();
        whole
    }

    #[cfg(test)]
    pub(crate) fn of_ms(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut recorder = Recorder::default();
        for ms in samples {
            recorder.record((ms * NS_PER_MS).round() as u64);
        }
        recorder.snapshot()
    }
}

/// A histogram of nanoseconds, with the exact figures that its buckets round.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Histogram")]
struct EncodedHistogram {
    count: u64,
    /// The sum of all samples, as a decimal string.
    sum_ns: String,
    max_ns: Option<u64>,
    /// Samples over one hour, which the buckets hold as one hour.
    clamped: u64,
    /// HdrHistogram's V2 deflate form, in base64.
    hdr: String,
}

impl From<Histogram> for EncodedHistogram {
    fn from(histogram: Histogram) -> Self {
        let mut buckets = empty_buckets();
        for &(upper, count) in &histogram.buckets {
            buckets.saturating_record_n(upper.min(HIGHEST_NS), count);
        }
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&buckets, &mut bytes).expect("counts fit, and a vector takes any write");
        Self {
            count: histogram.count,
            sum_ns: histogram.sum_ns.to_string(),
            max_ns: (histogram.count > 0).then_some(histogram.max_ns),
            clamped: histogram.clamped,
            hdr: BASE64.encode(bytes),
        }
    }
}

impl TryFrom<EncodedHistogram> for Histogram {
    type Error = String;

    fn try_from(encoded: EncodedHistogram) -> Result<Self, String> {
        let damaged = |cause: &dyn std::fmt::Display| format!("damaged histogram: {cause}");
        let bytes = BASE64.decode(&encoded.hdr).map_err(|e| damaged(&e))?;
        let plain = inflate(&bytes).ok_or_else(|| damaged(&"it is not in Kneepoint's V2 deflate form"))?;
        let buckets: Buckets = Deserializer::new().deserialize(&mut plain.as_slice()).map_err(|e| damaged(&e))?;
        if buckets.len() != encoded.count || encoded.count > MAX_COUNT || encoded.clamped > encoded.count {
            return Err(damaged(&"its buckets do not add up to its count"));
        }
        Ok(Self {
            buckets: occupied(&buckets),
            count: encoded.count,
            sum_ns: encoded.sum_ns.parse().map_err(|e| damaged(&e))?,
            max_ns: encoded.max_ns.unwrap_or(0),
            clamped: encoded.clamped,
        })
    }
}

/// The V2 form inside the deflate form. The library would allocate whatever a header asks for,
/// so the size and the bounds are checked first.
fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    use std::io::Read as _;
    const V2_COOKIE: [u8; 4] = 0x1c84_9313_u32.to_be_bytes();
    let mut plain = Vec::new();
    flate2::read::ZlibDecoder::new(bytes.get(8..)?).take(MAX_ENCODED_BYTES as u64).read_to_end(&mut plain).ok()?;
    let (header, payload) = plain.split_at_checked(40)?;
    let ours = header[..4] == V2_COOKIE
        && header[4..8] == (payload.len() as u32).to_be_bytes()
        && header[12..16] == u32::from(SIGNIFICANT_DIGITS).to_be_bytes()
        && header[16..24] == 1_u64.to_be_bytes()
        && header[24..32] == HIGHEST_NS.to_be_bytes();
    ours.then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    impl Histogram {
        /// Each sample stands for `weight` operations. It skips the recorder, whose buckets are slow to read out.
        pub(crate) fn of_weighted_ms(samples: &[f64], weight: u64) -> Self {
            let buckets: Vec<_> = samples.iter().map(|ms| ((ms * NS_PER_MS) as u64 + 1, weight)).collect();
            let sum_ns = buckets.iter().map(|bucket| u128::from(bucket.0 * weight)).sum();
            let max_ns = buckets.iter().map(|bucket| bucket.0).max().unwrap_or(0);
            Self::merged([&Self { count: weight * samples.len() as u64, buckets, sum_ns, max_ns, clamped: 0 }])
        }
    }

    fn of_ns(samples: &[u64]) -> Histogram {
        let mut recorder = Recorder::default();
        samples.iter().for_each(|&ns| recorder.record(ns));
        recorder.snapshot()
    }

    #[test]
    fn no_samples_give_no_figures() {
        let empty = Histogram::default();
        assert_eq!((empty.quantile_ms(0.5), empty.mean_ms(), empty.max_ms()), (None, None, None));
        assert_eq!(serde_json::from_value::<Histogram>(serde_json::json!(empty)).unwrap(), empty);
    }

    #[test]
    fn a_value_past_the_range_is_clamped_and_counted() {
        let histogram = of_ns(&[1_000, 2 * HIGHEST_NS]);
        assert_eq!(histogram.clamped, 1);
        assert_eq!(histogram.max_ms(), Some(7_200_000.0));
        assert!((3_600_000.0..3_630_000.0).contains(&histogram.quantile_ms(1.0).unwrap()));
        assert_eq!(serde_json::from_value::<Histogram>(serde_json::json!(histogram)).unwrap(), histogram);
    }

    #[test]
    fn a_count_that_disagrees_with_the_buckets_is_refused() {
        let mut json = serde_json::json!(of_ns(&[5, 6]));
        json["count"] = 3.into();
        assert!(serde_json::from_value::<Histogram>(json).unwrap_err().to_string().contains("do not add up"));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]

        #[test]
        fn quantiles_are_never_low_and_under_one_percent_high(
            mut samples in prop::collection::vec((0..40_u32, 1.0..2.0_f64).prop_map(|(e, m)| (m * 2_f64.powi(e as i32)) as u64), 1..300),
            percent in 1..=100_usize,
        ) {
            let measured = of_ns(&samples).quantile_ms(percent as f64 / 100.0).unwrap();
            samples.sort_unstable();
            let exact = samples[(percent * samples.len()).div_ceil(100) - 1] as f64 / NS_PER_MS;
            prop_assert!(measured >= exact && measured <= exact * 1.008, "{measured} for {exact}");
        }

        #[test]
        fn merging_and_saving_lose_nothing(
            left in prop::collection::vec(0..10_000_000_000_u64, 0..100),
            right in prop::collection::vec(0..10_000_u64, 0..100),
        ) {
            let merged = Histogram::merged([&of_ns(&left), &of_ns(&right)]);
            prop_assert_eq!(&merged, &of_ns(&[left, right].concat()));
            prop_assert_eq!(serde_json::from_value::<Histogram>(serde_json::json!(merged)).unwrap(), merged);
        }
    }
}
