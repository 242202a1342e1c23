"""Whether the sizing from a run on one core predicts the limit on two, and warns of a global lock."""

import os
import sys
from pathlib import Path

from .common import ROOT, Bench, Json, Unmeasured, report, run_parts
from .processes import Word, execute

REQUIRED = 2000
# About 5 ms each, so that the generator takes little of the two cores.
FIXTURE_ITERATIONS = 3_000_000
PYTHON_ITERATIONS = 45_000


def search(bench: Bench, plan: Path, cores: list[int], budget: str) -> tuple[float | None, Json]:
    """The limit of a server that shares these cores with Kneepoint, and its sizing."""
    command: list[Word] = ["taskset", "-c", ",".join(map(str, cores)), bench.binary, "find", plan]
    command += ["--p99-ms", 250, "--min-samples", 50, "--require", REQUIRED, "--budget", budget, "--json"]
    found = report(execute(command, exits=(1,)))
    limit, sizing = found["series"][0]["bracket"]["lower"], found["requirements"][0].get("sizing")
    if not sizing:
        raise Unmeasured(found["requirements"][0]["sentence"])
    print(f"    {sizing['sentence']}")
    return limit, sizing


def check_verdict(bench: Bench, label: str, sizing: Json, obstacle: str, helps: bool) -> None:
    met = (sizing["obstacle"], sizing["more_cores_help"]) == (obstacle, helps)
    bench.check(label, sizing["obstacle"], obstacle, met)


def predict(bench: Bench, two: list[int]) -> None:
    parallel = bench.fixture_plan("--cpu", FIXTURE_ITERATIONS)
    on_one, sizing = search(bench, parallel, two[:1], "30s")
    check_verdict(bench, "no lock, on one core", sizing, "cores", True)
    predicted = 2 * REQUIRED / sizing["server"]["cores"]
    on_two, _ = search(bench, parallel, two, "40s")
    if not on_one or not on_two:
        raise Unmeasured("a search confirmed no load")
    error = predicted / on_two - 1
    figure = f"{predicted:.0f}/s against {on_two:.0f}/s ({error:+.0%})"
    bench.show("its limit on one core", f"{on_one:.0f}/s")
    bench.check("predicted and measured limit on two", figure, "within 20%", abs(error) <= 0.2)


def warn(bench: Bench, two: list[int]) -> None:
    threaded = ROOT / "scripts/benchmarks/subjects/threaded.py"
    python = [sys.executable, str(threaded), "{{port}}", str(PYTHON_ITERATIONS)]
    locked = {
        "a mutex": bench.fixture_plan("--cpu", FIXTURE_ITERATIONS, "--lock"),
        "threaded Python": bench.plan({"command": python, "operations": {"work": {"http": {"path": "/"}}}}),
    }
    for name, plan in locked.items():
        for cores, where in [(two[:1], "one core"), (two, "two cores")]:
            _, sizing = search(bench, plan, cores, "20s")
            check_verdict(bench, f"{name}, on {where}", sizing, "global_lock", False)


def run(bench: Bench) -> None:
    parts = {"the prediction": predict, "the warning": warn}
    run_parts(list(parts), lambda name: parts[name](bench, sorted(os.sched_getaffinity(0))[:2]))
