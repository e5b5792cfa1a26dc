"""The candidates that the search has asked for so far: their builds, their cases and their failures."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from orchestrator import export
from orchestrator.base import digests, downloads
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.commands.bisect import builds
from orchestrator.commands.bisect.candidates import Candidates
from orchestrator.measure import planning
from orchestrator.measure.cases import Case, Group
from orchestrator.options import Options
from orchestrator.results import arguments
from orchestrator.results.record import CaseRecord

PLACE = "bisect_place"
"""The key in a case's settings for its candidate's place in the list."""


class Roster:
    """A build is known by the place of the first candidate that gave its bytes. It has one case at most."""

    def __init__(self, candidates: Candidates, progress: Progress) -> None:
        self.candidates, self._progress = candidates, progress
        self.options: dict[int, Options] = {}
        self.cases: dict[int, Case] = {}
        self.model_bytes: dict[int, int] = {}
        self.failures: dict[int, PocketbenchError] = {}
        """By place, why a candidate has no build."""
        self._building_s = 0.0
        self._builds: dict[int, int] = {}
        self._by_content: dict[object, int] = {}

    def obtain(self, place: int) -> int | None:
        """The candidate's build, or None if it has none."""
        if not self.has_tried(place):
            started = time.monotonic()
            try:
                options = self.candidates.options(place)
                model_files, content = self._read(options)
            except PocketbenchError as error:
                if error.id == "host-disk-full":  # It is no fault of this candidate, and would hit them all.
                    raise
                self.failures[place] = error
            else:
                self._builds[place] = self._by_content.setdefault(content, place)
                self.options[place] = options
                self.model_bytes[place] = sum(file.stat().st_size for file in model_files)
            self._building_s += time.monotonic() - started
        return self._builds.get(place)

    @property
    def mean_build_s(self) -> float:
        tried = len(self._builds) + len(self.failures)
        return (self.candidates.ends_built_in_s + self._building_s) / max(1, tried)

    def has_tried(self, place: int) -> bool:
        return place in self._builds or place in self.failures

    def case(self, build: int, group: Group) -> Case:
        if build not in self.cases:
            self.enrol(build, planning.further_side(group, self.options[build], self._progress))
        return self.cases[build]

    def enrol(self, build: int, case: Case) -> None:
        case.record.request = f"{build:08}"
        case.record.settings[PLACE] = build
        self.cases[build] = case

    def rejoin(self, group: Group) -> Callable[[CaseRecord], Case | None]:
        def rejoin(record: CaseRecord) -> Case | None:
            place = record.settings.get(PLACE, -1)
            known = 0 <= place < len(self.candidates.names)
            if known and self.obtain(place) == place:
                return self.case(place, group)
            return None

        return rejoin

    def error(self, place: int) -> PocketbenchError | None:
        """Why the candidate could not be built or run."""
        case = self.cases.get(self._builds.get(place, -1))
        return self.failures.get(place) or (case.error if case else None)

    def _read(self, options: Options) -> tuple[list[Path], object]:
        """The model's files, and what stands for all the bytes that would run."""
        files = {
            name: [file for text in arguments.listed(options, name) for file in self._files(text)]
            for name in builds.OF_A_COMMIT
            if name != "model"
        }
        if planning.is_foreign(options):
            model_files = [*self._files(options.model), *files["weights"]]
        else:
            model = export.obtain(options, self._progress)
            model_files = list(model.files)
            files["tokenizer"] = [model.tokenizer] if model.tokenizer else files["tokenizer"]
        return model_files, tuple(tuple(map(digests.digest, each)) for each in (model_files, *files.values()))

    def _files(self, location: str) -> list[Path]:
        return builds.files_in(downloads.local_path(location, self._progress))
