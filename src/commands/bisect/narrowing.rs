//! Where a bisection stands. It is worked out afresh from the pairs so far, so a step that further pairs overturn
//! changes the way from there on.

use super::answer::{BisectionVerdict, CommitVerdict};
use super::counted::{self, calls_of_the_ends};
use super::step::ComparedCommits;
use crate::analysis::compare::paired::criteria::Criteria;
use crate::analysis::compare::paired::point::{Figure, PairedPoint, eligible_points, paired_points};
use crate::analysis::compare::paired::{judgement::Judgement, verdict::Judged};
use crate::analysis::regression::ProvenLoss;
use crate::analysis::{CallChange, Change, Life, Verdict};
use crate::record::{CallChangeKind, Level, Run, trials_between};

/// How sure a step has to be.
const SURE: f64 = 0.99;

/// The fewest and the most pairs of a comparison. At the most, its estimate decides.
struct PairCounts {
    of_a_step: [usize; 2],
    /// For the last comparison, of a commit with its parent.
    to_confirm: [usize; 2],
    /// Those that show whether a commit fails, where the loss is no matter of speed.
    for_breakage: usize,
}

fn pair_counts(life: Life) -> PairCounts {
    match life {
        Life::Short => PairCounts { of_a_step: [4, 14], to_confirm: [6, 24], for_breakage: 12 },
        Life::Long => PairCounts { of_a_step: [1, 3], to_confirm: [2, 4], for_breakage: 2 },
    }
}

/// The share of the whole loss that a commit must have to be its cause.
const CAUSE: f64 = 1.0 / 3.0;

/// One record for each commit, oldest first.
pub(crate) struct Bisector<'a> {
    pub runs: &'a [Run],
    pub criteria: Criteria,
}

/// The pair that has to be measured next.
pub(crate) struct NextPair<'a> {
    pub commits: [usize; 2],
    pub workload: &'a str,
    pub value: Level,
    pub life: Life,
}

/// What differs between the ends.
#[derive(Clone, Copy)]
struct LossAtTheEnds<'a> {
    at: (&'a str, Level),
    figure: Figure<'a>,
    /// The logarithm of the factor. `None` if the bad end fails in a way that has no ratio.
    loss: Option<f64>,
}

impl<'a> LossAtTheEnds<'a> {
    fn next_pair(self, commits: [usize; 2]) -> NextPair<'a> {
        NextPair { commits, workload: self.at.0, value: self.at.1, life: self.figure.life }
    }
}

pub(crate) struct Narrowed<'a> {
    /// The answer if no further pair comes.
    pub outcome: BisectionVerdict,
    /// What the ends say.
    pub ends: Judgement,
    /// The latest commit without the loss, and the earliest with it.
    pub between: [usize; 2],
    pub steps: Vec<ComparedCommits>,
    pub need: Option<NextPair<'a>>,
    /// The commit to count next instead, and the operation.
    pub count: Option<(usize, String)>,
}

impl<'a> Bisector<'a> {
    pub fn narrowed(&self) -> Narrowed<'a> {
        let between = [0, self.runs.len() - 1];
        let calls = calls_of_the_ends(self.runs).changes;
        if let Some(regression) = calls.iter().find(|change| change.regression) {
            return self.by_counts(regression);
        }
        if let Some(operation) = counted::newly_over_budget(self.runs) {
            return self.by_budget(operation);
        }
        let (ends, step, focus) = self.ends(between);
        let outcome = match ends.verdict {
            Verdict::Regression => BisectionVerdict::Range,
            Verdict::Inconclusive => BisectionVerdict::Inconclusive,
            Verdict::NoChange | Verdict::Improvement => BisectionVerdict::NoRegression,
        };
        let mut narrowed = Narrowed { outcome, ends, between, steps: vec![step], need: None, count: None };
        if let Some(focus) = focus
            && !self.by_added_work(&calls, focus, &mut narrowed)
        {
            let need = self.narrow(focus, &mut narrowed).or_else(|| self.confirm(focus, &mut narrowed));
            narrowed.need = need.map(|commits| focus.next_pair(commits));
        }
        narrowed
    }

    /// Where the counts of the ends are a regression, no time is taken.
    fn by_counts(&self, regression: &CallChange) -> Narrowed<'a> {
        let search = counted::follow(self.runs, regression);
        let mut steps = vec![counted::compare(self.runs, [0, self.runs.len() - 1], regression, "the good end")];
        steps.extend(search.steps);
        let (between @ [low, high], mut outcome) = (search.between, BisectionVerdict::Range);
        if high - low == 1 {
            outcome = BisectionVerdict::Found;
            // Rows may have grown over several commits, and then only the good end shows the change.
            let mut last = counted::compare(self.runs, between, regression, "its parent");
            if last.reading != CommitVerdict::Bad {
                last = counted::compare(self.runs, [0, high], regression, "the good end");
            }
            steps.retain(|step| step.commits != last.commits);
            steps.push(last);
        }
        let count = search.need.map(|commit| (commit, regression.operation.clone()));
        Narrowed {
            outcome,
            ends: Judgement::new(Verdict::Regression, String::new()),
            between,
            steps,
            need: None,
            count,
        }
    }

    /// Nor is it where an operation has gone over its budget of calls.
    fn by_budget(&self, operation: String) -> Narrowed<'a> {
        let step = |commits| counted::against_the_budget(self.runs, commits, &operation);
        let search = counted::halve(self.runs, |middle| step([0, middle]));
        let (between @ [low, high], mut outcome) = (search.between, BisectionVerdict::Range);
        let mut steps = vec![step([0, self.runs.len() - 1])];
        steps.extend(search.steps);
        if high - low == 1 {
            outcome = BisectionVerdict::Found;
            steps.retain(|step| step.commits != between);
            steps.push(step(between));
        }
        let (ends, count) =
            (Judgement::new(Verdict::Regression, String::new()), search.need.map(|commit| (commit, operation)));
        Narrowed { outcome, ends, between, steps, need: None, count }
    }

    /// Where timing found the loss and the slower workload makes more calls, counts find the commit that added them, and
    /// only that one is timed. False if it is not the cause.
    fn by_added_work(&self, calls: &[CallChange], focus: LossAtTheEnds<'a>, narrowed: &mut Narrowed<'a>) -> bool {
        let operations = &self.runs[0].config.workloads[focus.at.0];
        let is_suspected = |change: &&CallChange| {
            change.kind < CallChangeKind::Reworded
                && operations.contains_key(&change.operation)
                && focus.figure.operation.is_none_or(|name| name == change.operation)
        };
        let Some(added) = calls.iter().find(is_suspected).filter(|_| focus.loss.is_some()) else { return false };
        let search = counted::follow(self.runs, added);
        if let Some(commit) = search.need {
            narrowed.steps.extend(search.steps);
            narrowed.count = Some((commit, added.operation.clone()));
            return true;
        }
        let between @ [low, high] = search.between;
        if high - low > 1 {
            return false;
        }
        let mut last = self.against_its_parent(between, focus);
        last.call_change = counted::compare(self.runs, between, added, "its parent").call_change;
        if self.runs.len() == 2 {
            narrowed.steps[0].call_change = last.call_change;
            return false;
        }
        match last.reading {
            CommitVerdict::Good | CommitVerdict::Skipped => return false,
            CommitVerdict::Undecided => narrowed.need = Some(focus.next_pair(between)),
            CommitVerdict::Bad => (narrowed.outcome, narrowed.between) = (BisectionVerdict::Found, between),
        }
        narrowed.steps.extend(search.steps.into_iter().filter(|step| step.commits != between));
        narrowed.steps.push(last);
        true
    }

    fn against_its_parent(&self, commits: [usize; 2], focus: LossAtTheEnds<'a>) -> ComparedCommits {
        let (life, [fewest, most_pairs]) = (focus.figure.life, pair_counts(focus.figure.life).to_confirm);
        self.compare(commits, focus, |point, loss| {
            let own = point.loss(focus.figure).filter(|_| point.pair_count(life) >= fewest)?;
            let [least, most] = own.interval(SURE)?;
            let is_cause = least > 0.0 && own.centre >= CAUSE * loss;
            (is_cause || most < CAUSE * loss || point.pair_count(life) >= most_pairs).then_some(is_cause)
        })
    }

    fn ends(&self, commits: [usize; 2]) -> (Judgement, ComparedCommits, Option<LossAtTheEnds<'a>>) {
        let (first, trials) = (&self.runs[0], trials_between(self.runs, commits));
        let points = paired_points(&first.config, first.host.cores, &trials);
        let judge = |point: &PairedPoint<'_>| {
            let mut judged = point.judge(self.criteria, eligible_points(&first.config, &points));
            if let Some(life) =
                [Life::Short, Life::Long].into_iter().find(|&life| point.broken_invariant(life).is_some())
                && let Some(failing) = fails(point, life)
            {
                judged.judgement = Judgement::new(Verdict::Regression, format!("for {}, {failing}", point.place()));
                let main = &mut judged.changes[0];
                (main.verdict, main.note, main.life) = (Some(Verdict::Regression), Some(failing), life);
            }
            judged
        };
        let judged: Vec<Judged> = points.iter().map(judge).collect();
        let verdict = Verdict::of_all(judged.iter().map(|judged| judged.judgement.verdict));
        let telling = points.iter().zip(&judged).filter(|(_, judged)| judged.judgement.verdict == verdict);
        let figures = telling.flat_map(|(point, judged)| {
            let changes = judged.operations.iter().filter(|change| change.verdict == Some(Verdict::Regression));
            changes.chain(&judged.changes).map(move |change| (point, judged, change))
        });
        // A failure is the quickest to follow. Then come short lives, the main metric or an operation, and large losses.
        let main = self.criteria.metric(&first.config);
        let rank = |change: &Change| {
            let is_main = change.metric == main || change.operation.is_some();
            let size = change.worse_by().map_or(f64::MAX, |[by, _]| by);
            ((change.verdict == Some(verdict), change.note.is_some(), change.life == Life::Short, is_main), size)
        };
        let by_rank = |a: &Change, b: &Change| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1));
        let mut step = ComparedCommits::undecided(commits);
        let Some((point, judged, change)) = figures.max_by(|a, b| by_rank(a.2, b.2)) else {
            return (Judgement::new(Verdict::Inconclusive, "no pair of them was measured".into()), step, None);
        };
        let named = point.operations(main).into_iter().find(|own| own.operation == change.operation.as_deref());
        let figure = named.unwrap_or(Figure { life: change.life, ..Figure::whole(change.metric) });
        let loss = point.loss(figure).filter(|_| change.note.is_none()).map(|loss| loss.centre);
        let focus = LossAtTheEnds { at: (point.context.workload, point.context.value), figure, loss };
        (step.change, step.note) = (Some(change.clone()), change.note.clone());
        step.reading = match verdict {
            Verdict::Regression => CommitVerdict::Bad,
            Verdict::Inconclusive => CommitVerdict::Undecided,
            Verdict::NoChange | Verdict::Improvement => CommitVerdict::Good,
        };
        (judged.judgement.clone(), step, (verdict == Verdict::Regression).then_some(focus))
    }

    /// Halves the range for as long as the pairs allow, and gives the two commits that need another.
    fn narrow(&self, focus: LossAtTheEnds<'a>, narrowed: &mut Narrowed<'a>) -> Option<[usize; 2]> {
        let (life, [fewest, most_pairs]) = (focus.figure.life, pair_counts(focus.figure.life).of_a_step);
        loop {
            let [low, high] = narrowed.between;
            let is_new = |at: &usize| narrowed.steps.iter().all(|step| step.commits[1] != *at);
            let middle = (low + 1..high).filter(is_new).min_by_key(|at| (2 * at).abs_diff(low + high))?;
            let step = self.compare([0, middle], focus, |point, loss| {
                let own = point.loss(focus.figure).filter(|_| point.pair_count(life) >= fewest)?;
                let [least, most] = own.interval(SURE)?;
                let is_clear = least > loss / 2.0 || most < loss / 2.0 || point.pair_count(life) >= most_pairs;
                is_clear.then_some(own.centre > loss / 2.0)
            });
            match narrowed.steps.push_mut(step).reading {
                CommitVerdict::Good => narrowed.between[0] = middle,
                CommitVerdict::Bad => narrowed.between[1] = middle,
                CommitVerdict::Skipped => {}
                CommitVerdict::Undecided => return Some([0, middle]),
            }
        }
    }

    /// Compares the two commits that are left with each other.
    fn confirm(&self, focus: LossAtTheEnds<'a>, narrowed: &mut Narrowed<'a>) -> Option<[usize; 2]> {
        let (commits @ [low, high], last) = (narrowed.between, self.runs.len() - 1);
        let counts = pair_counts(focus.figure.life);
        if commits != [0, last] {
            let step = self.against_its_parent(commits, focus);
            let is_small =
                |loss: f64| step.change.as_ref().and_then(Change::worse_by).is_some_and(|[_, most]| most < loss / 2.0);
            let (reading, is_gradual) = (step.reading, focus.loss.is_some_and(is_small));
            // A wrong step looks the same as a gradual loss, so the two that led here get all their pairs first.
            let is_thin =
                |step: &&ComparedCommits| commits.contains(&step.commits[1]) && step.pairs < counts.of_a_step[1];
            let doubtful =
                narrowed.steps[1..].iter().find(is_thin).filter(|_| focus.loss.is_some()).map(|step| step.commits);
            narrowed.steps.retain(|earlier| earlier.commits != commits);
            narrowed.steps.push(step);
            match reading {
                CommitVerdict::Undecided => return Some(commits),
                CommitVerdict::Bad => {}
                CommitVerdict::Good | CommitVerdict::Skipped => {
                    narrowed.between = [0, last];
                    narrowed.outcome = if is_gradual && doubtful.is_none() {
                        BisectionVerdict::Gradual
                    } else {
                        BisectionVerdict::Range
                    };
                    return doubtful;
                }
            }
        }
        narrowed.outcome = if high - low == 1 { BisectionVerdict::Found } else { BisectionVerdict::Range };
        None
    }

    /// `has_loss` judges the pairs by the loss between the ends, and gives `None` while they are too few.
    fn compare(
        &self,
        commits: [usize; 2],
        focus: LossAtTheEnds<'a>,
        has_loss: impl Fn(&PairedPoint<'a>, f64) -> Option<bool>,
    ) -> ComparedCommits {
        let (first, later) = (&self.runs[0], &self.runs[commits[1]]);
        let point = PairedPoint::new(&first.config, first.host.cores, focus.at, &trials_between(self.runs, commits));
        let (life, counts) = (focus.figure.life, pair_counts(focus.figure.life));
        let (pairs, change) = (point.pair_count(life), point.change(focus.figure, SURE));
        let unstarted =
            || Some(format!("It did not start: {}", later.trials.iter().find_map(|trial| trial.setup_failure())?));
        let unbuilt = later.build.failure.as_ref().map(|why| format!("It did not build: {why}"));
        let is_unmeasurable =
            focus.loss.is_some() && pairs >= counts.of_a_step[0] && change.pairs < Some((pairs as u32 * 3 / 4).max(1));
        let unmeasurable = || is_unmeasurable.then(|| "Its operations failed too often to be compared.".to_owned());
        let skipped = unbuilt.or_else(unstarted).or_else(unmeasurable);
        let failing = fails(&point, life).filter(|_| focus.loss.is_none());
        let is_bad = match focus.loss {
            Some(loss) => has_loss(&point, loss),
            None => (pairs >= counts.for_breakage).then_some(failing.is_some()),
        };
        let reading = match is_bad {
            _ if skipped.is_some() => CommitVerdict::Skipped,
            Some(true) => CommitVerdict::Bad,
            Some(false) => CommitVerdict::Good,
            None => CommitVerdict::Undecided,
        };
        ComparedCommits {
            commits,
            reading,
            change: (pairs > 0).then_some(change),
            call_change: None,
            note: skipped.or(failing),
            pairs,
        }
    }
}

fn fails(point: &PairedPoint<'_>, life: Life) -> Option<String> {
    let invariant = point.broken_invariant(life).map(|name| format!("the candidate alone breaks the {name} invariant"));
    invariant.or_else(|| point.breakage(life, SURE))
}

/// The two commits that a loss lies between, for their profiles.
pub fn around_the_loss(runs: &[Run], criteria: Criteria) -> Option<[usize; 2]> {
    let narrowed = Bisector { runs, criteria }.narrowed();
    let has_loss = !matches!(narrowed.outcome, BisectionVerdict::NoRegression | BisectionVerdict::Inconclusive);
    // Where the search stopped short, its last two commits may never have met.
    [narrowed.between, [0, runs.len() - 1]]
        .into_iter()
        .find(|&pair| has_loss && !trials_between(runs, pair)[0].is_empty())
}

/// If timing has confirmed one against its parent.
pub(crate) fn loss_of_the_culprit(runs: &[Run], criteria: Criteria) -> Option<ProvenLoss> {
    let narrowed = Bisector { runs, criteria }.narrowed();
    let last =
        narrowed.steps.last().filter(|last| narrowed.outcome == BisectionVerdict::Found && last.note.is_none())?;
    ProvenLoss::of(narrowed.between, "its parent", last.change.as_ref()?)
}
