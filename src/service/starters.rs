//! Starter plans, which run as they are.

use super::new_files::write_new_files;
use crate::Result;
use crate::plan::DEFAULT_PLAN;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum Kind {
    /// An HTTP server of your own
    Http,
    /// A gRPC server of your own
    Grpc,
    /// Redis
    Redis,
    /// PostgreSQL
    Postgres,
    /// MariaDB or MySQL
    Mysql,
    /// etcd, through its JSON gateway
    Etcd,
    /// nginx serving a file
    Nginx,
    /// Subversion's svnserve
    Svn,
    /// A model server with OpenAI's chat endpoint
    Llm,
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
            Self::Mysql => alone(starter_file!("mysql.toml"), "mariadb-server"),
            Self::Etcd => alone(starter_file!("etcd.toml"), "etcd-server"),
            Self::Nginx => alone(starter_file!("nginx.toml"), "nginx-light"),
            Self::Svn => alone(starter_file!("svn.toml"), "subversion"),
            Self::Llm => alone(starter_file!("llm.toml"), "none; it needs llama.cpp's llama-server, and a model file"),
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

/// A starter plan and whatever it expects beside it.
pub(crate) struct Files {
    /// The plan first.
    pub files: Vec<(PathBuf, String)>,
    /// The Debian packages that it needs.
    pub packages: &'static str,
}

impl Files {
    pub fn of(kind: Kind, plan_path: &Path) -> Self {
        let starter = kind.starter();
        let mut files = vec![(plan_path.to_owned(), starter.plan.to_owned())];
        files.extend(starter.companion.map(|(name, text)| (plan_path.with_file_name(name), text.to_owned())));
        Self { files, packages: starter.packages }
    }

    pub fn write(&self) -> Result<()> {
        let remedy = "move it away, or write the plan in another folder with `kneepoint init KIND FOLDER";
        write_new_files(&self.files, &format!("{remedy}/{DEFAULT_PLAN}`"))
    }
}
