//! `objective = { calls = N }`, on counts that are known.

use super::*;
use crate::analysis::{BudgetVerdict, Header, Outcome};

fn with_budget(calls: u32, change: impl FnOnce(&mut CallCounts)) -> Run {
    let mut run = counted(one_for_each_row());
    run.config.operations["orders"].objective.calls = Some(calls);
    change(run.counts.as_mut().unwrap());
    run
}

fn verdict(run: &Run) -> (BudgetVerdict, Outcome) {
    let header = diagnose(run).header;
    (header.call_budgets[0].verdict, header.result)
}

#[test]
fn a_broken_budget_leads_the_sentence_and_fails_the_command() {
    let header = diagnose(&with_budget(20, |_| ())).header;
    let expected = "Over budget: orders makes 21 calls, and its objective allows 20. The most frequent is `SELECT name FROM \
                    customers WHERE id = ?`, sent to db 20 times. orders sends";
    assert!(header.sentence.starts_with(expected), "{}", header.sentence);
    assert_eq!((header.result, header.call_budgets[0].statement.as_deref()), (Outcome::FellShort, Some(CUSTOMER)));
    assert_eq!(verdict(&with_budget(21, |_| ())), (BudgetVerdict::Met, Outcome::Passed));
}

#[test]
fn a_count_that_varies_decides_only_if_it_stays_on_one_side() {
    let varying = |calls| verdict(&with_budget(calls, |counts| counts.operations[0].requests[2].calls.truncate(5))).0;
    assert_eq!(
        [4, 5, 20, 21].map(varying),
        [BudgetVerdict::Over, BudgetVerdict::Unknown, BudgetVerdict::Unknown, BudgetVerdict::Met]
    );
}

#[test]
fn each_value_of_an_operation_is_held_to_the_budget() {
    let one_cheap_value = |counts: &mut CallCounts| {
        let request = &mut counts.operations[0].requests[0];
        request.value = 1;
        request.calls.truncate(2);
    };
    assert_eq!(verdict(&with_budget(5, one_cheap_value)).0, BudgetVerdict::Over);
    assert_eq!(
        verdict(&with_budget(50, |counts| counts.operations[0].requests[0].values = 3)).0,
        BudgetVerdict::Unknown
    );
}

#[test]
fn calls_that_cannot_be_seen_never_pass() {
    let unknown = (BudgetVerdict::Unknown, Outcome::Inconclusive);
    let encrypted = |counts: &mut CallCounts| counts.unseen.push(Unseen::Encrypted { service: "rates".into() });
    assert_eq!(verdict(&with_budget(50, encrypted)), unknown);
    assert_eq!(verdict(&with_budget(3, encrypted)).0, BudgetVerdict::Over);
    assert_eq!(verdict(&with_budget(50, |counts| counts.services.clear())), unknown);
    assert_eq!(verdict(&with_budget(50, |counts| counts.operations[0].requests.clear())).0, BudgetVerdict::Unknown);
    let unused = |service: &str| Unseen::NotConnected { service: service.into() };
    assert_eq!(verdict(&with_budget(50, |counts| counts.unseen = vec![unused("rates")])).0, BudgetVerdict::Met);
    assert_eq!(verdict(&with_budget(50, |counts| counts.unseen = vec![unused("db"), unused("rates")])), unknown);
}

#[test]
fn of_several_variants_the_last_is_judged_and_the_first_is_mentioned() {
    let over = Run { variant: "old".into(), ..with_budget(3, |_| ()) };
    let within = with_budget(3, |counts| counts.operations[0].requests = vec![request([], 1.0)]);
    let concluded = |runs: [&Run; 2]| {
        let mut header = Header { sentence: "No change.".into(), ..Header::of_variants("kind", &runs.map(Run::clone)) };
        header.conclude(Outcome::Passed);
        (header.result, header.sentence)
    };
    assert_eq!(concluded([&over, &within]), (Outcome::Passed, "No change.".into()));
    let (result, sentence) = concluded([&over, &over]);
    assert!(result == Outcome::FellShort && sentence.ends_with("with old too. No change."), "{sentence}");
}
