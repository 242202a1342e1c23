//! The verdict on a plan's calls, each made once.

use super::model::{Check, Kind, SCHEMA};
use crate::humanize::counted;
use crate::record::Preflight;

pub(crate) fn judge_calls(preflight: Preflight) -> Check {
    let failed = preflight.calls.iter().filter(|call| call.error.is_some()).count();
    let calls = counted(preflight.calls.len() as u64, "call");
    let sentence = match (failed, preflight.findings.len() as u64) {
        (0, 0) => format!("{calls} succeeded; no findings"),
        (0, findings) => format!("{} in {calls}", counted(findings, "finding")),
        (_, 0) => format!("{failed} of {calls} failed"),
        (_, findings) => format!("{failed} of {calls} failed; {}", counted(findings, "finding")),
    };
    let passed = failed == 0 && preflight.findings.is_empty();
    Check { schema: SCHEMA, kind: Kind::Check, passed, sentence, preflight }
}
