"""`why` on shops in four stacks and on two databases, each with one planted cause or none."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import median

from . import shops
from .common import Bench, Json, report
from .processes import Word, execute
from .shops import RECEIPT_MS, SLOW_API_MS, SMALL_POOL, SOUND, Shop

TOLERANCE = 0.15
SHORT: list[Word] = ["--budget", "8s", "--warmup-secs", 1]
# No more than Django has workers, so that every client reaches the lock.
CLIENTS = 4
# More than any of the pools has connections.
SOUND_CLIENTS = 16
API = ("statement", "rates")


@dataclass(frozen=True)
class Plant:
    operation: str
    # The short runs take turns between these. The run with no flags has the first, in which the fault sets the limit.
    places: tuple[str, ...]
    # A pattern for the cause's statement without its quotes, or for its sentence if it is of no one statement.
    names: str
    # Milliseconds by the kind and the service of a part.
    parts: dict[tuple[str, str | None], float] = field(default_factory=dict)


PLANTS = {
    "repeated_call": Plant("orders", ("django postgres", "express mysql"), r"FROM customers .*id = \?"),
    "missing_index": Plant("order", ("sqlalchemy postgres", "django mysql"), r"FROM orders .*reference = \?"),
    "many_rows": Plant("orders", ("sqlalchemy mysql", "express postgres"), r"FROM orders .*ORDER BY"),
    "pool": Plant(
        "checkout",
        ("jvm postgres", "sqlalchemy mysql", "express postgres"),
        rf"pool to db .* {SMALL_POOL} connections .*GET /rates",
        {API: SLOW_API_MS, ("pool_wait", "db"): (CLIENTS / SMALL_POOL - 1) * SLOW_API_MS},
    ),
    "lock": Plant(
        "checkout",
        ("jvm mysql", "django postgres"),
        r"FROM products .*FOR UPDATE|^update products",
        {API: SLOW_API_MS, ("lock_wait", "db"): (CLIENTS - 1) * SLOW_API_MS},
    ),
    "new_connections": Plant("order", ("django postgres", "sqlalchemy mysql"), r"new connection to db"),
    "slow_call": Plant("checkout", ("django mysql", "jvm postgres"), r"^GET /rates$", {API: SLOW_API_MS}),
    "cpu": Plant("order", ("express mysql", "django postgres"), r"own code", {("own_code", None): RECEIPT_MS}),
}
NAMES = (*PLANTS, SOUND)


def is_planted_one_first(shop: Shop, diagnosis: Json) -> bool:
    if not diagnosis["causes"]:
        return False
    first, plant = diagnosis["causes"][0], PLANTS[shop.fault]
    text = re.sub('["`]', "", first["statement"] or first["sentence"])
    # Any operation opens a connection.
    is_of_operation = first["operation"] == plant.operation or shop.fault == "new_connections"
    return first["kind"] == shop.fault and is_of_operation and re.search(plant.names, text) is not None


def is_right(shop: Shop, diagnosis: Json) -> bool:
    if not diagnosis["load"] or diagnosis["load"]["errors"]:
        return False
    if shop.fault == SOUND:
        return all(cause["kind"] in ("cpu", "slow_call") for cause in diagnosis["causes"])
    return is_planted_one_first(shop, diagnosis)


def check_answers(bench: Bench, label: str, runs: list[tuple[Shop, Json]], share: float) -> None:
    wrong = [(shop, diagnosis) for shop, diagnosis in runs if not is_right(shop, diagnosis)]
    right = len(runs) - len(wrong)
    bench.check(label, f"{right} of {len(runs)}", f"{share:.0%} of the runs", right >= share * len(runs))
    for shop, diagnosis in wrong:
        kinds = [cause["kind"] for cause in diagnosis["causes"]]
        print(f"      {shop} gave {kinds}: {diagnosis['sentence']}", flush=True)


def part_ms(diagnosis: Json, kind: str, service: str | None) -> float:
    parts = [part for operation in diagnosis["operations"] for part in operation["time"]]
    return float(sum(part["ms"] for part in parts if (part["kind"], part["service"]) == (kind, service)))


def check_parts(bench: Bench, fault: str, runs: list[tuple[Shop, Json]]) -> None:
    for (kind, service), planted in PLANTS[fault].parts.items():
        for shop in dict.fromkeys(shop for shop, _ in runs):
            times = [part_ms(diagnosis, kind, service) for of, diagnosis in runs if of == shop]
            figure = f"{median(times):.1f} ms ({min(times):.1f} to {max(times):.1f})"
            is_near = abs(median(times) / planted - 1) <= TOLERANCE
            bench.check(f"{fault}: {kind}, {shop}", figure, f"within {TOLERANCE:.0%} of {planted:g} ms", is_near)


def run(bench: Bench) -> None:
    built = shops.build(bench.directory())
    faults, count = bench.options.cause or NAMES, bench.options.diagnoses

    def diagnose(shop: Shop, *flags: Word) -> tuple[Shop, Json]:
        plan = shops.write_plan(shop, built, bench.directory())
        return shop, report(execute([bench.binary, "why", plan, *flags, "--json"]))

    def planted(fault: str, turn: int) -> Shop:
        places = PLANTS[fault].places
        stack, database = places[turn % len(places)].split()
        return Shop(stack, database, fault)

    pool = ThreadPoolExecutor(bench.options.at_once)
    try:
        # The long runs go first, so that short ones fill the end.
        unflagged = [pool.submit(diagnose, planted(fault, 0)) for fault in faults if fault != SOUND]
        short = {}
        for fault in faults:
            if fault == SOUND:
                sound = [Shop(stack, database, SOUND) for stack in shops.STACKS for database in shops.DATABASES]
                short[fault] = [pool.submit(diagnose, shop, "--clients", SOUND_CLIENTS, *SHORT) for shop in sound]
            else:
                flags: list[Word] = ["--workloads", PLANTS[fault].operation, "--clients", CLIENTS, *SHORT]
                short[fault] = [pool.submit(diagnose, planted(fault, turn), *flags) for turn in range(count)]

        for future in unflagged:
            shop, diagnosis = future.result()
            check_answers(bench, f"{shop.fault}: first in a mix, with no flags", [(shop, diagnosis)], 1)
        for fault, futures in short.items():
            runs = [future.result() for future in futures]
            if fault == SOUND:
                check_answers(bench, "sound: no cause but cpu or slow_call", runs, 1)
            else:
                check_answers(bench, f"{fault}: first, with its statement", runs, 0.9)
                check_parts(bench, fault, runs)
    finally:
        pool.shutdown(cancel_futures=True)
