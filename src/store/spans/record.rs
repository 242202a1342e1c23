//! The lines of a span log.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Readers stop here, so writers do too.
pub(crate) const MAX_LOG_BYTES: u64 = 256 << 20;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Line<'a> {
    #[serde(borrow)]
    Close(Closed<'a>),
    End(End),
}

/// One span that closed. It carries its call's ids, so that each line stands alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Closed<'a> {
    #[serde(borrow)]
    pub span: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Cow<'a, str>>,
    /// At the server, the RPC being served. At the client, set on a span that makes one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rpc: Option<Cow<'a, str>>,
    #[serde(with = "decimal")]
    pub session: u64,
    #[serde(with = "decimal")]
    pub request: u64,
    /// Since the log began. It orders phases within a process and is never compared between two.
    pub start_ns: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
}

/// The last line. Without it, a log cut at the end of a line would look whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct End {
    pub written: u64,
    /// Spans that met a full queue or a full log, or never closed.
    pub dropped: u64,
    pub sink_error: Option<String>,
}

/// Many JSON readers round integers past 2^53.
mod decimal {
    use serde::{Deserialize as _, Deserializer, Serializer, de::Error as _};

    pub fn serialize<S: Serializer>(id: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(*id))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        <&str>::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
