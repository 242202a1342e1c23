"""What the servers of a Kneepoint run use, read from /proc by code that shares nothing with Kneepoint's own."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .common import Bench, Json
from .processes import LONGEST_RUN_SECONDS, Process, Unmeasured

LOOK_SECONDS = 0.2


def descendants(pid: int) -> Iterator[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text(encoding="ascii").split()):
                yield child
                yield from descendants(child)


@dataclass
class Observer:
    """Holds a trial at a named pipe just before its load and just after, and reads the clock ticks at both."""

    bench: Bench
    cpu_seconds: float = 0
    peak_bytes: int = 0
    pipes: list[Path] = field(default_factory=list)

    def hook_into(self, target: Json) -> Json:
        directory = self.bench.directory()
        directory.chmod(0o755)
        self.pipes = [directory / "before", directory / "after"]
        for pipe in self.pipes:
            os.mkfifo(pipe)
            pipe.chmod(0o644)
        before, after = ({"run": ["cat", str(pipe)]} for pipe in self.pipes)
        return target | {"seed": [*target.get("seed", []), before], "verify": [after, *target.get("verify", [])]}

    def follow(self, run: Process) -> None:
        with self.held_at(self.pipes[0], run):
            start = self.ticks(run)
        self.peak_bytes = 0
        with self.held_at(self.pipes[1], run):
            self.cpu_seconds = (self.ticks(run) - start) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def held_at(self, pipe: Path, run: Process) -> Iterator[None]:
        """Watches memory until the trial reads the pipe, which it then does until the block ends."""
        deadline = time.monotonic() + LONGEST_RUN_SECONDS
        while run.poll() is None and time.monotonic() < deadline:
            try:
                descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                shares = re.findall(r"^Pss: +(\d+) kB", "".join(self.read(run, "smaps")), re.MULTILINE)
                self.peak_bytes = max(self.peak_bytes, 1024 * sum(map(int, shares)))
                time.sleep(LOOK_SECONDS)
                continue
            with open(descriptor, "wb"):
                yield
            return
        raise Unmeasured(f"the trial never came to its step {pipe.name} the load")

    def ticks(self, run: Process) -> int:
        """User and system time, with that of children which have ended."""
        return sum(int(ticks) for stat in self.read(run, "stat") for ticks in stat.rpartition(")")[2].split()[11:15])

    def read(self, run: Process, name: str) -> Iterator[str]:
        """One file of each process under the run, apart from Kneepoint's own."""
        for pid in descendants(run.pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                if not Path(f"/proc/{pid}/exe").samefile(self.bench.binary):
                    yield Path(f"/proc/{pid}/{name}").read_text(encoding="utf-8", errors="replace")
