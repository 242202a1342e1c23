//! Results in plain English: phrases, the sentence of a series, and warnings.

pub mod phrases;
pub mod retries;
pub mod search;
pub mod sentence;
pub mod warnings;
