//! Counts of two builds whose difference is known.
