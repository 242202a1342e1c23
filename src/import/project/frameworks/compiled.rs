//! Go, Rust and the JVM.
//!
//! Their builds are setup steps and no `[build]`, since a build may connect too, as sqlx and Flyway's plugin do.
//! Only a setup step has the private services and the variables that lead to them.

use crate::import::project::app::{Facts, SetupPhase, Startup, depends_on, words};
use crate::import::project::data::store::StoreKind;
use crate::import::project::declared;
use crate::import::project::tree::SourceTree;
use crate::import::secrets::escaped;
use regex::{Regex, regex};

/// The program in a container has another path, but the same arguments.
fn declared_arguments(app: &mut Startup, tree: &SourceTree) -> Vec<String> {
    let Some(line) = declared::in_procfile(tree, "web").or_else(|| declared::in_dockerfile(tree)) else {
        return Vec::new();
    };
    let mut tried = app.clone();
    let command = tried.commands_of(tree, &line).pop().unwrap_or_default();
    let is_a_tool = |program: &String| regex!(r"^(sh|bash|go|cargo|air|make)$|\.sh$").is_match(program);
    match command.split_first() {
        Some((program, arguments)) if !is_a_tool(program) && !arguments.iter().any(|word| word.contains('/')) => {
            *app = tried;
            arguments.to_vec()
        }
        _ => Vec::new(),
    }
}

pub(super) fn go(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    let mains = tree.code().filter(|(_, text)| regex!(r"(?ms)^package main\b.*^func main\(\)").is_match(text));
    let best = mains.min_by_key(|(file, text)| {
        let is_a_server = regex!(r"(^|/)(server|api|web|app|http)(/|\.go)|^main\.go$").is_match(file);
        (!regex!(r"Listen|\.Run\(|\.Start\(").is_match(text), !is_a_server, file.matches('/').count())
    });
    let Some((file, _)) = best else {
        app.why_no_command = Some("No package of this module has a `func main`.".into());
        return;
    };
    let package = file.rsplit_once('/').map_or(".".to_owned(), |(folder, _)| format!("./{}", escaped(folder)));
    app.steps.push((SetupPhase::Build, [words("go build -o {{dir}}/server"), vec![package]].concat()));
    app.command = [words("{{dir}}/server"), declared_arguments(app, tree)].concat();
    app.command_origin = format!("the program of {file}");
    if facts.depends_on("gin") {
        app.set("GIN_MODE", "release");
    }
}

pub(super) fn cargo(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    let program_of = |manifest: &str| {
        let table: toml::Table = tree.text(manifest).parse().ok()?;
        let (package, folder) = (table.get("package")?, manifest.trim_end_matches("Cargo.toml"));
        let listed = table.get("bin").and_then(|programs| programs.get(0)?.get("name"));
        let own = package.get("name").filter(|_| tree.has(&format!("{folder}src/main.rs")));
        Some(escaped(package.get("default-run").or(listed).or(own)?.as_str()?))
    };
    let Some(name) = tree.paths(regex!(r"(^|/)Cargo\.toml$")).into_iter().find_map(program_of) else {
        app.why_no_command = Some("No package of Cargo.toml has a program.".into());
        return;
    };
    app.steps.push((
        SetupPhase::Build,
        [words("cargo build --release --target-dir target --bin"), vec![name.clone()]].concat(),
    ));
    app.command = [vec![format!("target/release/{name}")], declared_arguments(app, tree)].concat();
    app.command_origin = format!("the release build of {name}");
    if facts.depends_on("rocket") {
        app.set("ROCKET_PORT", "{{port}}");
    }
}

fn first<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    Some(pattern.captures(text)?.get(1)?.as_str())
}

pub(super) fn maven(app: &mut Startup, facts: &Facts<'_>) {
    let (tree, pom) = (facts.tree, facts.tree.text("pom.xml"));
    let others = regex!(r"(?s)<!--.*?-->|<parent>.*?</parent>|<dependencies>.*?</dependencies>|<plugins>.*?</plugins>");
    let own = others.replace_all(pom, "");
    let version = regex!(r"<version>\s*([\w.-]+)\s*<");
    let name = first(regex!(r"<finalName>\s*([\w.-]+)\s*<"), &own).map(str::to_owned).or_else(|| {
        let artifact = first(regex!(r"<artifactId>\s*([\w.-]+)\s*<"), &own)?;
        let is_plain = own.contains("<finalName>${project.artifactId}<");
        Some(if is_plain {
            artifact.into()
        } else {
            format!("{artifact}-{}", first(version, &own).or(first(version, pom))?)
        })
    });
    let Some(name) = name.filter(|_| !own.contains("<modules>")) else {
        app.why_no_command =
            Some("pom.xml does not show which jar is the server. Go into the folder of its module.".into());
        return;
    };
    app.step(
        SetupPhase::Build,
        tree,
        if tree.has("mvnw") { "./mvnw" } else { "mvn" },
        "--batch-mode --quiet package -DskipTests",
    );
    start_jar(app, facts, &format!("target/{name}.jar"));
}

pub(super) fn gradle(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    let text = |name: &str| format!("{}{}", tree.text(name), tree.text(&format!("{name}.kts")));
    let (settings, build) = (text("settings.gradle"), text("build.gradle"));
    let folder = tree.folder.file_name().unwrap_or_default().to_string_lossy();
    let name = first(regex!(r#"rootProject\.name\s*=\s*["']([\w.-]+)"#), &settings).unwrap_or(&folder);
    let version = first(regex!(r#"(?m)^version\s*=?\s*["']([\w.-]+)"#), &build).map(|version| format!("-{version}"));
    app.step(
        SetupPhase::Build,
        tree,
        if tree.has("gradlew") { "./gradlew" } else { "gradle" },
        "--no-daemon --quiet assemble",
    );
    start_jar(app, facts, &escaped(&format!("build/libs/{name}{}.jar", version.unwrap_or_default())));
}

fn start_jar(app: &mut Startup, facts: &Facts<'_>, jar: &str) {
    app.command = vec!["java".into(), "-jar".into(), jar.into()];
    app.command_origin = "the project's jar. Give it the heap that production has".into();
    app.guessed.push("A JVM is slow to start and to warm up, so `find` may need `--budget 10m`.".into());
    if !facts.dependencies.contains("springframework") {
        return;
    }
    app.set("SERVER_PORT", "{{port}}");
    app.set("SERVER_ADDRESS", "127.0.0.1");
    // It would start the compose file's containers, and take their addresses in place of the plan's.
    app.set("SPRING_DOCKER_COMPOSE_ENABLED", "false");
    let files = facts.tree.paths(regex!(r"^src/main/resources/application-\w+\.\w+$"));
    let profiles: Vec<&str> = files.iter().filter_map(|file| first(regex!(r"application-(\w+)"), file)).collect();
    let of_database =
        profiles.iter().find(|profile| facts.main.is_some() && StoreKind::named_in(profile) == facts.main);
    if let Some(profile) = profiles.iter().find(|profile| profile.starts_with("prod")).or(of_database) {
        app.set("SPRING_PROFILES_ACTIVE", profile);
        app.guessed.push(format!("Spring's profile is `{profile}`."));
    }
}

/// Spring's starters connect to localhost unless a property says otherwise.
pub(super) fn spring_variables(dependencies: &str, main: Option<StoreKind>) -> Vec<String> {
    let starters = [
        (
            "spring-boot-starter-data-redis",
            "SPRING_DATA_REDIS_HOST SPRING_DATA_REDIS_PORT SPRING_REDIS_HOST SPRING_REDIS_PORT",
        ),
        ("spring-boot-starter-data-mongodb", "SPRING_DATA_MONGODB_URI SPRING_MONGODB_URI"),
        ("spring-boot-starter-amqp", "SPRING_RABBITMQ_HOST SPRING_RABBITMQ_PORT"),
        ("spring-kafka", "SPRING_KAFKA_BOOTSTRAPSERVERS"),
    ];
    let used = starters.iter().filter(|(starter, _)| depends_on(dependencies, starter));
    let mut names: Vec<String> = used.flat_map(|(_, names)| words(names)).collect();
    if dependencies.contains("springframework") && main.is_some_and(StoreKind::is_sql_server) {
        names.extend(words("SPRING_DATASOURCE_URL SPRING_DATASOURCE_USERNAME SPRING_DATASOURCE_PASSWORD"));
    }
    names
}
