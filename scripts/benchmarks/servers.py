"""Servers that outlive one run, so that Kneepoint and its peers load the very same process."""

import json
import os
import pwd
import signal
import socket
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from .common import PLANS, Bench, Json
from .processes import Process, Unmeasured, Word, execute, started

HOST = "127.0.0.1"
READY_SECONDS = 30
GET: Json = {"http": {"path": "/"}}


@dataclass(frozen=True)
class Server:
    process: Process
    port: int
    # The target that it was started from, with its directory and ports filled in.
    described: Json = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/"

    def target(self, call: Json, **connection: Any) -> Json:
        """A plan's target that makes one call to this server."""
        return {"address": f"{HOST}:{self.port}", "connection": connection, "operations": {"call": call}}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def listening(bench: Bench, command: Sequence[Word], port: int, **settings: Any) -> Iterator[Server]:
    """Runs a server on the server's core, from when its port is open."""
    log_path = bench.directory() / "server.log"
    with log_path.open("w") as log, started(command, bench.server_core, log, **settings) as process:
        deadline = time.monotonic() + READY_SECONDS
        while not accepts(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Unmeasured(f"{command[0]} did not start:\n{log_path.read_text()[-2000:]}")
            time.sleep(0.02)
        yield Server(process, port)


@contextmanager
def running(bench: Bench, target: Json) -> Iterator[Server]:
    """Sets up and starts a plan's target, after its services. It is not seeded."""
    directory, port = bench.directory(), free_port()
    values = {"dir": directory, "port": port}
    with ExitStack() as stack:
        for name, service in target.get("services", {}).items():
            values[f"port.{name}"] = stack.enter_context(running(bench, service)).port
        text = json.dumps(target)
        for name, value in values.items():
            text = text.replace(f"{{{{{name}}}}}", str(value))
        target = json.loads(text)
        settings: Json = {"cwd": directory}
        if "user" in target and os.geteuid() == 0:
            account = pwd.getpwnam(target["user"])
            os.chown(directory, account.pw_uid, account.pw_gid)
            settings |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        for step in target.get("setup", []):
            if "run" in step:
                execute(step["run"], **settings)
            else:
                (directory / step["write"]).write_text(step["text"], encoding="utf-8")
        stop = signal.Signals["SIG" + target.get("stop", {}).get("signal", "TERM")]
        server = stack.enter_context(listening(bench, target["command"], port, stop=stop, **settings))
        if target["command"][0].endswith("/postgres"):
            await_logins(server)
        yield replace(server, described=target)


def read_plan(name: str, changes: Mapping[str, str] | None = None) -> Json:
    """A worked plan, with `changes` made to its text."""
    text = (PLANS / f"{name}.toml").read_text(encoding="utf-8")
    for old, new in (changes or {}).items():
        if old not in text:
            raise Unmeasured(f"{name}.toml no longer holds {old!r}; update the benchmark")
        text = text.replace(old, new)
    return tomllib.loads(text.replace("{{var.bin}}", str(postgres_programs())) if "{{var.bin}}" in text else text)


def stock_plan(name: str) -> Json:
    """A server with stock settings. Its target is `server`, with the one operation `call`."""
    return read_plan(f"stock/{name}")


def from_plan(bench: Bench, name: str, changes: Mapping[str, str] | None = None) -> AbstractContextManager[Server]:
    return running(bench, read_plan(name, changes)["targets"][name])


@cache
def postgres_programs() -> Path:
    return Path(execute(["pg_config", "--bindir"]).output.strip())


def await_logins(server: Server) -> None:
    """PostgreSQL's port opens before it takes logins."""
    account = ["-U", "bench", "-d", "postgres"]
    probe: list[Word] = [postgres_programs() / "pg_isready", "-h", HOST, "-p", server.port, *account]
    deadline = time.monotonic() + READY_SECONDS
    while "accepting" not in execute(probe, exits=(0, 1) if time.monotonic() < deadline else (0,)).output:
        time.sleep(0.05)
