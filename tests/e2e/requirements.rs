//! `run --require` when it is met. A debug build claims no capacity, so `scripts/test.sh` makes another build for this.

use crate::support::json::{assert_flawless, each};
use crate::support::{Sandbox, WORK, assert_has};
use serde_json::json;

#[test]
#[ignore = "needs a build without debug assertions"]
fn a_run_exits_with_0_when_it_meets_its_requirement_and_with_1_when_it_does_not() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let run = |words: &str| sandbox.measure(&format!("run --levels 1,2 {words}"));

    let report = run("--read-p95-ms 60000 --require work=2 --report met.md --report met.xml").exits(0).json();
    assert_flawless(&report);
    assert_eq!(report["config"]["debug_build"], false);
    assert_eq!(report["series"][0]["capacity"], json!({ "value": 2, "ceiling_not_reached": true }));
    assert_eq!(each(&report["requirements"], "met"), json!([true]));
    for name in ["met.md", "met.xml"] {
        assert_has(&sandbox.read(name), "A capacity of 2 clients is required of work");
    }
    assert!(!sandbox.read("met.xml").contains("<failure"));

    // No reply comes sooner than the fixture's service time.
    let report = run("--read-p95-ms 0.5 --require work=2 --report unmet.xml").exits(1).json();
    assert_eq!(each(&report["requirements"], "met"), json!([false]));
    assert_has(&sandbox.read("unmet.xml"), "<failure");
}
