"""Gives each case whose quality is wanted the answers of its original, before anything is measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.export import originals
from orchestrator.export.model import Model, Planned
from orchestrator.measure.cases import Case
from orchestrator.options import OUR_RUNNERS, Options, QualityOptions, only, quality


class References:
    """It runs each original once, however many cases share it. The cache cannot know a FILE.py's model."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._found: dict[object, Path | PocketbenchError] = {}

    def before_exports(self, exports: Mapping[Case, Planned]) -> None:
        """Only the loaded model shows whether a tensor model's inputs fit, and that must cost no export."""
        for case, planned in exports.items():
            if case.pending and planned.action == "export" and not planned.llm and _wants(case.options):
                try:
                    self._answers(case.options, None)
                except PocketbenchError as error:
                    case.end(error)

    def given_to(self, options: Options, model: Model | None) -> Model | None:
        return replace(model, answers=self._answers(options, model)) if model and _wants(options) else model

    def _answers(self, options: Options, model: Model | None) -> Path:
        llm = model and model.program.llm and (model.tokenizer, model.program.llm.max_context_len)
        key = (options.model, options.method, options.input_dims, only(QualityOptions, options), llm)
        if key not in self._found:
            try:
                self._found[key] = originals.obtain(options, model, self._progress)
            except PocketbenchError as error:
                self._found[key] = error
        if isinstance(found := self._found[key], PocketbenchError):
            raise found.with_traceback(None)
        return found


def _wants(options: Options) -> bool:
    return options.runner in OUR_RUNNERS and quality.wanted(options)
