"""`scale` on costs of four known shapes, on a PostgreSQL that lacks an index, and with that database moved away."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .common import ROOT, Bench, Json, Unmeasured, report, run_parts
from .processes import Word, execute

PARTS = ("shapes", "grow", "delay")
SERVER = ["/usr/bin/python3", str(ROOT / "tests/fixtures/sized.py")]
# The right answers, and the exponent.
SHAPES = {
    "constant": (("flat",), 0),
    "logarithmic": (("flat", "sublinear"), 0),
    "linear": (("linear",), 1),
    "quadratic": (("superlinear",), 2),
}
TOLERANCE = 0.15
ROUND_TRIPS, DELAY_MS, POOL_SIZE = 20, 0.5, 4


def write_plan(bench: Bench, routes: list[str], **keys: object) -> Path:
    operations = {route: {"http": {"path": f"/{route}"}} for route in routes}
    return bench.plan({"operations": operations, "workloads": {"mix": dict.fromkeys(routes, 1)}, **keys})


def with_database(bench: Bench, *routes: str) -> Path:
    return write_plan(
        bench,
        list(routes),
        command=[*SERVER, "{{port}}"],
        services={"db": {"use": "postgres"}},
        # Only a large table is scanned by several workers, which would bend the line whose exponent is known.
        env={"DATABASE_URL": "{{url.db}}", "PGOPTIONS": "-c max_parallel_workers_per_gather=0"},
        setup=[{"run": [*SERVER, "migrate"], "once": True}],
    )


def scale(bench: Bench, plan: Path, *flags: Word) -> Json:
    scaling = report(execute([bench.binary, "scale", plan, *flags, "--allow-debug", "--json"], exits=(0, 1, 5)))
    scaling["operations"] = {operation["name"]: operation for operation in scaling["operations"]}
    return scaling


def shapes(bench: Bench) -> None:
    plan = write_plan(bench, list(SHAPES), command=[*SERVER, "{{port}}", "{{var.rows}}"])
    flags = ["--over", "rows=100,1000,10000,100000", "--budget", "20s", "--warmup-secs", "0.1"]
    with ThreadPoolExecutor(bench.options.at_once) as pool:
        runs = list(pool.map(lambda _: scale(bench, plan, *flags), range(bench.options.scalings)))
    for name, (answers, exponent) in SHAPES.items():
        found = [run["operations"][name] for run in runs]
        exponents = [own["exponent"] for own in found if own["exponent"] is not None]
        right = sum(own["growth"] in answers for own in found)
        near = sum(abs(own - exponent) <= TOLERANCE + 1e-9 for own in exponents)
        spread = f" ({min(exponents):.2f} to {max(exponents):.2f})" if exponents else ""
        bench.check(f"{name}: growth is right", f"{right} of {len(runs)}", "9 of 10", right >= 0.9 * len(runs))
        label = f"{name}: exponent within {TOLERANCE} of {exponent}"
        bench.check(label, f"{near} of {len(runs)}{spread}", "9 of 10", near >= 0.9 * len(runs))
        for own in found:
            if own["growth"] not in answers:
                print(f"      {own['sentence']}", flush=True)
    constants = [run["operations"]["constant"] for run in runs]
    growing = sum(own["rise"] is not None or own["jump"] is not None for own in constants)
    bench.check("constant: called growing", f"{growing} of {len(runs)}", "1 of 20 at most", growing <= len(runs) / 20)


def grow(bench: Bench) -> None:
    scaling = scale(bench, with_database(bench, "search", "latest", "product"), "--budget", "45s")
    print(f"      {scaling['sentence']}", flush=True)
    search = scaling["operations"].pop("search")
    is_linear = search["growth"] == "linear" and abs(search["exponent"] - 1) <= TOLERANCE
    bench.check("--grow: a search with no index", f"{search['growth']}, {search['exponent']}", "linear", is_linear)
    statement = (search["statement"] or {}).get("text", "none")
    bench.check("--grow: its statement", statement[-40:], "the one with lower(ref)", "lower(ref)" in statement)
    others = [own["growth"] for own in scaling["operations"].values()]
    bench.check("--grow: lookups by key", ", ".join(others), "flat", set(others) == {"flat"})


def delay(bench: Bench) -> None:
    scaling = scale(bench, with_database(bench, "chain"), "--over", f"delay.db=0ms,{DELAY_MS}ms,2ms", "--budget", "45s")
    print(f"      {scaling['sentence']}", flush=True)
    chain, planted = scaling["operations"]["chain"], ROUND_TRIPS * DELAY_MS
    if len(chain["costs"]) < 2 or not chain["costs"][1]["samples"]:
        raise Unmeasured(chain["sentence"])
    added = chain["costs"][1]["ms"] - chain["costs"][0]["ms"]
    label, target = f"{ROUND_TRIPS} calls in a row at {DELAY_MS} ms", f"within {TOLERANCE:.0%} of {planted:g} ms"
    bench.check(label, f"{added:.2f} ms more", target, abs(added / planted - 1) <= TOLERANCE)
    pool = scaling["limits"][-1]["pool"] if scaling["limits"] else None
    figure = f"{pool['connections']} connections to {pool['service']}" if pool else "no pool"
    bench.check("what runs out at 2 ms", figure, "the pool", figure == f"{POOL_SIZE} connections to db")


def run(bench: Bench) -> None:
    parts = dict(zip(PARTS, (shapes, grow, delay), strict=True))
    run_parts(bench.options.scaled or PARTS, lambda name: parts[name](bench))
