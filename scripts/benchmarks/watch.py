"""What a page that follows a run adds to Kneepoint's CPU time for each request, on nginx.

The figure is the report's `generator.cpu_seconds`, which is the whole process's in the window, so it holds the drawing
and the sending too. The reader takes both the page's stream and the API's events.

A shared machine's speed drifts by far more than 3% from one run to the next. So a watched and a plain run share one
core at the same time, and take turns at starting first.
"""

import json
import re
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import servers
from .common import Bench, points, ratio
from .processes import Process, Unmeasured, Word, execute

LOADS: dict[str, list[Word]] = {"64 connections": ["--levels", 64], "10,000 a second": ["--rates", 10_000]}
LEAST_SECONDS = 4
ROUNDS_FOR_EACH = 5


def follow(process: Process) -> None:
    """Reads both streams to their end."""
    assert process.stderr
    printed = (re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\w+)", line) for line in process.stderr)
    found = next(filter(None, printed), None)
    if not found:
        raise Unmeasured("--watch printed no address")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {found[2]}")]
    run_id = json.load(opener.open(f"{found[1]}/api/v1/runs"))["runs"][0]["run_id"]
    page = threading.Thread(target=opener.open(f"{found[1]}/runs/{run_id}/live").read)
    page.start()
    seconds = opener.open(f"{found[1]}/api/v1/runs/{run_id}/events").read().count(b"event: second")
    page.join()
    if seconds < LEAST_SECONDS:
        raise Unmeasured(f"the reader got only {seconds} seconds")


def microseconds(bench: Bench, plan: Path, load: list[Word], is_watched: bool) -> float:
    words = [plan, *load, *(["--watch"] if is_watched else [])]
    command = bench.command(*words, seconds=max(bench.options.seconds, LEAST_SECONDS), warmup=0.5)
    [point] = points(execute(command, bench.generator_core, meanwhile=follow if is_watched else None))
    [trial] = point["trials"]
    return float(1e6 * trial["generator"]["cpu_seconds"] / trial["completed"])


def run(bench: Bench) -> None:
    with servers.from_plan(bench, "nginx") as server:
        plan = bench.plan(server.target(servers.GET))
        for label, load in LOADS.items():
            costs: dict[str, list[float]] = {"watched": [], "plain": []}
            for turn in range(ROUNDS_FOR_EACH * bench.options.rounds):
                with ThreadPoolExecutor() as pool:
                    names = sorted(costs, reverse=turn % 2 == 1)
                    runs = {name: pool.submit(microseconds, bench, plan, load, name == "watched") for name in names}
                for name, running in runs.items():
                    costs[name].append(running.result())
            change, shown = ratio(costs["watched"], costs["plain"])
            both = f"{shown}: {median(costs['watched']):.2f} and {median(costs['plain']):.2f} µs"
            bench.check(f"watched over plain, {label}", both, "within 3%", abs(change - 1) < 0.03)
