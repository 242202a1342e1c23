use super::*;
use crate::Plan;
use crate::driver::Connection;

struct Reply(u16, &'static str);

impl Connection for Reply {
    type Request = ();

    async fn call(&mut self, (): &(), _: &mut Scope) -> Result<(), Failure> {
        unreachable!("it is only checked")
    }

    fn bytes(&self) -> &[u8] {
        self.1.as_bytes()
    }

    fn status(&self) -> Option<u16> {
        Some(self.0)
    }
}

impl crate::driver::Reply for Reply {}

fn check_of(keys: &str) -> ReplyCheck {
    let text = format!("[targets.t]\ncommand = ['x']\n[[targets.t.operations.o.steps]]\nhttp = {{}}\n{keys}");
    let resolved = Plan::parse(&text, "").unwrap().resolve(2).unwrap();
    ReplyCheck::compile(&resolved.target.operations[0].calls[0], &mut Placeholders::default()).unwrap()
}

fn checked(keys: &str, reply: Reply) -> Result<(), Box<CallError>> {
    check_of(keys).apply(&reply, &mut Scope::blank(), &Secrets::default())
}

#[test]
fn each_expectation_passes_the_right_reply_and_names_what_is_wrong_with_another() {
    for (keys, right, wrong, complaint) in [
        ("expect.equals = 'ok'", "ok\n", "okay", r#"expected "ok", got "okay""#),
        ("expect.equals = { n = 1 }", r#"{ "n": 1 }"#, r#"{"n":2}"#, r#"expected {"n":1}"#),
        ("expect.contains = 'lo w'", "hello world", "hello", r#"to contain "lo w", got "hello""#),
        ("expect.length = 3", "aé", "aéb", "to have length 3, got length 4"),
        ("expect.present = true", "x", "", "got an empty reply"),
        ("select = '$.a'\nexpect.present = true", r#"{"a":0}"#, r#"{"a":null}"#, "expected $.a to be present"),
        ("select = '$.a'\nexpect.present = false", "{}", r#"{"a":0}"#, "to be absent, got 0"),
        ("select = '$.a'\nexpect.equals = '{{worker}}'", r#"{"a":0}"#, "<html>", "it is not JSON"),
        ("select = '$.a[*]'\nexpect.length = 1", r#"{"a":["xy"]}"#, r#"{"a":[]}"#, "to be present"),
        ("select = '$.a[*]'\nexpect.length = 0", r#"{"a":[]}"#, r#"{"a":[1]}"#, "got length 1"),
        ("select = '$.a'\nexpect.equals = '1e400'", r#"{"a":10E+399}"#, r#"{"a":2e400}"#, "got 2e400"),
        ("expect.equals = [0.1]", "[0.10]", "[0.10000000000000000001]", "0.10000000000000000001"),
        (
            "select = '$[?@.n > 1].n'\nexpect.equals = ['1e400', 1.5]",
            r#"[{"n":1e400},{"n":0.50},{"n":1.50}]"#,
            r#"[{"n":2.50}]"#,
            "got [2.50]",
        ),
        ("select = '$.*'\nexpect.equals = [1.5]", r#"{"a/~b":1.50}"#, r#"{"":1.60}"#, "got [1.60]"),
        ("select = '$.a'\nexpect.length = 1", r#"{"a":"é"}"#, r#"{"a":1.10}"#, "length 1, got 1.10"),
        ("capture = { id = '$.id' }", r#"{"id":7}"#, "{}", "expected $.id to be present, got `{}`"),
    ] {
        assert!(checked(keys, Reply(200, right)).is_ok(), "{keys}");
        let error = checked(keys, Reply(200, wrong)).unwrap_err();
        assert_eq!(error.breaks, Some(Invariant::Shape), "{keys}");
        assert!(error.details.contains(complaint), "{keys}: {}", error.details);
    }
}

#[test]
fn a_wrong_status_is_an_error_and_only_a_4xx_is_sure_to_have_done_nothing() {
    assert!(checked("expect.status = [404]", Reply(404, "")).is_ok());
    for (keys, status, may_have_acted) in [("", 503, true), ("", 409, false), ("expect.status = 201", 204, true)] {
        let error = checked(keys, Reply(status, "why")).unwrap_err();
        assert_eq!((error.cause, error.breaks, error.may_have_acted), (Cause::Status(status), None, may_have_acted));
    }
}

#[test]
fn a_stable_read_is_compared_in_its_selected_part() {
    let (check, secrets) = (check_of("select = '$.kvs'"), Secrets::default());
    assert!(check.baseline(&Reply(200, r#"{"kv":[1]}"#), &secrets).is_err());
    let baseline = check.baseline(&Reply(200, r#"{"at":1,"kvs":[1]}"#), &secrets).unwrap();
    assert!(check.compare(&baseline, &Reply(200, r#"{"at":2,"kvs":[1]}"#), &secrets).is_ok());
    for changed in [r#"{"at":1,"kvs":["1"]}"#, "{}"] {
        assert_eq!(
            check.compare(&baseline, &Reply(200, changed), &secrets).unwrap_err().breaks,
            Some(Invariant::Stable)
        );
    }
}

#[test]
fn long_values_are_shown_where_they_differ() {
    let [a, b] = ["left", "right"].map(|middle| Value::from(format!("{0}{middle}{0}", "é".repeat(5_000))));
    let shown = contrast(&a, &b, &Secrets::default());
    assert!(shown.contains("éleft") && shown.contains("éright") && shown.chars().count() < 3 * EXCERPT, "{shown}");
}

#[test]
fn long_numbers_are_captured_compared_and_counted_digit_for_digit() {
    let (secrets, mut scope) = (Secrets::default(), Scope::blank());
    let reply = Reply(200, r#"{"a":123456789012345678901234567,"b":[0.10000000000000000001,1e400,-0]}"#);
    check_of("capture = { a = '$.a', b = '$.b' }").apply(&reply, &mut scope, &secrets).unwrap();
    assert_eq!(
        [&scope.locals[0].text, &scope.locals[1].text],
        ["123456789012345678901234567", "[0.10000000000000000001,1e400,-0]"]
    );

    let mut check = check_of("select = '$.a'");
    let baseline = check.baseline(&reply, &secrets).unwrap();
    assert!(check.compare(&baseline, &Reply(200, r#"{"a":123456789012345678901234567.0}"#), &secrets).is_ok());
    let error = check.compare(&baseline, &Reply(200, r#"{"a":123456789012345678901234568}"#), &secrets).unwrap_err();
    assert!(error.details.ends_with("expected 123456789012345678901234567, got 123456789012345678901234568"));

    check.make_counter();
    let found = DecodedReply::new(&reply, &secrets).required(&check.select).unwrap();
    assert_eq!(integer(&found), Some(123_456_789_012_345_678_901_234_567));
    let mut count = |body| check.apply(&Reply(200, body), &mut scope, &secrets).unwrap_err();
    assert!(count(r#"{"a":3.00000000000000000001}"#).details.ends_with("got 3.00000000000000000001"));
    assert_eq!(count(r#"{"a":1e400}"#).breaks, None);
}

#[test]
fn a_reply_past_a_limit_is_an_error_and_no_finding() {
    let dense = format!(r#"{{"id": 7, "items": [{}0]}}"#, "0,".repeat(json::MAX_VALUES)).leak();
    let nested = format!("{}\"{}\"{}", "[".repeat(100), "x".repeat(3 << 20), "]".repeat(100)).leak();
    let apply = |keys, body| check_of(keys).apply(&Reply(200, body), &mut Scope::blank(), &Secrets::default());
    assert!(apply("select = '$.id'\nexpect.equals = 7", dense).is_ok());
    assert!(apply("select = '$.error'\nexpect.present = false", dense).is_ok());
    for (keys, body, words) in [
        ("select = '$.items'\nexpect.length = 1", &*dense, "1,000,000 values"),
        ("select = '$..id'\nexpect.present = true", dense, "1,000,000 values"),
        ("select = '$..*'\nexpect.present = true", nested, "select less"),
        ("select.css = 'h1'\nexpect.present = true", "<div>".repeat(2000).leak(), "close its tags"),
    ] {
        let error = apply(keys, body).unwrap_err();
        assert!(
            error.cause.to_string() == "reply too large" && error.breaks.is_none() && error.details.contains(words),
            "{error}"
        );
    }
}
