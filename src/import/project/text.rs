//! The part of a plan that comes before its calls.

use super::Project;
use super::app::SetupPhase;
use crate::import::writer::{ProjectText, comment, toml_value};
use serde_json::{Value, json};

const WIDTH: usize = 116;

fn inline(value: &Value) -> String {
    toml_value(value).to_string()
}

fn wrapped(sentence: &str) -> String {
    let (mut text, mut line) = (String::new(), String::from("-"));
    for word in sentence.split_whitespace() {
        if line.len() + word.len() > WIDTH {
            text += &comment(&std::mem::take(&mut line));
        }
        line += &format!(" {word}");
    }
    text + &comment(&line)
}

impl Project {
    pub(super) fn text(&self) -> ProjectText {
        let mut opening = comment(&format!("Written by `kneepoint init` for {}.", self.described()));
        for sentence in self.app.guessed.iter().chain(&self.app.unknown) {
            opening += &wrapped(sentence);
        }
        let capacity = if self.framework.is_jvm() { "warmup = \"auto:1m\"\n" } else { "" };
        ProjectText { opening, capacity, target: self.target() + &self.env() + &self.setup() }
    }

    fn target(&self) -> String {
        let app = &self.app;
        let mut text = format!("[targets.app]\ncommand = {}\n", inline(&json!(app.command)));
        if let Some(port) = app.port {
            text += &format!("port = {port}\n");
        }
        if self.framework.is_jvm() {
            text += "ready_timeout = \"2m\"\n";
        }
        for (store, &name) in &self.services {
            let mut service = json!({ "use": store.scheme() });
            match (name, app.load.as_slice()) {
                ("db", [file]) => service["load"] = json!(file),
                ("db", files @ [_, ..]) => service["load"] = json!(files),
                _ => {}
            }
            text += &format!("services.{name} = {}\n", inline(&service));
        }
        text
    }

    fn env(&self) -> String {
        let line = |(name, value): (&String, &String)| format!("{name} = {}\n", inline(&json!(value)));
        let is_redirected = |name: &String| self.redirects.iter().any(|redirect| redirect.name == *name);
        let (stores, others): (Vec<_>, Vec<_>) = self.app.env.iter().partition(|(name, _)| is_redirected(name));
        let mut text: String = others.into_iter().map(line).collect();
        if !stores.is_empty() {
            text += "# These keep the server away from your own data, whatever a .env says.\n";
            text.extend(stores.into_iter().map(line));
        }
        if text.is_empty() { text } else { format!("\n[targets.app.env]\n{text}") }
    }

    fn setup(&self) -> String {
        let header = "[[targets.app.setup]]";
        let mut text = String::new();
        for (name, content) in &self.app.files {
            text += &format!("\n{header}\nwrite = {}\ntext = '''\n{content}'''\n", inline(&json!(name)));
        }
        let mut guard = vec!["{{kneepoint}}".to_owned(), "guard".into(), "{{dir}}".into()];
        guard.extend(self.services.values().map(|name| format!("{{{{port.{name}}}}}")));
        if self.redirects.iter().any(|redirect| redirect.value.contains(super::CLOSED_PORT)) {
            guard.push(super::CLOSED_PORT.into());
        }
        text += "\n# Stops the run if the project has come to name a database other than these private ones.\n";
        text += &format!("{header}\nonce = true\nrun = {}\n", inline(&json!(guard)));
        for (stage, command) in &self.app.steps {
            text += &format!("\n{header}\nonce = true\nrun = {}\n", inline(&json!(command)));
            if *stage == SetupPhase::Build && command[0] == "cargo" {
                text += "timeout = \"1h\"\n";
            }
        }
        text
    }
}
