//! The variables that name no store: the port, production's settings, and stand-ins for secrets.

use super::app::{Facts, MADE_UP_SECRET, Startup, may_be_secret};
use super::data::address::{CLOSED_PORT, NO_HOST};
use super::data::variables::MentionKind;
use super::declared;
use crate::humanize::list;
use crate::import::secrets::escaped;
use crate::word_list::is_among;
use regex::regex;
use url::Url;

const PORTS: &str = "PORT APP_PORT SERVER_PORT HTTP_PORT API_PORT WEB_PORT LISTEN_PORT";
const HOSTS: &str = "HOST APP_HOST SERVER_HOST HTTP_HOST LISTEN_HOST BIND_HOST";
const ADDRESSES: &str = "ADDR ADDRESS BIND BIND_ADDR BIND_ADDRESS HTTP_ADDR HTTP_ADDRESS LISTEN LISTEN_ADDR LISTEN_ADDRESS \
                         SERVER_ADDR SERVER_ADDRESS HTTP_SERVER_ADDRESS";
/// With these an app signs what it reads back itself, so any value does.
const SIGNING_KEYS: &str = "SECRET_KEY DJANGO_SECRET_KEY FLASK_SECRET_KEY SESSION_SECRET JWT_SECRET JWT_SECRET_KEY \
                            COOKIE_SECRET APP_SECRET AUTH_SECRET NEXTAUTH_SECRET";

/// Tells the server its port, or else finds the one that it insists on.
pub(super) fn set_port(app: &mut Startup, facts: &Facts<'_>) {
    let mut is_told = app.command.iter().chain(app.env.values()).any(|word| word.contains("{{port}}"));
    if is_told {
        return;
    }
    for name in facts.variables.all.keys().filter(|name| facts.variables.is_read(name)) {
        if is_among(name, PORTS) {
            app.set(name, "{{port}}");
            is_told = true;
        } else if is_among(name, ADDRESSES) {
            app.set(name, "127.0.0.1:{{port}}");
            is_told = true;
        } else if is_among(name, HOSTS) {
            app.set(name, "127.0.0.1");
        }
    }
    let exposed = declared::exposed_port(facts.tree);
    if let Some(port) = exposed.map(|port| port.to_string()) {
        for word in &mut app.command {
            if let Some(before) =
                word.strip_suffix(&port).filter(|before| before.is_empty() || before.ends_with([':', '=']))
            {
                *word = format!("{before}{{{{port}}}}");
                is_told = true;
            }
        }
    }
    if is_told {
        return;
    }
    let fixed = regex!(
        r#"(?:\blisten|Listen\w*|\bRun|\bStart|\bbind)\(\s*\(?(?:"[\d.]*",\s*|"[\w.]*:)?(\d{4,5})\b|Addr:\s*"[\w.]*:(\d{4,5})"|\b(?:const|let|var) (?:port|PORT) = (\d{4,5})\b"#
    );
    let in_source = facts
        .tree
        .code()
        .find_map(|(_, text)| fixed.captures(text)?.iter().skip(1).flatten().next()?.as_str().parse().ok());
    app.port = in_source.or(exposed);
    match app.port {
        Some(port) => app.guessed.push(format!(
            "The server seems to insist on port {port}, so stop your own before a run. `ab` needs it to read PORT."
        )),
        None => {
            app.set("PORT", "{{port}}");
            app.guessed.push("The server is given its port in PORT, though no code was found that reads it.".into());
        }
    }
}

/// Comes after the stores' variables, and changes none that is set.
pub(super) fn set_others(app: &mut Startup, facts: &Facts<'_>) {
    let variables = facts.variables;
    let loader = regex!(r"(?i)dotenv|read_env|env_file|env-file|decouple|@nestjs/config|viper");
    let loads_env_file = loader.is_match(facts.dependencies) || facts.tree.code_with(loader).is_some();
    let (mut copied, mut made_up, mut outside) = (Vec::new(), Vec::new(), Vec::new());
    for name in variables.all.keys().filter(|name| variables.is_read(name)) {
        if app.env.contains_key(name) {
            continue;
        }
        let own = variables
            .mention(name, MentionKind::Inherited)
            .or(variables.mention(name, MentionKind::EnvFile).filter(|_| loads_env_file));
        let example =
            variables.mention(name, MentionKind::Example).filter(|example| own.is_none() && !example.value.is_empty());
        let value =
            own.or(example).or(variables.mention(name, MentionKind::Source)).map_or("", |mention| &mention.value);
        let is_only_shown =
            regex!("ORIGIN|CORS|SITE|FRONTEND|REDIRECT|CALLBACK|STATIC|MEDIA|CDN|SENTRY|^APP_URL$").is_match(name);
        if is_another_host(value) && !is_only_shown {
            app.set(name, &format!("http://127.0.0.1:{CLOSED_PORT}/"));
            outside.push(name);
        } else if regex!("(SMTP|MAIL)_(HOST|SERVER|ADDRESS)$").is_match(name) && !value.is_empty() {
            app.set(name, NO_HOST);
            outside.push(name);
        } else if is_among(name, SIGNING_KEYS) {
            app.set(name, MADE_UP_SECRET);
            made_up.push(name);
        } else if is_among(name, "DJANGO_DEBUG APP_DEBUG") || (name == "DEBUG" && !app.env.contains_key("NODE_ENV")) {
            app.set(name, "false");
        } else if name.ends_with("SENTRY_DSN") {
            app.set(name, "");
        } else if let Some(example) = example {
            if may_be_secret(name, &example.value) {
                app.set(name, MADE_UP_SECRET);
                made_up.push(name);
            } else if !example.value.contains('$') {
                app.set(name, &escaped(&example.value));
                copied.push(name);
            }
        }
    }
    // A provider's library takes its key from the environment, whether or not the source names it.
    let of_a_provider =
        regex!("^(AWS|AZURE|STRIPE|TWILIO|SENDGRID|MAILGUN|POSTMARK|RESEND|SUPABASE|OPENAI|ANTHROPIC)_");
    for (name, mentions) in &variables.all {
        let is_only_inherited = mentions.iter().all(|mention| mention.origin == MentionKind::Inherited);
        let is_provided = of_a_provider.is_match(name)
            && (!is_only_inherited || facts.dependencies.contains("aws") || facts.depends_on("boto3"));
        if is_provided && may_be_secret(name, "") && !app.env.contains_key(name) {
            app.set(name, MADE_UP_SECRET);
            made_up.push(name);
        }
    }
    if !copied.is_empty() {
        app.guessed.push(format!("The example's value stands in for {}.", list(copied)));
    }
    if !made_up.is_empty() {
        app.guessed.push(format!("A made-up value stands in for {}.", list(made_up)));
    }
    if !outside.is_empty() {
        app.unknown.push(format!(
            "So that no other host gets the load, the plan points {} nowhere. If the operations need one, give it a stand-in.",
            list(outside)
        ));
    }
}

fn is_another_host(value: &str) -> bool {
    let Ok(url) = Url::parse(value) else { return false };
    url.scheme().starts_with("http")
        && url.host_str().is_some_and(|host| !is_among(host, "localhost 127.0.0.1 0.0.0.0 [::1]"))
}
