//! A service that fails in the middle of a trial: making the fault, and checking correctness through it.

mod checks;
mod lost_replies;
mod making;
mod restart;
