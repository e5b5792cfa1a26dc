"""Gives the LLMs of a comparison equal token counts, which only the device can tell for a .pte's prompt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator import runners
from orchestrator.measure.cases import Case
from orchestrator.options import OUR_RUNNERS
from orchestrator.results import labels
from orchestrator.results.rows import case_key


def to_prepare(cases: Sequence[Case]) -> Iterator[Case]:
    """The caller prepares each case before it asks for the next. A case comes again if its counts changed.

    Our own runners come first, since they count a real prompt. Other programs just take a number.
    """
    ours = [case for case in cases if case.options.runner in OUR_RUNNERS]
    yield from ours
    counts = _counts(ours)
    for case in (case for case in ours if case.pending and _counts([case])):
        options = case.options
        changes = {name: count for name, count in counts.items() if case.record.settings.get(name) != count}
        if options.prompt or options.prompt_file or options.prompt_tokens:
            changes.pop("prompt_tokens", None)  # The user chose the prompt, so it stays.
        if options.image or options.audio:
            changes.pop("prompt_tokens", None)  # How many tokens it makes is part of the model.
        if changes:
            _change(case, changes)
            yield case
    for case in (case for case in cases if case.pending and case not in ours):
        if changes := {name: count for name, count in counts.items() if _takes(case, name)}:
            _change(case, changes)
        yield case
        counts = counts or _counts([case])


def _counts(prepared: Sequence[Case]) -> dict[str, int]:
    """The first LLM's prompt, and the fewest new tokens, which a short context may have lowered."""
    llms = [case.record.settings for case in prepared if case.pending]
    llms = [settings for settings in llms if settings.get("max_new_tokens")]
    if not llms:
        return {}
    counts = {
        "prompt_tokens": llms[0].get("prompt_tokens"),
        "max_new_tokens": min(settings["max_new_tokens"] for settings in llms),
    }
    return {name: count for name, count in counts.items() if count}


def _takes(case: Case, name: str) -> bool:
    if case.options.runner == "binary":  # It was refused unless both the flag and its placeholder were given.
        return getattr(case.options, name) is not None
    return name in runners.kind(case.options.runner).takes


def _change(case: Case, counts: dict[str, int]) -> None:
    """The counts join the series, as they would if the user had given them."""
    case.options = replace(case.options, **counts)  # type: ignore[arg-type]
    record = case.record
    work = labels.work(labels.of_case(record.key)) | counts  # Some parts of the key come from the file.
    record.key = case_key(
        record.model, record.backend, record.quantization, record.device, record.runner, work
    )
