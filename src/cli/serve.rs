//! `kneepoint serve`: the reference server as a process.

use crate::Result;
use crate::error::Context as _;
use crate::store::spans::{SERVER_LOG, SpanLog};
use crate::store::{ServerConfig, StoreServer};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(super) struct ServeArgs {
    /// A TOML file of settings; the flags below override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to listen; port 0 takes a free one [default: 127.0.0.1:7000]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The store's directory, made if it is missing [default: kneepoint-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Write a JSON line for every phase of every request
    #[arg(long)]
    timings: bool,
    /// Write those lines to DIR/server.spans.jsonl instead of standard error
    #[arg(long, value_name = "DIR", requires = "timings")]
    log_dir: Option<PathBuf>,
    /// The form of warnings and other messages on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

pub(super) fn run(args: ServeArgs) -> Result<()> {
    // First, so that a signal during start-up still ends in a closed store.
    let mut signals = Signals::new([SIGINT, SIGTERM]).or_fail("cannot handle signals")?;
    let mut config = args.config.as_deref().map(ServerConfig::read).transpose()?.unwrap_or_default();
    config.listen = args.listen.unwrap_or(config.listen);
    config.data_dir = args.data_dir.unwrap_or(config.data_dir);
    let json = args.log_format == "json";
    let messages = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(config.log_level);
    if json { messages.json().try_init() } else { messages.try_init() }.or_fail("cannot start logging")?;
    // Where the limit cannot be raised, accepting a connection says so when it matters.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));

    let spans = args.timings.then(|| start_span_log(args.log_dir.as_deref())).transpose()?;
    let server = StoreServer::start(&config, spans.as_ref().map(SpanLog::dispatch))?;
    let greeting = format!("listening on {}, with the store in {}", server.address(), config.data_dir.display());
    let greeting = if json { serde_json::json!({ "fields": { "message": greeting } }).to_string() } else { greeting };
    // A closed standard error is no reason to stop serving.
    let _ = writeln!(io::stderr(), "{greeting}");

    let stop = server.stopper();
    std::thread::spawn(move || {
        for _ in signals.forever() {
            stop();
        }
    });
    let outcome = server.wait();
    if let Some(end) = spans.map(SpanLog::finish).filter(|end| end.dropped > 0 || end.sink_error.is_some()) {
        tracing::warn!(end.dropped, end.sink_error, "the span log is incomplete");
    }
    let counters = outcome?;
    tracing::info!(
        submit_group_queued = counters.submit_group_queued,
        submit_groups = counters.submit_groups,
        submit_group_members = counters.submit_group_members,
        submit_group_max = counters.submit_group_max,
        "stopped"
    );
    Ok(())
}

fn start_span_log(dir: Option<&Path>) -> Result<SpanLog> {
    let Some(dir) = dir else { return SpanLog::start(io::stderr()).or_fail("cannot start the span log") };
    let path = dir.join(SERVER_LOG);
    let file = fs::create_dir_all(dir).and_then(|()| File::create(&path));
    file.and_then(SpanLog::start).or_refuse(format_args!("cannot write {}", path.display()))
}
