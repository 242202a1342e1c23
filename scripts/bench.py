#!/usr/bin/env python3
"""Measures Kneepoint against its targets. Needs Linux, two cores, Python 3.11 and `scripts/setup.sh --bench`.

Exits with 1 if a target was missed, and with 2 if something could not be measured.
"""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    ab,
    applications,
    bottlenecks,
    builds,
    causes,
    commits,
    compiling,
    crash,
    find,
    floor,
    freeze,
    gate,
    grow,
    holding,
    import_sizes,
    imports,
    llm,
    memory,
    mysql,
    outage,
    pacer,
    pairing,
    peers,
    profiles,
    projects,
    pull_requests,
    relay,
    replies,
    running,
    scale,
    services,
    sizing,
    spans,
    stock,
    store,
    streams,
    syncs,
    watch,
)
from benchmarks.common import ROOT, Bench, Unmeasured

MODULES = (peers, pacer, freeze, store, syncs, spans, memory, bottlenecks, stock, crash, watch, find, applications)
MORE_MODULES = (
    imports,
    pairing,
    gate,
    ab,
    profiles,
    holding,
    outage,
    streams,
    replies,
    llm,
    floor,
    mysql,
    running,
    relay,
    scale,
    projects,
    sizing,
    grow,
    compiling,
)
BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    module.__name__.removeprefix("benchmarks."): module.run for module in MODULES + MORE_MODULES
} | {"causes": causes.run, "services": services.run, "bisect": commits.run, "import-sizes": import_sizes.run}
BENCHMARKS["pull-requests"] = pull_requests.run


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=list(BENCHMARKS), help="the benchmarks to run")
    add("--skip", action="append", default=[], metavar="NAME", help="leave one out; find, gate, ab and bisect are long")
    add("--binary", type=Path, help="a release build of kneepoint; without it, this checkout is built")
    add("--rounds", type=positive, default=3, help="runs behind each median, and of each harmless pull request")
    add("--seconds", type=positive, default=2, help="one run's length in peers, pacer, store, bottlenecks and stock")
    add("--peer", action="append", choices=peers.NAMES, help="peers: only this one; repeatable")
    add("--server", action="append", choices=stock.NAMES, help="stock: only this one; repeatable")
    add("--search", action="append", choices=find.NAMES, help="find: only this server; repeatable")
    add("--searches", type=positive, default=10, help="find: searches of each fixture")
    add("--application", action="append", choices=applications.NAMES, help="applications: only this one; repeatable")
    add("--project", action="append", choices=projects.NAMES, help="projects: only this one; repeatable")
    add("--crashes", type=positive, default=50, help="crash: checks")
    add("--same", type=positive, default=50, help="ab: comparisons of a build with itself")
    add("--slower", type=positive, default=10, help="ab: comparisons with a planted slowdown")
    add("--build", action="append", choices=builds.NAMES, help="ab and pairing: only this server; repeatable")
    add("--plant", action="append", choices=gate.PARTS, help="gate: only this part; repeatable")
    add("--planted", type=positive, default=10, help="gate: comparisons with each planted flaw")
    add("--identical", type=positive, default=30, help="gate: comparisons of identical sides")
    add("--bisections", type=positive, default=10, help="bisect and pull-requests: bisections")
    add("--profiles", type=positive, default=10, help="profiles: comparisons of each kind")
    add("--profiled", action="append", choices=profiles.NAMES, help="profiles: only this server; repeatable")
    add("--answers", type=positive, default=10, help="holding and outage: runs on each fixture")
    add("--outage", action="append", choices=outage.NAMES, help="outage: only this one; repeatable")
    add("--part", action="append", choices=list(holding.PARTS), help="holding: only this part; repeatable")
    add("--cause", action="append", choices=causes.NAMES, help="causes: only this one; repeatable")
    add("--diagnoses", type=positive, default=10, help="causes: short runs with each planted cause")
    add("--pull-request", action="append", choices=pull_requests.NAMES, help="pull-requests: only these; repeatable")
    add("--grown", action="append", choices=grow.NAMES, help="grow: only this one; repeatable")
    add("--scaled", action="append", choices=scale.PARTS, help="scale: only this part; repeatable")
    add("--scalings", type=positive, default=20, help="scale: runs on the four shapes")
    add("--at-once", type=positive, default=2, help="causes and pull-requests: runs at the same time")
    options = parser.parse_args()
    for name in options.names + options.skip:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    if options.binary and not options.binary.is_file():
        parser.error(f"there is no file {options.binary}; give the kneepoint executable, or leave out --binary")
    return options


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
        raise Unmeasured("the build failed")
    return ROOT / "target/release/kneepoint"


def stolen_seconds() -> float:
    """CPU time that a hypervisor has kept from this machine, which spoils every latency."""
    return int(Path("/proc/stat").read_text(encoding="ascii").split()[8]) / os.sysconf("SC_CLK_TCK")


def run_all(bench: Bench, names: list[str]) -> int:
    unmeasured = []
    for name in names:
        print(f"\n{name}", flush=True)
        started, stolen = time.monotonic(), stolen_seconds()
        try:
            BENCHMARKS[name](bench)
        except Unmeasured as cause:
            print(f"  NOT MEASURED: {cause}")
            unmeasured.append(name)
        print(
            f"  ({time.monotonic() - started:.0f} s, with {stolen_seconds() - stolen:.1f} s of CPU stolen)", flush=True
        )
    print(f"\nTargets met: {bench.met} of {bench.met + len(bench.missed)}")
    for label in bench.missed:
        print(f"Missed: {label}")
    for name in unmeasured:
        print(f"Not measured to the end: {name}")
    return 2 if unmeasured else 1 if bench.missed else 0


def main() -> int:
    options = parse_arguments()
    # Unwinding is what stops the servers.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    # Where scripts/setup.sh puts it. Without it, no function of a Python server is named.
    os.environ["PATH"] = f"{ROOT / 'target/py-spy-venv/bin'}:{os.environ['PATH']}"
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        with tempfile.TemporaryDirectory(prefix="kneepoint-bench-") as scratch:
            # Started as root, servers run as another user, who must be able to pass through.
            Path(scratch).chmod(0o711)
            bench = Bench((options.binary or build()).resolve(), Path(scratch), options)
            return run_all(bench, [name for name in options.names if name not in options.skip])
    except Unmeasured as cause:
        print(f"bench: {cause}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
