"""From what was asked for to groups of cases: devices chosen, names settled, and models exported once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orchestrator import export, runners
from orchestrator.base import downloads
from orchestrator.base.errors import DeviceError, PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import Device, ModelKind
from orchestrator.export.model import Model, Planned
from orchestrator.measure import case_options
from orchestrator.measure.cases import Case, Group
from orchestrator.options import OUR_RUNNERS, AppOptions, ExportOptions, Options, RunOptions, only
from orchestrator.platforms.selection import Finder
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import case_key
from orchestrator.runners import prompts, refusals

Found = list[Device] | PocketbenchError


@dataclass
class Plan:
    groups: list[Group] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    exports: dict[Case, Planned] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        return [case for group in self.groups for case in group.cases]


def plan(
    requests: Sequence[Options], whole: RunOptions, *, fallback: bool = False, paired: bool = False
) -> Plan:
    """Cheap: it exports and pushes nothing. A case that cannot run is in the plan, already ended.

    With `paired`, the requests are the sides of comparisons: A, B, A, B.
    """
    finder, result = Finder(), Plan()
    groups: dict[object, Group] = {}
    wanted = list(requests if paired else dict.fromkeys(case_options.fitted(requests)))
    chosen = {name: _chosen(finder, name, fallback) for name in dict.fromkeys(o.device for o in wanted)}
    for side, options in enumerate(wanted):
        found = chosen[options.device]
        error = found if isinstance(found, PocketbenchError) else None
        for pool in _pools(found, options, wanted, chosen) if whole.shard else _singly(found):
            key = (None if paired else _sweep_of(options), tuple(pool) or options.device)
            group = groups.setdefault(key, Group([], pool, paired))
            twins = (replace(case.options, device=options.device) == options for case in group.cases)
            if len(group.cases) == 2 if paired else any(twins):
                continue  # Two names for one phone.
            group.cases.append(case := _case(result, options, pool, whole, error, side % 2 if paired else 0))
            if options.baseline and case.pending:
                group.cases.append(_baseline(result, case, pool, whole))
    result.groups, result.problems = list(groups.values()), list(finder.problems)
    _refuse_relabelling(result)
    _number(result)
    _separate_files(result.cases)
    return result


def obtain_apps(planned: Plan, progress: Progress) -> None:
    """Build or download each app that a device lacks, so that a failure comes before the long exports."""
    failures: dict[object, PocketbenchError | None] = {}
    for group in planned.groups:
        for case in (case for case in group.pending if case.options.runner in OUR_RUNNERS):
            source = planned.exports.get(case)
            kind = _kind(case, source.llm if source else False)
            key = (tuple(group.devices), only(AppOptions, case.options), kind.backends)
            if key not in failures:
                failures[key] = _obtain_app(group.devices, case.options, kind, progress)
            try:
                if failure := failures[key]:
                    raise failure
                if source:  # Only the build shows what its runtime lacks.
                    refusals.check(case.options, kind, group.devices[0])
            except PocketbenchError as error:
                case.end(error)
                if group.paired:
                    raise


def _obtain_app(
    devices: Sequence[Device], options: AppOptions, kind: ModelKind, progress: Progress
) -> PocketbenchError | None:
    try:
        for device in devices:
            # The scheduler waits for a phone that does not answer, or gives its work to another.
            with suppress(DeviceError):
                device.obtain_app(options, progress, kind)
    except PocketbenchError as error:
        return error
    return None


def export_models(planned: Plan, progress: Progress, in_time: Callable[[], bool]) -> None:
    """Give each pending case its runner. All exports come first, so that none disturbs a measurement."""
    models: dict[object, Model | PocketbenchError] = {}
    for group in planned.groups:
        for case in group.pending:
            options, key = case.options, only(ExportOptions, case.options)
            if case.make_runner or not in_time():
                continue
            try:
                if case in planned.exports and key not in models:
                    models[key] = _obtained(options, progress)
                if isinstance(model := models.get(key), PocketbenchError):
                    raise model
                case.make_runner = partial(runners.kind(options.runner), options, model=model)
                case.make_runner(group.devices[0])  # Refusals come before anything is pushed for any case.
            except PocketbenchError as error:
                case.end(error)
        if group.paired and (failed := next((case for case in group.cases if case.error), None)):
            assert failed.error
            raise failed.error


def is_foreign(options: Options) -> bool:
    """Whether the model is another framework's file, such as a .gguf, which a binary takes as it is."""
    path = Path(downloads.public(options.model).partition("#")[0])
    if runners.kind(options.runner).needs_program or path.suffix.lower() in (".pte", ".pt2"):
        return False
    return downloads.is_url(options.model) or path.is_file()


def _sweep_of(options: Options) -> Options:
    """Cases that differ only in threads or token counts take turns."""
    swept = ("threads", "calling_threads", "prompt_tokens", "max_new_tokens")
    return case_options.without(
        options, ("device", *(() if options.sustained or options.baseline else swept))
    )


def _obtained(options: Options, progress: Progress) -> Model | PocketbenchError:
    try:
        return export.obtain(options, progress)
    except PocketbenchError as error:
        return error


def _chosen(finder: Finder, name: str | None, fallback: bool) -> Found:
    try:
        return finder.choose(name, fallback)
    except PocketbenchError as error:
        return error


def _singly(found: Found) -> list[list[Device]]:
    return [[]] if isinstance(found, PocketbenchError) else [[device] for device in found]


def _pools(
    found: Found, options: Options, wanted: Sequence[Options], chosen: dict[str | None, Found]
) -> list[list[Device]]:
    """With --shard: for each device, all phones of its model that this same case was asked of."""
    if isinstance(found, PocketbenchError):
        return [[]]
    asked = [chosen[other.device] for other in wanted if replace(other, device=options.device) == options]
    devices = list(dict.fromkeys(d for each in asked if isinstance(each, list) for d in each))
    return [[d for d in devices if d.info.name == device.info.name] for device in found]


def _case(
    result: Plan,
    options: Options,
    pool: list[Device],
    whole: RunOptions,
    error: PocketbenchError | None,
    side: int,
) -> Case:
    info = pool[0].info if pool else None
    device = options.device if info is None else info.identity
    if info and whole.shard and info.id != "host":
        device = info.name
    record = CaseRecord(
        key="",
        request=case_options.fingerprint(case_options.stored(replace(options, device=None)), device, side),
        model=options.name or Path(downloads.public(options.model)).stem or options.model,
        backend=options.backend,
        quantization=options.quant,
        device=device,
        device_name=info.name if info else None,
        runner=options.runner,
        options=case_options.stored(options),
        settings=case_options.work(options),
    )
    case = Case(options, record)
    try:
        prompts.given(options)
        if not is_foreign(options):
            export.check(options)
            result.exports[case] = described = export.describe(options)
            record.model, record.backend = described.name, described.backend
            record.quantization = described.quantization
        if error:
            raise error
        if options.runner in OUR_RUNNERS:
            refusals.check(options, _kind(case, result.exports[case].llm), pool[0])
    except PocketbenchError as refusal:
        case.end(refusal)
    return case


def _kind(case: Case, is_llm: bool) -> ModelKind:
    return ModelKind(frozenset((case.record.backend or "").split("+")) - {"unknown"}, is_llm)


def _baseline(result: Plan, case: Case, pool: list[Device], whole: RunOptions) -> Case:
    baseline = _case(result, case_options.baseline_of(case.options), pool, whole, None, 0)
    baseline.record.request = case_options.fingerprint(case.record.request, "baseline")
    baseline.record.settings["baseline_name"] = baseline.record.model
    baseline.rename(f"{baseline.record.model} (baseline of {case.record.model})")
    return baseline


def _refuse_relabelling(result: Plan) -> None:
    """--quant only labels a ready file, so two values would report one model as two."""
    labels: dict[Options, list[Case]] = {}
    for case, source in result.exports.items():
        if case.pending and source.action == "ready":
            labels.setdefault(replace(case.options, quant=None), []).append(case)
    for options, cases in labels.items():
        if len({case.record.quantization for case in cases}) > 1:
            message = f"{options.model} is exported already, so --quant only labels it. Give one value."
            for case in cases:
                case.end(UsageError("option-conflict", message))


def _number(result: Plan) -> None:
    """Give every case its group and a series of its own: two files of one name are not one model."""
    alike: dict[str, list[Case]] = {}
    for case in result.cases:
        alike.setdefault(_key(case), []).append(case)
    for cases in alike.values():
        names = _distinct_names(cases)
        if len(cases) > 1 and not (result.groups[0].paired or "baseline_name" in cases[0].record.settings):
            message = (
                f"{len(cases)} cases would share a series, so they were named {', '.join(map(repr, names))}. "
                "Such names change with the other cases of a run. For a history, give each its own name."
            )
            result.problems += [Problem("names-clash", "warning", message)]
        for case, name in zip(cases, names, strict=True):
            case.rename(name)
    index = 0
    for number, group in enumerate(result.groups):
        for case in group.cases:
            case.record.group, case.record.key = number, _key(case)
            if group.paired:
                case.record.settings["paired"] = True
            if case.options.baseline and case is not group.cases[-1]:
                case.record.baseline = index + 1
            index += 1


def _key(case: Case) -> str:
    record = case.record
    work = {name: value for name, value in record.settings.items() if name not in ("baseline_name", "paired")}
    return case_key(record.model, record.backend, record.quantization, record.device, record.runner, work)


def _distinct_names(cases: list[Case]) -> list[str]:
    name = cases[0].record.model
    if len(cases) == 1:
        return [name]
    for option in ("model", "aar", "apk", "baseline"):
        paths = [Path(str(case.record.options.get(option, ""))).parts for case in cases]
        for depth in range(1, max(map(len, paths)) + 1):
            tails = ["/".join(parts[-depth:]) for parts in paths]
            if len(set(tails)) == len(cases):
                return [f"{name} ({tail})" if tail else name for tail in tails]
    return [name if number == 1 else f"{name} ({number})" for number in range(1, len(cases) + 1)]


def _separate_files(cases: list[Case]) -> None:
    """Where several cases would write one trace or one folder of outputs, number them."""
    for option in ("output_folder", "trace"):
        paths = [getattr(case.options, option) for case in cases]
        for number, (case, path) in enumerate(zip(cases, paths, strict=True), 1):
            if path is not None and paths.count(path) > 1:
                own = (
                    path.with_stem(f"{path.stem}-{number}") if option == "trace" else path / f"case-{number}"
                )
                case.options = replace(case.options, **{option: own})
