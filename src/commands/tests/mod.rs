//! What holds for every command, and what their tests lend to those of the report formats.

mod registry;
mod results;
mod retyping;

pub(crate) use super::ab::tests::judge_pairs;
pub(crate) use super::bisect::tests::sample as bisection;
pub(crate) use super::history::tests::sample as history;
pub(crate) use super::outage::tests::sample as outage;
pub(crate) use super::scale::tests::{sample as scaling, sample_with_a_delay as delay_scaling};
pub(crate) use super::soak::tests::sample as soak;
pub(crate) use super::spike::tests::{
    sample as spike, with_a_hidden_backlog as spike_with_a_hidden_backlog, with_a_lost_write as spike_with_a_lost_write,
};
pub(crate) use super::tune::tests::sample as tuning;
pub(crate) use super::why::tests::sample as diagnosis;
