//! Statements and blind spots, as sentences name them.

use crate::humanize::{counted, cut, list};
use crate::record::Unseen;

const LONGEST_STATEMENT: usize = 110;
/// A longer list of columns hides the table and the filter, which say more.
const LONGEST_COLUMNS: usize = 16;

/// A statement that fits in a sentence.
pub fn short(statement: &str) -> String {
    cut(&without_columns(statement), LONGEST_STATEMENT)
}

/// A statement without its quotes and its list of columns.
pub fn without_columns(statement: &str) -> String {
    let mut text = statement.replace(['"', '`'], "");
    let upper = text.to_ascii_uppercase();
    let mut depth = 0;
    let from = upper.char_indices().find(|&(at, character)| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0 && upper[at..].starts_with(" FROM ")
    });
    if let Some((from, _)) =
        from.filter(|(from, _)| upper.starts_with("SELECT ") && *from > "SELECT ".len() + LONGEST_COLUMNS)
    {
        text.replace_range("SELECT ".len()..from, "…");
        // With one table, its name before each column adds nothing.
        let table = text["SELECT … FROM ".len()..].split(' ').next().unwrap_or_default().to_owned();
        if !upper.contains(" JOIN ") && !table.is_empty() {
            text = text.replace(&format!(" {table}."), " ").replace(&format!("({table}."), "(");
        }
    }
    text
}

pub fn unseen(what: &Unseen) -> String {
    match what {
        Unseen::Encrypted { service } => format!(
            "The connections to {service} use TLS, so only bytes and round trips were counted. To see the calls, turn TLS off \
             for the test, as with sslmode=disable in the URL."
        ),
        Unseen::Undecoded { service } => format!(
            "The calls to {service} are compressed, or in a protocol that Kneepoint does not read, so only bytes and round trips \
             were counted."
        ),
        Unseen::NotConnected { service } => format!(
            "No connection to {service} was seen. If these operations use it, give the server its address with \
             {{{{port.{service}}}}}."
        ),
        Unseen::Bypassed { service } => format!(
            "The server connects to {service} on its real port, and those calls are not counted. It has that port from \
             somewhere other than {{{{port.{service}}}}}, or from {service} itself."
        ),
        Unseen::TooManyCalls { service } => {
            format!("A request made too many calls to {service} to keep, so its counts are too low.")
        }
        Unseen::NoRelay { service } => format!(
            "The calls to {service} are not seen, since a relay could break the way in which it is reached. Start it \
             from the plan, on {{{{port}}}} of 127.0.0.1 alone."
        ),
        Unseen::NotTried { service } => format!(
            "The calls to {service} were not counted, since this check may write to a service that keeps its data, and so \
             could not be repeated if a relay broke it. `kneepoint why --calls` counts them."
        ),
        Unseen::BetweenServices { service, called } => format!(
            "The calls that the service {service} makes to {} are not seen, since only the server's own are counted. Work \
             that an operation leaves to {service} is missing from its calls.",
            list(called)
        ),
        Unseen::NoLogin { service, reason } => format!(
            "Indexes and locks in {service} were not checked, since Kneepoint could not connect to it: {}. Give the service \
             connection = {{ username = \"…\", password = \"…\" }} in the plan.",
            reason.trim_end_matches('.')
        ),
        Unseen::NotExplained { service, statements } => format!(
            "The indexes of {} were not checked, since Kneepoint got no plan from {service}. That happens with several \
             statements in one query, a parameter of a rare type, a temporary table or a search path of the server's own.",
            counted(*statements, "statement")
        ),
        Unseen::NoLocks { service, reason } => {
            format!("Locks in {service} were not checked: {}.", reason.trim_end_matches('.'))
        }
        Unseen::Sqlite { file } => {
            format!(
                "The server uses the SQLite database {file}. Its queries run inside the server, and count as the server's own code."
            )
        }
        Unseen::OutsideAddress { address } => format!(
            "The server connects to {address}, which the plan does not name. Those calls are not seen, and a run would put its \
             load on that address too. If it is your own database or a third party, make it one of the plan's services."
        ),
    }
}
