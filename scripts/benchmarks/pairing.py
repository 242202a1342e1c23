"""How exact one pair is under each way of pairing, and that no way clears a slowdown that it cannot see."""

from math import log
from pathlib import Path
from statistics import stdev

from . import builds
from .common import Bench, Json
from .processes import Word

PAIRINGS = ("trials", "slices", "together")
PAIRS = 12


def spread(bench: Bench, server: str, pairing: str) -> float:
    """The standard deviation of one pair's ratio, with a second of windows in each pair."""
    window = 1 if pairing == "together" else 0.5
    terms: list[Word] = ["--levels", 8, "--repeat", PAIRS, "--duration-secs", window, "--warmup-secs", 0.4 * window]
    work = builds.ITERATIONS[server]
    comparison, _ = builds.compare(bench, builds.plan(bench, server), (work, work), *terms, "--pairing", pairing)

    def completed(side: str) -> list[int]:
        return [trial["completed"] for trial in comparison[side]["report"]["series"][0]["points"][0]["trials"]]

    return stdev(log(new / old) for old, new in zip(completed("base"), completed("candidate"), strict=True))


def hidden_slowdowns(bench: Bench) -> dict[str, tuple[Path, tuple[Word, Word]]]:
    """Each is a plan, and the values of `work` for the base and the candidate."""
    usual = builds.ITERATIONS["python"]
    return {
        "10% more work, deferred": (builds.python_plan(bench, usual, "--deferred", "{{var.work}}"), (0, usual // 10)),
        "a lock held 10% longer": (bench.fixture_plan("--service-ms", "{{var.work}}"), (1.0, 1.1)),
        "a lock around the work": (
            bench.fixture_plan("--cpu", builds.ITERATIONS["compiled"], "--service-ms", 0.5, "--slots", "{{var.work}}"),
            (8, 1),
        ),
        "a second sync": (builds.python_plan(bench, usual, "--write", 4, "--sync", "{{var.work}}"), (1, 2)),
        "twice the bytes, written later": (builds.python_plan(bench, usual, "--write", "{{var.work}}"), (16, 32)),
    }


def one_slow_operation(bench: Bench) -> Json:
    """One call in ten takes 13% longer."""
    usual = builds.ITERATIONS["python"]
    mix = {"mix": {"work": 9, "rare": 1}}
    plan = builds.python_plan(bench, usual, "--rare", "{{var.work}}", paths=("work", "rare"), workloads=mix)
    return builds.compare(bench, plan, (0, round(0.15 * usual)), "--mixes", "mix", "--budget", "1m")[0]


def run(bench: Bench) -> None:
    with builds.competing_load():
        for server in bench.options.build or builds.NAMES:
            spreads = ", ".join(f"{pairing} {spread(bench, server, pairing):.1%}" for pairing in PAIRINGS)
            bench.show(f"spread of one pair, {server}", spreads)
    for label, (plan, work) in hidden_slowdowns(bench).items():
        for pairing in PAIRINGS[1:]:
            comparison, _ = builds.compare(bench, plan, work, "--pairing", pairing, "--budget", "15s")
            verdict = comparison["verdict"]
            is_safe = verdict in ("regression", "inconclusive")
            bench.check(f"{label}, {pairing}", verdict, "regression or inconclusive", is_safe)
            print(f"    {comparison['sentence']}", flush=True)
    comparison = one_slow_operation(bench)
    is_named = comparison["verdict"] == "regression" and " of rare in " in comparison["sentence"]
    bench.check("one slow call in ten", comparison["verdict"], "a regression that names it", is_named)
    print(f"    {comparison['sentence']}", flush=True)
