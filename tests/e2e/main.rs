//! Drives the built `kneepoint` as a user would, against real servers and a fixture with known faults.
//! The tests assert on reports, exit codes, messages and leftovers, and never on how fast the machine is.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod action;
mod applications;
mod architecture;
mod bottlenecks;
mod checkouts;
mod commands;
mod commits;
mod comparing;
mod connections;
mod console_api;
mod console_guard;
mod console_pages;
mod counted_gate;
mod counting;
mod crashes;
mod disturbing;
mod fair_verdicts;
mod faults;
mod finding_limits;
mod formats;
mod growth;
mod holding;
mod importing;
mod init;
mod invariants;
mod ladder;
mod library;
mod manual;
mod mcp;
mod outage;
mod output;
mod own_code;
mod plan_inputs;
mod policy;
mod profiles;
mod real_servers;
mod refusals;
mod relay;
mod replies;
mod retries;
mod running;
mod scaling;
mod secrets;
mod services;
mod sessions;
mod shards;
mod signals;
mod stock_servers;
mod streams;
mod support;
mod sweeps;
mod targets;
mod why;
