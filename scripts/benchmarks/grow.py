"""`--grow 100` on applications that others wrote, and the time that a million rows take in each database."""

import os
import select
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import applications
from .common import Bench, Json, report, run_parts, toml
from .processes import LONGEST_RUN_SECONDS, Process, Unmeasured, Word, execute

NAMES = ("gitea", "django", "wordpress", "million-postgres", "million-mysql")
SUBJECTS = Path(__file__).parent / "subjects/grow"
WORDPRESS = Path("/usr/share/wordpress")
MOST_SECONDS = 60
# An application's data has not grown unless these have.
MAIN_TABLES = {
    "gitea": {"user", "repository", "issue", "repo_unit", "action"},
    "django": {"auth_user", "auth_user_groups", "django_admin_log"},
    "wordpress": {"wp_users", "wp_posts", "wp_postmeta", "wp_comments", "wp_terms", "wp_term_relationships"},
}
GITEA_FLAWS = """
select (select count(*) from repository r left join "user" u on u.id = owner_id
    where u.id is null
      or (select count(*) from issue where repo_id = r.id and poster_id = u.id and name like 'seed%') <> 10
      or (select max_index from issue_index where group_id = r.id)
        <> (select max(index) from issue where repo_id = r.id))
  + (select count(*) from "user" u where lower_name <> lower(name)
      or (select count(*) from email_address where uid = u.id and email = u.email) <> 1)"""
GITEA_PAGES = {
    "home": "/ann/shop/issues",
    "thread": "/ann/shop/issues/3",
    "explore": "/explore/repos",
    "profile": "/ann",
}


def gitea(bench: Bench) -> list[Word]:
    """The plan of `applications`, whose database is no preset, with some pages and the confirmation."""
    original, *variables = applications.gitea(bench)
    folder = bench.directory()
    folder.chmod(0o755)
    login = ["env", "PGHOST=127.0.0.1", "PGPORT={{port.db}}", "PGUSER=bench", "PGDATABASE=postgres"]
    confirm = [*login, str(shutil.copy(SUBJECTS / "confirm.sh", folder)), "postgres", GITEA_FLAWS]
    text = Path(str(original)).read_text(encoding="utf-8") + f"[[targets.gitea.verify]]\nrun = {toml(confirm)}\n"
    for name, path in GITEA_PAGES.items():
        text += f'[targets.gitea.operations.{name}]\nhttp.path = "{path}"\nexpect.contains = "shop"\n'
    (folder / "plan.toml").write_text(text, encoding="utf-8")
    return [folder / "plan.toml", *variables]


def wordpress(bench: Bench) -> list[Word]:
    if not WORDPRESS.is_dir():
        raise Unmeasured("wordpress is not installed; run scripts/setup.sh --bench")
    site = bench.directory() / "site"
    execute(["cp", "--recursive", "--dereference", WORDPRESS, site], exits=(0, 1))
    shutil.copy(SUBJECTS / "wp-config.php", site)
    return [SUBJECTS / "wordpress.toml", "--var", f"site={site}"]


def million(bench: Bench, engine: str) -> list[Word]:
    last = {engine: {"sql": "select max(id) from orders"}}
    return [bench.plan({"use": engine, "load": str(SUBJECTS / "million.sql"), "operations": {"last": last}})]


def interrupt_after_one_round(process: Process) -> None:
    """Each size has had a trial by then, with the plan's checks and its `verify`."""
    assert process.stdout and process.stderr
    progress = b""
    while b"round 2" not in progress:
        # A run that ends sooner writes its report, which may not fit in the pipe.
        ready, _, _ = select.select([process.stdout, process.stderr], [], [], LONGEST_RUN_SECONDS)
        more = os.read(process.stderr.fileno(), 4096) if ready == [process.stderr] else b""
        if not more:
            return
        progress += more
    process.send_signal(signal.SIGINT)


def grow(bench: Bench, name: str) -> Json:
    if name.startswith("million"):
        plan, factors = million(bench, name.removeprefix("million-")), "1,2,1000"
    elif name == "django":
        plan, factors = [SUBJECTS / "django.toml"], "1,2,100"
    else:
        plan, factors = gitea(bench) if name == "gitea" else wordpress(bench), "1,2,100"
    flags: list[Word] = ["--grow", factors, "--duration-secs", 1, "--warmup-secs", 0, "--budget", "10m"]
    command = [bench.binary, "scale", *plan, *flags, "--allow-debug", "--json"]
    return report(execute(command, exits=(0, 1, 2, 4, 5, 130, -signal.SIGINT), meanwhile=interrupt_after_one_round))


def judge(bench: Bench, name: str, result: Json) -> None:
    data = result["data"]
    if data is None or data["factor"] != result["sizes"][-1]:
        raise Unmeasured(f"{name}: {result['not_measured'] or result['error']}")
    grown = [table for table in data["tables"] if table["rows_after"] == data["factor"] * table["rows_before"] > 0]
    rows = sum(table["rows_after"] for table in grown)
    figure = f"{len(grown)} tables, {rows:,} rows in {data['seconds']:.1f} s"
    if name not in MAIN_TABLES:
        bench.check(name, figure, f"within {MOST_SECONDS} s", rows >= 1_000_000 and data["seconds"] < MOST_SECONDS)
        return
    left = [table for table in data["tables"] if table["left_alone"] and table["rows_before"]]
    is_whole = all(table["left_alone"]["kind"] == "settings" for table in left)
    has_main_ones = MAIN_TABLES[name] <= {table["name"] for table in grown}
    bench.check(f"{name}: 100 times the data", figure, "all but settings", is_whole and has_main_ones)
    for table in left:
        bench.show(f"    {table['name']}", table["left_alone"]["reason"])
    largest = [operation["costs"][-1] for operation in result["operations"]]
    passed = [cost for cost in largest if cost["size"] == data["factor"] and cost["samples"] and not cost["error"]]
    bench.check(f"{name}: operations that pass", f"{len(passed)} of {len(largest)}", "all", passed == largest)
    findings = [finding["message"] for finding in result["findings"]]
    bench.check(f"{name}: a restored dump, and references", "; ".join(findings) or "no flaw", "no flaw", not findings)


def run(bench: Bench) -> None:
    names = bench.options.grown or NAMES
    with ThreadPoolExecutor(bench.options.at_once) as pool:
        results = {name: pool.submit(grow, bench, name) for name in names}
        run_parts(names, lambda name: judge(bench, name, results[name].result()))
