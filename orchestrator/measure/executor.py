"""The single steps of a case on a device: its preparation, one round, and its untimed jobs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from orchestrator.base import interrupts, storage
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceLostError, PocketbenchError, TransientError, UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress, Task
from orchestrator.base.provenance import DEVICE_CHIP
from orchestrator.devices import Device
from orchestrator.measure import case_options, cooling
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.cooling import Clock, Thermostat
from orchestrator.measure.resting import RestingLevel
from orchestrator.options import quality
from orchestrator.results import arguments, conditions
from orchestrator.results import quality as quality_results
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.rows import SeriesKey, series_key, timestamp
from orchestrator.results.run_folder import Folder
from orchestrator.runners.base import Counts, Findings, Runner

T = TypeVar("T")

RETRIES = 2
WORK = ("prompt_hash", "prompt_tokens", "max_new_tokens", "input_dims")
"""The settings that can change under equal options, because they come from a file."""


@dataclass
class Context:
    """What all the groups of a run share."""

    folder: Folder
    progress: Progress = field(default_factory=Progress)
    clock: Clock = field(default_factory=Clock)
    deadline: float = math.inf
    """On `clock`."""
    seed: int | None = None
    highest_caps: dict[Device, dict[str, float]] = field(default_factory=dict)
    caps_under_load: dict[Device, dict[str, float]] = field(default_factory=dict)
    resting: dict[Device, RestingLevel] = field(default_factory=dict)
    scores: dict[object, Findings | None] = field(default_factory=dict)
    """The quality of each file on each device. Cases that only time it differently share it."""

    def past_deadline(self, margin_s: float = 0.0) -> bool:
        return self.clock.now() + margin_s >= self.deadline


def out_of_time() -> UnsupportedError:
    return UnsupportedError("deadline", "The deadline came before this was finished. --resume goes on.")


class Executor:
    """Works for one group, for as long as that group holds the device."""

    def __init__(self, group: Group, device: Device, context: Context, task: Task) -> None:
        self.group, self.context, self._device, self._task = group, context, device, task
        self.policy = group.policy(group, self.tell_user)
        caps = (known.setdefault(device, {}) for known in (context.highest_caps, context.caps_under_load))
        resting = context.resting.setdefault(device, RestingLevel())
        self.thermostat = Thermostat(device, group.cases[0].options, context.clock, resting, *caps)
        self.runners: dict[Case, Runner] = {}
        self.chosen_threads: int | None = None
        """The default thread count, which a case that joins later must share."""
        self._reading: Conditions | None = None

    def tell_user(self, message: str) -> None:
        self.context.progress.note(f"{self._device.info.id}: {message}")

    def pending(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Each of these cases that is still pending when its step comes."""
        for case in cases:
            self.policy.end_needless_cases()
            if case.pending:
                yield case

    def prepare(self, case: Case) -> None:
        assert case.make_runner
        info, record = self._device.info, case.record
        runner = self.runners[case] = case.make_runner(self._device)
        findings = _retrying(case, lambda: runner.prepare(self.context.progress))
        findings.provenance |= {"serial": info.identity} | ({"os": info.os} if info.os else {})
        findings.provenance |= {DEVICE_CHIP: info.chip} if info.chip else {}
        files_hash = case_options.files_hash(case.options)
        if _has_changed(record, findings) or record.files_hash not in (None, files_hash):
            case.start_again()
            record.provenance, record.values, record.profile, record.quality = {}, {}, None, None
            record.problems = [each for each in record.problems if each not in case.wrong_outputs]
        record.files_hash = files_hash
        record.provenance = record.provenance | arguments.as_provenance(case.options)
        record.emulated = info.emulated
        case.learn(findings)
        case.report(*info.problems)

    def is_throttled(self) -> bool:
        self._reading = self._reading or self.thermostat.read()
        return self.thermostat.throttled(self._reading)

    def cool_down(self, *, only_if_throttled: bool = False) -> float:
        """Wait for the device to cool, and return the seconds that it took."""
        reading = self._reading = self._reading or self.thermostat.read()
        briefly = only_if_throttled and not self.thermostat.throttled(reading)
        wait = self.thermostat.wait_for_cores if briefly else self.thermostat.wait
        self._reading, waited_s = wait(reading, self._task, self.context.deadline)
        return waited_s

    def round(self, case: Case, counts: Counts, waited_s: float, *, pilot: bool = False) -> RoundRecord:
        interrupts.check()
        self._describe(case, "pilot round" if pilot else self.policy.label())
        return _retrying(case, lambda: self._attempt(case, counts, pilot, waited_s))

    def keep_pilot(self, case: Case, entry: RoundRecord) -> None:
        self.policy.spent_s += entry.charged_s
        self.context.folder.add_round(case.record, entry)

    def check_outputs(self, case: Case) -> None:
        """This comes before the timed rounds, so that a run that is cut short gives no unchecked time."""
        self._describe(case, "checking")
        if (findings := _retrying(case, self.runners[case].check_outputs)) is not None:
            self._reading = None
            self.thermostat.note_launch()
            case.learn(findings)

    def score(self, case: Case) -> None:
        """Measure a prepared case's quality, if that is wanted and not yet known."""
        options, provenance = case.options, case.record.provenance
        if not quality.wanted(options):
            return
        if case.record.quality:  # A resumed case has lost its problems.
            case.report(*quality_results.problems(case.record.quality, case.record.quantization))
            return
        what_runs = map(provenance.get, ("model_hash", "app_build", "application_id", "quality_answers"))
        # The app's build stands for the version of Qualcomm's libraries too.
        key = (self._device, options.runner, options.method, frozenset(options.env), *what_runs)
        if key not in self.context.scores:
            score = partial(self.runners[case].score, self.context.progress)
            self.context.scores[key] = self.untimed(case, "measuring its quality", score)
        case.learn(self.context.scores[key] or Findings())

    def untimed_jobs(self, case: Case) -> None:
        """Quality, outputs, memory and the profile."""
        self.score(case)
        step = "checking" if self.policy.untimed_first else "finishing"
        folder = self.context.folder.path / f"case-{case.record.request[:8]}"
        if case.options.output and not case.options.output_folder:
            folder.mkdir(storage.PRIVATE_FOLDER, exist_ok=True)
        case.learn(
            self.untimed(case, step, partial(self.runners[case].finish, folder, self.context.progress))
        )
        if case.options.trace and case.record.profile:
            key = SeriesKey.parse(series_key(case.record.key))
            how = ", ".join(filter(None, (key.backend, key.quantization, *key.variant)))
            name = f"{case.record.model} ({how})" if how else case.record.model
            self.tell_user(f"the trace of {name} is in {case.options.trace}")

    def untimed(self, case: Case, step: str, work: Callable[[], T]) -> T:
        """Do work whose times are not used. It warms the device too, so the last reading no longer holds."""
        self._describe(case, step)
        self._reading = None
        self.thermostat.note_launch()
        return _retrying(case, work)

    def profile(self, case: Case, step: str) -> Findings:
        return self.untimed(case, step, partial(self.runners[case].profile, self.context.progress))

    def _describe(self, case: Case, step: str) -> None:
        self._task.describe(f"{self._device.info.id}: {case.record.model}, {step}")

    def _attempt(self, case: Case, counts: Counts, pilot: bool, waited_s: float) -> RoundRecord:
        # The reading after one round is the reading before the next.
        before, self._reading = self._reading or self.thermostat.read(), None
        sustained_s = None if pilot else case.options.sustained
        runner, started, moment = self.runners[case], self.context.clock.now(), timestamp()
        self.thermostat.note_launch()
        with cooling.watching(self._device, sustained_s) as during:
            outcome = runner.round(counts)
        after = self._reading = self.thermostat.read()
        entry = RoundRecord(
            role="pilot" if pilot else "timed",
            turn=0 if pilot else self.policy.turn,
            time=moment,
            duration_s=self.context.clock.now() - started,
            held_s=runner.hold_s * outcome.launches,
            default_threads=runner.default_threads,
            waited_s=waited_s,
            reply=outcome.reply,
            samples=outcome.samples,
            before=before,
            after=after,
            during=during,
        )
        if sustained_s:  # Heating up is what a sustained round is there to show.
            entry.began_hot = self.thermostat.throttled(before)
            entry.normal_caps = self.thermostat.normal_caps()
        else:
            self._reading = self.thermostat.judge(entry, case.record, self.context.deadline)
        entry.reported_conditions = [each.id for each in outcome.problems if each.id in conditions.IDS]
        case.report(*(each for each in outcome.problems if each.id not in conditions.IDS))
        return entry


def _has_changed(record: CaseRecord, now: Findings) -> bool:
    """Whether the phone, its OS, the app, the model or the work differs from that of the stored rounds."""
    if any(record.provenance.get(name) != value for name, value in now.provenance.items()):
        return True
    return any(record.settings.get(name) != now.settings[name] for name in WORK if name in now.settings)


def _retrying(case: Case, attempt: Callable[[], T]) -> T:
    faults: list[TransientError] = []
    while True:
        try:
            result = attempt()
        except TransientError as fault:
            if isinstance(fault, DeviceLostError) or len(faults) == RETRIES:
                raise
            faults.append(fault)
            continue
        if faults and not any(problem.id == "retried" for problem in case.record.problems):
            case.report(Problem("retried", "warning", f"A step passed only when tried again. {faults[0]}"))
        return result


@contextmanager
def ending_on_failure(case: Case) -> Iterator[None]:
    """A failure ends this case alone. A lost device is the caller's to deal with."""
    try:
        yield
    except DeviceLostError:
        case.losses += 1
        raise
    except PocketbenchError as error:
        case.end(error)
