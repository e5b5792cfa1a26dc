"""From what the user asked for to contests: which backends, quantizations and thread counts compete."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from orchestrator import export
from orchestrator.base import metrics, power
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands.tune.contest import Contest
from orchestrator.commands.tune.policy import TunePolicy
from orchestrator.devices import Device, ModelKind
from orchestrator.export import recipes, sources
from orchestrator.export.model import Planned
from orchestrator.measure import case_limits, case_options, planning
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.foresight import Foresight
from orchestrator.measure.planning import EXPORTED, Plan
from orchestrator.options import OUR_RUNNERS, Options, RunOptions, limits, quality
from orchestrator.platforms import HOST, cores
from orchestrator.platforms.host import machine

MAX_CANDIDATES = 500
SEARCHED = ("backend", "quant", "threads")
HOPELESS_BACKEND = "portable"
"""Its plain kernels are many times slower than any delegate, so it is tried only where the user lists it."""
THREADED_BACKENDS = ("xnnpack", "unknown")
USUAL_THREADS = (1, 2, 4, 6, 8, 16, 32)
TURNED_ON_BY = {
    **dict.fromkeys(metrics.QUALITY, "quality"),
    **dict.fromkeys(metrics.ENERGY, "energy"),
    metrics.LOAD_MEMORY.name: "measure_memory",
    metrics.RUN_MEMORY.name: "measure_memory",
}
"""The switch that --optimize on each of these metrics sets."""


def plan(
    requests: Sequence[Options], run_options: RunOptions, optimized: str | None, progress: Progress | None
) -> tuple[Plan, list[Contest]]:
    """Cheap, as `planning.plan` is. Bad input is refused here, whichever candidate it concerns."""
    if switch := TURNED_ON_BY.get(optimized or ""):
        requests = [replace(options, **{switch: True}) for options in requests]  # type: ignore[arg-type]
    plain = [replace(options, calibration=None) for options in requests]
    asked = planning.plan(plain, run_options, fallback=True, progress=progress)
    _refuse_bad_input(asked, optimized)
    entries = _calibrated(_entries(asked), asked, requests[0].calibration)
    if len(entries) > MAX_CANDIDATES:
        raise UsageError(
            "bad-option",
            f"That makes {len(entries)} candidates, over {MAX_CANDIDATES}. Give fewer models, or list fewer "
            "values in --backend, --quant or --threads.",
        )
    planned = planning.plan(list(entries), run_options)
    for case in planned.cases:
        if case.error and case.error.id == "bad-calibration":
            raise case.error
    planned.problems = list(dict.fromkeys((*_about_devices(asked), *planned.problems)))
    contests: dict[object, Contest] = {}
    described = {case.options.model: model for case, model in asked.exports.items()}
    for group in planned.groups:
        for case in group.cases:
            origin = entries[case.options]
            model = described.get(origin.options.model)
            if model and case not in planned.exports:  # It has no such export, but is of the same model.
                case.rename(case_options.public(case.options.name or model.name))
            key = _contest_of(origin.options, model, group.devices[0])
            if key not in contests:
                contests[key] = _contest(group.devices, optimized, origin.options)
            _enter(contests[key], case, origin)
    for number, contest in enumerate(contests.values()):
        others = (other for other in contests.values() if other is not contest)
        contest.rivals_for_time = [other for other in others if other.group.devices == contest.group.devices]
        for case in contest.group.cases:
            case.record.group = number
        _leave_out_partial_memory(contest)
    planned.groups = [contest.group for contest in contests.values()]
    return planned, list(contests.values())


def _leave_out_partial_memory(contest: Contest) -> None:
    """Skip candidates whose memory is known to be a lower bound. The race drops those that show it later."""
    for case in contest.group.pending:
        if lack := contest.with_partial_memory(case.record):
            contest.left_out[case] = lack.message
            case.record.state, case.record.problems = "skipped", []


def _about_devices(asked: Plan) -> list[Problem]:
    return [problem for problem in asked.problems if problem.id in ("host-fallback", "device-not-ready")]


def _refuse_bad_input(asked: Plan, optimized: str | None) -> None:
    """What a device cannot take is only skipped, unless nothing is left."""
    errors = [case.error for case in asked.cases if case.error]
    if refusals := [e for e in errors if e.severity == "error" or len(errors) == len(asked.cases)]:
        kind = UsageError if isinstance(refusals[0], UsageError) else PocketbenchError
        raise kind(refusals[0].id, "\n".join(dict.fromkeys(error.message for error in refusals)))
    for case in (case for case in asked.cases if case.pending and optimized):
        for lack in case.record.problems if optimized in metrics.ENERGY else ():
            if lack.id == power.UNAVAILABLE:
                raise UsageError(lack.id, lack.message)
        if need := case_limits.lacked(case.options, asked.exports.get(case)).get(
            metrics.ALL[optimized or ""]
        ):
            raise UsageError(
                "bad-option",
                f"{case.record.model} has no {optimized}, which needs {need}. Optimize another metric.",
            )


def _entries(asked: Plan) -> dict[Options, Case]:
    """Each candidate, with the case that the user asked for and that it varies."""
    entries, foresight, counts = {}, Foresight(), cache(thread_counts)
    for group in asked.groups:
        device = group.devices[0]
        for case in group.cases:
            options, model = replace(case.options, device=device.info.id), asked.exports.get(case)
            if not (case.pending and model):
                entries[options] = case
                continue
            if not quality.wanted(options) and _can_be_scored(options, model, foresight):
                options = replace(options, quality=True)
            for variant in _exports(options, model, device) if model.action in EXPORTED else [options]:
                for threads in (
                    counts(device) if _takes_threads(variant, model, device) else [options.threads]
                ):
                    entries[replace(variant, threads=threads)] = case
    return entries


def _calibrated(entries: dict[Options, Case], asked: Plan, path: Path | None) -> dict[Options, Case]:
    """--calibration goes to the candidates that it can change."""
    if path is None:
        return entries
    found = {}
    for options, origin in entries.items():
        variant, model = options, asked.exports.get(origin)
        if origin.pending and model and model.action in EXPORTED:
            recipe = recipes.resolve(sources.parse(options.model), options)
            if recipes.takes_calibration(recipe.source, recipe.backend, recipe.quantization):
                export.check(variant := replace(options, calibration=path))
        found[variant] = origin
    if not any(options.calibration for options in found):
        raise UsageError("option-conflict", "--calibration has no effect on any candidate. Leave it out.")
    return found


def _can_be_scored(options: Options, model: Planned, foresight: Foresight) -> bool:
    try:
        foresight.check(replace(options, quality=True), model)
    except PocketbenchError:
        return False
    return options.runner in OUR_RUNNERS


def _exports(options: Options, model: Planned, device: Device) -> Iterator[Options]:
    """The usual export comes first, since a deadline may leave time for no other."""
    table = recipes.LLM_QUANTIZATIONS if model.llm else recipes.TENSOR_QUANTIZATIONS
    source = sources.parse(options.model).identified(options)
    for backend in [options.backend] if options.backend else table:
        if backend != model.backend and not _worth_trying(backend, options, model, device):
            continue
        for quant in (
            [options.quant] if options.quant else sorted(table[backend], key=model.quantization.__ne__)
        ):
            variant = replace(options, backend=backend, quant=quant)  # type: ignore[arg-type]
            try:
                recipes.resolve(source, variant)
            except UsageError:
                continue  # This model has no such export.
            yield variant


def _worth_trying(backend: str, options: Options, model: Planned, device: Device) -> bool:
    """Another program's backends are not known, so it gets only the usual one."""
    if backend == HOPELESS_BACKEND or options.runner not in OUR_RUNNERS:
        return False
    return backend in device.support(options, ModelKind(frozenset({backend}), model.llm)).delegates


def _takes_threads(options: Options, model: Planned, device: Device) -> bool:
    backends = (options.backend or model.backend).split("+")
    if options.threads or options.runner not in OUR_RUNNERS or not set(backends) & set(THREADED_BACKENDS):
        return False
    return "threads" not in device.support(options, ModelKind(frozenset(backends), model.llm)).refused


def thread_counts(device: Device) -> list[int]:
    """Up to the performant cores, or to four: a thread on a slower core holds up all the others."""
    default = device.default_threads() or 1
    if device.info.platform == HOST:
        fast = every = machine.usable_cpus()
    else:
        layout = cores.analyze(device.cpu_snapshot() or {})
        fast, every = layout.performant_cores, layout.cores
    return sorted({default, fast, *(count for count in USUAL_THREADS if count <= max(fast, min(4, every)))})


def _contest_of(asked: Options, model: Planned | None, device: Device) -> object:
    """Candidates compete if they do the same work on one device. Ready files of one kind do so together."""
    ready = planning.is_foreign(asked) or (model is not None and model.action not in EXPORTED)
    varying = (*SEARCHED, "model") if ready else SEARCHED
    return device, case_options.without(case_options.anywhere(asked), varying), bool(model and model.llm)


def _contest(devices: list[Device], optimized: str | None, asked: Options) -> Contest:
    group = Group([], devices, lambda taken, tell_user: TunePolicy(contest, taken, tell_user))
    contest: Contest = Contest(group, optimized, quality_is_optional=not quality.wanted(asked))
    return contest


def _enter(contest: Contest, case: Case, origin: Case) -> None:
    """The contest judges the limits. In the stored run, a candidate that broke one has not failed."""
    contest.group.cases.append(case)
    contest.limits = list(dict.fromkeys((*contest.limits, *map(limits.parse, case.options.require))))
    case.record.options.pop("require", None)
    if case.error and not origin.error:
        contest.left_out[case] = case.error.message
        case.record.state, case.record.problems = "skipped", []
    if origin.options.quant:
        contest.listed.add(case)
