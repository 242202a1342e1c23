//! The life of a trial's servers: built, set up, started, ready, seeded and stopped.

pub(super) mod abort;
mod build;
mod databases;
pub(super) mod deployment;
mod loading;
mod observed;
mod once_steps;
pub(super) mod ports;
mod ready;
mod seed;
mod stand_ins;
