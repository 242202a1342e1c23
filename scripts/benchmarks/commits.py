"""How often `kneepoint bisect` finds a planted slowdown among commits, one of which does not build."""

import random
import shutil
import sys
from pathlib import Path

from . import builds
from .common import Bench, report, toml
from .processes import Word, execute

COMMITS = 32
SLOWDOWN = 0.1
FOUND, INCONCLUSIVE = 1, 5


def git(folder: Path, *words: Word) -> str:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "commit.gpgsign=false"]
    return execute(["git", "-C", folder, *identity, *words]).output.strip()


def repository(bench: Bench, slow_from: int, broken: int, slower: int) -> tuple[Path, list[str]]:
    """Gives its plan and its commits, of which the first is the good end."""
    folder, ids = bench.directory(), []
    shutil.copy(builds.SUBJECTS / "work.py", folder)
    target = {"command": [sys.executable, "main.py", "{{port}}"], "operations": {"work": {"http": {"path": "/work"}}}}
    build = [sys.executable, "-m", "py_compile", "main.py"]
    (folder / "capacity.toml").write_text(f"build.run = {toml(build)}\ntargets.server = {toml(target)}\n", "utf-8")
    git(folder, "init", "--quiet")
    for number in range(COMMITS + 1):
        iterations = slower if number >= slow_from else builds.ITERATIONS["python"]
        source = f"import sys\nsys.argv.append('{iterations}')\nimport work\n"
        (folder / "main.py").write_text(source + ("(" if number == broken else ""), "utf-8")
        git(folder, "add", ".")
        git(folder, "commit", "--quiet", "--allow-empty", "--message", f"Change {number}")
        ids.append(git(folder, "rev-parse", "HEAD"))
    return folder / "capacity.toml", ids


def run(bench: Bench) -> None:
    slower = builds.slower_by(SLOWDOWN, "python", builds.share_of_arithmetic(bench, "python"))
    times, found = bench.options.bisections, 0
    with builds.competing_load():
        for seed in range(times):
            # Every bisection starts in the middle, so it meets the broken commit. Beside the cause, that would hide it.
            slow_from = random.Random(seed).choice([at for at in range(1, COMMITS + 1) if at not in (16, 17)])
            plan, ids = repository(bench, slow_from, COMMITS // 2, slower)
            command: list[Word] = [bench.binary, "bisect", plan, "--good", ids[0], "--budget", "5m", "--json"]
            finished = execute(command, exits=(0, FOUND, INCONCLUSIVE))
            answer = report(finished)
            found += (answer["culprit"] or {}).get("commit") == ids[slow_from]
            print(f"    change {slow_from}, {finished.wall_seconds:.0f} s: {answer['sentence']}", flush=True)
    bench.check("the right commit", f"{found} of {times}", "at least 9 in 10", 10 * found >= 9 * times)
