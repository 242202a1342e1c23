//! The server's configuration file.

use crate::Result;
use crate::error::Context as _;
use crate::input::read_text;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use tracing::level_filters::LevelFilter;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_CACHE_MIB: usize = 1 << 16;
const MAX_GROUP_SIZE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerConfig {
    pub listen: String,
    pub data_dir: PathBuf,
    pub log_level: LogLevel,
    pub durability: Durability,
    pub cache_mib: usize,
    /// The most submits that share one commit.
    pub group_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Durability {
    /// A commit is synced before it is acknowledged.
    Full,
    /// A commit is only handed to the kernel: it outlives the process, but not a power loss.
    Unsynced,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7000".into(),
            data_dir: "kneepoint-data".into(),
            log_level: LogLevel::Warn,
            durability: Durability::Full,
            cache_mib: 32,
            group_size: 256,
        }
    }
}

impl ServerConfig {
    /// A relative `data_dir` counts from the file's folder.
    pub fn read(path: &Path) -> Result<Self> {
        let attempt = format!("cannot read the server configuration {}", path.display());
        let mut config = Self::parse(&read_text(path, MAX_FILE_BYTES)?).or_refuse(attempt)?;
        config.data_dir = path.with_file_name("").join(&config.data_dir);
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        let bounded =
            [("cache_mib", config.cache_mib, MAX_CACHE_MIB), ("group_size", config.group_size, MAX_GROUP_SIZE)];
        match bounded.into_iter().find(|&(_, value, most)| !(1..=most).contains(&value)) {
            Some((key, value, most)) => Err(format!("`{key}` is {value}; set it to between 1 and {most}")),
            None => Ok(config),
        }
    }

    pub fn to_toml(&self) -> String {
        let data_dir = self.data_dir.to_string_lossy().into_owned().into();
        toml::to_string(&Self { data_dir, ..self.clone() }).expect("text and small numbers always fit TOML")
    }
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Off => Self::OFF,
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_back_with_its_data_beside_it() {
        let dir = tempfile::tempdir().unwrap();
        let config = ServerConfig { group_size: 7, ..Default::default() };
        let path = dir.path().join("server.toml");
        std::fs::write(&path, format!("\u{feff}{}", config.to_toml().replace('\n', "\r\n"))).unwrap();
        let beside = dir.path().join("kneepoint-data");
        assert_eq!(ServerConfig::read(&path).unwrap(), ServerConfig { data_dir: beside, ..config });
    }

    #[test]
    fn mistakes_are_named() {
        for (text, message) in [
            ("lisen = \"x\"", "unknown field `lisen`"),
            ("group_size = 0", "between 1 and 4096"),
            ("durability = \"some\"", "`full` or `unsynced`"),
        ] {
            let error = ServerConfig::parse(text).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
