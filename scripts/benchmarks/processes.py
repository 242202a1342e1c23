"""Starts programs, takes their CPU time from outside, and leaves none of them running."""

import os
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Word = str | int | float | Path
Process = subprocess.Popen[str]
LONGEST_RUN_SECONDS = 1200
GRACE_SECONDS = 10


class Unmeasured(Exception):
    """A benchmark could not take its figure."""


@dataclass(frozen=True)
class Finished:
    output: str
    cpu_seconds: float
    wall_seconds: float


def find(program: Word) -> str:
    found = shutil.which(str(program), path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if found is None:
        raise Unmeasured(f"{program} is not installed; run scripts/setup.sh --bench")
    return found


@contextmanager
def started(
    command: Sequence[Word],
    core: int | None = None,
    log: IO[str] | None = None,
    stop: signal.Signals = signal.SIGTERM,
    **settings: Any,
) -> Iterator[Process]:
    """Runs a program in a process group of its own until the block ends. Output goes to `log`, or to pipes."""
    pinning = [] if core is None else [find("taskset"), "--cpu-list", str(core)]
    words = [*pinning, find(command[0]), *map(str, command[1:])]
    # A proxy or a PG* variable could send the load somewhere else.
    environment = {name: value for name, value in os.environ.items() if not is_redirecting(name)} | {"LC_ALL": "C"}
    sink = log or subprocess.PIPE
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=sink,
        stderr=sink,
        text=True,
        env=environment,
        process_group=0,
        **settings,
    ) as process:
        try:
            yield process
        finally:
            for ending in (stop, signal.SIGKILL):
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    with suppress(subprocess.TimeoutExpired):
                        process.communicate(timeout=GRACE_SECONDS)


def is_redirecting(variable: str) -> bool:
    return variable.lower().endswith("_proxy") or variable.startswith("PG")


def execute(
    command: Sequence[Word],
    core: int | None = None,
    exits: Collection[int] = (0,),
    meanwhile: Callable[[Process], None] | None = None,
    **settings: Any,
) -> Finished:
    """Runs a program to its end. Its CPU time includes that of the children it waited for."""
    cpu_before, start = children_cpu_seconds(), time.monotonic()
    with started(command, core, **settings) as process:
        if meanwhile:
            meanwhile(process)
        try:
            output, errors = process.communicate(timeout=LONGEST_RUN_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unmeasured(f"{command[0]} did not end within {LONGEST_RUN_SECONDS} s") from None
    if process.returncode not in exits:
        raise Unmeasured(
            f"{' '.join(map(str, command))} exited with {process.returncode}:\n{(errors or output)[-2000:]}"
        )
    return Finished(output, children_cpu_seconds() - cpu_before, time.monotonic() - start)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
