//! What is checked before any load: the machine, and each call once.

mod calls;
mod hints;
pub(super) mod machine;
