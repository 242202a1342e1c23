//! The levels of a trend's figures, and the runs at which they changed.

use super::answer::{Shift, Stretch, Trend, TrendRun};
use crate::analysis::stats::segments::{median, noise, segments, threshold};
use crate::analysis::{Metric, range};
use crate::commands::shared::retyped::same_subject;
use crate::humanize::{signed_percent, significant};
use crate::record::{Config, Status, short_id};

/// A run that is further from its level than this many standard deviations is left out of the band.
const OUTLIER: f64 = 4.0;
/// A figure from a list of values can flip between two neighbours, so its noise is at least this share of a step.
const OF_A_STEP: f64 = 0.25;

impl TrendRun {
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Knee => self.knee.map(|knee| knee.get()),
            Metric::Capacity => self.bracket.lower.map(|lower| lower.get()),
            _ => self.throughput,
        }
    }

    /// The commit that it measured, unless the checkout had other changes too.
    fn clean_commit(&self) -> Option<&str> {
        self.git.as_ref().filter(|git| !git.dirty).map(|git| git.commit.as_str())
    }
}

/// `config` is that of the newest run.
pub fn find_levels(trend: &mut Trend, config: &Config) {
    let steps: Vec<f64> = trend.values.windows(2).map(|pair| (pair[1].get() / pair[0].get()).ln().abs()).collect();
    for metric in [Metric::Capacity, Metric::Knee, Metric::Throughput] {
        let whole = trend.runs.iter().enumerate().filter(|(_, run)| run.status == Status::Complete);
        let known = whole.filter_map(|(at, run)| Some((at, run.figure(metric).filter(|figure| *figure > 0.0)?.ln())));
        let (positions, logs): (Vec<usize>, Vec<f64>) = known.unzip();
        let noise = noise(&logs, if metric == Metric::Throughput { 0.0 } else { OF_A_STEP * median(&steps) });
        let stretch = |within: std::ops::Range<usize>| {
            let level = median(&logs[within.clone()]);
            let usual = within.clone().filter(|&at| (logs[at] - level).abs() <= OUTLIER * noise);
            let band =
                range(usual.filter_map(|at| trend.runs[positions[at]].figure(metric))).unwrap_or([level.exp(); 2]);
            Stretch {
                metric,
                first_run: positions[within.start],
                last_run: positions[within.end - 1],
                level: level.exp(),
                band,
            }
        };
        let levels: Vec<Stretch> = segments(&logs, noise).into_iter().map(stretch).collect();
        for pair in levels.windows(2) {
            // The three figures mostly move together, and one line says it.
            if trend.shifts.iter().all(|shift| shift.after != pair[1].first_run) {
                trend.shifts.push(shift(&trend.runs, [&pair[0], &pair[1]], config));
            }
        }
        let last = logs.last().zip(levels.last()).map(|(log, last)| log - last.level.ln());
        let is_newest = positions.last() == Some(&(trend.runs.len() - 1));
        let far = last.filter(|off| is_newest && logs.len() > 2 && off.abs() >= noise * threshold(logs.len()));
        trend.note = trend.note.take().or(far.map(|off| {
            let (name, by) = (metric.name(), signed_percent(off.exp()));
            format!(
                "In the newest run, {name} differs from its level by {by}. Another run will tell whether that lasts."
            )
        }));
        trend.levels.extend(levels);
    }
    trend.shifts.sort_by_key(|shift| shift.after);
}

/// The commits that were measured at a level, oldest first. An odd run that lies nearer the other level is no witness.
fn commits_at<'a>(runs: &'a [TrendRun], own: &Stretch, other: &Stretch) -> Vec<&'a str> {
    let is_at_level = |run: &&TrendRun| {
        let is_nearer = |figure: f64| (figure / own.level).ln().abs() < (figure / other.level).ln().abs();
        run.status == Status::Complete && run.figure(own.metric).is_some_and(is_nearer)
    };
    runs[own.first_run..=own.last_run].iter().filter(is_at_level).filter_map(TrendRun::clean_commit).collect()
}

fn shift(runs: &[TrendRun], [old, new]: [&Stretch; 2], config: &Config) -> Shift {
    let (before, after, ratio) = (&runs[old.last_run], &runs[new.first_run], new.level / old.level);
    let commits = commits_at(runs, old, new).last().copied().zip(commits_at(runs, new, old).first().copied());
    let is_dirty = [before, after].iter().any(|run| run.git.as_ref().is_some_and(|git| git.dirty));
    let times = format!("between the runs of {} and {}", before.started_at, after.started_at);
    let when = match commits {
        Some((from, to)) if from != to => format!("between commits {} and {}", short_id(from), short_id(to)),
        Some((same, _)) => {
            format!("between two runs of commit {}, so look for a cause outside the repository", short_id(same))
        }
        None if is_dirty => format!("{times}. Changes that were not committed took part, so no commit can be named"),
        None => times,
    };
    let (name, how) = (old.metric.name(), if ratio < 1.0 { "fell" } else { "rose" });
    let (from, to, by) = (significant(old.level), significant(new.level), signed_percent(ratio));
    let bisect = |(good, bad)| same_subject(config, "bisect", &["--good", &short_id(good), "--bad", &short_id(bad)]);
    Shift {
        metric: old.metric,
        before: old.last_run,
        after: new.first_run,
        ratio,
        from_commit: commits.map(|(from, _)| from.into()),
        to_commit: commits.map(|(_, to)| to.into()),
        sentence: format!("The {name} {how} from {from} to {to} ({by}) {when}."),
        bisect_command: commits.filter(|(good, bad)| good != bad && ratio < 1.0).and_then(bisect),
    }
}
