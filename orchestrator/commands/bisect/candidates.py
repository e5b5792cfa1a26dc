"""What `bisect` chooses among: a list that the user gave, or commits. Each gives a case's options."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import downloads
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import compare_sides
from orchestrator.commands.bisect import builds
from orchestrator.commands.bisect.repository import Repository
from orchestrator.measure import case_options, planning
from orchestrator.options import Options, declared, flag, validation

MAX_LISTED = 1000
ORDERING = ("aar", "binary")
"""Given several times, one of these makes the list."""
PER_CANDIDATE = (*ORDERING, "runtime_commit", "tokenizer", "weights", "library")


class Candidates(ABC):
    names: list[str]
    """In order, from the good one to the bad one."""
    asked: list[Options]
    """What the user asked for, before anything was built."""
    subjects: Mapping[str, str] = {}
    """For commits: the first line of each one's message, by its hash."""
    ends_built_in_s = 0.0

    @abstractmethod
    def options(self, place: int) -> Options:
        """This may build. It raises `PocketbenchError` if the candidate has nothing to measure."""

    @abstractmethod
    def narrowed(self, first: int, last: int) -> str:
        """How to ask for a search of this part alone."""

    def in_use(self) -> AbstractContextManager[None]:
        """`options` may be called during the block."""
        return nullcontext()

    def remarks(self, culprit: int) -> list[Problem]:
        return []

    def doubts(self) -> list[Problem]:
        """Why the ends may differ although they measured the same."""
        return []

    def short(self, place: int) -> str:
        return self.names[place][:10] if self.subjects else self.names[place]


class Listed(Candidates):
    def __init__(self, models: Sequence[str], settings: Mapping[str, Any]) -> None:
        lists = {name: validation.listed(name, settings[name]) for name in PER_CANDIDATE if name in settings}
        lists = {name: [compare_sides.parted(name, each) for each in found] for name, found in lists.items()}
        shared = {**settings, **{name: found[0] for name, found in lists.items() if found}}
        lists = {name: found for name, found in ({"model": list(models)} | lists).items() if len(found) > 1}
        ordering = next((name for name in ("model", *ORDERING) if name in lists), None)
        if ordering is None or not models:
            raise UsageError(
                "bad-option",
                "Give models from the good one to the bad one; or one model, with --aar or --binary for each "
                "build; or one model with --good and --bad.",
            )
        if (count := len(lists[ordering])) > MAX_LISTED:
            raise UsageError("bad-option", f"The list has {count} entries, over {MAX_LISTED}. Shorten it.")
        if uneven := [name for name, found in lists.items() if len(found) != count]:
            message = f"{flag(uneven[0])} takes one value, or one for each of the {count} in the list."
            if uneven[0] in compare_sides.SEPARATORS:
                message += " Put commas between the files of one entry."
            raise UsageError("bad-option", message)
        shared["model"] = models[0]
        self.asked = [single(shared | {name: lists[name][n] for name in lists}) for n in range(count)]
        self.names = [case_options.public(os.fspath(each)) for each in lists[ordering]]
        for options in self.asked:
            _check_files(options)

    def options(self, place: int) -> Options:
        return replace(self.asked[place], name=self.names[place])

    def narrowed(self, first: int, last: int) -> str:
        return f"the list from {self.names[first]} to {self.names[last]}"


class Commits(Candidates):
    def __init__(self, options: Options, good: str, bad: str, build: str | None, progress: Progress) -> None:
        self._repository, self._progress = Repository(), progress
        self._not_built = ", and --build did not write it" if build else ""
        """The end of a sentence that says that a file is missing."""
        self._line = self._repository.line(good, bad)
        self._builder = builds.Builder(self._repository, options, build, progress)
        self._expected: set[str] = set()
        """The arguments whose files come from the commits. The others are the user's own."""
        self.asked, self.names = [options], [commit.hash for commit in self._line]
        self.subjects = {commit.hash: commit.subject for commit in self._line}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._repository.in_use(self._progress):
            started = time.monotonic()
            for place in (len(self.names) - 1, 0) if self._builder.arguments else ():
                try:
                    self._expected |= self._builder.files(self.names[place]).keys()
                except PocketbenchError as error:
                    raise end_failure(self, place, error) from None
            self.ends_built_in_s = time.monotonic() - started
            ends = (self.names[0], self.names[-1])
            if not self._expected or (self._untracked() and self._builder.same_files(*ends)):
                for end in ends:
                    self._builder.forget(end)
                raise self._nothing_to_measure()
            yield

    def options(self, place: int) -> Options:
        files = self._builder.files(self.names[place])
        if missing := sorted(self._expected - files.keys()):
            self._builder.forget(self.names[place])
            raise PocketbenchError("file-missing", f"It has no {missing[0]}{self._not_built}.")
        options = builds.with_files(self.asked[0], {text: files[text] for text in self._expected})
        return replace(options, name=f"{options.name or Path(options.model).stem}@{self.short(place)}")

    def narrowed(self, first: int, last: int) -> str:
        return f"--good {self.short(first)} --bad {self.short(last)}"

    def remarks(self, culprit: int) -> list[Problem]:
        before = self.names[culprit - 1]
        others = [parent for parent in self._line[culprit].parents if parent != before]
        bases = {parent: self._repository.merge_base(before, parent) for parent in others}
        ranges = [
            f"--good {base[:10]} --bad {tip[:10]}" for tip, base in bases.items() if base and base != tip
        ]
        if not ranges:
            return []
        message = (
            f"{self.short(culprit)} is a merge, and the commits that it brought in were not searched. To "
            f"search them, run again with {' and with '.join(ranges)}"
        )
        return [Problem("culprit-is-merge", "warning", message)]

    def doubts(self) -> list[Problem]:
        if not (untracked := self._untracked()):
            return []
        message = (
            f"{self._absence(untracked)}, so your own copy served every commit. If it changes with the "
            "commits, give a --build that writes it."
        )
        return [Problem("file-not-bisected", "warning", message)]

    def _untracked(self) -> list[str]:
        """The arguments that lie in the user's checkout but come from no commit, as a built file does."""
        others = (text for text in self._builder.arguments if text not in self._expected)
        return [text for text in others if self._builder.is_in_checkout(text)]

    def _absence(self, arguments: Sequence[str]) -> str:
        paths = " or ".join(map(case_options.public, arguments)) or "a built-in model"
        return f"Neither end holds {paths}{self._not_built}"

    def _nothing_to_measure(self) -> UsageError:
        fact = self._absence([text for text in self._builder.arguments if text not in self._expected])
        return UsageError(
            "nothing-to-bisect",
            f"{fact}, so the two ends would measure the same. Name a model, an --aar or a --binary that is "
            "committed, or that --build writes.",
        )


def single(settings: Mapping[str, Any]) -> Options:
    """The options of one candidate."""
    for name, value in settings.items():
        if declared(Options)[name].default != () and len(validation.listed(name, value)) > 1:
            raise UsageError("bad-option", f"{flag(name)} applies to every candidate, so it takes one value.")
    return validation.single(settings)


def end_failure(candidates: Candidates, place: int, error: PocketbenchError) -> PocketbenchError:
    """The same error, saying which end it concerns. Without both ends there is nothing to search."""
    end = "bad" if place else "good"
    return type(error)(error.id, f"The {end} end, {candidates.short(place)}, cannot be measured. {error}")


def _check_files(options: Options) -> None:
    """A slip of the keyboard must not pass for a candidate that fails, half an hour into the search."""
    for name in ORDERING:
        if (path := getattr(options, name)) and not os.path.isfile(path):  # noqa: PTH113  Never raises.
            raise UsageError("file-missing", f"{flag(name)} {path} is not a file. Check the path.")
    if not planning.is_foreign(options) and not downloads.is_url(options.model):
        source = export.sources.parse(options.model)
        if source.exported and not source.member and not os.path.isfile(source.location):  # noqa: PTH113
            raise UsageError("file-missing", f"{options.model} is not a file. Check the path.")
