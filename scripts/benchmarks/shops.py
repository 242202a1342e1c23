"""One small shop in four stacks, and the plan that starts it with a fault."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .common import ROOT, Json, toml
from .processes import Unmeasured, execute

SOURCE = Path(__file__).parent / "subjects/shops"
STACKS = ("django", "sqlalchemy", "express", "jvm")
DATABASES = ("postgres", "mysql")
NODE_MODULES = ROOT / "target/shop-node/node_modules"
JARS = [
    f"/usr/share/java/{name}.jar"
    for name in ("HikariCP", "slf4j-api", "slf4j-nop", "postgresql", "mariadb-java-client")
]
SOUND = "sound"
DEVELOPMENT_ROWS = 40
MANY_ROWS = 1000
# So many that two buyers seldom want the same one.
PRODUCTS = 1000
QUICK_API_MS = 5
SLOW_API_MS = 120
RECEIPT_MS = 30
# As the shops set it for the fault `pool`.
SMALL_POOL = 2


@dataclass(frozen=True)
class Shop:
    stack: str
    database: str
    fault: str

    def __str__(self) -> str:
        return f"{self.stack} on {self.database}"


def build(folder: Path) -> Path:
    """Copies the shops to where they may leave files, and compiles the one that needs it."""
    if not NODE_MODULES.is_dir():
        raise Unmeasured(f"there is no {NODE_MODULES}; run scripts/setup.sh --bench")
    shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
    execute(["javac", "-cp", ":".join(JARS), folder / "jvm/Shop.java"])
    return folder


def dump(fault: str) -> str:
    ids = range(1, DEVELOPMENT_ROWS + 1)
    order_ids = range(1, MANY_ROWS + 1) if fault == "many_rows" else ids
    tables: dict[str, list[tuple[int | str, ...]]] = {
        "customers": [(n, f"Customer {n}") for n in ids],
        "orders": [(n, n % DEVELOPMENT_ROWS + 1, f"R-{n}", 100 * n) for n in order_ids],
        "products": [(n, 1_000_000) for n in range(1, PRODUCTS + 1)],
    }
    lines = [(SOURCE / "schema.sql").read_text(encoding="utf-8")]
    if fault != "missing_index":
        lines.append("create index orders_reference on orders (reference);")
    for table, rows in tables.items():
        lines.append(f"insert into {table} values {', '.join(map(str, rows))};")
    return "\n".join(lines) + "\n"


def target(shop: Shop, built: Path) -> Json:
    gunicorn = ["gunicorn", "--bind", "127.0.0.1:{{port}}"]
    commands = {
        "django": [*gunicorn, "--workers", "4", "--preload", "shop.wsgi"],
        "sqlalchemy": [*gunicorn, "--threads", "16", "shop:app"],
        "express": ["node", "shop.js", "{{port}}"],
        "jvm": ["java", "-Dsun.net.httpserver.nodelay=true", "-cp", ":".join([".", *JARS]), "Shop", "{{port}}"],
    }
    env = {
        "FAULT": shop.fault,
        "DATABASE_URL": "{{url.db}}",
        "RATES_URL": "{{url.rates}}",
        "RECEIPT_MS": str(RECEIPT_MS),
    }
    if shop.stack == "express":
        env["NODE_PATH"] = str(NODE_MODULES)
    if shop.stack == "jvm":
        driver = "postgresql" if shop.database == "postgres" else "mariadb"
        env["JDBC_URL"] = "jdbc:" + driver + "://{{host.db}}:{{port.db}}/{{database.db}}"
        env |= {"JDBC_USER": "{{user.db}}", "JDBC_PASSWORD": "{{password.db}}"}
    api_ms = SLOW_API_MS if shop.fault in ("pool", "lock", "slow_call") else QUICK_API_MS
    any_row = "{{random.int 1 " + str(DEVELOPMENT_ROWS) + "}}"
    product = "1" if shop.fault == "lock" else "{{random.int 1 " + str(PRODUCTS) + "}}"
    return {
        "command": commands[shop.stack],
        "cwd": str(built / shop.stack),
        "env": env,
        "services": {
            "db": {"use": shop.database, "load": "dev.sql"},
            "rates": {"use": "stand-in", "latency": f"{api_ms}ms", "routes": {"GET /rates": {"json": {"eur": 1.08}}}},
        },
        "operations": {
            "orders": {"http": {"path": "/orders"}},
            "order": {"http": {"path": f"/orders/R-{any_row}"}},
            "checkout": {"http": {"method": "POST", "path": f"/checkout/{product}"}, "writes": True},
        },
        "workloads": {"mixed": {"orders": 2, "order": 2, "checkout": 1}},
    }


def write_plan(shop: Shop, built: Path, folder: Path) -> Path:
    (folder / "dev.sql").write_text(dump(shop.fault), encoding="utf-8")
    plan = folder / "plan.toml"
    plan.write_text(f"targets.shop = {toml(target(shop, built))}\n", encoding="utf-8")
    return plan
