"""Two small applications as git repositories, and pull requests for them."""

import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from .commits import git
from .processes import Unmeasured, execute
from .shops import NODE_MODULES

SOURCE = Path(__file__).parent / "subjects/pull_requests"
STACKS = ("django", "express")


@dataclass(frozen=True)
class PullRequest:
    stack: str
    name: str
    subject: str
    edits: list[list[str]]
    # None for a harmless one.
    cause: str | None = None
    names: str = ""
    counted: bool = False

    def __str__(self) -> str:
        return f"{self.stack}/{self.name}"


def pull_requests(stack: str) -> list[PullRequest]:
    tables = tomllib.loads((SOURCE / f"{stack}.toml").read_text(encoding="utf-8"))
    return [PullRequest(stack, name, **table) for name, table in tables.items()]


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def commit(folder: Path, subject: str) -> str:
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")


def make_migrations(folder: Path) -> None:
    execute(["env", "--unset=DATABASE_URL", "/usr/bin/python3", "manage.py", "makemigrations", "--noinput"], cwd=folder)


def create(stack: str, folder: Path) -> Path:
    """A repository whose `main` has the application. In its source, `=== PATH` starts a file."""
    if stack == "express" and not NODE_MODULES.is_dir():
        raise Unmeasured(f"there is no {NODE_MODULES}; run scripts/setup.sh --bench")
    text = (SOURCE / f"{stack}.txt").read_text(encoding="utf-8").replace("@NODE_MODULES@", str(NODE_MODULES.resolve()))
    parts = re.split(r"^=== (\S+)\n", text, flags=re.MULTILINE)
    for name, content in zip(parts[1::2], parts[2::2], strict=True):
        write(folder / name, content)
    if stack == "django":
        make_migrations(folder)
    git(folder, "init", "--quiet", "--initial-branch=main")
    commit(folder, "Start the application")
    return folder


def apply(change: PullRequest, folder: Path) -> str:
    """Commits it, with the migration that Django writes for it."""
    for name, old, new in change.edits:
        text = (folder / name).read_text(encoding="utf-8") if old else ""
        if text.count(old) != 1:
            raise Unmeasured(f"{change} does not apply: {name} does not have `{old}` exactly once")
        write(folder / name, text.replace(old, new))
    if any(name.endswith("models.py") for name, _, _ in change.edits):
        make_migrations(folder)
    return commit(folder, change.subject)


def branch(change: PullRequest, main: Path, folder: Path) -> Path:
    """A copy of the repository, with the pull request checked out."""
    shutil.copytree(main, folder, dirs_exist_ok=True)
    git(folder, "switch", "--quiet", "--create", change.name)
    apply(change, folder)
    return folder
