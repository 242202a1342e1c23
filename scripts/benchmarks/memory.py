"""The runner's peak resident memory over its whole life, reporting included, on nginx."""

from pathlib import Path

from . import servers
from .common import Bench, points
from .processes import execute

MANY = 10_000


def peak_mib(bench: Bench, plan: Path, connections: int, seconds: float) -> float:
    # A child's peak starts at the size of its parent, so the parent has to be smaller than Python.
    figure = bench.directory() / "peak"
    command = bench.command(plan, "--levels", connections, seconds=seconds)
    [point] = points(execute(["time", "--format", "%M", "--output", figure, *command], bench.generator_core))
    if connections == MANY:
        working = sum(worker["completed"] > 0 for worker in point["trials"][0]["workers"])
        bench.check(f"of {MANY:,} connections, those that did work", f"{working:,}", "all", working == MANY)
    return int(figure.read_text(encoding="utf-8")) / 1024


def run(bench: Bench) -> None:
    with servers.from_plan(bench, "nginx", {"worker_connections 4096": "worker_connections 16384"}) as server:
        plan = bench.plan(server.target(servers.GET))
        short = peak_mib(bench, plan, 64, 1)
        bench.check("peak at 64 connections, 1 s", f"{short:.1f} MiB", "at most 16 MiB", short <= 16)
        long = peak_mib(bench, plan, 64, 10)
        bench.check("the same for 10 s", f"{long:.1f} MiB, {long / short - 1:+.1%}", "under +10%", long < 1.1 * short)
        many = peak_mib(bench, plan, MANY, 2)
        bench.check(f"peak at {MANY:,} connections", f"{many:.1f} MiB", "under 300 MiB", many < 300)
