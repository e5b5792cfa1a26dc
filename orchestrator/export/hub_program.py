"""hf:OWNER/NAME/PATH.pte: a ready program on Hugging Face, with the files that belong to it. No torch."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self

from orchestrator.base.errors import UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import hub, load, methods, pte, tokenizer
from orchestrator.export.model import Model
from orchestrator.export.recipes import ModelSource
from orchestrator.options import ExportOptions


@dataclass(frozen=True)
class HubProgram(ModelSource):
    path: str = field(kw_only=True)
    """In the repository."""

    exported = True

    def size(self) -> int:
        return hub.metadata(self, self.path).size

    def has_tokenizer(self) -> bool:
        """Before the download, this is the only sign that the program is an LLM."""
        return self._pinned()._tokenizer() is not None

    def cached(self) -> Path | None:
        """The file that the revision names now, unless it has yet to be downloaded."""
        return hub.known_file(self._pinned(), self.path)

    def download(self, options: ExportOptions, progress: Progress) -> Path:
        # By the revision as it was given, so that the cache can find it again with no network.
        if not (path := self.cached()) or path != hub.known_file(self, self.path):
            with progress.task(f"Downloading {self.location}/{self.path} ({self.size() / 1e6:,.1f} MB)"):
                path = hub.required(self, self.path)
        if not options.weights and pte.read(path).external_keys:
            with progress.task(f"Downloading the weights of {self.name}"):
                hub.first(self._pinned(), [self._beside("ptd")])
        return path

    def model(self, path: Path, options: ExportOptions, given_tokenizer: Path | None) -> Model:
        """The downloaded program, with what the repository has for the options that were not given."""
        commit = path.parents[self.path.count("/")].name
        pinned, program = replace(self, member=commit), methods.as_called(path, pte.read(path), options)
        listed = program.export_info.companions if program.export_info else {}
        endings = (ending for ending in (load.INPUTS, load.OUTPUTS, *tokenizer.NAMES) if ending in listed)
        own = [ending for ending in endings if hub.optional(pinned, self._beside(ending))]
        if program.llm and not options.tokenizer and not set(own) & set(tokenizer.NAMES):
            given_tokenizer = pinned._tokenizer()
            if not (given_tokenizer or methods.left_to_a_binary(options)):
                raise UsageError(
                    "tokenizer-missing",
                    f"{self.name} is an LLM, and its repository has no tokenizer in the program's folder or "
                    "above it. Download that of the original model, and add --tokenizer PATH.",
                )
        if program.external_keys and not options.weights:
            weights = hub.known_file(pinned, self._beside("ptd"))
            options = replace(options, weights=(weights,) if weights else ())
        model = load.load(path, options.name or self.name, options, given_tokenizer)
        origin = {"program": f"{self.location}/{self.path}", "program_revision": pinned.member}
        return replace(model, provenance=model.provenance | origin)

    def _pinned(self) -> Self:
        return replace(self, member=hub.metadata(self, self.path).commit)

    def _beside(self, ending: str) -> str:
        return f"{self.path.removesuffix('.pte')}.{ending}"

    def _tokenizer(self) -> Path | None:
        """The nearest one: in the program's folder, or else in a folder above it."""
        names = (
            str(folder / name) for folder in PurePosixPath(self.path).parents for name in tokenizer.NAMES
        )
        own = (self._beside(name) for name in tokenizer.NAMES)
        return hub.best_tokenizer(self, (*own, *names))
