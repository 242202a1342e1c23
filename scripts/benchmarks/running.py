"""The CPU and memory of a gunicorn that already runs, beside those of the same server when Kneepoint starts it."""

import os
from functools import partial
from pathlib import Path
from statistics import median

from . import servers
from .common import Bench, Json, alternate, points, ratio
from .processes import Unmeasured, Word, execute

RATE = 500
TOLERANCE = 0.15


def usage(bench: Bench, *subject: Word) -> dict[str, float]:
    """At a fixed rate, so that both sides do the same work."""
    command = bench.command(*subject, "--rates", RATE, seconds=2 * bench.options.seconds, warmup=1)
    [point] = points(execute(command))
    [trial] = point["trials"]
    server = trial["server"]
    if server["cpu_seconds"] is None:
        raise Unmeasured(f"the server was not observed: {server.get('not_observed')}")
    return {"CPU": 1e6 * server["cpu_seconds"] / trial["samples"], "Memory": server["peak_rss_bytes"] / 2**20}


def usage_when_running(bench: Bench, target: Json) -> dict[str, float]:
    # Only one gunicorn at a time, since two would divide their libraries' pages between them.
    with servers.running(bench, target) as server:
        # A spawned server may use every core. The workers may not exist yet, and then inherit this.
        master = server.process.pid
        os.sched_setaffinity(master, os.sched_getaffinity(0))
        for worker in children(master):
            os.sched_setaffinity(worker, os.sched_getaffinity(0))
        return usage(bench, "--url", server.url)


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text(encoding="ascii").split()]


def run(bench: Bench) -> None:
    target = servers.stock_plan("gunicorn")["targets"]["server"]
    sides = {
        "running": partial(usage_when_running, bench, target),
        "spawned": partial(usage, bench, bench.plan(target)),
    }
    rounds = alternate(sides, bench.options.rounds)
    for name, unit in (("CPU", "µs a request"), ("Memory", "MiB")):
        running, spawned = ([figures[name] for figures in rounds[side]] for side in sides)
        times, text = ratio(running, spawned)
        figure = f"{text}: {median(running):.1f} and {median(spawned):.1f} {unit}"
        bench.check(f"{name} when running, over spawned", figure, "within 15%", abs(times - 1) <= TOLERANCE)
