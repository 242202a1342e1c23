use super::*;
use crate::Error;
use crate::report::{Document, Status};
use serde_json::{Value, json};

fn accept(service: &Service, request: Value) -> Result<Accepted> {
    service.accept(serde_json::from_value(request).unwrap(), Vec::new(), &|_| {})
}

fn file_server(duration: &str) -> Value {
    let command = ["python3", "-m", "http.server", "--bind", "127.0.0.1", "{{port}}"];
    json!({
        "command": "run",
        "subject": { "url": "http://127.0.0.1:{{port}}/", "command": command },
        "load": { "levels": [1], "repeat": 1, "trials": { "duration": duration, "warmup": "0s" } },
    })
}

#[test]
fn a_request_is_data_that_its_schema_describes() {
    let schema = schemars::schema_for!(Request).to_value();
    assert!(schema["$defs"]["Load"]["properties"]["rates"]["description"].as_str().unwrap().contains("open loop"));
    let service = Service::new(Runner::new(), true);
    let accepted = accept(&service, file_server("3s")).unwrap();
    assert_eq!((accepted.config().target.as_str(), accepted.experiment.schedule.scheduled_seconds), ("url", 3.0));

    let misspelt = serde_json::from_value::<Request>(json!({ "command": "run", "load": { "level": [1] } }));
    assert!(misspelt.unwrap_err().to_string().contains("unknown field `level`"));
    let refused = accept(&service, file_server("0s")).err().unwrap();
    assert!(matches!(refused, Error::Refused(why) if why.contains("out of bounds")));
}

#[test]
fn one_request_measures_at_a_time_and_a_cancelled_one_still_gives_its_report() {
    let service = Service::new(Runner::new(), true);
    let start = || service.start(accept(&service, file_server("10m"))?, Cancel::new(), |_| {});
    let first = start().unwrap();
    assert!(start().err().unwrap().to_string().contains(&format!("run {} is still measuring", first.id)));
    assert!(first.result().is_err());

    service.jobs.find(&first.id).unwrap().cancel.cancel();
    service.jobs.join_all();
    let Document::Capacity(report) = &first.result().unwrap().document else { panic!("a run gives a report") };
    assert_eq!((report.status, report.cleanup_complete), (Status::Interrupted, true));
}
