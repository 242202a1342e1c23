//! The service that the machine's flags make.

use super::stdio;
pub(super) use crate::commands::shared::options::Machine;
use crate::error::Context as _;
use crate::service::Service;
use crate::{Policy, Result, Runner};

const POLICY_VARIABLE: &str = "KNEEPOINT_POLICY";

impl Machine {
    pub(super) fn service(&self, allow_debug: bool) -> Result<Service> {
        // CI systems set a variable to nothing where they mean to leave it out.
        let inherited = std::env::var_os(POLICY_VARIABLE).filter(|path| !path.is_empty());
        let policy = match (&self.policy, inherited) {
            (Some(path), _) => Policy::load(path)?,
            (None, Some(path)) => Policy::load(path).or_refuse(format_args!("the policy in ${POLICY_VARIABLE}"))?,
            (None, None) => Policy::default(),
        };
        if let Some(warning) = policy.warning() {
            stdio::note(&format!("Warning: {warning}"));
        }
        let mut runner = Runner::new().policy(policy);
        if let Some(parent) = &self.temp_dir {
            runner = runner.temp_dir(parent);
        }
        Ok(Service::new(runner, allow_debug))
    }
}
