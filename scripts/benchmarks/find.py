"""Where `kneepoint find` ends up: on fixtures of known capacity, and on stock servers beside a fixed sweep."""

from pathlib import Path
from statistics import median

from . import servers
from .common import Bench, Json, report
from .processes import Unmeasured, Word, execute

# Capacity a second, to slots and service time. The objective is five service times, or 50 ms.
FIXTURES = {"40": (1, 25.0), "400": (4, 10.0), "4000": (8, 2.0)}
STOCK = ("gunicorn", "node", "postgres")
NAMES = (*FIXTURES, *STOCK, "nginx")
P99_MS = 50
BUDGET_SECONDS = 120
TOLERANCE = 0.1
# The sweep's rates, as shares of the search's lower end. A real server's limit wanders by a tenth or more here.
SWEEP = (0.6, 0.8, 1.25, 1.6)


def search(bench: Bench, plan: Path, p99_ms: float, *flags: Word) -> tuple[Json, float]:
    """The series, and the seconds that the whole command took."""
    finished = execute([bench.binary, "find", plan, "--p99-ms", p99_ms, *flags, "--json"])
    [series] = report(finished)["series"]
    print(f"      {series['sentence']}", flush=True)
    return series, finished.wall_seconds


def known_capacity(bench: Bench, name: str) -> None:
    (slots, service_ms), times = FIXTURES[name], bench.options.searches
    plan = bench.fixture_plan("--slots", slots, "--service-ms", service_ms)
    found = [search(bench, plan, max(P99_MS, 5 * service_ms)) for _ in range(times)]
    ends = [series["bracket"]["lower"] or 0 for series, _ in found]
    near = sum(abs(end / int(name) - 1) <= TOLERANCE for end in ends)
    figure = f"{near} of {times}, from {min(ends):g} to {max(ends):g}/s"
    bench.check(f"{name}/s: within {TOLERANCE:.0%}", figure, "at least 9 in 10", 10 * near >= 9 * times)
    lengths = [seconds for _, seconds in found]
    figure = f"{max(lengths):.0f} s; median {median(lengths):.0f} s"
    bench.check(f"{name}/s: the longest search", figure, f"at most {BUDGET_SECONDS} s", max(lengths) <= BUDGET_SECONDS)


def beside_a_sweep(bench: Bench, name: str) -> None:
    stock = servers.stock_plan(name)
    plan = bench.plan(stock["targets"]["server"], **stock.get("capacity", {}))
    series, _ = search(bench, plan, P99_MS, "--pin")
    lower, upper = series["bracket"]["lower"], series["bracket"]["upper"]
    if lower is None:
        raise Unmeasured(f"the search of {name} confirmed no rate")
    target = stock["targets"]["server"]
    target["operations"]["call"]["objective"] = {"p99_ms": P99_MS}
    rates = ",".join(str(round(share * lower)) for share in SWEEP)
    plan = bench.plan(target, **stock.get("capacity", {}))
    [swept] = report(execute(bench.command(plan, "--rates", rates, "--pin", seconds=6, warmup=2)))["series"]
    print(f"      {swept['sentence']}", flush=True)
    passed, failed = swept["bracket"]["lower"], swept["bracket"]["upper"]
    overlaps = passed is not None and (upper is None or passed < upper) and (failed is None or lower < failed)
    figure = f"{lower} to {upper}, and {passed} to {failed}"
    bench.check(f"{name}: the bracket, and a sweep's", figure, "they overlap", overlaps)


def beyond_the_generator(bench: Bench) -> None:
    """nginx answers as fast as one core can ask, so an upper end needs a sign that nginx was what ran out."""
    series, _ = search(bench, bench.plan(servers.read_plan("nginx")["targets"]["nginx"]), P99_MS)
    bracket = series["bracket"]
    shown = [point["bottleneck"]["kind"] for point in series["points"] if point["value"] == bracket["upper"]]
    is_sound = all(kind.startswith("server_") for kind in shown)
    figure = f"{bracket['lower']} to {bracket['upper']}: {(shown or [bracket['limited_by']])[0]}"
    bench.check("nginx: an upper end", figure, "none, or with nginx's CPU full", is_sound)


def run(bench: Bench) -> None:
    for name in bench.options.search or NAMES:
        if name in FIXTURES:
            known_capacity(bench, name)
        elif name in STOCK:
            beside_a_sweep(bench, name)
        else:
            beyond_the_generator(bench)
