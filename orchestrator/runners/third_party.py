"""What the runners of other people's programs share: refusing options, and reading what they print."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from orchestrator.base import metrics
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.export.model import Model
from orchestrator.formats import detect, files
from orchestrator.formats.collector import CENTRAL
from orchestrator.options import ConditionOptions, Options, declared, flag, given
from orchestrator.results.rows import Results, Row
from orchestrator.runners import prompts
from orchestrator.runners.base import Findings

EVERY_RUNNER = frozenset({
    "model", "name", "device", "runner", "rounds", "precision", "max_time", "baseline", "baseline_name",
    "require", "device_label", *declared(ConditionOptions),
})  # fmt: skip
"""The scheduler honours these options, whatever the runner."""
OF_THE_EXPORT = frozenset({"backend", "quant", "context_length", "compute_units", "calibration"})

MAX_PROMPT_BYTES = 32_000
"""It travels as one argument of a command line."""


def refuse_others(
    options: Options, honoured: Collection[str], advice: Mapping[str, str] | None = None, instead: str = "app"
) -> None:
    """Options are allowed by name, so one that is added later is refused until a runner takes it up.

    `instead` is a runner that would take them, if there is one.
    """
    allowed = {*EVERY_RUNNER, *honoured}
    if refused := [name for name in given(options) if name not in allowed]:
        remedy = next((advice[name] for name in refused if advice and name in advice), None)
        other = f", or use --runner {instead}" if instead else ""
        raise UnsupportedError(
            "option-unsupported",
            f"--runner {options.runner} cannot honour {', '.join(map(flag, refused))}. "
            + (remedy or f"Leave {'them' if refused[1:] else 'it'} out{other}."),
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


class Reader:
    """Reads what one program prints, round after round."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._problems: dict[str, Problem] = {}
        self._told = 0

    def rows(self, texts: Sequence[str]) -> list[Row]:
        """From the first of these texts that is in a format of `parse`. There are none if no text is."""
        for text in texts:
            try:
                results = detect.read_text(text, f"the output of {self._program}")
            except UsageError as error:
                if error.id == "format-unknown":
                    continue
                raise DeviceError("output-unreadable", error.message) from None
            rows = measured(results, self._program)
            for problem in results.problems:
                self._problems.setdefault(problem.id, problem)
            return rows
        return []

    def new_problems(self) -> tuple[Problem, ...]:
        """The warnings of a kind that no earlier round had."""
        new, self._told = tuple(self._problems.values())[self._told :], len(self._problems)
        return new


def reported(rows: Sequence[Row]) -> Findings:
    """What the program says that it did."""
    findings = Findings()
    for row in rows:
        # The first row's stay, but for a 0: a prefill starts at no depth, and the decoding after it does not.
        kept = {name: value for name, value in findings.settings.items() if value}
        findings.settings = findings.settings | row.settings | kept
        if "runtime_version" in row.provenance:
            findings.provenance["runtime_version"] = row.provenance["runtime_version"]
        if row.backend:  # It is known too late for the series, so this is how `check` can name its change.
            findings.provenance["backend"] = row.backend
    return findings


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
                "sweep with our flags, as in --prompt-tokens 128,512, or with a case for each --args.",
            )
    return rows


def samples(rows: Sequence[Row]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for row in rows:
        found.setdefault(row.metric, []).append(row.value)
    return found
