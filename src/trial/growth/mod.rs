//! Multiplies the rows of the private databases.
//!
//! A row's copies differ from it only in keys. Each column that must be unique gets new values by a formula of the old
//! value and the copy's number, and every column that refers to it takes the same formula. So copy 7 of an order belongs
//! to copy 7 of its customer, and the tables can be filled in any order, with one statement each.

mod catalog;
mod copying;
mod culprits;
mod databases;
mod keys;
mod mysql;
mod names;
mod new_values;
mod postgres;
mod references;
mod rehearsal;
mod schema;
mod sql;
