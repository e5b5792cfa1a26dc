"""All that `bisect` asks of git: the line of commits, and a worktree of its own to check them out in."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import interrupts, programs, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.export.worktree import Worktree

MAX_COMMITS = 100_000
GIT_TIMEOUT_S = 120
REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
"""Git sets these for a hook or an alias. They would turn a command in our worktree on the user's checkout."""


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...] = ()
    subject: str = ""


class Repository:
    """The repository of the working folder."""

    def __init__(self) -> None:
        if not shutil.which("git") or not (top := _ask("rev-parse", "--show-toplevel")):
            raise UsageError(
                "bad-revision",
                "--good and --bad need git, and this folder must be in a git checkout. Go to the repository, "
                "or give a list of files.",
            )
        self.top = Path(top).resolve()
        name = hashlib.sha256(os.fsencode(self.top)).hexdigest()[:32]
        # Always the same path, so that a compiler's cache knows the files again.
        place = (storage.cache() / "bisect").resolve() / f"{name}.worktree"
        self.worktree = Worktree(place, self.top, place / Path.cwd().resolve().relative_to(self.top))
        self._lock = storage.cache() / "locks" / f"bisect-{name}.lock"
        self._added = False

    def line(self, good: str, bad: str) -> list[Commit]:
        """From good to bad, each the parent of the next. At a merge it takes the first parent that it can."""
        first, last = self._resolve("--good", good), self._resolve("--bad", bad)
        if first == last:
            raise UsageError("bad-revision", f"--good and --bad are both {first[:10]}. Give two commits.")
        between = _commits("--ancestry-path", f"--max-count={MAX_COMMITS + 1}", f"{first}..{last}")
        if len(between) > MAX_COMMITS:
            raise UsageError(
                "bad-revision", f"The range has over {MAX_COMMITS:,} commits. Give a later --good."
            )
        if not between:
            raise UsageError(
                "bad-revision", f"{good} is not an ancestor of {bad}. {self._advice(first, last)}"
            )
        known = between | _commits("--max-count=1", first)
        line = [known[last]]
        while line[-1].hash != first:
            line.append(next(known[parent] for parent in line[-1].parents if parent in known))
        return line[::-1]

    def merge_base(self, one: str, other: str) -> str | None:
        return _ask("merge-base", one, other)

    @contextmanager
    def in_use(self, progress: Progress) -> Iterator[None]:
        """Commits may be checked out during the block. The worktree is gone after it, however it ends."""
        with ExitStack() as stack:
            with progress.task("Waiting for another bisect of this repository"):
                stack.enter_context(storage.locked(self._lock))
            stack.callback(self._remove_worktree)
            self._remove_worktree()  # A search that was killed has left one.
            yield

    def check_out(self, commit: str) -> None:
        """Make the worktree hold this commit, and nothing that an earlier build left."""
        top = self.worktree.top
        if not (self._added and (top / ".git").is_file()):
            self._remove_worktree()
            storage.make_folder(top.parent)
            self._change(
                self.top, "worktree", "add", "--force", "--detach", "--no-checkout", str(top), commit
            )
            self._added = True
        self._change(top, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", commit)
        self._change(top, "clean", "-ffdxq")
        if (top / ".gitmodules").is_file():
            # With --init, git would write each submodule's URL to the configuration that the user shares.
            self._change(top, "-c", "submodule.active=.", "submodule", "update", "--force", "--recursive")
            self._change(top, "submodule", "foreach", "--recursive", "git clean -ffdxq")
        self.worktree.folder.mkdir(parents=True, exist_ok=True)

    def environment(self) -> dict[str, str]:
        """For a program in the worktree, in which git can find no repository further up."""
        inherited = {name: value for name, value in os.environ.items() if name not in REDIRECTING}
        return inherited | {"GIT_CEILING_DIRECTORIES": str(self.worktree.top.parent)}

    def _change(self, folder: Path, *arguments: str) -> None:
        # The user's hooks are for the user's checkout. Git LFS needs none: it works through a filter.
        argv = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
        ended = programs.run(argv, folder=folder, environment=self.environment())
        if ended.exit_code:
            said = " ".join(ended.output.split())[-400:].rstrip(".")
            raise PocketbenchError("checkout-failed", f"Git could not check it out: {said}.")

    def _remove_worktree(self) -> None:
        # `git worktree prune` would also forget the user's own worktrees, if their disk is not mounted.
        shutil.rmtree(self.worktree.top, ignore_errors=True)
        with interrupts.shielded(), suppress(PocketbenchError):  # Git knows of no such worktree.
            self._change(self.top, "worktree", "remove", "--force", "--force", str(self.worktree.top))
        self._added = False

    def _resolve(self, flag: str, name: str) -> str:
        # In two steps, since a name such as `:/text` would take a suffix for more of its text.
        found = None if "\0" in name else _ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        if found and found.isalnum() and (commit := _ask("rev-parse", "--verify", f"{found}^{{commit}}")):
            return commit
        advice = self._if_shallow() or "Check it, or run `git fetch`."
        raise UsageError("bad-revision", f"{flag} {name[:200]} names no commit of this repository. {advice}")

    def _advice(self, good: str, bad: str) -> str:
        if (base := self.merge_base(good, bad)) == bad:
            return "--good is the older commit, so swap them."
        if base:
            return f"Try the commit at which they part: --good {base[:10]}"
        return self._if_shallow() or "Give two commits of one history."

    def _if_shallow(self) -> str | None:
        shallow = _ask("rev-parse", "--is-shallow-repository") == "true"
        return "This clone is shallow: run `git fetch --unshallow`." if shallow else None


def _commits(*selection: str) -> dict[str, Commit]:
    text = _ask("rev-list", "--format=%P%x00%s", *selection, "--") or ""
    lines, found = text.split("\n"), {}
    for header, line in zip(lines[::2], lines[1::2], strict=False):
        name, (parents, _, subject) = header.removeprefix("commit "), line.partition("\0")
        found[name] = Commit(name, tuple(parents.split()), subject)
    return found


def _ask(*arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=GIT_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").removesuffix("\n")
