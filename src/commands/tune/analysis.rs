//! The answer of a race, with its sentence.

use super::answer::{Choice, KIND, Place, Ranked, Tuning, TuningAnswer};
use super::ranking::{CONFIDENCE, Ranking};
use crate::analysis::calls::budgets::call_budgets;
use crate::analysis::compare::paired::criteria::Criteria;
use crate::analysis::levels::level;
use crate::analysis::stats::estimate::{Estimate, FEWEST_PAIRS};
use crate::analysis::{Header, Metric, Outcome};
use crate::humanize::{assignments, counted, signed_percent};
use crate::record::{Purpose, Run, Status, Trial};

/// `runs` has a record for each variant.
pub(crate) fn tuning(runs: &[Run], criteria: Criteria) -> Tuning {
    let (ranking, race) =
        (Ranking::before(runs, criteria, u32::MAX), runs[0].config.race().cloned().unwrap_or_default());
    let mut header = Header::of_variants(KIND, runs);
    let (best, metric) = (ranking.best(), ranking.figure.metric);
    let is_new = |trial: &Trial| trial.purpose == Purpose::Confirm;
    let new_trials: Vec<&Trial> =
        best.iter().flat_map(|&best| &ranking.settings[best].trials).copied().filter(|trial| is_new(trial)).collect();
    let is_overtaken = (0..runs.len()).filter(|&other| ranking.settings[other].out.is_none()).any(|other| {
        let loss = best.and_then(|best| Estimate::of(ranking.losses(best, other, is_new), 0.0));
        loss.is_some_and(|loss| {
            loss.centre > criteria.min_change(&runs[0].config)
                && loss.interval(CONFIDENCE).is_some_and(|[least, _]| least > 0.0)
        })
    });
    let answer = TuningAnswer {
        verdict: match best {
            Some(_) if new_trials.len() >= FEWEST_PAIRS && !is_overtaken => Choice::Confirmed,
            None if ranking.settings.iter().all(|setting| setting.out.is_some()) => Choice::NoneQualified,
            _ => Choice::Inconclusive,
        },
        recommended: ranking.cheapest().map(|variant| race.vars(variant)),
        metric,
        min_change: criteria.min_change(&runs[0].config),
        load: ranking.settings.iter().flat_map(|setting| &setting.trials).next().map(|trial| trial.value),
        ranking: ranking
            .order()
            .into_iter()
            .map(|variant| Ranked { vars: race.vars(variant), ..ranked(&ranking, variant) })
            .collect(),
        confirmed_figure: Ranking::typical(metric, &new_trials).map(|figure| figure.centre.exp()),
    };
    header.sentence = sentence(&header, &answer, is_overtaken);
    // The others that break a budget of calls say so in the ranking.
    header.call_budgets = ranking
        .cheapest()
        .or(ranking.order().first().copied())
        .map_or(Vec::new(), |chosen| call_budgets(&runs[chosen]));
    header.conclude(answer.verdict.into());
    // A setting that breaks an invariant only loses the race, as long as another one may win it.
    if answer.verdict != Choice::NoneQualified {
        header.result = header
            .call_budgets
            .iter()
            .map(|budget| Outcome::from(budget.verdict))
            .fold(header.ending().max(answer.verdict.into()), Outcome::max);
    }
    Tuning { workload: header.config.workloads.keys().next().cloned().unwrap_or_default(), header, answer }
}

fn ranked(ranking: &Ranking<'_>, variant: usize) -> Ranked {
    let (setting, sign) = (&ranking.settings[variant], ranking.figure.sign());
    let typical = |metric| Ranking::typical(metric, &setting.trials);
    let plain = |metric| typical(metric).map(|figure| figure.centre.exp());
    let interval = |estimate: Estimate, sign: f64| {
        let [a, b] = estimate.interval(CONFIDENCE)?.map(|bound| (sign * bound).exp());
        Some([a.min(b), a.max(b)]).filter(|bounds| bounds[1].is_finite())
    };
    let loss = ranking.best().filter(|&best| best != variant).and_then(|best| ranking.loss(variant, best));
    Ranked {
        place: ranking.place(variant),
        reason: setting.out.as_ref().map(|(_, why)| why.clone()),
        figure: plain(ranking.figure.metric),
        interval: typical(ranking.figure.metric).and_then(|figure| interval(figure, 1.0)),
        ratio: loss.map(|loss| (sign * loss.centre).exp()),
        ratio_interval: loss.and_then(|loss| interval(loss, sign)),
        throughput: plain(Metric::Throughput),
        p99_ms: plain(Metric::P99),
        cpu_ms_per_operation: plain(Metric::Cpu),
        memory_bytes: plain(Metric::Memory),
        trials: setting.trials.len(),
        ..Ranked::default()
    }
}

fn sentence(header: &Header, answer: &TuningAnswer, is_overtaken: bool) -> String {
    let at = answer.load.map(|load| format!(" at {}", level(&header.config.parameter, load))).unwrap_or_default();
    let cut_short =
        if header.status == Status::Complete { "Raise --budget." } else { "The run did not reach its end." };
    let Some((best, recommended)) = answer.ranking.first().zip(answer.recommended.as_ref()) else {
        return match answer.ranking.first().filter(|_| answer.verdict == Choice::NoneQualified) {
            Some(first) => format!(
                "No setting qualified{at}. With {}: {}",
                assignments(&first.vars),
                first.reason.clone().unwrap_or_default()
            ),
            None => format!("Inconclusive: no setting was measured. {cut_short}"),
        };
    };
    let (name, metric) = (assignments(&best.vars), answer.metric);
    let figure = answer.confirmed_figure.or(best.figure).map(|figure| metric.amount(figure)).unwrap_or_default();
    if answer.verdict != Choice::Confirmed {
        let why = if is_overtaken {
            "another did better in new trials"
        } else {
            "there were too few new trials to confirm that"
        };
        return format!("Inconclusive: {name} led in {}{at}, but {why}. {cut_short}", metric.name());
    }
    let count = |place: Place| answer.ranking.iter().filter(|ranked| ranked.place == place).count() as u64;
    let lead = if *recommended == best.vars {
        format!("Use {name}. It had the best {}{at}, and gave {figure} in new trials.", metric.name())
    } else {
        format!(
            "Use {}. It did not measure differently from the best, {name}, and is the cheapest such in memory and CPU. \
             The best's {}{at} was {figure} in new trials.",
            assignments(recommended),
            metric.name()
        )
    };
    let next = answer.ranking.iter().find(|ranked| matches!(ranked.place, Place::Worse | Place::Unsure));
    let behind = next.and_then(|next| {
        let doubt = if next.place == Place::Unsure { ", which is within the noise" } else { "" };
        Some(format!(" With {}, it differed by {}{doubt}.", assignments(&next.vars), signed_percent(next.ratio?)))
    });
    let out = count(Place::Failed) + count(Place::MissedObjectives);
    let out = (out > 0).then(|| format!(" {} did not qualify.", counted(out, "setting")));
    [Some(lead), behind, out].into_iter().flatten().collect()
}
