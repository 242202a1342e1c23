//! Servers whose costs are known, on a simulated machine.

mod delays;
mod growth;
mod machine;
mod sizes;
mod troubles;

use super::answer::{OperationScaling, Scaling};
use crate::record::{DataGrowth, GrownTable, LeftAlone, LeftAloneKind};
use machine::{Machine, Route};

fn operation<'a>(scaling: &'a Scaling, name: &str) -> &'a OperationScaling {
    scaling.answer.operations.iter().find(|own| own.name == name).unwrap()
}

fn bracket(operation: &OperationScaling) -> [Option<f64>; 2] {
    [operation.bracket.lower, operation.bracket.upper].map(|end| end.map(|size| size.0))
}

fn shop() -> Machine {
    let search = Route { in_statement: 1.0, ..Route::new("search", |size| 2.0 + 0.3 * size) };
    Machine::new(vec![Route::new("list", |_| 3.0), search, Route::new("product", |_| 1.0)])
}

pub(crate) fn sample() -> Scaling {
    let table = |name: &str, rows_after, left_alone| GrownTable {
        service: "db".into(),
        name: name.into(),
        rows_before: 500,
        rows_after,
        left_alone,
        ..GrownTable::default()
    };
    let settings = LeftAlone { kind: LeftAloneKind::Settings, reason: "it holds migrations".into() };
    let tables = vec![table("orders", 500_000, None), table("migrations", 500, Some(settings))];
    let mut machine = Machine { data: Some(DataGrowth { factor: 1000, tables, ..DataGrowth::default() }), ..shop() };
    machine.routes.push(Route::new("export", |size| 1.0 + size * size / 4.0));
    machine.scale(1)
}

pub(crate) fn sample_with_a_delay() -> Scaling {
    delays::far_away().scale(1)
}
