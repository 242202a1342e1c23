//! Whether a server that starts with a given environment keeps to a trial's private stores.

use super::Project;
use super::data::address::PrivatePlaces;
use super::data::redirects::leads_elsewhere;
use super::data::store::StoreKind;
use super::data::variables::MentionKind;

impl Project {
    /// What stands against running the project with the environment that it was read with.
    pub fn dangers(&self, private: &PrivatePlaces) -> Vec<String> {
        let mut dangers = self.obstacles.clone();
        for redirect in &self.redirects {
            let given = self.variables.mention(&redirect.name, MentionKind::Inherited);
            let is_met = given.is_some_and(|given| redirect.is_met_by(&given.value, private));
            if redirect.part.locates() && !is_met {
                let (name, file, store, value) =
                    (&redirect.name, &redirect.file, redirect.store.name(), &redirect.value);
                dangers.push(format!(
                    "{name}, in {file}, says where {store} is, and the plan does not point it at a private one. \
                     Add {name} = \"{value}\" to the target's `env`, and any new port to this step."
                ));
            }
        }
        dangers
    }

    /// A command that makes the framework print its settings, if it can. It connects to nothing.
    pub fn question(&self) -> Option<Vec<String>> {
        self.framework.question(&self.tree)
    }

    /// What stands against it in the output of that command. None if the output holds no answer.
    pub fn dangers_in_answer(output: &str, private: &PrivatePlaces) -> Option<Vec<String>> {
        let settings: Vec<(String, String, bool)> = serde_json::from_str(output.lines().last()?).ok()?;
        let mut dangers = Vec::new();
        for (setting, value, is_a_database) in settings.iter().cloned() {
            // On loopback, only the port tells the private server from the user's own.
            let is_a_local_host = setting.contains("HOST")
                && StoreKind::named_in(&setting).is_some()
                && ["localhost", "127.0.0.1"].contains(&value.as_str());
            let port = setting.replace("HOST", "PORT");
            let lacks_a_port = is_a_local_host && !settings.iter().any(|(name, ..)| *name == port);
            let is_private =
                if is_a_database { private.holds(&value) } else { !leads_elsewhere(&setting, &value, private) };
            if !is_private || lacks_a_port {
                dangers.push(format!(
                    "{setting} leads to a server or a file that is not private. Take its address from a variable, \
                     such as DATABASE_URL or REDIS_URL."
                ));
            }
        }
        Some(dangers)
    }
}
