"""A run as it is stored in result.json: raw rounds, settings and conditions, but no statistics."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from orchestrator.base import metrics
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Reply
from orchestrator.base.revision import Revision
from orchestrator.results.rows import COMMIT_TIME, UNCOMMITTED

FORMAT_VERSION = 1


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class EnergyRecord(Stored):
    """What the idle and working windows of one process showed."""

    source: str
    period_s: float
    """The time between two fresh readings, as it was measured."""
    battery_wh: float | None = None
    values: dict[str, float] = {}
    """By metric. It is empty if there was a `fault`."""
    idle_w: tuple[float, float] = (0.0, 0.0)
    """Before the work, and after it."""
    token_doubt_mj: float = 0.0
    """The least standard deviation of its energy per token: a gauge may miss every prefill by chance."""
    seconds_each: float | None = None
    """The mean time of a call or a decoded token, while its energy was measured."""
    fault: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.values and not (
            self.values.keys() <= set(metrics.ENERGY) and self.values.get(metrics.POWER.name)
        ):
            raise ValueError("the values are not those of energy metrics, with a power among them")
        return self


class RoundRecord(Stored):
    role: Literal["pilot", "race", "timed", "energy", "superseded"] = "timed"
    """Only timed rounds count. A pilot sizes them; a superseded one ran on another phone or build.

    A race round served to choose among candidates, so the chosen one's are likely to be lucky. An energy
    round gives its `energy`, and no times.
    """
    turn: int = 0
    """The pass through the interleaved cases that it belongs to: rounds of one turn are a pair."""
    time: str
    duration_s: float = 0.0
    held_s: float = 0.0
    """The part of `duration_s` that was the launch hold."""
    default_threads: int | None = None
    """The thread count that the tool chose for it. None if the user or the runtime chose."""
    waited_s: float = 0.0
    """Spent cooling before it."""
    reply: Reply | None = None
    samples: dict[str, list[float]] = {}
    """From an outside runner, which has no reply: normalized figures by metric."""
    energy: EnergyRecord | None = None
    before: Conditions = Field(default_factory=Conditions)
    after: Conditions = Field(default_factory=Conditions)
    during: list[tuple[float, Conditions]] = []
    """In a sustained round: seconds since its launch, and a reading."""
    throttled: bool = False
    """It ran hot. Earlier releases also marked the other rounds of its turn."""
    reported_conditions: list[str] = []
    """The ids of the conditions that an outside runner saw, since it has no reply to show them."""
    began_hot: bool = False
    """A sustained round that started throttled. Only the run knows what clock caps the phone had before."""
    normal_caps: dict[str, float] = {}
    """In a sustained round: the clock caps that count as not throttled on this phone."""

    @property
    def charged_s(self) -> float:
        """What it costs of a time limit, which the launch hold is no part of."""
        return max(0.0, self.duration_s - self.held_s)


class QualityRecord(Stored):
    """What --quality found."""

    samples: dict[str, Annotated[list[float], Field(min_length=1)]]
    """By metric: a value for each passage of an LLM's text, or for each input of a tensor model."""
    passages: list[PositiveInt] = []
    """The positions that were scored in each."""
    reference: str
    random_weights: bool = False
    origin: str
    """`default text`, `own text`, `random inputs` or `own inputs`."""
    series: dict[str, str] = {}
    """What names the series of these metrics, beside their case."""
    inputs_hash: str
    kl_bound: float | None = None
    """How far the KL divergence may lie from that of whole logits."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        counts = {len(values) for values in self.samples.values()}
        if self.samples.keys() - set(metrics.QUALITY) or (self.passages and counts != {len(self.passages)}):
            raise ValueError("the samples are not those of quality metrics, with one for each passage")
        return self


class CaseRecord(Stored):
    request: str = ""
    """A hash of what was asked for, by which --resume finds the case."""
    key: str
    """`rows.case_key`."""
    model: str
    backend: str | None = None
    quantization: str | None = None
    device: str | None = None
    device_name: str | None = None
    runner: str | None = None
    state: Literal["pending", "measured", "failed", "skipped"] = "pending"
    options: dict[str, Any] = {}
    """What the user set."""
    settings: dict[str, Any] = {}
    provenance: dict[str, str] = {}
    files_hash: str | None = None
    """Of the tokenizer and the input files, by which --resume sees that they changed."""
    emulated: bool = False
    stateless: bool = True
    refused: list[str] = []
    """Options that this device cannot honour, and that advice must not suggest."""
    baseline: int | None = None
    """The index of the case that this one was measured against, turn by turn."""
    empty_call: int | None = None
    """The index of the case whose latency is the fixed cost, which the time per operator leaves out."""
    reported: list[str] = []
    """If any, the only metrics that become rows."""
    group: int = 0
    """Cases of one group were measured in turn."""
    planned_rounds: int | None = None
    rounds: list[RoundRecord] = []
    values: dict[str, float] = {}
    """Metrics that are measured once."""
    quality: QualityRecord | None = None
    profile: dict[str, Any] | None = None
    problems: list[Problem] = []


class RunRecord(Stored):
    format_version: int = FORMAT_VERSION
    run_id: str
    time: str
    commit: str | None = None
    branch: str | None = None
    tags: list[str] = []
    commit_time: str | None = None
    uncommitted_changes: bool = False
    versions: dict[str, str] = {}
    request: str = ""
    """A hash of what was asked for, by which --resume finds the run."""
    finished: bool = False
    saved: bool = Field(default=False, exclude=True)
    """Whether the process that ran it could write its folder at the end. This is not stored."""
    cases: list[CaseRecord] = []
    problems: list[Problem] = []
    conclusion: dict[str, Any] | None = None
    """What `compare`, `tune` or `bisect` made of it, as `results.conclusions` reads it."""

    def file_under(self, revision: Revision) -> None:
        self.commit, self.branch, self.tags = revision.commit, revision.branch, list(revision.tags)
        self.commit_time, self.uncommitted_changes = revision.time, revision.uncommitted

    @property
    def provenance(self) -> dict[str, str]:
        """What each of its rows says of the commit. It is no case's own, so comparisons do not see it."""
        facts = {COMMIT_TIME: self.commit_time, UNCOMMITTED: "yes" if self.uncommitted_changes else None}
        return {name: value for name, value in facts.items() if value}


def from_json(document: Any, source: str) -> RunRecord:
    """Check a decoded result.json. `source` names it in a message."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            "format-too-new",
            f"{source} has format version {version}; this release reads up to {FORMAT_VERSION}. "
            "Upgrade pocketbench.",
        )
    try:
        return RunRecord.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise UsageError(
            "bad-file", f"{source} is not a whole result: at {place}, {first['msg'].lower()}. Copy it again."
        ) from None
