//! Against packets made here: faults, MySQL 8's login, and framing under damage.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::mysql::Mysql;
use crate::driver::mysql::answer::Answer;
use crate::driver::mysql::packets::{framed, length_prefixed, payloads};
use crate::driver::mysql::rows::{ResultSet, RowFormat};
use crate::driver::tests::{Dialogue, Mock, Server, Step, Target, account, damaged, failed, fed_in_pieces};
use crate::driver::{Effect, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

const NONCE: &[u8; 20] = b"abcdefghijklmnopqrst";
const OK: &[u8] = b"\0\0\0\x02\0\0\0";
const END: &[u8] = b"\xfe\0\0\x02\0";
const TEXT: u8 = 253;

/// Packets numbered from `first`.
fn packets(first: u8, bodies: &[&[u8]]) -> Vec<u8> {
    bodies.iter().enumerate().flat_map(|(at, body)| framed(body, first.wrapping_add(at as u8)).0).collect()
}

fn string(text: &str) -> Vec<u8> {
    let mut out = text.as_bytes().to_vec();
    length_prefixed(&mut out, 0);
    out
}

fn column(name: &str, code: u8) -> Vec<u8> {
    [&b"\x03def\0\0\0"[..], &string(name), b"\0\x0c\x2d\0\0\0\0\0", &[code, 0, 0, 0, 0, 0]].concat()
}

fn row(cells: &[Option<String>]) -> Vec<u8> {
    let nulls = (2..).zip(cells).map(|(bit, cell)| u8::from(cell.is_none()) << bit).sum();
    [0, nulls].into_iter().chain(cells.iter().flatten().flat_map(|text| string(text))).collect()
}

fn error(code: u16, state: &str) -> Vec<u8> {
    [&[0xff][..], &code.to_le_bytes(), b"#", state.as_bytes(), b"no"].concat()
}

/// Of a server that has everything but TLS.
fn greeting(plugin: &str) -> Vec<u8> {
    let middle = b"\0\xff\xf7\x2d\x02\0\xff\xff\x15\0\0\0\0\0\0\0\0\0\0";
    packets(
        0,
        &[&[&b"\x0a8.4.0\0\x01\0\0\0"[..], &NONCE[..8], middle, &NONCE[8..], b"\0", plugin.as_bytes(), b"\0"].concat()],
    )
}

fn scripted() -> Dialogue<Mysql> {
    let opening = vec![
        Step::Send(greeting("mysql_native_password")),
        Step::Await(b"mysql_native_password\0"),
        Step::Send(packets(2, &[OK])),
        Step::Await(b"\x16select f()"),
        Step::Send(packets(1, &[b"\0\x09\0\0\0\x01\0\0\0\0\0\0", &column("a", TEXT), END])),
        Step::Await(b"\x0a\0\0\0\x17\x09\0\0\0\0\x01\0\0\0"),
    ];
    Dialogue { constructor: Mysql::new, settings: Settings::default(), opening, call: json!({ "sql": "select f()" }) }
}

#[tokio::test]
async fn faults_are_named() {
    let head = packets(1, &[&[1], &column("a", TEXT), END]);
    let reply = [head.clone(), packets(4, &[&row(&[Some("x".into())]), END])].concat();
    scripted().needs_the_whole_reply(&reply, json!("x")).await;
    let long_row = row(&[Some("x".repeat(4096))]);
    scripted().gives_up_on_garbage_and_an_endless_reply([head, packets(4, &[&long_row[..]; 256])]).await;
}

#[tokio::test]
async fn a_broken_reply_is_no_success() {
    for (reply, words) in [
        (packets(2, &[OK]), "the next MySQL packet"),
        (packets(1, &[b""]), "an empty packet"),
        (packets(1, &[b"\0\0"]), "the server's OK"),
        (packets(1, &[b"\xff\x01"]), "the server's error"),
        (packets(1, &[b"\xfbown.key"]), "never sends"),
        (packets(1, &[b"\xfd\0\0\x01"]), "the count of columns"),
        (packets(1, &[&[2], &column("a", TEXT), END]), "the list of columns"),
        (packets(1, &[&[1], &column("a", TEXT), END, b"\xfe"]), "the end of the rows"),
    ] {
        let detail = failed(scripted().outcome(&[Step::Send(reply)]).await, "protocol error", Effect::Unknown);
        assert!(detail.contains(words), "{detail}");
    }
}

#[tokio::test]
async fn only_an_error_that_rolls_back_has_no_effect() {
    for (sequence, code, state, effect) in [
        (1, 1213, "40001", Effect::None),
        (1, 1205, "HY000", Effect::None),
        (0, 4031, "HY000", Effect::None),
        (1, 1180, "HY000", Effect::Unknown),
        (1, 1317, "70100", Effect::Unknown),
        (0, 1053, "08S01", Effect::Unknown),
        (1, 2013, "HY000", Effect::Unknown),
    ] {
        let reply = Step::Trickle(packets(sequence, &[&error(code, state)]));
        assert_eq!(failed(scripted().outcome(&[reply]).await, &format!("mysql {code}"), effect), "no");
    }
}

#[tokio::test]
async fn a_login_that_cannot_work_says_why() {
    let after_greeting = |bodies: &[&[u8]]| [greeting("caching_sha2_password"), packets(2, bodies)].concat();
    for (tls, answer, cause, words) in [
        (true, greeting("mysql_native_password"), "mysql login", "has TLS off"),
        (false, b"SSH-2.0-OpenSSH\r\n".to_vec(), "protocol error", "MySQL's greeting"),
        (false, packets(0, &[b"\x0a5.0\0"]), "protocol error", "5.5 or later"),
        (false, packets(0, &[b"\xff\x10\x04Too many connections"]), "too many clients", "Too many"),
        (false, after_greeting(&[b"\xfemysql_clear_password\0"]), "mysql login", "`mysql_clear_password`"),
        (false, after_greeting(&[b"\xfemysql_native_password\0short"]), "protocol error", "challenge"),
        (false, after_greeting(&[b"\x01no key"]), "protocol error", "RSA key"),
        (false, after_greeting(&[&b"\x01\x03"[..]; 9]), "protocol error", "did not end"),
    ] {
        let mock = Mock::start([Step::Send(answer)]).await;
        let outcome = Target::new(Mysql::new, mock.port, Settings { tls, ..account("u", "p") }).connect().await;
        assert!(failed(outcome, cause, Effect::None).contains(words), "{words}");
    }
}

/// OpenSSL and Python play the server's part in the arithmetic.
#[tokio::test]
async fn a_first_caching_sha2_login_without_tls_encrypts_the_password() {
    let (tools, password) = (Server::new(), "longer than the twenty bytes of a nonce");
    tools.run("openssl genrsa -out key 2048 && openssl rsa -in key -pubout -out public");
    let key = [vec![1], std::fs::read(tools.path("public")).unwrap()].concat();
    let mock = Mock::start([
        Step::Send(greeting("caching_sha2_password")),
        Step::Await(b"caching_sha2_password\0"),
        Step::Send(packets(2, &[b"\x01\x04"])),
        Step::Await(b"\x01\0\0\x03\x02"),
        Step::Send(packets(4, &[&key])),
        Step::Await(b"\0\x01\0\x05"),
        Step::Send(packets(6, &[OK])),
    ])
    .await;
    let _client = Target::new(Mysql::new, mock.port, account("u", password)).connect().await.unwrap();
    let received = mock.received();
    let sent: Vec<_> = payloads(&received).collect();
    tools.write("proof", &sent[0][35..67]);
    tools.write("encrypted", &sent[2]);
    tools.run("openssl pkeyutl -decrypt -inkey key -pkeyopt rsa_padding_mode:oaep -in encrypted -out masked");
    let check = format!(
        "from hashlib import sha256\n\
         password, nonce = b'{password}', b'{}'\n\
         xor = lambda name, mask: bytes(a ^ b for a, b in zip(open(name, 'rb').read(), mask * 9))\n\
         assert xor('masked', nonce) == password + bytes(1)\n\
         stored = sha256(sha256(password).digest()).digest()\n\
         assert sha256(xor('proof', sha256(stored + nonce).digest())).digest() == stored\n",
        NONCE.escape_ascii()
    );
    tools.write("check.py", check);
    tools.run("/usr/bin/python3 check.py");
}

#[test]
fn what_cannot_be_sent_is_refused() {
    let target = Target::new(Mysql::new, 0, Settings { single_use: true, ..Settings::default() });
    for (sql, words) in [
        ("select {{seq}}", "write ? there"),
        ("# nothing", "is empty"),
        ("start transaction", "remove `connection.reuse = false`"),
    ] {
        assert!(target.refusal(json!({ "sql": sql })).contains(words), "{sql}");
    }
}

#[test]
fn rows_cells_and_the_values_in_documents_are_counted() {
    let columns = packets(0, &[&column("a", TEXT), &column("b", 245)]);
    let rows = packets(0, &[&row(&[None, Some("[1,2]".into())])]).repeat(2);
    let result = ResultSet { column_data: &columns, row_data: &rows, format: RowFormat::Binary };
    assert_eq!(result.decode().unwrap().to_string(), r#"[{"a":null,"b":[1,2]},{"a":null,"b":[1,2]}]"#);
    assert_eq!(result.count_values(), 11);
}

/// An answer's length, its count of rows, and its value.
fn read(bytes: &[u8], step: usize) -> Result<Option<(usize, u64, Option<Value>)>, String> {
    let mut answer = Answer::to_execution(1);
    let end = fed_in_pieces(bytes, step, |input| answer.advance(input))?;
    let (column_data, row_data) = (&bytes[answer.column_data], &bytes[answer.row_data]);
    let result = ResultSet { column_data, row_data, format: RowFormat::Binary };
    Ok(end.map(|()| (answer.read, answer.rows, result.decode())))
}

prop_compose! {
    fn answers()(table in vec(prop::array::uniform2(prop::option::of("[a-zþé\0]{0,9}")), 0..5)) -> (Vec<u8>, Vec<Value>) {
        let mut bodies = vec![vec![2], column("a", TEXT), column("b", TEXT), END.to_vec()];
        bodies.extend(table.iter().map(|cells| row(cells)));
        bodies.push(END.to_vec());
        let bytes = packets(1, &bodies.iter().map(Vec::as_slice).collect::<Vec<_>>());
        (bytes, table.iter().map(|[a, b]| json!({ "a": a, "b": b })).collect())
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(400))]

    #[test]
    fn an_answer_ends_where_it_ends_and_holds_what_it_holds((bytes, table) in answers(), step in 1..20_usize) {
        let followed = [bytes.clone(), packets(0, &[&error(1053, "08S01")])].concat();
        prop_assert_eq!(read(&followed, step), Ok(Some((bytes.len(), table.len() as u64, Some(table.into())))));
    }

    #[test]
    fn damage_reads_the_same_however_it_is_split(bytes in damaged(answers().prop_map(|answer| answer.0)), step in 1..9_usize) {
        prop_assert_eq!(read(&bytes, step), read(&bytes, bytes.len()));
    }

    #[test]
    fn any_bytes_under_any_type_give_both_columns_or_nothing(code in 0..20_u8, cells in vec(0..14_u8, 0..16)) {
        let columns = packets(0, &[&column("a", code), &column("a", TEXT)]);
        let rows = packets(0, &[&[&[0, 8][..], &cells].concat()]);
        let value = ResultSet { column_data: &columns, row_data: &rows, format: RowFormat::Binary }.decode();
        prop_assert!(value.is_none_or(|rows| rows[0].as_object().unwrap().len() == 2));
    }
}
