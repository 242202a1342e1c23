//! What an agent should do next.

use crate::service::summary::RunAnswer;
use crate::service::{Job, ProjectPlan, RunStatus};

pub(super) const NO_PLAN: &str = "There is no plan yet. For a web project, call reliability_init_plan. Otherwise get \
                                  one to edit from reliability_starter_plan, or from \
                                  reliability_import_plan if there is an OpenAPI document or a Postman collection.";
pub(super) const IMPORTED: &str = "Read left_out. Put the server's command in the written plan in place of its address, \
                                   and call reliability_check_plan.";
pub(super) const CHECK: &str = "Call reliability_check_plan with a plan's path, to see that its calls work.";
pub(super) const EDIT: &str = "Put your own server's command and requests in the plan, and call reliability_check_plan. \
                               reliability_plan_schema explains every key.";
pub(super) const WRITE: &str = "Write the plan as TOML under the root folder, and call reliability_check_plan.";
pub(super) const FOLLOW: &str = "Call reliability_get_run with this run_id and wait_seconds 50 until the status is no \
                                 longer running. Start no build or test meanwhile, since that would spoil the figures.";

pub(super) fn after_init(made: &ProjectPlan) -> &'static str {
    if !made.to_change.is_empty() {
        "Make the edits of to_change, and call this tool again."
    } else if made.error.is_some() {
        "Remove the cause that error names, and call this tool again. Or correct text, write it as the plan, and call \
         reliability_check_plan."
    } else if made.written {
        "Read guessed and unknown, and then call reliability_find_limit."
    } else {
        "Nothing was written. Call this tool without dry_run, to check the plan and write it."
    }
}

pub(super) fn after(answer: &RunAnswer, job: &Job) -> &'static str {
    match (answer.status, job.result()) {
        (RunStatus::Queued | RunStatus::Running, _) => FOLLOW,
        (RunStatus::Interrupted, _) => "The run was stopped before its end. Start it again for a whole answer.",
        (RunStatus::Complete, Ok(finished)) => finished.document.advice(),
        _ => "Remove the cause that error names. reliability_check_plan then shows in seconds whether the plan works.",
    }
}
