"""Prints a Django project's settings as its manage.py loads them. It sets up no app, so it connects to nothing."""

import json
import os
import runpy
import sys
from collections.abc import Iterator, Mapping

from django.conf import settings
from django.core import management

# Each of these takes precedence over HOST and PORT, or can.
OTHER_ADDRESSES = {"service", "host", "hostaddr", "port", "unix_socket", "read_default_file"}


def databases() -> Iterator[tuple[str, str, bool]]:
    for alias, database in settings.DATABASES.items():
        name, engine = f"The setting DATABASES[{alias!r}]", database.get("ENGINE", "dummy")
        if "lite" in engine:
            yield name, f"sqlite:{database['NAME']}", True
        elif OTHER_ADDRESSES & set(database.get("OPTIONS", {})):
            yield f"{name}['OPTIONS']", "", True
        elif "dummy" not in engine:
            yield name, f"{database.get('HOST')}:{database.get('PORT')}", True


def values(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str, bool]]:
    if isinstance(value, (str, int)):
        yield f"The setting {name}", str(value), False
    elif isinstance(value, Mapping) and depth < 6:
        for key, member in value.items():
            yield from values(f"{name}[{key!r}]", member, depth + 1)
    elif isinstance(value, (list, tuple)) and depth < 6:
        for item in value:
            yield from values(name, item, depth + 1)


def report(*_: object) -> None:
    found = list(databases())
    for name in dir(settings):
        if name.isupper() and name != "DATABASES":
            found += values(name, getattr(settings, name, None))
    print("\n" + json.dumps(found), flush=True)
    os._exit(0)


management.ManagementUtility.execute = report
sys.argv = [sys.argv[1], "help"]
sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
runpy.run_path(sys.argv[0], run_name="__main__")
