"""From what was asked for to groups of cases: devices chosen, names settled, and models exported once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from orchestrator import export, runners
from orchestrator.base import downloads
from orchestrator.base.errors import DeviceError, PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.provenance import CALIBRATION
from orchestrator.devices import Device, ModelKind
from orchestrator.export import calibration, methods
from orchestrator.export.model import Model, Planned
from orchestrator.measure import (
    case_limits,
    case_options,
    device_labels,
    device_memory,
    npu_cases,
    policies,
    side_by_side,
)
from orchestrator.measure.cases import Case, Group, Policy
from orchestrator.measure.energy import Outlook
from orchestrator.measure.foresight import Foresight
from orchestrator.measure.references import References
from orchestrator.options import OUR_RUNNERS, AppOptions, ExportOptions, Options, RunOptions, flag, only
from orchestrator.options.runner_choice import runner_of
from orchestrator.platforms.selection import Finder
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import case_key
from orchestrator.runners import llm_work, outputs, prompts, refusals

T = TypeVar("T")
EXPORTED = ("export", "cached")


@dataclass
class Plan:
    groups: list[Group] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    exports: dict[Case, Planned] = field(default_factory=dict)
    paired: bool = False
    exporter: Callable[[Options, Progress], Model] | None = None
    """Takes the place of `export.obtain`, for a command whose models need arguments."""
    rejoin: Callable[[CaseRecord], Case | None] = lambda record: None
    """On resuming: makes anew a case that a policy had added to its group, from its stored record."""

    @property
    def cases(self) -> list[Case]:
        return [case for group in self.groups for case in group.cases]


def plan(
    requests: Sequence[Options],
    run_options: RunOptions,
    *,
    fallback: bool = False,
    paired: bool = False,
    sides: int = 2,
    progress: Progress | None = None,
) -> Plan:
    """Cheap: it exports and pushes nothing. A case that cannot run is in the plan, already ended.

    With `paired`, the requests are the `sides` of comparisons: A, B, C, A, B, C. With `progress`, a .pte at
    a URL or on Hugging Face is downloaded, so that its case is planned from the file.
    """
    builder = PlanBuilder(run_options, policies.ComparePolicy if paired else policies.RunPolicy, progress)
    names = dict.fromkeys(options.device for options in requests)
    fallback = fallback and not any(map(case_options.forbids_fallback, requests))
    chosen = {name: _or_error(builder.finder.choose, name, fallback) for name in names}
    if progress:
        _fetch_programs([each for each in requests if isinstance(chosen[each.device], list)], progress)
    requests = case_options.calibrated_where_it_applies(requests)
    wanted = list(requests if paired else dict.fromkeys(case_options.fitted(requests)))
    asked_of: dict[Options, dict[Device, None]] = {}
    for options in wanted if run_options.shard else ():
        if isinstance(devices := chosen[options.device], list):
            asked_of.setdefault(case_options.anywhere(options), {}).update(dict.fromkeys(devices))
    added: dict[object, Case] = {}
    for number, options in enumerate(wanted):
        devices, anywhere = chosen[options.device], case_options.anywhere(options)
        error = devices if isinstance(devices, PocketbenchError) else None
        side = number % sides if paired else 0
        for pool in _pools(devices, asked_of.get(anywhere, {})):
            place = tuple(pool) or options.device
            if (identity := (side if paired else anywhere, place)) in added:
                case_limits.add(added[identity], options.require)
                continue  # The user gave two names for one phone, or two sets of limits.
            group_key = (None if paired else _sweep_of(options), place)
            case = added[identity] = builder.add(group_key, options, pool, error, side)
            if options.baseline and case.pending:
                _mark_baseline(builder.add(group_key, case_options.baseline_of(options), pool), case)
    return _name_unchecked_llms(builder.finish(), requests)


def further_side(group: Group, options: Options, progress: Progress) -> Case:
    """A case that a policy can add to its group, with its app and its model ready. It may have ended."""
    builder = PlanBuilder(RunOptions(), policies.RunPolicy)
    _fetch_programs([options], progress)
    case = builder.add(None, options, group.devices)
    planned = builder.finish()
    case.record.settings["paired"] = True
    obtain_apps(planned, progress)
    export_models(planned, progress, lambda: True)
    return case


class PlanBuilder:
    """A plan in the making."""

    def __init__(
        self, run_options: RunOptions, policy: type[Policy], progress: Progress | None = None
    ) -> None:
        self.run_options, self._policy, self.finder = run_options, policy, Finder()
        self._plan = Plan(paired=issubclass(policy, policies.ComparePolicy))
        self._groups: dict[object, Group] = {}
        self._described: dict[object, Planned | PocketbenchError] = {}
        self._foresight, self._energy = Foresight(), Outlook(progress)
        self._progress = progress
        self._downloads: dict[str, Path | PocketbenchError] = {}

    def add(
        self,
        group_key: object,
        options: Options,
        pool: list[Device],
        error: PocketbenchError | None = None,
        side: int = 0,
    ) -> Case:
        """Add a case, and end it with `error`, or if its model or its device shows that it cannot run."""
        case = self.add_unchecked(group_key, options, pool, side)
        try:
            self._check(case, self._groups[group_key], error)
            if self._download(case):
                self._check(case, self._groups[group_key], error)
        except PocketbenchError as refusal:
            case.end(npu_cases.with_way_on(refusal, options))
        return case

    def _check(self, case: Case, group: Group, error: PocketbenchError | None) -> None:
        options, described = case.options, None
        prompts.given(options)
        if not is_foreign(options):
            self._plan.exports[case] = described = self._describe(options)
            case.record.model = case_options.public(options.name or described.name)
            case.record.backend = described.backend
            case.record.quantization = described.quantization
            case.record.settings |= described.npu.settings if described.npu else {}
            case.report(*described.problems)
        if error:
            raise error
        if described and described.npu:
            npu_cases.route(described.npu, group)
        if options.runner in OUR_RUNNERS:
            refusals.check(options, _kind(case, described), group.devices[0])
            self._energy.check(case, group.devices[0])
        if described:
            self._foresight.check(options, described)
        else:  # Its runner needs no export, so its refusals need not wait for the other cases' exports.
            runners.kind(options.runner)(options, group.devices[0], None)

    def _download(self, case: Case) -> bool:
        """Fetch a .pte that is at a URL, since only the file shows its series, its app and its phones."""
        source, url = self._plan.exports.get(case), case.options.model
        if not (self._progress and source and source.action == "download" and downloads.is_url(url)):
            return False
        if url not in self._downloads:
            self._downloads[url] = _or_error(downloads.local_path, url, self._progress)
        if isinstance(failure := self._downloads[url], PocketbenchError):
            raise failure.with_traceback(None)
        del self._described[_model_key(replace(case.options, name=None))]
        return True

    def add_unchecked(self, group_key: object, options: Options, pool: list[Device], side: int = 0) -> Case:
        """Cases with one `group_key` take turns, on any one device of `pool`."""
        info = pool[0].info if pool else None
        device = device_labels.series_device(options, pool, self.run_options.shard)
        stored = case_options.stored(options)
        model = case_options.public(options.model)
        anywhere = {name: value for name, value in stored.items() if name != "device"}
        record = CaseRecord(
            key="",
            request=case_options.fingerprint(anywhere, device, side),
            model=stored.get("name") or Path(model).stem or model,
            backend=options.backend,
            quantization=options.quant,
            device=device,
            device_name=info.name if info else None,
            runner=options.runner,
            options=stored,
            settings=case_options.work(options),
        )
        case = Case(options, record)
        self._groups.setdefault(group_key, Group([], pool, self._policy)).cases.append(case)
        return case

    def finish(self) -> Plan:
        self._plan.groups, self._plan.problems = list(self._groups.values()), list(self.finder.problems)
        device_labels.refuse_shared(self._plan.groups, self.run_options.shard)
        case_limits.bind(self._plan.cases, self._plan.exports)
        _refuse_relabelling(self._plan)
        device_memory.warn(self._plan.groups, self._plan.exports)
        _name_unused_llm_options(self._plan)
        self._plan.problems += npu_cases.unused_version(self._plan.cases, self._plan.exports)
        _number(self._plan)
        _separate_files(self._plan.cases)
        return self._plan

    def _describe(self, options: Options) -> Planned:
        """Each model is read once, however many cases and names it has."""
        unnamed = replace(options, name=None)
        if (key := _model_key(unnamed)) not in self._described:
            refusal = _or_error(export.check, unnamed)
            self._described[key] = refusal or _or_error(export.describe, unnamed)
        if isinstance(described := self._described[key], PocketbenchError):
            raise described.with_traceback(None)
        return described


def obtain_apps(planned: Plan, progress: Progress) -> None:
    """Build or download each app that a device lacks, so that a failure comes before the long exports."""
    failures: dict[object, PocketbenchError | None] = {}
    for group in planned.groups:
        for case in (case for case in group.pending if case.options.runner in OUR_RUNNERS):
            source = planned.exports.get(case)
            kind = _kind(case, source)
            key = (tuple(group.devices), only(AppOptions, case.options), kind.backends)
            if key not in failures:
                failures[key] = _or_error(_obtain_app, group.devices, case.options, kind, progress)
            try:
                if failure := failures[key]:
                    raise failure
                if source:  # Only the build shows what its runtime lacks.
                    refusals.check(case.options, kind, group.devices[0])
            except PocketbenchError as error:
                case.end(error)
                if planned.paired and policies.comparison_failure(group):
                    raise


def _obtain_app(devices: Sequence[Device], options: AppOptions, kind: ModelKind, progress: Progress) -> None:
    for device in devices:
        # The scheduler waits for a phone that does not answer, or gives its work to another.
        with suppress(DeviceError):
            device.obtain_app(options, progress, kind)


def export_models(planned: Plan, progress: Progress, in_time: Callable[[], bool]) -> None:
    """Give each pending case its runner. All exports come first, so that none disturbs a measurement."""
    obtain, jobs = planned.exporter or export.obtain, dict[ExportOptions, side_by_side.Job]()
    references = References(progress)
    references.before_exports(planned.exports)
    for case, source in planned.exports.items():
        key = only(ExportOptions, case.options)
        # A cached model is a job too: it is exported after all if its branch on the hub has moved.
        if case.pending and not case.make_runner and source.action in EXPORTED and key not in jobs:
            needed = side_by_side.memory_needed(case.options) if source.action == "export" else 0
            jobs[key] = side_by_side.Job(partial(obtain, case.options, progress), needed)
    models: dict[object, Model | PocketbenchError | None] = {}
    with side_by_side.running(list(jobs.values()), in_time) as result:

        def model_of(options: Options) -> Model | PocketbenchError | None:
            if (key := _model_key(options)) not in models:
                job = jobs.pop(only(ExportOptions, options), None)
                models[key] = _or_error(result, job) if job else _or_error(obtain, options, progress)
            return models[key]

        for group in planned.groups:
            for case in group.pending:
                if case.make_runner or not in_time():
                    continue
                model = model_of(case.options) if case in planned.exports else None
                if model or case not in planned.exports:  # Otherwise the time ran out before its export.
                    _give_runner(case, group, model, references)
            if planned.paired and (failure := policies.comparison_failure(group)):
                raise failure
    _relabel(planned, models)


def _model_key(options: Options) -> object:
    """Cases with one key share their `Model`. Its checks depend on the runner, and on --image and --audio."""
    return only(ExportOptions, options), methods.left_to_a_binary(options), methods.media_flag(options)


def _give_runner(
    case: Case, group: Group, model: Model | PocketbenchError | None, references: References
) -> None:
    try:
        if isinstance(model, PocketbenchError):
            raise model
        ready = references.given_to(case.options, model)
        # The options are read each time, since a comparison may yet change their token counts.
        case.make_runner = lambda device: runners.kind(case.options.runner)(case.options, device, ready)
        case.make_runner(group.devices[0])  # Refusals come before anything is pushed for any case.
    except PocketbenchError as error:
        case.end(npu_cases.with_way_on(error, case.options))


def _relabel(planned: Plan, models: dict[object, Model | PocketbenchError | None]) -> None:
    """Only its export shows that a module came quantized, and the series must say so."""
    changed = False
    for case, source in planned.exports.items():
        model = models.get(_model_key(case.options))
        if isinstance(model, Model) and source.action in EXPORTED:
            changed |= case.record.quantization != model.quantization
            case.record.quantization = model.quantization
        if isinstance(model, Model) and source.action == "download":  # It was planned without its file.
            case.record.backend, case.record.quantization, changed = model.backend, model.quantization, True
            case.record.settings |= model.program.npu.settings if model.program.npu else {}
        # A ready .pte is in the series of the --calibration that it was exported with.
        label = model.provenance.get(CALIBRATION) if isinstance(model, Model) else None
        if label not in (None, calibration.DEFAULT_LABEL, case.record.settings.get("calibration")):
            case.record.settings["calibration"], changed = label, True
    if changed:
        _number(planned)


def is_foreign(options: Options) -> bool:
    """Whether the model is another framework's file, such as a .gguf, which a binary takes as it is."""
    path = Path(downloads.public(options.model).partition("#")[0])
    if runners.kind(options.runner).needs_program or path.suffix.lower() in (".pte", ".pt2"):
        return False
    # A file that is missing is still its own runner's to refuse.
    return downloads.is_url(options.model) or path.is_file() or runner_of(options.model) == options.runner


def _fetch_programs(requests: Sequence[Options], progress: Progress) -> None:
    baselines = [case_options.baseline_of(options) for options in requests if options.baseline]
    for options in {options.model: options for options in (*requests, *baselines)}.values():
        if options.model.startswith("hf:"):
            export.fetch_program(options, progress)


def _sweep_of(options: Options) -> Options:
    """Cases that differ only in threads, token counts or the context's length take turns."""
    swept = ("threads", "calling_threads", "prompt_tokens", "max_new_tokens", "context_length")
    alone = options.sustained or options.baseline
    return case_options.without(case_options.anywhere(options), () if alone else swept)


def _or_error(function: Callable[..., T], *arguments: object) -> T | PocketbenchError:
    """The result or the failure, so that either can be kept for all the cases that share it."""
    try:
        return function(*arguments)
    except PocketbenchError as error:
        return error


def _pools(devices: list[Device] | PocketbenchError, sharing: Iterable[Device]) -> list[list[Device]]:
    """Each device alone or, with --shard, all the phones of its model that the same case was asked of."""
    if isinstance(devices, PocketbenchError):
        return [[]]
    return [[other for other in sharing if other.info.name == one.info.name] or [one] for one in devices]


def _kind(case: Case, source: Planned | None) -> ModelKind:
    backends = frozenset((case.record.backend or "").split("+")) - {"unknown"}
    return ModelKind(backends, source.llm, source.npu) if source else ModelKind(backends)


def _mark_baseline(baseline: Case, case: Case) -> None:
    baseline.record.request = case_options.fingerprint(case.record.request, "baseline")
    baseline.record.settings["baseline_name"] = baseline.record.model
    baseline.rename(f"{baseline.record.model} (baseline of {case.record.model})")


def _name_unchecked_llms(result: Plan, requests: Sequence[Options]) -> Plan:
    """Among tensor models an LLM sheds the options of the output check, which must not go unsaid."""
    asked = {options.model for options in requests if outputs.to_be_checked(options)}
    for case, source in result.exports.items():
        shed = case.options.model in asked and not outputs.to_be_checked(case.options)
        if source.llm and case.pending and shed:
            case.report(llm_work.UNCHECKED)
    return result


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


def _name_unused_llm_options(result: Plan) -> None:
    """A model that could not be read may be an LLM, and a binary takes its tokenizer as it likes."""
    for name in ("tokenizer", "context_length"):
        given_to = [case for case in result.cases if getattr(case.options, name)]
        # Under --method, a context's length still decides an LLM's export.
        unknown = [
            c for c in given_to if c.options.runner == "binary" or (c.options.method and name != "tokenizer")
        ]
        sources = [None if c in unknown else result.exports.get(c) for c in given_to]
        if sources and all(source and not source.llm for source in sources):
            message = (
                f"{flag(name)} has no effect, since no model that it was given for is an LLM (a program with "
                "the method get_max_seq_len, run without --method). Check the model, or leave the flag out."
            )
            result.problems.append(Problem("option-unused", "warning", message))


def _number(result: Plan) -> None:
    """Give every case its group and a series of its own: two files of one name are not one model."""
    alike: dict[str, list[Case]] = {}
    for case in result.cases:
        alike.setdefault(_key(case), []).append(case)
    for cases in alike.values():
        names = _distinct_names(cases)
        if len(cases) > 1 and not (result.paired or "baseline_name" in cases[0].record.settings):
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
            if result.paired:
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
    for option in ("model", "aar", "apk", "baseline", "weights", "qnn_version"):
        paths = [Path(own).parts for own in _own_files(cases, option)]
        for depth in range(1, max(map(len, paths)) + 1):
            tails = ["/".join(parts[-depth:]) for parts in paths]
            if len(set(tails)) == len(cases):
                return [f"{name} ({tail})" if tail else name for tail in tails]
    return [name if number == 1 else f"{name} ({number})" for number in range(1, len(cases) + 1)]


def _own_files(cases: list[Case], option: str) -> list[str]:
    """For each case, the first file of this option that not all of them have, as an adapter is."""
    values = [case.record.options.get(option, "") for case in cases]
    lists = [value if isinstance(value, list) else [value] for value in values]
    return [next((str(file) for file in own if any(file not in each for each in lists)), "") for own in lists]


def _separate_files(cases: list[Case]) -> None:
    """Where several cases would write one trace or one folder of outputs, number them."""
    for option in ("output_folder", "trace"):
        writers = Counter(getattr(case.options, option) for case in cases)
        for number, case in enumerate(cases, 1):
            if (path := getattr(case.options, option)) is not None and writers[path] > 1:
                own = (
                    path.with_stem(f"{path.stem}-{number}") if option == "trace" else path / f"case-{number}"
                )
                case.options = replace(case.options, **{option: own})
