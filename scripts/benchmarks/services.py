"""What a trial's start costs with 1 GB in PostgreSQL, beside `cp -r` of that data plus the server's own start."""

import os
import shutil
import signal
import socket
import time
from pathlib import Path
from statistics import median

from .common import Bench, Json, Unmeasured, points
from .processes import execute, started

ROWS = 1_000_000
TABLE = f"create table t as select n, repeat(md5(n::text), 30) as text from generate_series(1, {ROWS}) n"
MOST_RATIO = 1.3
# A trial makes its empty TMPDIR before it copies anything, and runs a seed step when all its servers are ready.
NOTE_START = 'echo "$(stat -c %.9Y "$TMPDIR") $(date +%s.%N)" >>"$0/starts"'
SAVE_DATA = '[ -e "$0/data" ] || { cp -r "$1/data" "$0" && sync -f "$0/data"; }'
USER = "nobody" if os.geteuid() == 0 else None


def target(folder: Path) -> Json:
    row = [f"{{{{random.int 1 {ROWS}}}}}"]
    return {
        "use": "postgres",
        "seed": [
            {"once": True, "postgres": {"sql": TABLE}},
            {"once": True, "postgres": {"sql": "create index on t (n)"}},
            {"run": ["sh", "-c", NOTE_START, str(folder)]},
            {"run": ["sh", "-c", SAVE_DATA, str(folder), "{{dir}}"]},
        ],
        "connection": {"timeout": "10m"},
        "operations": {
            "read": {"postgres": {"sql": "select text from t where n = $1", "params": row}},
            "write": {"postgres": {"sql": "update t set text = 'new' where n = $1", "params": row}, "writes": True},
        },
    }


def own_start(data: Path) -> float:
    """The seconds until the server says that it is ready."""
    postgres = Path(execute(["pg_config", "--bindir"]).output.strip()) / "postgres"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began = time.monotonic()
    flags = ["-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    with started([postgres, *flags], stop=signal.SIGINT, user=USER, cwd=data) as server:
        for line in server.stderr or []:
            if "ready to accept connections" in line:
                return time.monotonic() - began
    raise Unmeasured("PostgreSQL did not start on the copy of its data")


def plain_copy(data: Path) -> float:
    copy = data.with_name("copy")
    seconds = execute(["cp", "-r", data, copy]).wall_seconds
    shutil.rmtree(copy)
    return seconds


def run(bench: Bench) -> None:
    folder, repeat = bench.directory(), bench.options.rounds + 1
    # As root the database and its steps run as another user.
    bench.scratch.chmod(0o711)
    if USER:
        shutil.chown(folder, USER)
    plan = bench.plan(target(folder), values=[4])
    times: dict[str, list[float]] = {}
    for workload in ["read", "write"]:
        points(execute(bench.command(plan, "--mixes", workload, "--temp-dir", folder, seconds=1, repeat=repeat)))
        lines = (folder / "starts").read_text(encoding="utf-8").splitlines()[-repeat:]
        times[workload] = [float(ready) - float(began) for began, ready in map(str.split, lines)]

    data = folder / "data"
    # It was copied from a running server, so its first start is a recovery.
    (data / "postmaster.pid").unlink()
    own_start(data)
    start = median(own_start(data) for _ in range(bench.options.rounds))
    copy = median(plain_copy(data) for _ in range(bench.options.rounds))
    size = sum(file.stat().st_size for file in data.rglob("*") if file.is_file())
    bench.show(f"cp -r of {size / 1e9:.2f} GB, and the server's own start", f"{copy:.2f} s and {start:.2f} s")
    first = median(starts[0] for starts in times.values())
    bench.show("a run's first start, with a new, synced copy", f"{first:.2f} s")
    most = MOST_RATIO * copy + start
    for workload, starts in times.items():
        later = median(starts[1:])
        bench.check(f"a start after a trial of {workload}s", f"{later:.2f} s", f"at most {most:.2f} s", later <= most)
    shutil.rmtree(folder)
