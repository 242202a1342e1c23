//! The example reaches every front end.
