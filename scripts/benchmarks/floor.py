"""What the kernel alone charges for a request, through epoll and through io_uring, beside wrk and Kneepoint."""

from functools import partial

from . import peers, servers
from .builds import SUBJECTS
from .common import Bench, alternate, ratio
from .processes import execute

TARGET = 1.05


def run(bench: Bench) -> None:
    program = bench.scratch / "floor"
    execute(["cc", "-O2", "-o", program, SUBJECTS / "floor.c", "-luring"])
    with servers.from_plan(bench, "nginx") as server:

        def bare(way: str, connections: int, seconds: float) -> peers.Work:
            finished = execute([program, way, server.port, connections, seconds], bench.generator_core)
            return peers.Work(finished.cpu_seconds, int(finished.output))

        tools: dict[str, peers.Tool] = {way: partial(bare, way) for way in ("epoll", "io_uring")}
        tools["wrk"] = partial(peers.wrk, bench, [server.url])
        tools["Kneepoint"] = partial(peers.kneepoint, bench, server.target(servers.GET))
        for connections in peers.CONNECTIONS:
            costs = alternate(peers.sides(bench, tools, connections), bench.options.rounds)
            for over, under in (("epoll", "wrk"), ("io_uring", "epoll")):
                bench.show(f"{over} over {under}, at {connections}", ratio(costs[over], costs[under])[1])
            factor, text = ratio(costs["Kneepoint"], costs["epoll"])
            bench.check(f"Kneepoint over epoll, at {connections}", text, f"at most {TARGET}", factor <= TARGET)
