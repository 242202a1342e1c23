"""How long a newcomer waits for the first release build, beside an earlier release's."""

from functools import partial

from .common import ROOT, Bench, alternate, ratio
from .processes import Finished, execute

EARLIER = "ab2d473"
TARGET = 0.5


def build(bench: Bench, commit: str) -> Finished:
    """From nothing but the downloaded crates."""
    folder = bench.directory()
    execute(["git", "-C", ROOT, "archive", "--output", folder / "source.tar", commit])
    execute(["tar", "--extract", "--file", folder / "source.tar", "--directory", folder])
    manifest = folder / "Cargo.toml"
    execute(["cargo", "fetch", "--locked", "--manifest-path", manifest])
    return execute(
        ["cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--target-dir", folder / "target"]
    )


def run(bench: Bench) -> None:
    builds = alternate({commit: partial(build, bench, commit) for commit in ("HEAD", EARLIER)}, bench.options.rounds)
    for commit, rounds in builds.items():
        times = (f"{each.wall_seconds:.0f} s ({each.cpu_seconds:.0f} s of CPU)" for each in rounds)
        bench.show(f"the build of {commit}", ", ".join(times))
    share, text = ratio(*([each.wall_seconds for each in rounds] for rounds in builds.values()))
    bench.check(f"HEAD over {EARLIER}", text, f"at most {TARGET}", share <= TARGET)
