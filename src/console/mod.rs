//! The HTTP front end: an API for programs and pages for people, over the service.

mod api;
mod app;
mod guard;
mod pages;
mod problem;
mod server;

pub(crate) use app::Access;
pub(crate) use server::ConsoleServer;
