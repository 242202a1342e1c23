"""`kneepoint init` and then `kneepoint find`, with no edit, in five web projects.

Each project starts as its framework's generator makes it. The files of `subjects/projects/NAME.txt` then give it a
model, pages and settings. Its ignored `.env` names a database at which this script listens, and counts connections.
The projects are kept, since making them takes minutes.
"""

import re
import shutil
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from .common import ROOT, Bench, Unmeasured, report
from .processes import Word, execute

KEPT = Path(tempfile.gettempdir()) / "projects"
MOST_MINUTES = 5


def add_files(folder: Path) -> None:
    """`=== PATH` starts a file, and `+++ PATH` the lines to add to one."""
    text = (ROOT / "scripts/benchmarks/subjects/projects" / f"{folder.name.removesuffix('_site')}.txt").read_text(
        encoding="utf-8"
    )
    parts = re.split(r"^(===|\+\+\+) (\S+)\n", text, flags=re.MULTILINE)
    for mark, name, content in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("w" if mark == "===" else "a", encoding="utf-8") as file:
            file.write(content)


def replace(file: Path, pattern: str, new: str) -> None:
    text, count = re.subn(pattern, new, file.read_text(encoding="utf-8"), flags=re.MULTILINE)
    if not count:
        raise Unmeasured(f"the generator's {file.name} no longer has {pattern}")
    file.write_text(text, encoding="utf-8")


def python_environment(folder: Path, *packages: str) -> Path:
    execute(["/usr/bin/python3", "-m", "venv", folder])
    execute([folder / "bin/pip", "install", "--quiet", "--no-compile", *packages])
    return folder / "bin"


def django(folder: Path) -> None:
    folder.mkdir()
    tools = python_environment(folder / ".venv", "django", "gunicorn", "psycopg2-binary", "django-environ", "redis")
    execute([tools / "django-admin", "startproject", "shop", "."], cwd=folder)
    execute([tools / "python", "manage.py", "startapp", "catalog"], cwd=folder)
    add_files(folder)
    execute(["env", "DATABASE_URL=sqlite://:memory:", tools / "python", "manage.py", "makemigrations"], cwd=folder)


def fastapi(folder: Path) -> None:
    tools = python_environment(KEPT / "fastapi-generator", "fastapi-new", "uv")
    path = f"PATH={tools}:/usr/bin:/bin"
    uv: list[Word] = ["env", path, "UV_PYTHON=/usr/bin/python3", "UV_NATIVE_TLS=1"]
    execute([*uv, "fastapi-new", folder.name], cwd=KEPT)
    execute([*uv, "uv", "add", "sqlalchemy", "alembic", "pymysql", "pydantic-settings"], cwd=folder)
    execute([folder / ".venv/bin/alembic", "init", "alembic"], cwd=folder)
    add_files(folder)
    own_url = 'from database import settings\nconfig.set_main_option("sqlalchemy.url", settings.database_url)'
    replace(folder / "alembic/env.py", r"^target_metadata = None$", f"\\g<0>\n{own_url}")


def express(folder: Path) -> None:
    execute(["npx", "--yes", "express-generator", "--view=ejs", "--git", folder.name], cwd=KEPT)
    execute(["npm", "install", "--no-audit", "--no-fund", "knex", "mysql2", "dotenv"], cwd=folder)
    add_files(folder)


def rails(folder: Path) -> None:
    parts = "action-mailer action-mailbox action-text active-job active-storage action-cable sprockets spring listen"
    extras = "javascript turbolinks jbuilder test system-test bootsnap bundle webpack-install git"
    skipped = [f"--skip-{part}" for part in f"{parts} {extras}".split()]
    generator = ["ruby", "-e", 'require "rails/cli"', "--"]
    execute([*generator, "new", folder.name, "--database=postgresql", *skipped], cwd=KEPT)
    add_files(folder)
    execute(["bundle", "install", "--local"], cwd=folder)
    execute(["ruby", "bin/rails", "generate", "scaffold", "Article", "title:string", "body:text"], cwd=folder)
    replace(folder / "config/routes.rb", r"^  resources :articles$", "\\g<0>\n  root 'articles#index'")
    replace(folder / "config/environments/production.rb", r"# (config.force_ssl = true)", r"\1")


def go(folder: Path) -> None:
    folder.mkdir()
    execute(["go", "mod", "init", "example.com/notes"], cwd=folder)
    # Debian's copy of the driver, so that nothing is downloaded.
    driver = "github.com/lib/pq"
    edits = [f"-require={driver}@v1.10.0", f"-replace={driver}=/usr/share/gocode/src/{driver}"]
    execute(["go", "mod", "edit", *edits], cwd=folder)
    add_files(folder)


GENERATORS: dict[str, Callable[[Path], None]] = {make.__name__: make for make in (django, fastapi, express, rails, go)}
NAMES = list(GENERATORS)


def generated(name: str) -> Path:
    folder, done = KEPT / f"{name}_site", KEPT / f"{name}.done"
    if not done.exists():
        KEPT.mkdir(exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        GENERATORS[name](folder)
        done.touch()
    return folder


def waiting_connections(listener: socket.socket) -> int:
    listener.setblocking(False)
    count = 0
    while True:
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            return count
        count += 1


def measure(bench: Bench, name: str) -> bool:
    """Whether the two commands gave an answer in time."""
    folder = generated(name)
    (folder / "capacity.toml").unlink(missing_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as own_database:
        example = (folder / ".env.example").read_text(encoding="utf-8")
        port = str(own_database.getsockname()[1])
        (folder / ".env").write_text(re.sub(r"\b(5432|3306|6379)\b", port, example), encoding="utf-8")
        init = execute([bench.binary, "init", "--json"], exits=(0, 2, 4), cwd=folder)
        written = report(init)
        if written["written"]:
            search = execute([bench.binary, "find", "--json"], exits=(0, 4), cwd=folder)
            found, minutes = report(search), (init.wall_seconds + search.wall_seconds) / 60
            series = found["series"][0] if found["series"] else {}
            has_answered = bool(series.get("bracket", {}).get("lower")) and minutes <= MOST_MINUTES
            figure = f"{minutes:.1f} min, of which init took {init.wall_seconds:.0f} s"
            bench.show(f"{name}, {written['operations']} operations", figure)
            print(f"    {series.get('sentence') or found['error']}", flush=True)
        else:
            has_answered = False
            bench.show(name, f"no plan: {written['error']}")
        connections = waiting_connections(own_database)
    bench.check(f"{name}: connections to the database of .env", str(connections), "0", connections == 0)
    return has_answered


def run(bench: Bench) -> None:
    names = bench.options.project or NAMES
    answers = sum(measure(bench, name) for name in names)
    least = len(names) - len(names) // 5
    label = f"answers within {MOST_MINUTES} minutes, with no edit"
    bench.check(label, f"{answers} of {len(names)}", f"at least {least}", answers >= least)
