"""Whether `outage` is right on fixtures with known answers, and agrees with a plain client on stock applications."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import restarts
from .common import ROOT, Bench, Json, Unmeasured, report
from .processes import Word, execute

FIXTURE = ROOT / "tests/fixtures/checkout.py"
# The fixtures sleep and do not compute, so several runs share the machine.
FEWEST_AT_ONCE = 10
LOAD: list[Word] = ["--rate", 20, "--fault-secs", 3, "--duration-secs", 8, "--warmup-secs", 0.5]


@dataclass(frozen=True)
class Known:
    fault: str
    operation: str
    result: str
    # None if the server stays down.
    recovery_seconds: float | None
    words: str
    spread_to: tuple[str, ...] = ()


FLAWS = {
    "sound": Known("stall", "pay", "passed", 0, "gave up on a call after 0.4"),
    # Its 4 threads are taken after 0.4 s. The 52 requests of the next 2.6 s are worked off at 20 a second.
    "no_timeout": Known("stall", "pay", "fell_short", 2.6, "set no timeout", ("home",)),
    "never_reconnects": Known("drop", "price", "fell_short", None, "No new connection"),
    "retry_storm": Known("stall", "price", "fell_short", None, "stays down under its own retries"),
    "doubles": Known("drop", "pay", "finding", 0, "a write was applied twice"),
    "loses": Known("drop", "pay", "finding", 0, "a write was lost"),
}
NO_ANSWER: Json = {"verdict": "none", "result": "none", "recovery_seconds": None, "spread_to": [], "operations": []}
NAMES = (*FLAWS, *restarts.APPLICATIONS)


def ask(bench: Bench, target: Json, *flags: Word) -> Json:
    """A run with no answer is one wrong run, and does not end the benchmark."""
    debug = ["--allow-debug"] if bench.binary.parent.name == "debug" else []
    command = [bench.binary, "outage", bench.plan(target), *flags, *debug, "--json"]
    try:
        fault: Json = report(execute(command, exits=(0, 1, 3, 5)))["faults"][0]
    except Unmeasured as cause:
        return NO_ANSWER | {"sentence": str(cause)}
    return fault


def is_near(seconds: float | None, known: float | None) -> bool:
    if seconds is None or known is None:
        return seconds is known
    return abs(seconds - known) <= max(1, 0.2 * known)


def fixture_target(flaw: str) -> Json:
    program, operation = [sys.executable, str(FIXTURE)], FLAWS[flaw].operation
    target: Json = {
        "command": [*program, "server", "{{port}}", "{{port.bank}}", flaw],
        "services": {"bank": {"command": [*program, "service", "{{port}}", "{{dir}}"], "ready": {"http": {}}}},
        "operations": {"home": {"http": {"path": "/home"}}, operation: {"http": {"path": f"/{operation}"}}},
    }
    if operation == "pay":
        target["operations"]["pay"] = {"http": {"method": "POST", "path": "/pay"}, "writes": True}
        target["counters"] = {"payments": {"service": "bank", "http": {}, "select": "$.payments", "counts": ["pay"]}}
    return target


def is_right(fault: Json, known: Known) -> bool:
    verdict = "not_recovered" if known.recovery_seconds is None else "recovered"
    return (
        (fault["verdict"], fault["result"], tuple(fault["spread_to"])) == (verdict, known.result, known.spread_to)
        and is_near(fault["recovery_seconds"], known.recovery_seconds)
        and known.words in fault["sentence"]
    )


def check_flaw(bench: Bench, flaw: str, faults: list[Json]) -> None:
    wrong = [fault for fault in faults if not is_right(fault, FLAWS[flaw])]
    seconds = [fault["recovery_seconds"] for fault in faults if fault["recovery_seconds"] is not None]
    recovery = f", back in {min(seconds):.1f} to {max(seconds):.1f} s" if seconds else ""
    bench.check(flaw, f"{len(faults) - len(wrong)} of {len(faults)}{recovery}", "every run", not wrong)
    for fault in wrong or faults[:1]:
        print(f"      {fault['sentence']}", flush=True)


def check_application(bench: Bench, name: str, fault: Json, seen: restarts.Seen) -> None:
    effects = {operation["name"]: operation["effect"] for operation in fault["operations"]}
    agrees = (
        fault["verdict"] == ("not_recovered" if seen.recovery_seconds is None else "recovered")
        and is_near(fault["recovery_seconds"], seen.recovery_seconds)
        and ("the server ended" in fault["sentence"]) == seen.has_exited
        and (seen.has_exited or effects == seen.effects)
    )
    bench.check(name, fault["verdict"], "agrees with a plain client", agrees)
    print(f"      Kneepoint: {fault['sentence']}\n      The client: {seen}", flush=True)


def run(bench: Bench) -> None:
    names = bench.options.outage or NAMES
    with ThreadPoolExecutor(max(bench.options.at_once, FEWEST_AT_ONCE)) as pool:
        runs = {}
        for flaw in (name for name in names if name in FLAWS):
            target = fixture_target(flaw)
            flags: list[Word] = ["--fault", FLAWS[flaw].fault, *LOAD]
            runs[flaw] = [pool.submit(ask, bench, target, *flags) for _ in range(bench.options.answers)]
        for flaw, futures in runs.items():
            check_flaw(bench, flaw, [future.result() for future in futures])

    with ThreadPoolExecutor(2 * bench.options.at_once) as pool:
        pairs = {}
        for name in (name for name in names if name in restarts.APPLICATIONS):
            target = restarts.target(name, bench.directory())
            pairs[name] = (
                pool.submit(ask, bench, target, "--fault", "restart", *LOAD),
                pool.submit(restarts.observe, bench, target),
            )
        for name, (fault, seen) in pairs.items():
            try:
                check_application(bench, name, fault.result(), seen.result())
            except Unmeasured as cause:
                bench.check(name, "the plain client failed", "agrees with a plain client", False)
                print(f"      {cause}", flush=True)
