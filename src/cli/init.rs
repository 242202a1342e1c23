//! `kneepoint init`: writes a starter plan that runs as it is.

use crate::error::Context as _;
use crate::service::DEFAULT_PLAN;
use crate::{Error, Result};
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Stands in a starter for the folder of PostgreSQL's programs, which Debian keeps off the `PATH`.
const POSTGRES_BIN: &str = r#""@POSTGRES_BIN@""#;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// What the plan measures
    kind: Kind,
    /// Where to write it; an existing file is never replaced
    #[arg(default_value = DEFAULT_PLAN)]
    file: PathBuf,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    /// An HTTP server of your own
    Http,
    /// A gRPC server of your own
    Grpc,
    /// Redis
    Redis,
    /// PostgreSQL
    Postgres,
    /// etcd, through its JSON gateway
    Etcd,
    /// nginx serving a file
    Nginx,
    /// Subversion's svnserve
    Svn,
    /// An example web app with a login and a PostgreSQL behind it
    App,
}

struct Starter {
    plan: &'static str,
    /// The name and text of a file that the plan expects beside it.
    companion: Option<(&'static str, &'static str)>,
    packages: &'static str,
}

macro_rules! starter_file {
    ($name:literal) => {
        include_str!(concat!("../../templates/starters/", $name))
    };
}

impl Kind {
    fn starter(self) -> Starter {
        let alone = |plan, packages| Starter { plan, companion: None, packages };
        match self {
            Self::Http => alone(starter_file!("http.toml"), "python3"),
            Self::Redis => alone(starter_file!("redis.toml"), "redis-server"),
            Self::Postgres => alone(starter_file!("postgres.toml"), "postgresql"),
            Self::Etcd => alone(starter_file!("etcd.toml"), "etcd-server"),
            Self::Nginx => alone(starter_file!("nginx.toml"), "nginx-light"),
            Self::Svn => alone(starter_file!("svn.toml"), "subversion"),
            Self::Grpc => Starter {
                plan: starter_file!("grpc.toml"),
                companion: Some(("etcd-kv.proto", starter_file!("etcd-kv.proto"))),
                packages: "etcd-server",
            },
            Self::App => Starter {
                plan: starter_file!("app.toml"),
                companion: Some(("notes_app.py", starter_file!("notes_app.py"))),
                packages: "gunicorn python3-psycopg2 postgresql",
            },
        }
    }
}

/// Gives the text to print.
pub(super) fn run(args: Args) -> Result<String> {
    let starter = args.kind.starter();
    let plan = if starter.plan.contains(POSTGRES_BIN) {
        starter.plan.replace(POSTGRES_BIN, &toml::Value::from(postgres_bin()?).to_string())
    } else {
        starter.plan.to_owned()
    };
    let mut files = vec![(args.file.clone(), plan.as_str())];
    files.extend(starter.companion.map(|(name, text)| (args.file.with_file_name(name), text)));
    write_all_or_none(&files)?;

    let written: Vec<String> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let (written, packages, plan) = (written.join(" and "), starter.packages, shell_word(&args.file));
    Ok(format!(
        "Wrote {written}. It runs as it is, with these Debian packages: {packages}\n\n\
         See what each call answers:  kneepoint check {plan}\n\
         Find the rate that it takes: kneepoint find {plan} --report limit.html\n\
         Measure a ladder of clients: kneepoint run {plan} --report capacity.html\n"
    ))
}

fn postgres_bin() -> Result<String> {
    match Command::new("pg_config").arg("--bindir").output() {
        Ok(found) if found.status.success() => Ok(String::from_utf8_lossy(&found.stdout).trim_end().to_owned()),
        _ => Err(Error::Refused(
            "`pg_config --bindir` did not say where PostgreSQL is; install PostgreSQL, or put pg_config on the PATH"
                .into(),
        )),
    }
}

fn write_all_or_none(files: &[(PathBuf, &str)]) -> Result<()> {
    for (done, (path, text)) in files.iter().enumerate() {
        if let Err(error) = write_new(path, text) {
            // These were made a moment ago, and are of no use without the rest.
            files[..done].iter().for_each(|(path, _)| drop(fs::remove_file(path)));
            return Err(error);
        }
    }
    Ok(())
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let shown = path.display();
    if path.symlink_metadata().is_ok() {
        return Err(Error::Refused(format!(
            "{shown} already exists and is left as it is; move it away, or write the plan in another folder with `kneepoint init KIND FOLDER/{DEFAULT_PLAN}`"
        )));
    }
    let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create_new(path));
    created.and_then(|mut file| file.write_all(text.as_bytes())).or_refuse(format_args!("cannot write {shown}"))
}

/// A path as one word of a command to paste.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
