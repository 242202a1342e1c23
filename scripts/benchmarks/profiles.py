"""Whether `ab --profile` finds a tenth more work in one function, and names nothing where nothing changed."""

from pathlib import Path

from .builds import compare
from .common import ROOT, Bench, Json
from .processes import execute

APPS = ROOT / "tests/fixtures/profiled"
# Each request does four times this much arithmetic, over three functions.
USUAL = {"rust": 60_000, "python": 2_000, "node": 100_000}
NAMES = list(USUAL)
PLANTED = 0.1


def plan(bench: Bench, server: str) -> Path:
    command = {
        "rust": [str(bench.scratch / "app"), "{{port}}"],
        "python": ["gunicorn", "--workers", "2", "--bind", "127.0.0.1:{{port}}", "--pythonpath", str(APPS), "app:app"],
        "node": ["node", str(APPS / "app.mjs"), "{{port}}"],
    }[server]
    if server == "rust":
        execute(["rustc", "-O", "--edition", "2024", "-o", command[0], APPS / "app.rs"])
    env = {"USUAL": USUAL[server], "EXTRA": "{{var.work}}", "PYTHONDONTWRITEBYTECODE": 1}
    return bench.plan({"command": command, "env": env, "operations": {"work": {"http": {"path": "/"}}}})


def cpu(comparison: Json) -> Json:
    changes: list[Json] = comparison["changes"]
    return next(change for change in changes if change["metric"] == "cpu")


def measure(bench: Bench, server: str) -> None:
    of, runs = plan(bench, server), bench.options.profiles
    # What the arithmetic costs is found without a profiler, by doubling it.
    doubled, _ = compare(bench, of, (0, 4 * USUAL[server]), "--budget", "30s")
    extra = round(4 * USUAL[server] * PLANTED / (cpu(doubled)["ratio"] - 1))
    costs = []
    for _ in range(runs):
        comparison, _ = compare(bench, of, (0, extra), "--budget", "20s", "--profile")
        first = comparison["profile_changes"][0]
        growth = (first["candidate_us_per_op"] - first["base_us_per_op"]) / (PLANTED * cpu(comparison)["base"] * 1e3)
        costs.append(growth if "render" in first["name"] and first["name"] in comparison["sentence"] else 0)
    right = sum(0.7 <= cost <= 1.3 for cost in costs)
    figure = f"{right} of {runs}, at {min(costs):.2f} to {max(costs):.2f} of its cost"
    bench.check(f"{server}: a planted function is first and named", figure, "9 of 10", right >= 0.9 * runs)
    same = [compare(bench, of, (0, 0), "--budget", "10s", "--profile")[0] for _ in range(runs)]
    named = sum(any(change["grew"] for change in comparison["profile_changes"]) for comparison in same)
    profiled = all(comparison["profile_changes"] for comparison in same)
    bench.check(
        f"{server}: named with nothing planted", f"{named} of {runs}", "1 of 10", profiled and named <= runs / 10
    )


def run(bench: Bench) -> None:
    for server in bench.options.profiled or NAMES:
        measure(bench, server)
