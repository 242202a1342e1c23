//! What a profiler saw of a server during a window.

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A program that samples a server's call stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Profiler {
    /// Whichever suits the server's process, or the one that the plan names.
    #[default]
    Auto,
    /// For native code.
    Perf,
    /// For Python.
    PySpy,
    /// Node's own.
    V8,
    /// For the JVM.
    AsyncProfiler,
    /// The plan's `profile.run`.
    Command,
}

impl Profiler {
    /// Those that `--profile` and a plan's `profile` can name.
    pub(crate) const NAMES: [&str; 5] = ["auto", "perf", "py-spy", "v8", "async-profiler"];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "a profiler",
            Self::Perf => "perf",
            Self::PySpy => "py-spy",
            Self::V8 => "V8's profiler",
            Self::AsyncProfiler => "async-profiler",
            Self::Command => "the plan's profile command",
        }
    }
}

/// Which time a profile divides up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProfileMode {
    /// The time on a core.
    #[default]
    Cpu,
    /// The time of every thread, whether it ran or waited.
    Wall,
}

/// One profiler's samples of one server in one trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Capture {
    /// `None` for the target.
    pub service: Option<String>,
    pub profiler: Profiler,
    pub mode: ProfileMode,
    /// The mode that the bottleneck called for.
    pub wanted: ProfileMode,
    pub stacks: Stacks,
    /// In wall-clock mode, the mean number of threads that were sampled.
    pub threads: f64,
    /// Why there are no samples.
    pub failure: Option<String>,
}

/// How often each call stack was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "EncodedStacks", into = "EncodedStacks")]
pub(crate) struct Stacks {
    pub names: IndexSet<String>,
    /// Positions in `names`, the outermost call first.
    pub counts: IndexMap<Box<[u32]>, u64>,
    /// The functions that are the application's, and not those of a library or of the language.
    pub application: IndexSet<String>,
}

impl Stacks {
    /// These two stand for CPU time that the profiler could not look into.
    pub const KERNEL: &str = "(the kernel, not sampled)";
    pub const WITHOUT_GIL: &str = "(system calls, and C code without the GIL)";

    pub fn add<'a>(&mut self, frames: impl IntoIterator<Item = &'a str>, count: u64) {
        let position =
            |name: &str| self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
        let stack: Box<[u32]> = frames.into_iter().map(position).map(|position| position as u32).collect();
        if count > 0 && !stack.is_empty() {
            let sum = self.counts.entry(stack).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    pub fn name(&self, position: u32) -> &str {
        &self.names[position as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (impl DoubleEndedIterator<Item = &str>, u64)> {
        self.counts.iter().map(|(stack, &count)| (stack.iter().map(|&position| self.name(position)), count))
    }

    pub fn samples(&self) -> u64 {
        self.counts.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            for (frames, count) in part.iter() {
                whole.add(frames, count);
            }
            whole.application.extend(part.application.iter().cloned());
        }
        whole
    }
}

/// Call stacks with each function's name written once. `--report FILE.folded` spells them out.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Stacks")]
struct EncodedStacks {
    names: Vec<String>,
    /// Each key is positions in `names`, the outermost call first, with `;` between them.
    samples: IndexMap<String, u64>,
    /// The positions of the functions that are the application's, and not those of a library or of the language.
    #[serde(default)]
    application: Vec<usize>,
}

impl From<Stacks> for EncodedStacks {
    fn from(Stacks { names, counts, application }: Stacks) -> Self {
        let key = |stack: &[u32]| stack.iter().map(u32::to_string).collect::<Vec<_>>().join(";");
        Self {
            application: application.iter().filter_map(|name| names.get_index_of(name)).collect(),
            names: names.into_iter().collect(),
            samples: counts.iter().map(|(stack, &count)| (key(stack), count)).collect(),
        }
    }
}

impl TryFrom<EncodedStacks> for Stacks {
    type Error = &'static str;

    fn try_from(EncodedStacks { names, samples, application }: EncodedStacks) -> Result<Self, Self::Error> {
        let mut stacks = Self { names: names.iter().cloned().collect(), ..Self::default() };
        stacks.application = application.into_iter().filter_map(|position| names.get(position).cloned()).collect();
        for (key, count) in samples {
            let frames = key.split(';').map(|position| Some(names.get(position.parse::<usize>().ok()?)?.as_str()));
            stacks.add(frames.collect::<Option<Vec<_>>>().ok_or("a stack names a function that is not listed")?, count);
        }
        Ok(stacks)
    }
}
