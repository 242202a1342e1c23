"""How often `kneepoint ab` cries wolf, and how often it sees a planted slowdown, beside a competing load."""

from collections import Counter
from itertools import cycle, islice

from . import builds
from .common import Bench

VERDICTS = ("no_change", "inconclusive", "regression", "improvement")
TERMS = ("--min-change", "2%", "--budget", "1m")


def tally(bench: Bench, label: str, times: int, loss: float, shares: dict[str, float]) -> tuple[Counter[str], float]:
    """The count of each verdict, and the seconds of the longest comparison. The servers take turns."""
    verdicts: Counter[str] = Counter()
    longest = 0.0
    for server in islice(cycle(shares), times):
        work = builds.ITERATIONS[server], builds.slower_by(loss, server, shares[server])
        comparison, seconds = builds.compare(bench, builds.plan(bench, server), work, *TERMS)
        verdicts[comparison["verdict"]] += 1
        longest = max(longest, seconds)
        print(f"    {server}, {seconds:.0f} s: {comparison['sentence']}", flush=True)
    bench.show(label, ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in VERDICTS))
    return verdicts, longest


def run(bench: Bench) -> None:
    same, slower = bench.options.same, bench.options.slower
    shares = {server: builds.share_of_arithmetic(bench, server) for server in bench.options.build or builds.NAMES}
    bench.show("arithmetic in a request's cost", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))
    with builds.competing_load():
        verdicts, longest = tally(bench, "15% slower", len(shares), 0.15, shares)
        is_quick = longest <= 20 and verdicts["regression"] == len(shares)
        bench.check("the longest of those", f"{longest:.0f} s", "regressions within 20 s", is_quick)
        caught = tally(bench, "3% slower", slower, 0.03, shares)[0]["regression"]
        bench.check("regressions", f"{caught} of {slower}", "at least 9 in 10", 10 * caught >= 9 * slower)
        verdicts, _ = tally(bench, "a build against itself", same, 0, shares)
    alarms, calm = verdicts["regression"] + verdicts["improvement"], verdicts["no_change"]
    bench.check("false alarms", f"{alarms} of {same}", "at most 1 in 50", 50 * alarms <= same)
    bench.check("no_change", f"{calm} of {same}", "at least 80%", 5 * calm >= 4 * same)
