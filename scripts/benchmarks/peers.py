"""The generator's CPU time for each request, beside other load tools on the same server.

Every tool is measured alike: the CPU time of its whole process over the requests that it says succeeded, both less
those of a very short run, which leaves out starting, connecting and reporting.
"""

import re
import shutil
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from . import servers
from .builds import SUBJECTS
from .common import Bench, Json, alternate, ratio, successes
from .processes import Finished, Process, Unmeasured, Word, execute
from .servers import GET, HOST, Server

NAMES = ("wrk", "hey", "h2load", "wrk-tls", "wrk-lua", "k6", "redis-benchmark", "pgbench")
# At 1 connection, and at 64.
TARGETS = {
    "wrk": (0.85, 0.9),
    "h2load": (1.0, 1.0),
    "wrk-tls": (1.0, 1.0),
    "wrk-lua": (0.5, 0.5),
    "k6": (0.1, 0.1),
    "redis-benchmark": (1.0, 1.0),
    "pgbench": (1.2, 1.2),
    "sysbench": (1.0, 1.0),
}
ORDER: Json = {
    "http": {"path": "/orders", "json": {"user": "{{random.int 1 100000}}", "note": "{{random.text 16}}"}},
    "select": "$.status",
    "expect": {"equals": "created"},
}
CONNECTIONS = (1, 64)
SHORT_SECONDS = 0.05


@dataclass(frozen=True)
class Work:
    cpu_seconds: float
    requests: int


# Takes the connections and the seconds. Under one second means as short a run as the tool allows.
Tool = Callable[[int, float], Work]


def counted(finished: Finished, pattern: str, trouble: str) -> Work:
    found = re.search(pattern, finished.output)
    if not found or re.search(trouble, finished.output):
        raise Unmeasured(f"a peer's run was not clean:\n{finished.output}")
    return Work(finished.cpu_seconds, int(found[1]))


def kneepoint(bench: Bench, target: Json, connections: int, seconds: float) -> Work:
    command = bench.command(bench.plan(target), "--levels", connections, seconds=seconds)
    finished = execute(command, bench.generator_core)
    return Work(finished.cpu_seconds, successes(finished))


def wrk(bench: Bench, words: Sequence[Word], connections: int, seconds: float) -> Work:
    def interrupt(process: Process) -> None:
        """wrk takes only whole seconds, but reports when it is interrupted."""
        time.sleep(2 * seconds)
        process.send_signal(signal.SIGINT)

    command: list[Word] = ["wrk", "-t", 1, "-c", connections, "-d", max(1, int(seconds)), *words]
    finished = execute(command, bench.generator_core, meanwhile=interrupt if seconds < 1 else None)
    return counted(finished, r"(\d+) requests in", "Socket errors|Non-2xx|wrong replies")


def hey(bench: Bench, server: Server, connections: int, seconds: float) -> Work:
    command: list[Word] = ["hey", "-cpus", 1, "-c", connections, "-z", f"{seconds}s", server.url]
    work = counted(execute(command, bench.generator_core), r"\[200\]\s+(\d+) responses", "Error distribution")
    if work.requests >= 1_000_000:
        raise Unmeasured("hey counts only its first million replies; lower --seconds")
    return work


def k6(bench: Bench, server: Server, connections: int, seconds: float) -> Work:
    if not shutil.which("k6"):
        raise Unmeasured("k6 is not on the PATH; install it, for example from conda-forge")
    command: list[Word] = ["k6", "run", "--quiet", "--no-usage-report", "--address", "", "--env", f"URL={server.url}"]
    command += ["--vus", connections, "--duration", f"{max(seconds, 1)}s", SUBJECTS / "order.mjs"]
    if seconds < 1:
        command += ["--iterations", connections]
    return counted(execute(command, bench.generator_core), r"right replies: (\d+)", r"wrong replies: [1-9]")


def h2load(bench: Bench, server: Server, connections: int, seconds: float) -> Work:
    command: list[Word] = ["h2load", "-t", 1, "-c", connections, "-m", 1, "-D", f"{seconds * 1000:.0f}ms", server.url]
    return counted(execute(command, bench.generator_core), r"(\d+) succeeded", r"[1-9]\d* (failed|errored)")


def redis_benchmark(bench: Bench, server: Server, connections: int, seconds: float) -> Work:
    # It runs for a count and not for a time; these rates only make the lengths alike.
    requests = int(seconds * (10_000 if connections == 1 else 60_000))
    command: list[Word] = ["redis-benchmark", "-h", HOST, "-p", server.port, "-c", connections, "-n", requests]
    return counted(execute([*command, "GET", "key"], bench.generator_core), r"(\d+) requests completed", "Error")


def pgbench_command(server: Server, *flags: Word) -> list[Word]:
    return [servers.postgres_programs() / "pgbench", "-h", HOST, "-p", server.port, "-U", "bench", *flags, "postgres"]


def pgbench(bench: Bench, server: Server, connections: int, seconds: float) -> Work:
    length: list[Word] = ["-T", int(seconds)] if seconds >= 1 else ["-t", 10]
    command = pgbench_command(
        server, "--select-only", "--no-vacuum", "-M", "prepared", "-j", 1, "-c", connections, *length
    )
    return counted(execute(command, bench.generator_core), r"actually processed: (\d+)", r"failed transactions: [1-9]")


def microseconds_a_request(tool: Tool, connections: int, seconds: int, start_up: Work) -> float:
    whole = tool(connections, seconds)
    if whole.requests < 2 * start_up.requests or whole.cpu_seconds <= start_up.cpu_seconds:
        raise Unmeasured("a run did hardly more than starting up; use a quiet machine, or raise --seconds")
    return 1e6 * (whole.cpu_seconds - start_up.cpu_seconds) / (whole.requests - start_up.requests)


def sides(bench: Bench, tools: Mapping[str, Tool], connections: int) -> dict[str, Callable[[], float]]:
    return {
        name: partial(
            microseconds_a_request, tool, connections, bench.options.seconds, tool(connections, SHORT_SECONDS)
        )
        for name, tool in tools.items()
    }


def compare(bench: Bench, target: Json, peers: Mapping[str, Tool]) -> None:
    tools: dict[str, Tool] = {"Kneepoint": partial(kneepoint, bench, target), **peers}
    for connections in CONNECTIONS:
        costs = alternate(sides(bench, tools, connections), bench.options.rounds)
        for name in peers:
            times, text = ratio(costs["Kneepoint"], costs[name])
            label = f"CPU over {name}'s, {connections} connection{'s' * (connections > 1)}"
            figure = f"{text}: {median(costs['Kneepoint']):.2f} and {median(costs[name]):.2f} µs"
            if name in TARGETS:
                most = TARGETS[name][connections > 1]
                bench.check(label, figure, f"at most {most}", times <= most)
            else:
                bench.show(label, figure)


def run(bench: Bench) -> None:
    chosen = bench.options.peer or NAMES

    def among(tools: Mapping[str, Tool]) -> dict[str, Tool]:
        return {name: tool for name, tool in tools.items() if name in chosen}

    if "wrk" in chosen or "hey" in chosen:
        with servers.from_plan(bench, "nginx") as server:
            tools = among({"wrk": partial(wrk, bench, [server.url]), "hey": partial(hey, bench, server)})
            compare(bench, server.target(GET), tools)
    if "wrk-tls" in chosen:
        changes = {"access_log {{dir}}/access.log;": "access_log off; keepalive_requests 1000000000;"}
        with servers.running(bench, servers.read_plan("stock/nginx-tls", changes)["targets"]["server"]) as server:
            target = server.target(GET, **server.described["connection"])
            compare(bench, target, {"wrk-tls": partial(wrk, bench, [server.url.replace("http", "https")])})
    if "wrk-lua" in chosen or "k6" in chosen:
        reply = """'{"id":4711,"status":"created","items":[{"sku":"a-1","count":2}]}'"""
        with servers.from_plan(bench, "nginx", {'"ok"': reply}) as server:
            words: list[Word] = ["-s", SUBJECTS / "order.lua", server.url]
            compare(
                bench,
                server.target(ORDER),
                among({"wrk-lua": partial(wrk, bench, words), "k6": partial(k6, bench, server)}),
            )
    if "h2load" in chosen:
        with servers.from_plan(bench, "nginx", {"{{port}};": "{{port}} http2;"}) as server:
            compare(bench, server.target(GET, http2=True), {"h2load": partial(h2load, bench, server)})
    if "redis-benchmark" in chosen:
        with servers.from_plan(bench, "redis") as server:
            execute(["redis-cli", "-e", "-h", HOST, "-p", server.port, "SET", "key", "value"])
            target = server.target({"redis": ["GET", "key"]})
            compare(bench, target, {"redis-benchmark": partial(redis_benchmark, bench, server)})
    if "pgbench" in chosen:
        with servers.from_plan(bench, "postgres") as server:
            execute(pgbench_command(server, "--initialize"))
            # The statement of --select-only.
            call = {
                "sql": "SELECT abalance FROM pgbench_accounts WHERE aid = $1",
                "params": ["{{random.int 1 100000}}"],
            }
            target = server.target({"postgres": call}, username="bench", database="postgres")
            compare(bench, target, {"pgbench": partial(pgbench, bench, server)})
