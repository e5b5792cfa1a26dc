"""What a case's runner would refuse, found before any export, build or push."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from orchestrator import runners
from orchestrator.base.errors import PocketbenchError, UnsupportedError
from orchestrator.export import calibration, originals, passages, preview, schemes
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Group
from orchestrator.options import OUR_RUNNERS, ExportOptions, Options, only, quality
from orchestrator.runners import llm_work, tensor_work
from orchestrator.runners.llm_request import LlmRequest
from orchestrator.runners.media import files as media_files

T = TypeVar("T")


class Foresight:
    """It reads each model once, however many cases the model has."""

    def __init__(self) -> None:
        self._found: dict[object, Any] = {}

    def check(self, options: Options, planned: Planned) -> None:
        """Raise if the options are of the other kind of model, or ask an LLM for what it cannot do."""
        if options.runner not in OUR_RUNNERS:
            if options.chat:
                raise UnsupportedError(
                    "option-unsupported",
                    f"--runner {options.runner} cannot honour --chat, since its program may add a BOS token "
                    "or a template of its own. Leave it out, or use --runner app.",
                )
            runners.kind(options.runner).check_options(options)
        elif planned.action == "download":  # Until then, it is not known which kind of model it is.
            llm_work.check_media_options(options)
            media_files.given(options)
        else:
            (llm_work if planned.llm else tensor_work).check_options(options)
            llm = None
            if planned.llm:
                model = only(ExportOptions, replace(options, name=None))
                llm = self._once(preview.before_export, model)
                template = self._once(preview.required_template, model) if options.chat else None
                if llm:
                    LlmRequest(options, llm, template)
            if quality.wanted(options, planned.llm):
                originals.check(options, planned.llm, llm)
                if not planned.llm:
                    calibration.check_apart(options.calibration, options.quality_inputs)
                elif options.calibration or schemes.reads_text(planned.quantization or ""):
                    text = options.calibration or calibration.DEFAULT_TEXT
                    calibration.check_texts_apart(text, passages.scored(options))

    def _once(self, find: Callable[[ExportOptions], T], model: ExportOptions) -> T:
        if (find, model) not in self._found:
            try:
                self._found[find, model] = find(model)
            except PocketbenchError as error:
                self._found[find, model] = error
        found: T | PocketbenchError = self._found[find, model]
        if isinstance(found, PocketbenchError):
            raise found.with_traceback(None)
        return found


def rehearse(groups: Iterable[Group], exported: Iterable[object]) -> None:
    """For --dry-run: make the runner of each case that needs no export or download, as the run would first.

    `exported` holds the cases whose model is a program. Any other case gives its runner a file as it is.
    """
    programs, refusals = set(exported), dict[object, PocketbenchError | None]()
    for group in groups:
        for case in group.pending:
            options, device = case.options, group.devices[0]
            key = (replace(options, name=None, threads=options.threads and 1, trace=None), device)
            if key not in refusals:
                try:
                    model = preview.model_at_hand(options) if case in programs else None
                    if model or case not in programs:
                        runners.kind(options.runner)(options, device, model)
                    refusals[key] = None
                except PocketbenchError as error:
                    refusals[key] = error
            if refusal := refusals[key]:
                case.end(refusal)
