//! Ceilings, and a ledger shared by concurrent and killed runs. No host named here is ever contacted.

use super::*;
use crate::record::Level;
use crate::record::{Parameter, Units};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use tempfile::TempDir;

const HUNDRED_UNITS: &str = "[units]\nmonthly = 100\nledger = 'units.json'";

fn load(text: &str) -> (Result<Policy>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("policy.toml"), text).unwrap();
    (Policy::load(folder.path().join("policy.toml")), folder)
}

fn policy(text: &str) -> (Policy, TempDir) {
    let (policy, folder) = load(text);
    (policy.unwrap(), folder)
}

fn sweep(parameter: Parameter, values: &[f64]) -> Config {
    Config {
        parameter,
        values: values.iter().copied().map(Level).collect(),
        clients: 16,
        max_in_flight: 128,
        ..Config::default()
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Refused(message)) if message.contains(words)), "{outcome:?} lacks {words:?}");
}

fn at(time: &str) -> SystemTime {
    humantime::parse_rfc3339(time).unwrap()
}

fn files(folder: &TempDir) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_rate_is_held_to_its_ceiling_with_all_of_its_retries() {
    let (policy, _folder) = policy("max_rate = 1000");
    let text = "[targets.t]\ncommand = ['srv']\noperations.get = { http.path = '/', retry.times = 2 }";
    let plan = crate::Plan::parse(text, ".").unwrap();
    let searched = plan.resolve_within(2, policy.ceilings(), &|settings| settings.search(&Default::default()));
    let searched = searched.unwrap().config;
    assert_eq!(searched.highest_rate(), Some(333.33));
    policy.admit(&searched, 1.0, &[]).unwrap();
    let asked = Config { values: vec![Level(400.0)], ..searched };
    assert_refused(policy.admit(&asked, 1.0, &[]), "rate 400 comes to 1200 if every operation takes its 3 tries");
}

#[test]
fn swept_and_fixed_values_are_held_to_their_ceilings() {
    let (policy, _folder) = policy("\u{feff}max_rate = 1000\r\nmax_clients = 8\r\nmax_in_flight = 128\r\n");
    let admit = |config: Config| policy.admit(&config, 1.0, &[]);
    admit(sweep(Parameter::Clients, &[1.0, 8.0])).unwrap();
    admit(sweep(Parameter::Rate, &[1000.0])).unwrap();
    assert_refused(admit(sweep(Parameter::Clients, &[1.0, 9.0])), "clients 9 is over max_clients = 8");
    assert_refused(admit(sweep(Parameter::Rate, &[10.0, 1000.5])), "rate 1000.5 is over max_rate = 1000");
    assert_refused(admit(sweep(Parameter::Weight("get".into()), &[1.0])), "clients 16 is over max_clients = 8");
    assert_refused(admit(Config { max_in_flight: 129, ..sweep(Parameter::Rate, &[1.0]) }), "max_in_flight = 128");
    assert_refused(
        admit(Config { rate: Some(2000.0), ..sweep(Parameter::MaxInFlight, &[256.0]) }),
        "rate 2000 is over max_rate = 1000; in_flight 256 is over max_in_flight = 128",
    );
}

#[test]
fn a_long_schedule_is_refused_with_its_length() {
    let admit = |ceiling: &str, seconds| {
        policy(&format!("max_duration = '{ceiling}'")).0.admit(&Config::default(), seconds, &[])
    };
    assert_refused(admit("30m", 3240.0), r#"takes 54 min (3240 s), which is over max_duration = "30m""#);
    admit("30m", 1800.0).unwrap();
    admit("300ms", 0.1 + 0.1 + 0.1).unwrap();
    Policy::default().admit(&sweep(Parameter::Rate, &[1e9]), 1e9, &[]).unwrap();
}

#[test]
fn a_remote_host_must_be_listed() {
    let (policy, _folder) = policy("allow_hosts = ['Staging.example.com', '2001:db8::1']");
    let admit = |policy: &Policy, host: &str| policy.admit(&Config::default(), 1.0, &[host.into()]);
    admit(&policy, "staging.example.com").unwrap();
    admit(&policy, "[2001:DB8:0::1]").unwrap();
    assert_refused(admit(&policy, "staging.example.com.invalid"), "not in allow_hosts");
    assert_refused(admit(&Policy::default(), "staging.example.com"), "--policy");
}

#[test]
fn a_mistake_in_the_file_names_its_line_and_remedy() {
    for (text, words) in [
        ("\nmax_rates = 1", "policy.toml:2: max_rates: unknown key `max_rates`"),
        ("max_duration = 30", "with a unit"),
        ("max_rate = -1", "policy.toml:1: max_rate: a ceiling cannot be negative"),
        ("max_rate = nan", "finite"),
        ("schema = 2\nnew_key = 1", "reads policy format 1, not 2"),
        ("allow_hosts = ['a',\n'db.example.com:80']", "policy.toml:2: allow_hosts[1]: give one host"),
        ("[units]\nmonthly = 1", "`ledger` is missing"),
        ("[units]\nmonthly = 1\nledger = ''", "policy.toml:3: units.ledger: name a file"),
    ] {
        assert_refused(load(text).0, words);
    }
    let schema = Policy::schema().to_value();
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["properties"].as_object().unwrap().len(), 7);
}

#[test]
fn units_are_counted_without_a_ledger() {
    let mut booking = Policy::default().reserve(1.0).unwrap();
    (0..3).for_each(|_| booking.spend(1.0 / 3.0).unwrap());
    assert_eq!(booking.settle().unwrap(), Units { reserved: 1.0, used: 1.0, returned: 0.0 });
}

#[test]
fn a_run_holds_its_whole_length_and_returns_what_it_did_not_use() {
    let (policy, folder) = policy(HUNDRED_UNITS);
    policy.admit(&Config::default(), 100.0, &[]).unwrap();
    assert_refused(policy.admit(&Config::default(), 101.0, &[]), "needs 101 units, and 100 of units.monthly = 100");
    assert_eq!(files(&folder), ["policy.toml"]);

    let now = at("2026-03-31T23:59:59Z");
    let mut first = policy.reserve_at(80.0, now).unwrap();
    let ledger = folder.path().join("units.json");
    fs::set_permissions(&ledger, fs::Permissions::from_mode(0o660)).unwrap();
    first.spend(30.0).unwrap();
    assert_refused(policy.reserve_at(21.0, now), "20 of units.monthly = 100 are left for 2026-03 (0 used, 80 booked");
    assert_eq!(first.settle().unwrap(), Units { reserved: 80.0, used: 30.0, returned: 50.0 });
    policy.reserve_at(70.0, now).unwrap().spend(10.0).unwrap();
    assert_refused(policy.reserve_at(61.0, now), "(40 used, 0 booked");
    policy.reserve_at(100.0, at("2026-04-01T00:00:00Z")).unwrap();
    assert_eq!(files(&folder), ["policy.toml", "units.json", "units.json.lock"]);
    assert_eq!(ledger.metadata().unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn concurrent_runs_never_overdraw_nor_lose_a_unit() {
    let (policy, _folder) = policy(HUNDRED_UNITS);
    let now = at("2026-03-01T00:00:00Z");
    let run = || {
        let mut booking = policy.reserve_at(15.0, now).ok()?;
        (0..3).for_each(|_| booking.spend(5.0).unwrap());
        Some(booking.settle().unwrap())
    };
    let admitted = std::thread::scope(|scope| [(); 12].map(|()| scope.spawn(run)).map(|run| run.join().unwrap()));
    assert_eq!(admitted.iter().flatten().count(), 6);
    assert_refused(policy.reserve_at(11.0, now), "(90 used, 0 booked");
}

#[test]
fn the_next_run_returns_what_a_killed_one_did_not_use() {
    const POLICY_VARIABLE: &str = "KNEEPOINT_TEST_POLICY";
    let now = at("2026-03-01T00:00:00Z");
    if let Some(path) = std::env::var_os(POLICY_VARIABLE) {
        let mut booking = Policy::load(path).unwrap().reserve_at(90.0, now).unwrap();
        booking.spend(25.0).unwrap();
        nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
    }
    let (policy, folder) = policy(HUNDRED_UNITS);
    let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
    copy.args(["--exact", std::thread::current().name().unwrap()])
        .env(POLICY_VARIABLE, folder.path().join("policy.toml"));
    assert_eq!(copy.output().unwrap().status.signal(), Some(libc::SIGKILL));

    let allowance = policy.allowance.as_ref().unwrap();
    let left_behind = allowance.read().unwrap();
    assert_eq!(left_behind.bookings[0].reserved, 90.0);
    assert!(allowance.shortfall(&left_behind, 76.0, now).unwrap().contains("(25 used, 0 booked"));
    policy.reserve_at(75.0, now).unwrap().settle().unwrap();
    let ledger = allowance.read().unwrap();
    assert_eq!((ledger.used["2026-03"], ledger.bookings.len()), (25.0, 0));
    assert_eq!(files(&folder), ["policy.toml", "units.json", "units.json.lock"]);
}

#[test]
fn a_damaged_or_newer_ledger_is_refused_and_kept() {
    let (policy, folder) = policy(HUNDRED_UNITS);
    let ledger = folder.path().join("units.json");
    let deep = "[".repeat(100_000);
    for (text, words) in [
        ("", "is damaged"),
        (r#"{"version": 1, "used": {"#, "is damaged"),
        (r#"{"version": 1, "used": {"2026-01": -5}, "bookings": []}"#, "negative"),
        (r#"{"version": 2, "accounts": []}"#, "upgrade Kneepoint"),
        (&deep, "is damaged"),
    ] {
        fs::write(&ledger, text).unwrap();
        assert_refused(policy.admit(&Config::default(), 1.0, &[]), words);
        assert_refused(policy.reserve(1.0), words);
        assert_eq!(fs::read_to_string(&ledger).unwrap(), text);
    }
}

#[test]
fn version_1_files_open() {
    let policy = Policy::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats/policy-v1.toml")).unwrap();
    let Rules { max_rate, max_clients, max_in_flight, max_duration, ref allow_hosts, .. } = policy.rules;
    assert_eq!((max_rate, max_clients, max_in_flight), (Some(1000.0), Some(256), Some(128)));
    assert_eq!((max_duration.unwrap().0.as_secs(), allow_hosts.len()), (3600, 2));
    let allowance = policy.allowance.unwrap();
    let shortfall = allowance.shortfall(&allowance.read().unwrap(), 1e5, at("2026-02-10T00:00:00Z")).unwrap();
    assert!(shortfall.contains("96735.5 of units.monthly = 100000 are left for 2026-02"), "{shortfall}");
}
