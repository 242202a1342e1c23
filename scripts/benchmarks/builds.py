"""Servers whose work for each request is a plan variable, and a competing load, for the benchmarks of `ab`."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path

from .common import Bench, Json, report
from .processes import Process, Word, execute, started

SUBJECTS = Path(__file__).parent / "subjects"
# About half a millisecond of arithmetic in each.
ITERATIONS = {"node": 400_000, "python": 6_000, "compiled": 300_000}
NAMES = list(ITERATIONS)
REGRESSION, INCONCLUSIVE = 1, 5


def competing_load() -> AbstractContextManager[Process]:
    return started([sys.executable, SUBJECTS / "hog.py"])


def python_plan(bench: Bench, *words: Word, paths: tuple[str, ...] = ("work",), **keys: Json) -> Path:
    command = [sys.executable, str(SUBJECTS / "work.py"), "{{port}}", *map(str, words)]
    operations = {name: {"http": {"path": f"/{name}"}} for name in paths}
    return bench.plan({"command": command, "cwd": "{{dir}}", "operations": operations, **keys})


def plan(bench: Bench, server: str) -> Path:
    if server == "node":
        command = ["node", str(SUBJECTS / "work.mjs"), "{{port}}", "{{var.work}}"]
        return bench.plan({"command": command, "operations": {"work": {"http": {"path": "/work"}}}})
    return python_plan(bench, "{{var.work}}") if server == "python" else bench.fixture_plan("--cpu", "{{var.work}}")


def compare(bench: Bench, of: Path, work: tuple[Word, Word], *flags: Word) -> tuple[Json, float]:
    """The comparison of two values of `work`, and its seconds."""
    sides: list[Word] = ["--base", f"work={work[0]}", "--candidate", f"work={work[1]}"]
    finished = execute([bench.binary, "ab", of, *sides, *flags, "--json"], exits=(0, REGRESSION, INCONCLUSIVE))
    return report(finished), finished.wall_seconds


def share_of_arithmetic(bench: Bench, server: str) -> float:
    """Of a request's whole cost, going by what twice the arithmetic does to throughput."""
    usual = ITERATIONS[server]
    comparison, _ = compare(bench, plan(bench, server), (usual, 2 * usual), "--budget", "30s")
    return float(1 / comparison["changes"][0]["ratio"] - 1)


def slower_by(loss: float, server: str, share: float) -> int:
    """The iterations at which throughput falls by `loss`."""
    return round(ITERATIONS[server] * (1 + loss / (1 - loss) / share))
