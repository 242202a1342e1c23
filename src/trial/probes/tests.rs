use super::probe::Probe;
use crate::process::RunDirectory;
use crate::record::{Stage, Trial};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::Deployment;
use crate::{Cancel, Plan, Result, Runner};
use std::cell::RefCell;
use std::rc::Rc;

/// Notes each hook, and whether a server ran at the time.
#[derive(Clone, Default)]
struct Recording(Rc<RefCell<Vec<String>>>);

impl Recording {
    fn note(&self, hook: &str, deployment: &Deployment<'_>) {
        let state = if deployment.keepers[0].processes().is_empty() { "down" } else { "up" };
        self.0.borrow_mut().push(format!("{hook}, {state}"));
    }
}

impl Probe for Recording {
    fn start(&mut self, deployment: &mut Deployment<'_>) -> Result<()> {
        self.note("start", deployment);
        Ok(())
    }

    fn window_opens(&mut self, deployment: &Deployment<'_>, load_threads: &[i32]) {
        self.note(&format!("opens for {} thread", load_threads.len()), deployment);
    }

    fn sample(&mut self) {
        self.0.borrow_mut().push("sample".into());
    }

    fn window_closes(&mut self, _: &Deployment<'_>) {
        self.0.borrow_mut().push("closes".into());
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        assert!(deployment.keepers[0].dir().is_dir());
        self.note("finish", deployment);
        trial.checks.server_output = Some("added by the probe".into());
        Ok(())
    }
}

fn hooks_of(command: &str) -> (Trial, Vec<String>) {
    let text = format!(
        "capacity = {{ values = [1], repeat = 1, warmup = '0s', point_duration = '300ms' }}
         targets.t = {{ command = {command}, cwd = '{{{{dir}}}}', operations.ping.redis = ['PING'] }}"
    );
    let plan = Plan::parse(&text, "").unwrap();
    let scheduled = Runner::new().schedule(&plan).unwrap().trials.remove(0);
    let (directory, cancel) = (RunDirectory::create(&std::env::temp_dir()).unwrap(), Cancel::new());
    let mut context = TrialContext::new(&directory, &cancel);
    let recording = Recording::default();
    let mut runner = TrialRunner::new(plan.resolve(2).unwrap(), None).unwrap();
    let trial = runner.measure_with(&mut [Box::new(recording.clone())], &scheduled, &mut context).unwrap();
    (trial, recording.0.take())
}

#[test]
fn hooks_come_in_order_and_the_last_adds_to_the_record() {
    let (trial, mut hooks) = hooks_of("['redis-server', '--bind', '127.0.0.1', '--port', '{{port}}']");
    assert_eq!((trial.checks.failure, trial.checks.server_output.as_deref()), (None, Some("added by the probe")));
    // The window's edges fall anywhere among the samples.
    let samples = hooks.iter().filter(|hook| *hook == "sample").count();
    assert!(samples > 0 && hooks[1] != "sample" && hooks[hooks.len() - 1] != "sample", "{hooks:?}");
    hooks.retain(|hook| hook != "sample");
    assert_eq!(hooks, ["start, down", "opens for 1 thread, up", "closes", "finish, down"]);
}

#[test]
fn a_trial_that_never_reaches_its_window_still_finishes_its_probes() {
    let (trial, hooks) = hooks_of("['false']");
    assert_eq!(trial.checks.failure.unwrap().stage, Stage::Setup);
    assert_eq!(hooks, ["start, down", "finish, down"]);
}
