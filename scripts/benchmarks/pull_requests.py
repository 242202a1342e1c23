"""`ab --base-ref main` on bad and harmless pull requests, and `bisect` on an N+1, beside a competing load."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import builds, repositories
from .commits import git
from .common import Bench, Json, report
from .processes import Process, Unmeasured, Word, execute
from .repositories import STACKS, PullRequest

ALL = [change for stack in STACKS for change in repositories.pull_requests(stack)]
GROUPS = ("bad", "counted", "timed", "harmless", "bisect")
NAMES = (*GROUPS, *STACKS, *map(str, ALL))
COMMITS = 64
COUNTED_SECONDS = 20


@dataclass(frozen=True)
class Answer:
    # Empty if the run failed.
    document: Json
    # From the counting, which follows the builds and the migrations.
    seconds: float


def is_chosen(change: PullRequest, chosen: list[str]) -> bool:
    groups = ["bad", "counted" if change.counted else "timed"] if change.cause else ["harmless"]
    return any(name in chosen for name in [*groups, change.stack, str(change)])


def ask(bench: Bench, label: str, folder: Path, *words: Word) -> Answer:
    began = time.monotonic()

    def wait_for_the_counting(process: Process) -> None:
        nonlocal began
        if process.stderr and any("Counting the calls" in line for line in process.stderr):
            began = time.monotonic()

    debug = ["--allow-debug"] if bench.binary.parent.name == "debug" else []
    command = [bench.binary, *words, *debug, "--json"]
    exits = (0, builds.REGRESSION, builds.INCONCLUSIVE)
    try:
        document = report(execute(command, exits=exits, meanwhile=wait_for_the_counting, cwd=folder))
    except Unmeasured as cause:
        # It counts as a miss, and does not cost the other runs their figures.
        print(f"    {label} FAILED: {cause}", flush=True)
        return Answer({}, time.monotonic() - began)
    answer = Answer(document, time.monotonic() - began)
    warnings = [own["message"] for own in document["warnings"] if own["kind"] == "calls_not_compared"]
    print(f"    {label}, {answer.seconds:.0f} s: {' '.join([document['sentence'], *warnings])}", flush=True)
    return answer


def is_named(change: PullRequest, document: Json) -> bool:
    """Whether it is a regression, and the first cause is the planted one."""
    if document.get("verdict") != "regression":
        return False
    causes = [own for own in document["call_changes"] if own["regression"]] + document["causes"]
    return any(first["kind"] == change.cause and re.search(change.names, first["sentence"]) for first in causes[:1])


def check_none(bench: Bench, label: str, wrong: list[PullRequest], runs: int) -> None:
    if runs:
        bench.check(label, f"{len(wrong)} of {runs} {' '.join(map(str, wrong))}", "none", not wrong)


def check_bad(bench: Bench, runs: list[tuple[PullRequest, Answer]]) -> None:
    missed = [change for change, answer in runs if not is_named(change, answer.document)]
    if runs:
        named = len(runs) - len(missed)
        figure = f"{named} of {len(runs)}" + "".join(f", not {change}" for change in missed)
        bench.check("a regression, with its cause", figure, "at least 11 in 12", 12 * named >= 11 * len(runs))
    silent = [
        change
        for change, answer in runs
        if answer.document.get("verdict") == "no_change" and not answer.document["call_changes"]
    ]
    check_none(bench, "no_change, without the changed calls", silent, len(runs))
    times = [answer.seconds for change, answer in runs if change.counted]
    if times:
        figure = f"{min(times):.0f} to {max(times):.0f} s"
        bench.check("those that counts decide", figure, f"under {COUNTED_SECONDS} s", max(times) < COUNTED_SECONDS)


def check_harmless(bench: Bench, runs: list[tuple[PullRequest, Answer]]) -> None:
    alarms = [change for change, answer in runs if answer.document.get("verdict") == "regression"]
    check_none(bench, "harmless, and called a regression", alarms, len(runs))
    failed = [change for change, answer in runs if not answer.document]
    check_none(bench, "harmless, and the run failed", failed, len(runs))
    if runs:
        passed = sum(answer.document.get("verdict") in ("no_change", "improvement") for _, answer in runs)
        bench.show("harmless, and cleared", f"{passed} of {len(runs)}")


def finds_the_commit(bench: Bench, main: Path, stack: str, seed: int) -> bool:
    """The N+1 is among the harmless pull requests, in a history that otherwise only adds to a changelog."""
    folder = bench.directory()
    git(folder, "clone", "--quiet", main, ".")
    own = [change for change in ALL if change.stack == stack and (not change.cause or change.name == "n-plus-one")]
    places = dict(zip(random.Random(seed).sample(range(1, COMMITS + 1), len(own)), own, strict=True))
    good, culprit = git(folder, "rev-parse", "HEAD"), ""
    for number in range(1, COMMITS + 1):
        repositories.write(folder / "CHANGELOG.md", f"Release {number}\n")
        if number not in places:
            repositories.commit(folder, f"Release {number}")
        elif places[number].cause:
            culprit = repositories.apply(places[number], folder)
        else:
            repositories.apply(places[number], folder)
    answer = ask(bench, f"{stack}, with the N+1 in {culprit[:10]}", folder, "bisect", "--good", good)
    return bool((answer.document.get("culprit") or {}).get("commit") == culprit)


def run(bench: Bench) -> None:
    options, chosen = bench.options, bench.options.pull_request or list(GROUPS)
    mains = {stack: repositories.create(stack, bench.directory()) for stack in STACKS}

    def compare(change: PullRequest) -> tuple[PullRequest, Answer]:
        folder = repositories.branch(change, mains[change.stack], bench.directory())
        return change, ask(bench, str(change), folder, "ab", "--base-ref", "main")

    changes = [change for change in ALL if is_chosen(change, chosen)]
    pool = ThreadPoolExecutor(options.at_once)
    try:
        with builds.competing_load():
            bad = [pool.submit(compare, change) for change in changes if change.cause]
            bisections = []
            for seed in range(options.bisections if "bisect" in chosen else 0):
                stack = STACKS[seed % len(STACKS)]
                bisections.append(pool.submit(finds_the_commit, bench, mains[stack], stack, seed))
            # These take longest, since most of them use their whole budget.
            harmless = [pool.submit(compare, change) for change in changes * options.rounds if not change.cause]

            check_bad(bench, [future.result() for future in bad])
            if bisections:
                found = sum(future.result() for future in bisections)
                figure = f"{found} of {len(bisections)}"
                bench.check(f"the N+1 among {COMMITS} commits", figure, "all", found == len(bisections))
            check_harmless(bench, [future.result() for future in harmless])
    finally:
        pool.shutdown(cancel_futures=True)
