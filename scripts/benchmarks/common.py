"""What the benchmarks share: running Kneepoint, alternating, and printing figures beside their targets."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from .processes import Finished, Word, execute
from .processes import Unmeasured as Unmeasured

ROOT = Path(__file__).resolve().parents[2]
PLANS = ROOT / "tests/fixtures/plans"
Json = dict[str, Any]
T = TypeVar("T")


class Bench:
    def __init__(self, binary: Path, scratch: Path, options: argparse.Namespace) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Unmeasured("the server and the generator need a core each, and there is only one")
        self.server_core, self.generator_core = cores[0], cores[-1]
        self.binary, self.scratch, self.options = binary, scratch, options
        self.met = 0
        self.missed: list[str] = []

    @cached_property
    def fixture(self) -> Path:
        program = self.scratch / "fixture"
        execute(["rustc", "-O", "--edition", "2024", "-o", program, ROOT / "tests/fixtures/server.rs"])
        return program

    def directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def plan(self, target: Json, **capacity: Any) -> Path:
        """Writes a plan with one target."""
        path = self.directory() / "plan.toml"
        path.write_text(f"capacity = {toml(capacity)}\ntargets.server = {toml(target)}\n", encoding="utf-8")
        return path

    def fixture_plan(self, *flags: Word) -> Path:
        command = [self.fixture, "--port", "{{port}}", "--dir", "{{dir}}", *flags]
        return self.plan({"command": list(map(str, command)), "operations": {"work": {"http": {"path": "/work"}}}})

    def command(
        self, *words: Word, seconds: float, warmup: float | str = 0, repeat: int = 1, verb: str = "run"
    ) -> list[Word]:
        lengths: list[Word] = ["--duration-secs", seconds, "--warmup-secs", warmup, "--repeat", repeat]
        return [self.binary, verb, *words, *lengths, "--threads", 1, "--json"]

    def show(self, label: str, figure: str) -> None:
        print(f"  {label:<48} {figure}", flush=True)

    def check(self, label: str, figure: str, target: str, met: bool) -> None:
        self.show(label, f"{figure:<42} {'ok    ' if met else 'MISSED'} {target}")
        if met:
            self.met += 1
        else:
            self.missed.append(f"{label}: {figure}, against {target}")


def run_parts(names: Sequence[str], run: Callable[[str], None]) -> None:
    """A part that cannot be measured does not take the others with it."""
    unmeasured = []
    for name in names:
        try:
            run(name)
        except Unmeasured as cause:
            print(f"  NOT MEASURED: {cause}", flush=True)
            unmeasured.append(name)
    if unmeasured:
        raise Unmeasured(", ".join(unmeasured))


def toml(value: Any) -> str:
    """One inline value. JSON's strings and numbers are TOML's too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(member)}" for key, member in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def report(finished: Finished) -> Json:
    parsed: Json = json.loads(finished.output)
    return parsed


def points(finished: Finished) -> list[Json]:
    """The points of a run's only series. A run with errors measured something else than was meant."""
    [series] = report(finished)["series"]
    for point in series["points"]:
        failures = [trial["failure"] for trial in point["trials"] if trial["failure"]]
        if failures or point["errors"] or not point["samples"]:
            raise Unmeasured(
                f"the point at {point['value']} failed: {failures or point['error_causes'] or point['notes']}"
            )
    return list(series["points"])


def successes(finished: Finished) -> int:
    return sum(trial["succeeded_total"] for point in points(finished) for trial in point["trials"])


def alternate(sides: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs every side once a round, in reverse every other round, so that drift favours none."""
    results: dict[str, list[T]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            results[name].append(sides[name]())
    return results


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, str]:
    """The median of the rounds' ratios, and the same as text with their range."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    return median(ratios), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
