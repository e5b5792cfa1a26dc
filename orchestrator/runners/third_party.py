"""What the runners of other people's programs share: refusing options, and reading what they print."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from orchestrator.base import metrics
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.export.model import Model
from orchestrator.formats import files
from orchestrator.formats.collector import CENTRAL
from orchestrator.options import ConditionOptions, Options, declared, flag, given
from orchestrator.results.rows import Results, Row
from orchestrator.runners import prompts

EVERY_RUNNER = frozenset({
    "model", "name", "device", "runner", "rounds", "precision", "max_time", "baseline", "baseline_name",
    "require", "device_label", *declared(ConditionOptions),
})  # fmt: skip
"""The scheduler honours these options, whatever the runner."""
OF_THE_EXPORT = frozenset({"backend", "quant", "context_length", "compute_units"})

MAX_PROMPT_BYTES = 32_000
"""It travels as one argument of a command line."""


def refuse_others(
    options: Options, honoured: Collection[str], advice: Mapping[str, str] | None = None
) -> None:
    """Options are allowed by name, so one that is added later is refused until a runner takes it up."""
    allowed = {*EVERY_RUNNER, *honoured}
    if refused := [name for name in given(options) if name not in allowed]:
        remedy = next((advice[name] for name in refused if advice and name in advice), None)
        raise UnsupportedError(
            "option-unsupported",
            f"--runner {options.runner} cannot honour {', '.join(map(flag, refused))}. "
            + (remedy or f"Leave {'them' if refused[1:] else 'it'} out, or use --runner app."),
        )


def prompt(options: Options, model: Model | None) -> str:
    text = prompts.given(options) or (model and model.default_prompt) or prompts.DEFAULT
    if len(text.encode(errors="replace")) > MAX_PROMPT_BYTES or "\0" in text:
        raise UsageError(
            "bad-prompt",
            f"--runner {options.runner} passes the prompt as an argument, which holds {MAX_PROMPT_BYTES:,} "
            "bytes of text. Shorten it, or use --runner app.",
        )
    return text


def measured(results: Results, program: str) -> list[Row]:
    """The rows of one round's output. Raises if it reports a failure, or holds unlike tests."""
    for problem in results.problems:
        if problem.severity == "error":
            raise DeviceError(
                "output-unreadable" if problem.id in files.UNREADABLE else problem.id, problem.message
            )
    rows = [row for row in results.rows if row.statistic in CENTRAL and row.metric != metrics.MODEL_SIZE.name]
    if not rows:
        raise DeviceError("output-unreadable", f"{program} reported no figure. Run it by hand to see why.")
    first: dict[str, Row] = {}
    for row in rows:
        if (other := first.setdefault(row.metric, row)).series != row.series:
            names = [
                name
                for name in other.settings | row.settings
                if other.settings.get(name) != row.settings.get(name)
            ]
            raise DeviceError(
                "several-tests",
                f"{program} reported {row.metric} for tests that differ in "
                f"{', '.join(names) or 'their model'}, and those cannot be averaged. Ask it for one, and "
                "sweep with our flags: `-p {prompt_tokens}` in --args, with --prompt-tokens 128,512.",
            )
    return rows


def samples(rows: Sequence[Row]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for row in rows:
        found.setdefault(row.metric, []).append(row.value)
    return found
