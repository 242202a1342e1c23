//! Against messages made here: faults, and framing under damage.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::postgres::messages::BatchResult;
use crate::driver::postgres::{EXECUTE_AND_SYNC, Postgres, rows};
use crate::driver::tests::{Dialogue, Mock, Step, Target, account, damaged, failed, fed_in_pieces};
use crate::driver::{Effect, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

fn message(kind: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    [&[kind], &(body.as_ref().len() as u32 + 4).to_be_bytes()[..], body.as_ref()].concat()
}

/// The body of a RowDescription of text columns.
fn description(names: &[&str]) -> Vec<u8> {
    let column = |name: &&str| [name.as_bytes(), &[0; 7], &25_u32.to_be_bytes(), &[0; 8]].concat();
    (names.len() as u16).to_be_bytes().into_iter().chain(names.iter().flat_map(column)).collect()
}

fn row(cells: &[Option<String>]) -> Vec<u8> {
    let cell = |cell: &Option<String>| match cell {
        Some(text) => [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat(),
        None => vec![0xff; 4],
    };
    message(b'D', (cells.len() as u16).to_be_bytes().into_iter().chain(cells.iter().flat_map(cell)).collect::<Vec<_>>())
}

fn error(severity: &str, code: &str) -> Vec<u8> {
    [message(b'E', format!("S{severity}\0C{code}\0Mno\0\0")), message(b'Z', "I")].concat()
}

fn scripted() -> Dialogue<Postgres> {
    let ready = message(b'Z', "I");
    let prepared = [message(b'1', ""), message(b't', [0, 0]), message(b'T', description(&["a"])), ready.clone()];
    let opening = vec![
        Step::Await(b"kneepoint\0\0"),
        Step::Send([message(b'R', [0; 4]), ready].concat()),
        Step::Await(b"S\0\0\0\x04"),
        Step::Send(prepared.concat()),
        Step::Await(EXECUTE_AND_SYNC),
    ];
    Dialogue {
        constructor: Postgres::new,
        settings: Settings::default(),
        opening,
        call: json!({ "sql": "select f()" }),
    }
}

#[tokio::test]
async fn faults_are_named() {
    let reply = [message(b'2', ""), row(&[Some("x".into())]), message(b'C', "SELECT 1\0"), message(b'Z', "I")];
    scripted().needs_the_whole_reply(&reply.concat(), json!("x")).await;
    scripted().gives_up_on_garbage_and_an_endless_reply([message(b'2', ""), row(&[Some("x".repeat(65_536))])]).await;
}

#[tokio::test]
async fn only_an_error_that_rolls_back_has_no_effect() {
    for (severity, code, effect) in [
        ("ERROR", "40001", Effect::None),
        ("ERROR", "57014", Effect::None),
        ("ERROR", "40003", Effect::Unknown),
        ("ERROR", "08006", Effect::Unknown),
        ("ERROR", "58030", Effect::Unknown),
        ("ERROR", "XX000", Effect::Unknown),
        ("PANIC", "53100", Effect::Unknown),
        ("FATAL", "57P05", Effect::TurnedAway),
    ] {
        failed(scripted().outcome(&[Step::Send(error(severity, code))]).await, &format!("postgres {code}"), effect);
    }
}

#[tokio::test]
async fn a_login_that_cannot_work_says_why() {
    let scram = message(b'R', b"\0\0\0\x0aSCRAM-SHA-256\0\0");
    for (tls, answer, cause, words) in [
        (true, b"N".to_vec(), "postgres login", "has TLS off"),
        (false, message(b'R', [0, 0, 0, 7]), "postgres login", "other than trust"),
        (false, b"HTTP/1.1 400 Bad Request\r\n".to_vec(), "protocol error", "HTTP/1.1 400"),
        // A server that skips its half of SCRAM has not shown that it knows the password.
        (false, [scram, message(b'R', [0; 4])].concat(), "protocol error", "out of turn"),
    ] {
        let mock = Mock::start([Step::Send(answer)]).await;
        let outcome = Target::new(Postgres::new, mock.port, Settings { tls, ..account("u", "p") }).connect().await;
        assert!(failed(outcome, cause, Effect::None).contains(words), "{words}");
    }
}

#[test]
fn what_cannot_be_prepared_is_refused() {
    let target = Target::new(Postgres::new, 0, Settings { single_use: true, ..Settings::default() });
    for (sql, words) in [
        ("select {{seq}}", "put the values in `params`"),
        (" ; ", "is empty"),
        ("begin", "remove `connection.reuse = false`"),
        ("-- nothing", "is empty"),
        ("/* load */ COPY t from stdin", "COPY is a stream"),
        ("select '\0'", "NUL"),
    ] {
        assert!(target.refusal(json!({ "sql": sql })).contains(words), "{sql}");
    }
}

/// An answer's length, its count of rows, and its value under the columns `a` and `b`.
fn read(bytes: &[u8], step: usize) -> Result<Option<(usize, u64, Option<Value>)>, String> {
    let mut answer = BatchResult::default();
    let columns = rows::columns(&description(&["a", "b"])).unwrap();
    let end = fed_in_pieces(bytes, step, |input| answer.advance(input))?;
    Ok(end.map(|()| (answer.read, answer.rows, rows::decode(&bytes[answer.row_data], &columns))))
}

prop_compose! {
    /// Rows with asides among them.
    fn answers()(
        table in vec((prop::array::uniform2(prop::option::of("[a-zDZé\0]{0,9}")), prop::option::of("[NAS]")), 0..5),
    ) -> (Vec<u8>, Vec<Value>) {
        let mut bytes = message(b'2', "");
        for (cells, aside) in &table {
            bytes.extend(row(cells));
            bytes.extend(aside.iter().flat_map(|kind| message(kind.as_bytes()[0], "Z\0\0\0\x05I")));
        }
        bytes.extend([message(b'C', format!("SELECT {}\0", table.len())), message(b'Z', "I")].concat());
        (bytes, table.iter().map(|([a, b], _)| json!({ "a": a, "b": b })).collect())
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(400))]

    #[test]
    fn an_answer_ends_where_it_ends_and_holds_what_it_holds((bytes, table) in answers(), step in 1..20_usize) {
        let followed = [bytes.clone(), error("FATAL", "57P01")].concat();
        prop_assert_eq!(read(&followed, step), Ok(Some((bytes.len(), table.len() as u64, Some(table.into())))));
    }

    #[test]
    fn damage_reads_the_same_however_it_is_split(
        bytes in damaged(prop_oneof![4 => answers().prop_map(|answer| answer.0), 1 => Just(error("ERROR", "23505"))]),
        step in 1..9_usize,
    ) {
        prop_assert_eq!(read(&bytes, step), read(&bytes, bytes.len()));
    }

    #[test]
    fn a_damaged_description_gives_the_columns_it_counts_or_none(bytes in damaged(Just(description(&["a", "a", "a_2"])))) {
        let count = usize::from(u16::from_be_bytes([bytes[0], bytes[1]]));
        if let Some(columns) = rows::columns(&bytes) {
            let rows = rows::decode(&row(&vec![None; count]).repeat(2), &columns).unwrap();
            prop_assert_eq!(rows[0].as_object().unwrap().len(), count);
        }
    }
}
