"""The MySQL driver's CPU time for each query, beside sysbench's on the same MariaDB, measured as in `peers`."""

from functools import partial

from . import peers, servers
from .common import Bench
from .processes import Word, execute
from .servers import HOST, Server

ROWS = 10_000
FILES = ["--no-defaults", "--datadir={{dir}}/data", "--tmpdir={{dir}}"]
MARIADB = {
    "command": ["mariadbd", *FILES, "--socket=mysql.sock", "--bind-address=127.0.0.1", "--port={{port}}"],
    "user": "nobody",
    "cwd": "{{dir}}",
    "connection": {"username": "root", "database": "mysql"},
    "setup": [{"run": ["mariadb-install-db", *FILES, "--auth-root-authentication-method=normal", "--skip-test-db"]}],
}


def sysbench_command(server: Server, *words: Word) -> list[Word]:
    account = [f"--mysql-host={HOST}", f"--mysql-port={server.port}", "--mysql-user=root", "--mysql-db=sbtest"]
    return ["sysbench", "oltp_point_select", *account, f"--table-size={ROWS}", "--rand-type=uniform", *words]


def sysbench(bench: Bench, server: Server, connections: int, seconds: float) -> peers.Work:
    length = f"--time={int(seconds)}" if seconds >= 1 else f"--events={connections}"
    finished = execute(sysbench_command(server, f"--threads={connections}", length, "run"), bench.generator_core)
    return peers.counted(finished, r"queries:\s+(\d+)", r"(ignored errors|reconnects):\s+[1-9]")


def run(bench: Bench) -> None:
    with servers.running(bench, MARIADB) as server:
        execute(["mariadb", "--no-defaults", "-h", HOST, "-P", server.port, "-uroot", "-e", "create database sbtest"])
        execute(sysbench_command(server, "prepare"))
        # The statement of oltp_point_select, which sysbench prepares too.
        call = {"sql": "SELECT c FROM sbtest1 WHERE id=?", "params": [f"{{{{random.int 1 {ROWS}}}}}"]}
        target = server.target({"mysql": call, "expect": {"rows": 1}}, database="sbtest")
        peers.compare(bench, target, {"sysbench": partial(sysbench, bench, server)})
