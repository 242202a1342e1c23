"""What the relay adds to a query beside pgbouncer, how exact its delay is, and its memory over huge traffic."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from .common import ROOT, Bench, Json, alternate, ratio
from .processes import Unmeasured, Word, execute, started
from .servers import HOST, Server, accepts, free_port, listening, postgres_programs, running, stock_plan

DISTINCT_STATEMENTS = 1_000_000
RESULT_ROWS, ROW_BYTES = 10_000, 100_000
MOST_GROWTH_MIB = 2
DELAY_US, CALLS_IN_A_ROW, DELAY_TOLERANCE = 500, 20, 0.15


@dataclass(frozen=True)
class QueryCost:
    latency_us: float
    proxy_cpu_us: float


def build_relay(bench: Bench) -> Path:
    beside_binary = bench.binary.parent / "examples/relay"
    if bench.options.binary and beside_binary.exists():
        return beside_binary
    execute(["cargo", "build", "--release", "--locked", "--target-dir", "target", "--example", "relay"], cwd=ROOT)
    return ROOT / "target/release/examples/relay"


def cpu_seconds(server: Server) -> float:
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text(encoding="ascii").split()[0]) for task in tasks) / 1e9


def peak_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text(encoding="ascii")
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def pgbench(bench: Bench, port: int, *flags: Word) -> str:
    command: list[Word] = [postgres_programs() / "pgbench", "-h", HOST, "-p", port, "-U", "bench", *flags, "postgres"]
    return execute(command, bench.generator_core).output


def cost_of_a_query(bench: Bench, port: int, proxy: Server | None, flags: list[Word]) -> QueryCost:
    cpu_before = cpu_seconds(proxy) if proxy else 0
    output = pgbench(bench, port, "--no-vacuum", "--select-only", "--time", bench.options.seconds, *flags)
    cpu = cpu_seconds(proxy) - cpu_before if proxy else 0
    found = re.search(r"clients: (\d+).*actually processed: (\d+).*tps = ([\d.]+)", output, re.DOTALL)
    if not found:
        raise Unmeasured(f"pgbench printed no rate:\n{output}")
    return QueryCost(int(found[1]) / float(found[3]) * 1e6, cpu / int(found[2]) * 1e6)


def compare(bench: Bench, database_port: int, relay: Server, pgbouncer: Server, clients: int, mode: str) -> None:
    flags: list[Word] = ["--client", clients, "--protocol", mode]
    sides = {
        "direct": partial(cost_of_a_query, bench, database_port, None, flags),
        "relay": partial(cost_of_a_query, bench, relay.port, relay, flags),
        "pgbouncer": partial(cost_of_a_query, bench, pgbouncer.port, pgbouncer, flags),
    }
    costs = alternate(sides, bench.options.rounds)
    latency = {name: [cost.latency_us for cost in runs] for name, runs in costs.items()}
    cpu = {name: [cost.proxy_cpu_us for cost in runs] for name, runs in costs.items()}
    direct = median(latency["direct"])
    label = f"{clients} at a time, {mode}"
    added = f"{median(latency['relay']) - direct:.0f} us, pgbouncer {median(latency['pgbouncer']) - direct:.0f} us"
    bench.show(f"{label}: added to {direct:.0f} us", added)
    bench.show(f"{label}: CPU", f"{median(cpu['relay']):.1f} us, pgbouncer {median(cpu['pgbouncer']):.1f} us")
    for name, figures in (("latency", latency), ("CPU", cpu)):
        share, text = ratio(figures["relay"], figures["pgbouncer"])
        bench.check(f"{label}: {name} / pgbouncer's", text, "at most 1", share <= 1)


def check_delay(bench: Bench, program: Path, database_port: int, near: Server) -> None:
    port = free_port()
    with listening(bench, [program, port, database_port, DELAY_US], port):
        sides = {"near": near.port, "far": port}
        runs = {name: partial(cost_of_a_query, bench, own, None, []) for name, own in sides.items()}
        costs = alternate(runs, bench.options.rounds)
    added_us = median(far.latency_us - own.latency_us for far, own in zip(costs["far"], costs["near"], strict=True))
    label = f"added to {CALLS_IN_A_ROW} queries in a row by a delay of {DELAY_US} us"
    target = f"within {DELAY_TOLERANCE:.0%} of {CALLS_IN_A_ROW * DELAY_US / 1e3:.0f} ms"
    is_met = abs(added_us / DELAY_US - 1) <= DELAY_TOLERANCE
    bench.check(label, f"{CALLS_IN_A_ROW * added_us / 1e3:.2f} ms", target, is_met)


@contextmanager
def counting_relay(bench: Bench, program: Path, database_port: int, totals: Json) -> Iterator[Server]:
    """A fresh relay, which fills `totals` when the block ends."""
    port = free_port()
    with started([program, port, database_port], bench.server_core) as process:
        while not accepts(port):
            if process.poll() is not None:
                raise Unmeasured(f"the relay did not start: {process.communicate()[1]}")
        yield Server(process, port)
        process.terminate()
        totals.update(json.loads(process.communicate()[0]))


def check_memory(bench: Bench, program: Path, database_port: int, label: str, scripts: list[str]) -> list[Json]:
    """Runs a small script and then a large one through psql. Gives the statements that the relay counted."""
    totals: Json = {}
    peaks = []
    with counting_relay(bench, program, database_port, totals) as relay:
        for script in scripts:
            path = bench.directory() / "script.sql"
            path.write_text(script, encoding="ascii")
            account: list[Word] = ["-h", HOST, "-p", relay.port, "-U", "bench", "-d", "postgres"]
            execute(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", *account, "-o", os.devnull, "-f", path], bench.server_core)
            peaks.append(peak_mib(relay))
    figure = f"{peaks[1]:.1f} MiB, from {peaks[0]:.1f} after a hundredth"
    bench.check(label, figure, f"at most {MOST_GROWTH_MIB} MiB more", peaks[1] - peaks[0] <= MOST_GROWTH_MIB)
    return list(totals["statements"])


def check_flat_memory(bench: Bench, program: Path, database_port: int) -> None:
    result = f"COPY (SELECT repeat('x', {ROW_BYTES}) FROM generate_series(1, {{}})) TO STDOUT;"
    scripts = [result.format(RESULT_ROWS // 100), result.format(RESULT_ROWS)]
    [copied] = check_memory(bench, program, database_port, "peak memory over a result of 1 GB", scripts)
    if copied["bytes"] < RESULT_ROWS * ROW_BYTES:
        raise Unmeasured(f"the relay saw only {copied['bytes']} bytes")

    queries = [f"SELECT 1 AS column_{number};\n" for number in range(DISTINCT_STATEMENTS)]
    scripts = ["".join(queries[: len(queries) // 100]), "".join(queries[len(queries) // 100 :])]
    statements = check_memory(bench, program, database_port, "peak memory over a million statements", scripts)
    calls = sum(statement["calls"] for statement in statements)
    bench.check("calls counted", str(calls), f"exactly {DISTINCT_STATEMENTS}", calls == DISTINCT_STATEMENTS)


def run(bench: Bench) -> None:
    program = build_relay(bench)
    target = stock_plan("pgbouncer")["targets"]["server"]
    with running(bench, target.pop("services")["db"]) as database:
        pgbench(bench, database.port, "--initialize", "--quiet")
        # A session keeps its connection, as it does through the relay, which is pgbouncer's cheapest mode.
        text = json.dumps(target).replace("{{port.db}}", str(database.port)).replace("= transaction", "= session")
        port = free_port()
        with (
            running(bench, json.loads(text)) as pgbouncer,
            listening(bench, [program, port, database.port], port) as relay,
        ):
            for clients, mode in ((1, "simple"), (1, "extended"), (8, "prepared")):
                compare(bench, database.port, relay, pgbouncer, clients, mode)
            check_delay(bench, program, database.port, relay)
        check_flat_memory(bench, program, database.port)
