use super::*;
use crate::record::Parameter;
use std::time::Duration;

const TARGET: &str = "[targets.t]\ncommand = [\"srv\"]\n[targets.t.operations.get]\nhttp = { path = \"/\" }\n";

fn resolve(text: &str, overrides: Overrides) -> Result<Resolved, String> {
    let plan = Plan::parse(text, ".").map(|plan| Plan { overrides, ..plan });
    plan.and_then(|plan| plan.resolve(2)).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(text: &str, overrides: Overrides, expected: &str) {
    let message = resolve(text, overrides).expect_err(expected);
    assert!(message.contains(expected), "{message}\nlacks: {expected}");
}

fn with(change: impl FnOnce(&mut Overrides)) -> Overrides {
    let mut overrides = Overrides::default();
    change(&mut overrides);
    overrides
}

#[test]
fn mistakes_in_a_target_give_their_line_and_remedy() {
    for (addition, expected) in [
        ("stabel = true", "plan:5: targets.t.operations.get.stabel: unknown key `stabel`; did you mean `stable`?"),
        ("writes = \"yes\"", "plan:5: targets.t.operations.get.writes: expected true or false"),
        ("redis = [\"PING\"]", "plan:5: targets.t.operations.get.redis: a call has one protocol"),
        ("select = \"items\"", "is not a JSONPath"),
        ("select = \"$[?(((((((@.a)))))))]\"", "levels of brackets"),
        ("expect = { rows = 1 }", "has no rows; use `length`"),
        ("expect = { status = 42 }", "42 is not a status"),
        ("retry = 2", "a table such as { times = 2"),
        ("retry = { times = 11 }", "get.retry.times: 11 is out of bounds; give a value from 1 to 10"),
        ("retry = { times = 1, backoff = '2m' }", "get.retry.backoff: can be 1m at most"),
        ("retry = { times = 1, status = [503, 200] }", "200 is no failure"),
        ("each = []", "list at least one value"),
        ("objective = { p95_ms = 0 }", "a limit above 0"),
        ("stable = true\nwrites = true", "remove `stable` or `writes`"),
        ("[targets.t.workloads]\nmix = { gett = 1 }", "plan:6: targets.t.workloads.mix.gett: `gett` is not one of"),
        ("[targets.t.workloads]\nget = { get = 1 }", "is also an operation"),
        ("[targets.t.operations.other]\nredis = [\"PING\"]", "`t` speaks http in its other calls"),
        ("[targets.t.counters.n]\nhttp = {}", "needs counts"),
        (
            "[targets.t.counters.n]\nhttp = {}\ncounts = [\"get\"]\nservice = \"db\"",
            "`db` is not one of the target's services",
        ),
        ("[targets.t.services.db]\ncommand = [\"db\"]", "add a `ready`"),
        ("[targets.t.stop]\nsignal = \"HALT\"", "`HALT` is not a signal"),
        (
            "[[targets.t.setup]]\nrun = [\"a\"]\n[[targets.t.setup]]\nrun = [\"b\"]\nonce = true",
            "plan:7: targets.t.setup[1]: comes after",
        ),
        ("[[targets.t.setup]]\nrun = [\"a\"]\n[[targets.t.seed]]\nhttp = {}\nonce = true", "would run again over data"),
        ("[targets.t.data.users]\nfile = \"users.csv\"", "is never used"),
        ("[targets.u]", "choose among t and u"),
        ("x = = 1", "plan:5: not valid TOML"),
    ] {
        assert_refused(&format!("{TARGET}{addition}\n"), Overrides::default(), expected);
    }
}

#[test]
fn mistakes_in_the_sweep_give_their_line_and_remedy() {
    for (line, expected) in [
        ("warmup = 30", "plan:2: capacity.warmup: 30 is not a duration"),
        ("warmup = \"30\"", "write a string with a unit"),
        ("point_duration = \"2M\"", "a capital M means months"),
        ("point_duration = \"25h\"", "90000 s is out of bounds"),
        ("parameter = \"rate\"", "sweeping rate needs values"),
        ("parameter = \"speed\"", "`speed` cannot be swept"),
        ("parameter = \"max_in_flight\"\nvalues = [1]", "needs a fixed rate"),
        ("parameter = \"weight.nope\"\nvalues = [1]", "no workload mixes `nope`"),
        ("rate = 100", "an open loop has no clients"),
        ("values = [1.5]", "not a whole number"),
        ("values = [nan]", "out of range"),
        ("arrivals = \"poison\"", "did you mean `poisson`?"),
        ("seed = -1", "capacity.seed: expected a whole number"),
        ("knee = { factor = 1 }", "capacity.knee.factor: 1 is out of bounds"),
        ("stop = { error_rate = 5 }", "from 0 to 1"),
    ] {
        assert_refused(&format!("[capacity]\n{line}\n"), Overrides::default(), expected);
    }
    assert_refused("schema = 2\nnew_key = 1", Overrides::default(), "upgrade Kneepoint");
    assert_refused(&format!("a = {}1{}", "[".repeat(40), "]".repeat(40)), Overrides::default(), "limit of 32 levels");
}

#[test]
fn every_flag_has_bounds() {
    for (overrides, expected) in [
        (with(|o| o.levels = Some(vec![0])), "--levels: 0 is out of bounds"),
        (with(|o| o.levels = Some(vec![20_001])), "from 1 to 20000"),
        (with(|o| o.levels = Some(vec![4, 4])), "list each value once"),
        (with(|o| o.levels = Some((1..=101).collect())), "from 1 to 100 values"),
        (with(|o| o.rates = Some(vec![f64::NAN])), "--rates: NaN is out of bounds"),
        (with(|o| o.workloads = Some(vec!["sumbit".into()])), "did you mean `submit`?"),
        (with(|o| o.duration = Some(Duration::ZERO)), "--duration-secs: 0 is out of bounds"),
        (with(|o| o.warmup = Some(Warmup { auto: false, length: Some(Duration::from_secs(86_401)) })), "--warmup-secs"),
        (with(|o| o.repeat = Some(0)), "--repeat: 0"),
        (with(|o| o.repeat = Some(1000)), "32000 trials are over the limit"),
        (with(|o| o.files = Some(255)), "from 256 to 8192"),
        (with(|o| o.read_p95_ms = Some(0.0)), "--read-p95-ms"),
        (with(|o| o.write_p95_ms = Some(f64::INFINITY)), "--submit-p95-ms"),
        (with(|o| o.min_samples = Some(0)), "--min-samples"),
        (with(|o| o.threads = Some(0)), "--threads"),
        (with(|o| (o.threads, o.pin) = (Some(2), true)), "would leave none for the server"),
        (with(|o| o.shard = "1/9".parse().ok()), "only 8 passes"),
        (with(|o| o.vars = vec![("x".into(), "1".into())]), "would change nothing"),
        (with(|o| (o.crash_check, o.workloads) = (true, Some(vec!["head".into()]))), "no chosen workload writes"),
    ] {
        assert_refused("", overrides, expected);
    }
    assert_refused(TARGET, with(|o| o.timings = true), "--timings applies to the reference server");
}

#[test]
fn flags_override_the_plan_and_the_loop_decides_the_defaults() {
    let text = "[capacity]\nparameter = \"rate\"\nvalues = [0.5, 10]\nwarmup = \"1m\"\nrepeat = 3\nseed = \"18446744073709551615\"";
    let open = resolve(text, Overrides::default()).unwrap();
    assert_eq!((open.config.warmup_ms, open.config.repeat, open.config.seed), (60_000.0, 3, u64::MAX));
    assert_eq!((open.config.knee.factor, open.config.stop.unwrap().error_rate), (Some(2.0), 0.05));
    assert!(open.continues_after_error());
    let ladder =
        resolve(text, with(|o| (o.levels, o.quick, o.read_p95_ms) = (Some(vec![2]), true, Some(5.0)))).unwrap();
    assert!(!ladder.continues_after_error());
    let config = ladder.config;
    assert_eq!(
        (config.parameter, config.warmup_ms, config.knee.factor, config.stop),
        (Parameter::Clients, 500.0, None, None)
    );
    let objective = |name: &str| (config.operations[name].objective.p95_ms, config.operations[name].objective_set);
    assert_eq!([objective("head"), objective("submit")], [(Some(5.0), true), (Some(1000.0), false)]);
}

#[test]
fn a_plan_saved_on_windows_reads_like_a_clean_one() {
    let clean = format!("{TARGET}[[targets.t.setup]]\nwrite = \"a\"\ntext = \"\"\"\none\ntwo\n\"\"\"\n");
    let config = |text: &str| resolve(text, with(|o| o.seed = Some(1))).unwrap().config;
    assert_eq!(config(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), config(&clean));
}

#[test]
fn a_written_out_password_stays_out_of_the_report() {
    let config = resolve(&format!("{TARGET}[targets.t.connection]\npassword = \"hunter2\""), Overrides::default())
        .unwrap()
        .config;
    assert!(!serde_json::to_string(&config).unwrap().contains("hunter2"));
}

#[test]
fn a_url_becomes_an_ordinary_target() {
    let target = |url: &str, command: &[&str]| {
        let command: Vec<String> = command.iter().map(ToString::to_string).collect();
        Plan::url(url, &command)
            .and_then(|plan| plan.resolve(2))
            .map(|plan| plan.config.targets["url"].clone())
            .map_err(|e| e.to_string())
    };
    let running = target("https://[::1]?q=1#top", &[]).unwrap();
    assert_eq!(
        (&running["address"], &running["operations"]["get"]["http"]["path"]),
        (&"[::1]:443".into(), &"/?q=1".into())
    );
    assert_eq!(target("localhost:8080", &["srv"]).unwrap()["port"], 8080);
    assert!(target("http://127.0.0.1:{{port}}/", &[]).unwrap_err().contains("needs a command"));
    assert!(target("redis://127.0.0.1", &[]).unwrap_err().contains("kneepoint init"));
    assert!(target("http://a:b@127.0.0.1/", &[]).unwrap_err().contains("it takes no login"));
}

#[test]
fn an_automatic_warmup_has_a_bound_and_yields_to_flags() {
    let minute = Some(Duration::from_secs(60));
    for (planned, overrides, expected) in [
        ("auto", Overrides::default(), (30_000.0, true)),
        ("auto:2m", Overrides::default(), (120_000.0, true)),
        ("auto", with(|o| o.warmup = Some(Warmup { auto: false, length: minute })), (60_000.0, false)),
        ("auto", with(|o| o.quick = true), (500.0, false)),
        ("1s", with(|o| (o.quick, o.warmup) = (true, Some(Warmup { auto: true, length: None }))), (30_000.0, true)),
        ("1s", with(|o| o.warmup = Some(Warmup { auto: true, length: minute })), (60_000.0, true)),
    ] {
        let config = resolve(&format!("capacity.warmup = '{planned}'"), overrides).unwrap().config;
        assert_eq!((config.warmup_ms, config.warmup_auto), expected, "{planned}");
    }
    assert_refused("capacity.warmup = 'auto:25h'", Overrides::default(), "out of bounds");
    assert_refused("capacity.warmup = 'automatic'", Overrides::default(), r#"or write "auto""#);
}
