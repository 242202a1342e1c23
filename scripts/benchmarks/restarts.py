"""Stock applications through a restart of PostgreSQL, as a plain client sees them with no Kneepoint."""

import http.client
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import servers, shops
from .common import Bench, Json
from .processes import execute
from .servers import HOST, Server

GUNICORN = ["gunicorn", "--bind", "127.0.0.1:{{port}}"]
DJANGO = [*GUNICORN, "--workers", "4", "--preload", "shop.wsgi"]
SQLALCHEMY = [*GUNICORN, "--threads", "16", "shop:app"]
NODE = ["node", "shop.js", "{{port}}"]
# Each one's folder, command and variant.
APPLICATIONS = {
    "django": ("django", DJANGO, "new_connections"),
    "django_kept_connections": ("django", DJANGO, shops.SOUND),
    "sqlalchemy": ("sqlalchemy", SQLALCHEMY, shops.SOUND),
    "sqlalchemy_pre_ping": ("sqlalchemy", SQLALCHEMY, "pre_ping"),
    "node_postgres": ("node-postgres", NODE, shops.SOUND),
    "node_postgres_no_handler": ("node-postgres", NODE, "no_error_handler"),
}
PATHS = {"home": "/", "order": "/orders/R-1"}
BETWEEN_REQUESTS = 0.05
BEFORE, DOWN, AFTER = 3, 3, 6
AT_ONCE_SECONDS = 0.1


@dataclass(frozen=True)
class Reply:
    operation: str
    sent: float
    seconds: float
    is_good: bool


@dataclass(frozen=True)
class Seen:
    has_exited: bool
    effects: dict[str, str]
    # From the database's return to the last failure but one; None if the last request failed. One failure is left out,
    # since a worker that was idle throughout finds its dead connection at a random time.
    recovery_seconds: float | None
    failures_after: int


def target(name: str, folder: Path) -> Json:
    stack, command, variant = APPLICATIONS[name]
    shutil.copytree(shops.SOURCE / stack, folder, dirs_exist_ok=True)
    (folder / "dev.sql").write_text(shops.dump(shops.SOUND), encoding="utf-8")
    return {
        "command": command,
        "cwd": str(folder),
        "env": {"FAULT": variant, "DATABASE_URL": "{{url.db}}", "RATES_URL": "", "NODE_PATH": str(shops.NODE_MODULES)},
        "services": {"db": {"use": "postgres", "load": str(folder / "dev.sql")}},
        "operations": {operation: {"http": {"path": path}} for operation, path in PATHS.items()},
    }


def get(port: int, operation: str) -> Reply:
    sent, is_good = time.monotonic(), False
    with closing(http.client.HTTPConnection(HOST, port, timeout=10)) as connection:
        with suppress(OSError, http.client.HTTPException):
            connection.request("GET", PATHS[operation])
            is_good = connection.getresponse().status == 200
    return Reply(operation, sent, time.monotonic() - sent, is_good)


def send_for(seconds: float, port: int) -> list[Reply]:
    with ThreadPoolExecutor(64) as pool:
        futures, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            for operation in PATHS:
                futures.append(pool.submit(get, port, operation))
                time.sleep(BETWEEN_REQUESTS)
    return [future.result() for future in futures]


def kill(database: Server) -> None:
    """Its children each have a session of their own. Stopping it first keeps it from starting more."""
    pid = database.process.pid
    os.kill(pid, signal.SIGSTOP)
    for process in [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), pid]:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    database.process.wait()


def effect(replies: list[Reply]) -> str:
    failed = [reply.seconds for reply in replies if not reply.is_good]
    if not failed:
        return "unaffected"
    return "failed_at_once" if median(failed) < AT_ONCE_SECONDS else "failed"


def observe(bench: Bench, application: Json) -> Seen:
    with servers.from_plan(bench, "postgres") as database, ThreadPoolExecutor(1) as client:
        url, port = f"postgres://bench@{HOST}:{database.port}/postgres", servers.free_port()
        execute([servers.postgres_programs() / "psql", "--quiet", "--file", application["services"]["db"]["load"], url])
        variables = [f"{name}={value}" for name, value in (application["env"] | {"DATABASE_URL": url}).items()]
        command = ["env", *variables, *(word.replace("{{port}}", str(port)) for word in application["command"])]
        with servers.listening(bench, command, port, cwd=application["cwd"]) as server:
            send_for(BEFORE, port)
            sending = client.submit(send_for, 1 + DOWN + AFTER, port)
            time.sleep(1)
            kill(database)
            time.sleep(DOWN)
            folder = Path(database.described["cwd"])
            account = {"user": folder.stat().st_uid, "group": folder.stat().st_gid} if os.geteuid() == 0 else {}
            again = database.described["command"]
            with servers.listening(bench, again, database.port, stop=signal.SIGINT, cwd=folder, **account) as restarted:
                servers.await_logins(restarted)
                back = time.monotonic()
                replies = sending.result()
                has_exited = server.process.poll() is not None

    late = [reply.sent - back for reply in replies if not reply.is_good and reply.sent > back]
    is_back = all(reply.is_good for reply in replies[-len(PATHS) :])
    effects = {name: effect([reply for reply in replies if reply.operation == name]) for name in PATHS}
    return Seen(has_exited, effects, round(max(late[:-1], default=0), 2) if is_back else None, len(late))
