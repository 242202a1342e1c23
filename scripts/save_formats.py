#!/usr/bin/env python3
"""Saves what a release writes, for the tests that every later build opens it whole.

It measures for about two minutes, so run it on a quiet machine.
"""

import argparse
import gzip
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PLAN = """\
vars = { slots = "4", fault = "stall", at = "1000000" }

[targets.app]
command = ["fixture", "--port", "{{port}}", "--service-ms", "4", "--slots", "{{var.slots}}",
           "--fault", "{{var.fault}}", "--at", "{{var.at}}"]
operations.append = { http = { method = "POST", path = "/append" }, writes = true }
counters.count = { http = { path = "/count" }, select = "$.count", counts = ["append"] }
"""
STORE_PLAN = """\
[targets.saved]
address = "ADDRESS"
seed = [{ store = { add = "file-{{seq}}", content = "text" }, count = 300 }]
operations.head = { store = { head = true } }
"""
BRIEF = "--warmup-secs 0.2 --min-samples 20 --seed 1"
LADDER = f"run {BRIEF} --repeat 1 --duration-secs 0.5 --levels 1,4,16 --write-p95-ms 12"
SWEEP = f"run {BRIEF} --repeat 1 --duration-secs 2.6 --rates 400,600,1200 --max-in-flight 32"
PAIRS = f"ab {BRIEF} --duration-secs 0.2 --levels 4 --base slots=4"
RUNS = {
    "ladder": f"{LADDER} --history history --policy policy.toml",
    "findings": f"{LADDER} --var fault=drop-write --var at=10",
    "died": f"{LADDER} --var fault=die --var at=400",
    "shard": f"{LADDER} --shard 1/1",
    "sweep": SWEEP,
    "slower-sweep": f"{SWEEP} --var slots=1",
    "pairs": f"{PAIRS} --candidate slots=2 --repeat 3",
    "comparison": "compare sweep.json slower-sweep.json",
    "search": "find --seed 1 --by clients --to 4 --budget 8s --min-samples 20",
    "check": "check --var fault=drop-write --var at=1",
    "spike": f"spike {BRIEF} --rate 50 --peak 100 --spike-secs 1 --duration-secs 2",
    "soak": f"soak {BRIEF} --rate 50 --duration-secs 5",
    "scaling": "scale --seed 1 --over slots=1,2,4 --budget 15s",
    "tuning": f"tune {BRIEF} --try slots=1,4 --clients 4 --budget 15s",
}


def kneepoint(words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["kneepoint", *words.split()], capture_output=True, text=True, check=False)


@contextmanager
def started(words: str) -> Iterator[subprocess.Popen[str]]:
    """Ends it with SIGTERM."""
    pipe = subprocess.PIPE
    with subprocess.Popen(["kneepoint", *words.split()], stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def save_results() -> None:
    for name, words in RUNS.items():
        kneepoint(f"{words} --report {name}.json")
    with started(f"{LADDER} --report interrupted.json"):
        time.sleep(1.1)
    # A second commit, so that the history has a trend and the latest run has a base.
    git("commit --allow-empty --message=second")
    kneepoint(f"{LADDER} --history history")
    kneepoint("history history --report trends.json")
    kneepoint(f"bisect {BRIEF} --good HEAD~1 --levels 4 --duration-secs 0.2 --repeat 3 --report bisection.json")


def save_store() -> None:
    with started("serve --listen 127.0.0.1:0 --data-dir store") as server:
        assert server.stderr
        [address] = re.findall(r"127\.0\.0\.1:\d+", server.stderr.readline())
        Path("fill.toml").write_text(STORE_PLAN.replace("ADDRESS", address), encoding="utf-8")
        kneepoint("check fill.toml").check_returncode()
    for path in list(Path("store").iterdir()):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        path.unlink()


def git(words: str) -> None:
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *author, *words.split()], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the release's own kneepoint")
    parser.add_argument("fixture", type=Path, help="a build of the example `fixture`")
    parser.add_argument("folder", type=Path, help="a new folder in tests/fixtures/formats")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists():
        parser.error(f"{folder} exists, and a release's files are never replaced")
    with tempfile.TemporaryDirectory() as scratch:
        programs, work = Path(scratch, "bin"), Path(scratch, "app")
        programs.mkdir()
        work.mkdir()
        shutil.copy(options.binary, programs / "kneepoint")
        shutil.copy(options.fixture, programs / "fixture")
        os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
        os.chdir(work)
        Path("capacity.toml").write_text(PLAN, encoding="utf-8")
        Path("policy.toml").write_text('units = { monthly = 1000, ledger = "ledger.json" }\n', encoding="utf-8")
        for words in ("init --initial-branch=main", "add .", "commit --message=first"):
            git(words)
        save_results()
        save_store()
        shutil.copytree(work, folder, ignore=shutil.ignore_patterns(".git", "*.lock", "fill.toml"))
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text(encoding="utf-8").replace(scratch, "/opt"), encoding="utf-8")


if __name__ == "__main__":
    main()
