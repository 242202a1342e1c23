//! Small projects of every kind, whose plans are known in advance.

use super::*;
use crate::{Plan, Runner};
use serde_json::{Value, json};

const OWN_URL: &str = "postgres://me:hunter2secret@db.internal:5432/mine";
const MANAGE: (&str, &str) =
    ("manage.py", "import os, django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')\n");
const FASTAPI: (&str, &str) = ("app/main.py", "from fastapi import FastAPI\napp = FastAPI()\n");
const PACKAGE: (&str, &str) =
    ("package.json", r#"{"scripts": {"start": "node server.js"}, "dependencies": {"pg": "8"}}"#);
const OWN_ENV: (&str, &str) = (".env", "DATABASE_URL=postgres://me:hunter2secret@db.internal:5432/mine\n");

struct ReadProject {
    project: Project,
    text: String,
    /// The target's table.
    app: Value,
    _folder: tempfile::TempDir,
}

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// Also proves that a dry run accepts the plan, and that the user's secret is not in it.
#[track_caller]
fn read_with(files: &[(&str, &str)], inherited: &[(&str, &str)]) -> ReadProject {
    let folder = folder_with(files);
    let inherited: Vec<_> = inherited.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let project = Project::read(folder.path(), Some(folder.path()), &inherited).unwrap();
    project.require_a_command().unwrap();
    let compile = |text: &str| Runner::new().admit_preflight(&Plan::parse(text, folder.path())?).map(drop);
    let text = project.unchecked_operations(&compile).draft.text(&project.destination("plan.toml".as_ref()));
    compile(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert!(!text.contains("hunter2") && !text.contains("db.internal"), "{text}");
    let app = toml::from_str::<Value>(&text).unwrap()["targets"]["app"].clone();
    ReadProject { project, text, app, _folder: folder }
}

#[track_caller]
fn safe(files: &[(&str, &str)]) -> ReadProject {
    let outcome = read_with(files, &[]);
    assert_eq!(outcome.project.obstacles, [""; 0], "{files:?}");
    outcome
}

fn joined(words: &Value) -> String {
    words.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

impl ReadProject {
    fn command(&self) -> String {
        joined(&self.app["command"])
    }

    /// The commands after the guard, which must be the first.
    fn steps(&self) -> Vec<String> {
        let setup = self.app["setup"].as_array().unwrap();
        let mut steps: Vec<String> = setup.iter().filter_map(|step| step.get("run")).map(joined).collect();
        assert!(steps.remove(0).starts_with("{{kneepoint}} guard {{dir}}"), "{}", self.text);
        steps
    }

    #[track_caller]
    fn sets(&self, pairs: &[(&str, &str)]) {
        for (name, value) in pairs {
            assert_eq!(self.app["env"][name], *value, "{name} in\n{}", self.text);
        }
    }
}

#[test]
fn django_gets_its_own_settings_and_the_procfiles_server() {
    let django = safe(&[
        MANAGE,
        OWN_ENV,
        ("shop/wsgi.py", ""),
        (
            "shop/settings.py",
            "DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql', 'HOST': 'db.internal'}}",
        ),
        ("shop/management/commands/seed.py", ""),
        (".venv/pyvenv.cfg", ""),
        (".venv/bin/python", ""),
        (".venv/bin/gunicorn", ""),
        ("Procfile", "release: ./release.sh\nweb: gunicorn shop.wsgi -w ${WORKERS:-3} -b 0.0.0.0:$PORT --reload\n"),
    ]);
    assert_eq!(django.command(), ".venv/bin/gunicorn --bind 127.0.0.1:{{port}} shop.wsgi -w 3");
    assert_eq!(django.steps(), [".venv/bin/python manage.py migrate --noinput", ".venv/bin/python manage.py seed"]);
    assert_eq!(django.app["services"], json!({ "db": { "use": "postgres" } }));
    django.sets(&[
        ("DATABASE_URL", "{{url.db}}"),
        ("DJANGO_SETTINGS_MODULE", "kneepoint_settings"),
        ("PGPORT", "{{port.db}}"),
    ]);
    let settings = django.app["setup"][0]["text"].as_str().unwrap();
    assert!(settings.starts_with("from shop.settings import *") && settings.contains(r#"PORT="{{port.db}}""#));
}

#[test]
fn fastapi_keeps_its_drivers_scheme_and_runs_alembic() {
    let settings = "import sqlalchemy\nclass Settings(BaseSettings):\n    database_url: str = 'postgresql+asyncpg://db.internal/x'\n";
    let fastapi = safe(&[
        FASTAPI,
        ("app/config.py", settings),
        ("alembic.ini", "[alembic]\nsqlalchemy.url = postgresql://me@localhost/mine\n"),
        ("alembic/env.py", "import alembic\nconfig.set_main_option('sqlalchemy.url', url)\nengine_from_config()\n"),
        (
            "compose.yaml",
            "services:\n  cache:\n    image: valkey/valkey:8\n  ui:\n    image: rediscommander/redis-commander\n",
        ),
        ("docs/openapi.json", r#"{"openapi": "3.1.0", "paths": {"/items": {"get": {}}}}"#),
    ]);
    assert_eq!(fastapi.command(), "uvicorn --host 127.0.0.1 --port {{port}} app.main:app");
    assert_eq!(fastapi.steps(), ["alembic upgrade head"]);
    fastapi.sets(&[(
        "DATABASE_URL",
        "postgresql+asyncpg://{{user.db}}:{{password.db}}@{{host.db}}:{{port.db}}/{{database.db}}",
    )]);
    assert_eq!(fastapi.app["services"]["cache"]["use"], "redis");
    assert_eq!(fastapi.app["operations"]["get_items"]["http"]["path"], "/items");
}

#[test]
fn flask_gets_a_file_of_its_own_for_sqlite() {
    let config = "import os\nURI = os.environ.get('DATABASE_URL') or \\\n    'sqlite:///' + os.path.join(base, 'app.db')\n\
                  SECRET_KEY = os.environ['SECRET_KEY']\n";
    let flask = safe(&[
        ("blog/__init__.py", "def create_app():\n    app = Flask(__name__)\n"),
        ("config.py", config),
        ("requirements.txt", "Flask==3\ngunicorn>=20\n"),
        ("migrations/env.py", "from flask import current_app"),
        (".env", "DATABASE_URL=sqlite:///mine.db\nSECRET_KEY=hunter2secret\n"),
    ]);
    assert_eq!(flask.command(), "gunicorn --bind 127.0.0.1:{{port}} blog:create_app()");
    assert_eq!(flask.steps(), ["flask db upgrade"]);
    flask.sets(&[("DATABASE_URL", "sqlite:///{{dir}}/mine.db"), ("SECRET_KEY", app::MADE_UP_SECRET)]);
    assert!(flask.app.get("services").is_none());
}

#[test]
fn node_runs_its_scripts_without_npm_and_takes_split_variables() {
    let package = r#"{"scripts": {"build": "tsc", "start": "cross-env API_TOKEN=hunter2secret npm run serve",
        "serve": "nodemon dist/index.js", "db:migrate": "knex migrate:latest", "test": "DATABASE_URL=mysql://localhost/t jest"}}"#;
    let knexfile = "import knex from 'knex';\nconst { DB_HOST, DB_USER } = process.env;\nexport default {\n  development: {\n    \
                    connection: 'mysql://localhost/dev',\n  },\n  production: {\n    client: 'mysql2',\n    \
                    port: parseInt(process.env.DB_PORT, 10) || 3306,\n  },\n};\napp.listen(process.env.PORT);\n";
    let example = "DB_HOST=db.internal\nDB_PASSWORD=hunter2secret\nREDIS_URL=rediss://:hunter2@db.internal\n";
    let node = safe(&[("package.json", package), ("knexfile.js", knexfile), (".env.example", example)]);
    assert_eq!(node.command(), "node dist/index.js");
    assert_eq!(node.steps(), ["npm run build", "knex migrate:latest"]);
    assert_eq!(node.app["services"], json!({ "db": { "use": "mysql" }, "cache": { "use": "redis" } }));
    node.sets(&[
        ("DB_HOST", "{{host.db}}"),
        ("DB_PORT", "{{port.db}}"),
        ("DB_USER", "{{user.db}}"),
        ("DB_PASSWORD", "{{password.db}}"),
        ("REDIS_URL", "{{url.cache}}"),
        ("PORT", "{{port}}"),
        ("NODE_ENV", "production"),
    ]);
}

#[test]
fn rails_points_each_of_its_databases_away() {
    let databases = "default: &default\n  adapter: sqlite3\nproduction:\n  primary:\n    <<: *default\n    \
                     database: storage/production.sqlite3\n  queue:\n    <<: *default\n    database: storage/queue.sqlite3\n";
    let rails = safe(&[
        ("config/application.rb", ""),
        ("config/database.yml", databases),
        ("config/environments/production.rb", "config.force_ssl = true"),
        ("config/routes.rb", "  resources :articles\n  get 'logout'\n"),
        ("db/schema.rb", ""),
        ("db/seeds.rb", "# Nothing yet.\n"),
    ]);
    assert!(rails.command().starts_with("ruby bin/rails server --binding 127.0.0.1 --port {{port}}"));
    assert_eq!(rails.steps(), ["ruby bin/rails db:schema:load"]);
    rails.sets(&[
        ("DATABASE_URL", "sqlite3:{{dir}}/app.sqlite3"),
        ("QUEUE_DATABASE_URL", "sqlite3:{{dir}}/queue.sqlite3"),
    ]);
    assert_eq!(rails.app["connection"]["headers"]["X-Forwarded-Proto"], "https");
    assert_eq!(rails.app["workloads"]["mixed"], json!({ "get_root": 1, "get_articles": 1 }));
}

#[test]
fn spring_has_its_properties_replaced() {
    let pom = "<project><parent><groupId>org.springframework.boot</groupId><artifactId>parent</artifactId><version>3</version>\
               </parent><artifactId>shop</artifactId><version>1.2</version></project>";
    let properties = "spring:\n  datasource:\n    url: jdbc:mysql://db.internal:3306/mine?serverTimezone=UTC&password=hunter2\n\
                      ---\nspring.kafka.bootstrap-servers: db.internal:9092\n";
    let maven = safe(&[("pom.xml", pom), ("src/main/resources/application.yml", properties)]);
    assert_eq!(maven.command(), "java -jar target/shop-1.2.jar");
    assert_eq!(maven.steps(), ["mvn --batch-mode --quiet package -DskipTests"]);
    let url = "jdbc:mysql://{{host.db}}:{{port.db}}/{{database.db}}?serverTimezone=UTC&user={{user.db}}&password={{password.db}}";
    maven.sets(&[("SPRING_DATASOURCE_URL", url), ("SPRING_KAFKA_BOOTSTRAPSERVERS", "127.0.0.1:{{port.closed}}")]);
    assert!(maven.project.unknown()[0].starts_with("Kneepoint cannot start Kafka"), "{}", maven.text);

    let build = "plugins { id 'org.springframework.boot' }\nversion = '0.1'\ndependencies { runtimeOnly 'org.postgresql:postgresql' }";
    let gradle = safe(&[("build.gradle", build), ("settings.gradle", "rootProject.name = 'shop'"), ("gradlew", "")]);
    assert_eq!(gradle.command(), "java -jar build/libs/shop-0.1.jar");
    gradle.sets(&[("SERVER_PORT", "{{port}}"), ("SPRING_DATASOURCE_PASSWORD", "{{password.db}}")]);
}

#[test]
fn go_and_rust_are_built_after_the_guard() {
    let main = "package main\nimport \"database/sql\"\nfunc main() {\n\tdsn := os.Getenv(\"DSN\")\n\tif dsn == \"\" {\n\t\t\
                dsn = \"me:hunter2@tcp(db.internal:3306)/mine?parseTime=true\"\n\t}\n\thttp.ListenAndServe(\":8081\", nil)\n}\n";
    let tool = "package main\nfunc main() {}\n";
    let go = safe(&[("go.mod", ""), ("cmd/a/main.go", tool), ("cmd/web/main.go", main), ("db/schema.sql", "")]);
    assert_eq!((go.command(), &go.app["port"]), ("{{dir}}/server".into(), &json!(8081)));
    assert_eq!(go.steps(), ["go build -o {{dir}}/server ./cmd/web"]);
    go.sets(&[("DSN", "{{user.db}}:{{password.db}}@tcp({{host.db}}:{{port.db}})/{{database.db}}?parseTime=true")]);
    assert_eq!(go.app["services"]["db"], json!({ "use": "mysql", "load": "db/schema.sql" }));

    let rust = safe(&[
        ("Cargo.toml", "[package]\nname = 'shop'\n[dependencies]\nsqlx = { features = ['postgres'] }\n"),
        ("src/main.rs", "use sqlx::PgPool;\nfn main() { env::var(\"DATABASE_URL\"); env::var(\"BIND_ADDR\"); }"),
        ("migrations/10_b.sql", ""),
        ("migrations/9_a.sql", ""),
    ]);
    assert_eq!(rust.command(), "target/release/shop");
    assert!(rust.steps()[0].starts_with("cargo build --release"));
    assert_eq!(rust.app["services"]["db"]["load"], json!(["migrations/9_a.sql", "migrations/10_b.sql"]));
    rust.sets(&[("DATABASE_URL", "{{url.db}}"), ("BIND_ADDR", "127.0.0.1:{{port}}")]);
}

#[test]
fn a_dockerfile_or_a_procfile_alone_gives_the_command() {
    let dockerfile =
        "FROM x\nEXPOSE 8000\nENTRYPOINT [\"./entrypoint.sh\"]\nCMD [\"php\", \\\n  \"-S\", \"0.0.0.0:8000\"]\n";
    assert_eq!(safe(&[("Dockerfile", dockerfile)]).command(), "php -S 127.0.0.1:{{port}}");
    let piped = safe(&[("Procfile", "\u{feff}web: ./serve --port ${PORT} | tee log\r\n")]);
    assert_eq!(piped.app["command"], json!(["sh", "-c", "./serve --port {{port}} | tee log"]));
    let folder = folder_with(&[("backend/go.mod", "")]);
    let refusal = Project::read(folder.path(), None, &[]).unwrap().require_a_command().unwrap_err().to_string();
    assert!(refusal.contains("There may be a project in backend."), "{refusal}");
}

#[test]
fn every_spelling_of_an_env_file_and_the_environment_is_redirected() {
    let env = "\u{feff}export WAREHOUSE = 'postgres://me:hunter2@db.internal/a' # ours\r\nAUDIT_HOST: db.internal\r\n\
               AUDIT_PORT=\"5432\"\r\nCELERY_BROKER_URL=amqp://db.internal\r\nSENTRY_DSN=https://hunter2@db.internal/1\r\n\
               DB_POOL_NAME=main\r\nCACHE_URL=locmem://\r\n";
    let inherited = [
        ("PGHOSTADDR", "10.0.0.1"),
        ("MYSQL_HOST", "db.internal"),
        ("REDIS_URL", "redis://db.internal"),
        ("HOME", "/"),
    ];
    let outcome = read_with(&[FASTAPI, ("config/.env.production", env)], &inherited);
    outcome.sets(&[
        ("WAREHOUSE", "{{url.db}}"),
        ("AUDIT_HOST", "{{host.db}}"),
        ("AUDIT_PORT", "{{port.db}}"),
        ("PGHOSTADDR", "{{host.db}}"),
        ("CELERY_BROKER_URL", "amqp://127.0.0.1:{{port.closed}}/"),
        ("REDIS_URL", "redis://127.0.0.1:{{port.closed}}/"),
        ("MYSQL_HOST", "closed.invalid"),
    ]);
    for untouched in ["SENTRY_DSN", "DB_POOL_NAME", "CACHE_URL", "HOME"] {
        assert!(outcome.app["env"].get(untouched).is_none(), "{untouched}");
    }
    assert_eq!(outcome.app["services"], json!({ "db": { "use": "postgres" } }));
}

#[test]
fn what_would_reach_the_users_own_data_is_an_obstacle() {
    let reads = "import psycopg2\nurl = os.environ['DATABASE_URL']\n";
    let python = [
        ("load_dotenv(override=FLAG)\nrun(env={**os.environ})\n", "line 1 lets DATABASE_URL"),
        ("all = {**os.environ, **dotenv_values('.env')}\n", "line 1 lets DATABASE_URL"),
        ("os.getenv('DATABASE_URL', 'postgres://a/b') if T else 'postgres://localhost/c'\n", "has the address"),
        ("[os.environ[n] for n in ['DB_HOST', 'DB_PORT', 'REPORTS_DB_HOST']]\n", "from REPORTS_DB_PORT"),
        ("from rq import Queue\n", "db.py uses Redis, and no variable"),
        ("load_dotenv(find_dotenv(),\n  override=True)\n", "db.py, line 2 lets DATABASE_URL in .env win"),
        ("url = dotenv_values('.env')['DATABASE_URL']\n", "line 1 lets DATABASE_URL"),
        ("a = os.getenv('DATABASE_URL')\nb = 'postgresql://me@localhost/b'\n", "line 2 has the address of PostgreSQL"),
        ("os.environ['DATABASE_URL'] = 'postgres:///mine'\n", "has the address of PostgreSQL"),
        ("url = f\"postgresql://{os.environ['DB_USER']}@localhost/b\"\n", "has the address of PostgreSQL"),
        ("connect(host='localhost', dbname='mine')\n", "has the host of a database"),
        ("import sqlite3\nsqlite3.connect(BASE / 'data.db')\n", "line 2 has the path of an SQLite file"),
        ("import redis\ncache = redis.Redis()\n", "has no address for Redis"),
        ("host = os.getenv('DB_HOST')\nconnect(host=host, port=5432)\n", "line 2 has the port of PostgreSQL"),
        ("import psycopg2\nconnect(**vault.login())\n", "db.py uses PostgreSQL, and no variable was found"),
        ("connect(host=os.getenv('DB_HOST'))", "no port"),
    ];
    let mut cases: Vec<(Vec<(&str, &str)>, &str)> =
        python.map(|(code, said)| (vec![FASTAPI, ("db.py", code)], said)).into();
    let alembic = [
        ("alembic.ini", "sqlalchemy.url = postgresql://localhost/mine"),
        ("alembic/env.py", "alembic engine_from_config"),
    ];
    cases.extend([
        (vec![FASTAPI, ("infra/db.py", "connect('postgres://localhost/a')")], "infra/db.py, line 1 has the address"),
        (
            vec![FASTAPI, ("storage/db.py", "connect('postgres://localhost/a')")],
            "storage/db.py, line 1 has the address",
        ),
        (vec![FASTAPI, ("static/db.py", "connect('postgres://localhost/a')")], "static/db.py, line 1 has the address"),
        (vec![FASTAPI, (".secrets.toml", "url = 'postgres://localhost/a'")], ".secrets.toml, line 1 has the address"),
        (vec![FASTAPI, ("db.py", reads), alembic[0], alembic[1]], "config.set_main_option"),
        (
            vec![FASTAPI, ("db.py", reads), ("settings.yml", "database:\n  host: prod\n")],
            "settings.yml, line 2 has the host",
        ),
        (vec![PACKAGE, ("server.js", "require('dotenv').config({ override: true })")], "server.js, line 1 lets"),
        (
            vec![("package.json", r#"{"scripts": {"start": "env-cmd node a.js"}}"#)],
            "the script `start` in package.json lets",
        ),
        (
            vec![("package.json", r#"{"scripts": {"start": "node a.js", "migrate": "docker exec db m"}}"#)],
            "runs its command elsewhere",
        ),
        (vec![("Procfile", "web: ./run.sh"), ("run.sh", "set -a\n. ./.env\nexec server\n")], "run.sh, line 2 lets"),
        (
            vec![
                PACKAGE,
                ("k.js", "x = {\n  development: {\n    url: 'postgres://localhost/a' } }\nknex(x.development)"),
            ],
            "k.js, line 3 has the address",
        ),
        (
            vec![MANAGE, ("shop/wsgi.py", "os.environ['DJANGO_SETTINGS_MODULE'] = 'shop.prod'")],
            "shop/wsgi.py sets DJANGO",
        ),
    ]);
    for (mut files, said) in cases {
        files.push(OWN_ENV);
        let obstacles = read_with(&files, &[]).project.obstacles.join("\n");
        assert!(obstacles.contains(said) && !obstacles.contains("hunter2"), "{files:?} gave: {obstacles}");
    }
}

#[test]
fn defaults_comments_and_tests_are_no_obstacles() {
    for code in [
        "url = os.getenv(\n    'DATABASE_URL',\n    'postgresql://me:pw@localhost:5432/mine',\n)\n",
        "# postgresql://localhost/mine\nurl = os.environ['DATABASE_URL'].replace('postgres://', 'postgresql://')\n",
        "HELP = 'postgresql://localhost/mine'  # kneepoint: unused\n",
        "h, p = os.getenv('DB_HOST', 'localhost'), os.getenv('DB_PORT', '5432')\nurl = f'postgresql://{u}:{w}@{h}:{p}/{n}'\n",
        "load_dotenv(override=False)\nuvicorn.run(app, host='127.0.0.1', port=8000)  # with the database\n",
    ] {
        safe(&[FASTAPI, OWN_ENV, ("db.py", code), ("tests/test_db.py", "URL = 'postgresql://localhost/test'")]);
    }
    safe(&[FASTAPI, ("db.py", "load_dotenv(override=True)"), (".env", "COLOUR=red")]);
}

#[test]
fn an_examples_values_are_copied_unless_they_may_be_secret() {
    let code = "import os\nfor name in ['PAGE_SIZE', 'MAPS_KEY', 'HOOK', 'PAY_API_URL']: os.environ[name]\n";
    let example = "PAGE_SIZE=20 {{x}}\nMAPS_KEY=hunter2\nHOOK=https://a.example/T0hunter2abcdefghijk\nPAY_API_URL=https://pay.example\n";
    let outcome = safe(&[FASTAPI, ("config.py", code), (".env.example", example)]);
    outcome.sets(&[
        ("PAGE_SIZE", r#"20 {{"{{"}}x}}"#),
        ("MAPS_KEY", app::MADE_UP_SECRET),
        ("HOOK", "http://127.0.0.1:{{port.closed}}/"),
    ]);
    assert!(outcome.project.unknown().iter().any(|note| note.contains("HOOK and PAY_API_URL nowhere")));
}

#[test]
fn the_guard_passes_only_an_environment_that_leads_to_private_stores() {
    let private = PrivatePlaces { dir: "/run/trial".into(), ports: vec![40_001] };
    let dangers = |url: Option<&str>| {
        let mut environment = vec![("PGHOST", "127.0.0.1"), ("PGPORT", "40001")];
        environment.extend(url.map(|url| ("DATABASE_URL", url)));
        read_with(&[FASTAPI, OWN_ENV], &environment).project.dangers(&private)
    };
    assert_eq!(dangers(Some("postgres://a:b@127.0.0.1:40001/c")), [""; 0]);
    for url in [
        None,
        Some(""),
        Some(OWN_URL),
        Some("postgres://127.0.0.1:5432/c"),
        Some("postgres://127.0.0.1:40001/c?host=far"),
    ] {
        assert!(dangers(url).concat().starts_with("DATABASE_URL, in .env, says where PostgreSQL is"), "{url:?}");
    }
    let answer = |rows: Value| Project::dangers_in_answer(&format!("noise\n{rows}\n"), &private).unwrap().len();
    let fine = json!([
        ["a", "127.0.0.1:40001", true],
        ["b", "sqlite:/run/trial/a.sqlite3", true],
        ["SESSION_ENGINE", "django.contrib.sessions.backends.db", false],
    ]);
    assert_eq!(answer(fine), 0);
    let own = json!([
        ["a", ":", true],
        ["b", "sqlite:/home/a.sqlite3", true],
        ["BROKER", "redis://localhost", false],
        ["REDIS_HOST", "far", false],
        ["QUEUES['PORT']", "6379", false],
    ]);
    assert_eq!(answer(own), 5);
    assert!(Project::dangers_in_answer("Traceback", &private).is_none());
}

#[test]
fn only_plain_links_to_the_same_server_become_operations() {
    let html = r#"<a href="/items/1">a</a><a href="/items/2">b</a><a href="about#team">c</a><a href="/logout">d</a>
        <a href="/items/1/delete">e</a><a href="/items/3" data-method="delete">f</a><a href="http://127.0.0.1:9/other">g</a>
        <a href="//example.com/">h</a><a href="http://127.0.0.1:4000/own?page=2">i</a><a href="/in?token=abc">j</a>
        <a href="mailto:a@b.c">k</a><a href="/logo.png">l</a><a href="/?action=delete">m</a>"#;
    let home = "http://127.0.0.1:4000/".parse().unwrap();
    assert_eq!(pages::linked(&home, html), ["/items/1", "/about", "/own?page=2"]);
}

#[test]
fn nothing_is_run_or_set_that_would_reach_another_host() {
    let procfile = "release: aws s3 sync public s3://prod\nweb: STRIPE_KEY=hunter2 pm2 start app.js --name shop\n";
    let env = "SUPABASE_URL=https://db.internal\nAWS_SECRET_ACCESS_KEY=hunter2\nSMTP_HOST=db.internal\n";
    let code = "require('dotenv').config(); mail(process.env.SMTP_HOST);";
    let node = safe(&[PACKAGE, ("Procfile", procfile), (".env", env), ("app.js", code)]);
    assert_eq!((node.command().as_str(), node.steps().len()), ("node app.js", 0));
    node.sets(&[
        ("SUPABASE_URL", "https://127.0.0.1:{{port.closed}}/"),
        ("AWS_SECRET_ACCESS_KEY", app::MADE_UP_SECRET),
        ("SMTP_HOST", "closed.invalid"),
    ]);
}

#[test]
fn an_env_file_that_cannot_be_read_is_refused() {
    let folder = folder_with(&[FASTAPI, (".env", "D\0B\0=\0")]);
    let refusal = Project::read(folder.path(), None, &[]).map(drop).unwrap_err().to_string();
    assert_eq!(refusal, "cannot read .env: it is not UTF-8 text; save it as UTF-8");
}
