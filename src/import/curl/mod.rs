//! curl commands: an operation for each.

mod form;
mod options;
mod request;
mod shell;

use super::draft::{Draft, DraftOperation, InputKind};
use super::recorded::{RecordedRequest, Translator, of_commonest_origin, share_one_login};
use super::secrets::{Redactor, is_marked};
use request::CurlSettings;
use shell::ShellCommand;

pub(super) fn is_in(text: &str) -> bool {
    text.split(['\n', '\r'])
        .any(|line| line.trim_start_matches([' ', '\t', '$']).split([' ', '\t']).next().is_some_and(is_curl))
}

fn is_curl(word: &str) -> bool {
    matches!(word.rsplit('/').next(), Some("curl" | "curl.exe")) && !word.contains(['"', ':'])
}

pub(super) fn read(text: &str) -> Result<Draft, String> {
    let (mut draft, mut redactor, mut requests) = (Draft::new(InputKind::Curl), Redactor::default(), Vec::new());
    for (number, command) in (1..).zip(shell::commands(text, &mut redactor)?) {
        match request(&command, &mut draft, &mut redactor) {
            Ok(request) => requests.push(request),
            Err(why) => draft.leave_out(&format!("command {number}"), why),
        }
    }
    draft.origin = of_commonest_origin(requests.iter().map(|request| &request.url));
    if let Some(host) = draft.origin.as_ref().and_then(|url| url.host_str()).filter(|host| is_marked(host)) {
        let variable = format!("the address in {}", redactor.hidden(host));
        draft.leave_out(&variable, "it is taken for the server's own, with no path in it");
    }
    // The first pass meets every secret, so that the second knows it wherever it stands.
    add_operations(&requests, &mut draft.clone(), &mut redactor);
    add_operations(&requests, &mut draft, &mut redactor);
    Ok(draft)
}

fn request(
    command: &ShellCommand,
    draft: &mut Draft,
    redactor: &mut Redactor,
) -> Result<RecordedRequest, &'static str> {
    if !is_curl(&String::from_utf8_lossy(&command.words[0])) {
        return Err("it is not curl");
    }
    if command.needs_a_shell {
        return Err("it takes a value that only a shell can work out; write the value, or a variable such as $NAME");
    }
    let mut settings = CurlSettings::of(&options::options(&command.words[1..]))?;
    let request = settings.request()?;
    if settings.follows_redirects {
        draft.connection.insert("follow_redirects".into(), true.into());
    }
    for (what, why) in &settings.left_out {
        draft.leave_out(&redactor.hidden(what), why);
    }
    Ok(request)
}

fn add_operations(requests: &[RecordedRequest], draft: &mut Draft, redactor: &mut Redactor) {
    let main = draft.origin.as_ref().map(url::Url::origin);
    let is_for_main = |request: &&RecordedRequest| Some(request.url.origin()) == main;
    let mut translator =
        Translator::new(redactor, draft, &|_, _| None, share_one_login(requests.iter().filter(is_for_main)));
    let mut examined = 0;
    for request in requests {
        let step = if !is_for_main(&request) {
            let host = translator.redactor.hidden(&request.url.origin().ascii_serialization());
            Err(format!("it goes to another host, {host}"))
        } else if let Some(why) = translator.draft.lacks_room(examined) {
            Err(why)
        } else {
            examined += 1;
            translator.step(request)
        };
        match step {
            Ok(step) => translator.draft.add(DraftOperation::of(step)),
            Err(why) => translator.draft.leave_out(&request.label(translator.redactor), &why),
        }
    }
}
