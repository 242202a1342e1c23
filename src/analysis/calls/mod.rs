//! What an operation asks of its services, and where its time goes, alone and under load.

pub mod budgets;
pub mod causes;
pub mod changes;
pub mod diagnosis;
pub mod observed;
pub mod order;
pub mod parts;
pub mod pools;
pub mod split;
pub mod statements;
pub mod timed_causes;
pub mod words;
