"""What `overhead` and `op` share: their devices, their cases, and exports that need no second trace."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import digests, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import Device, ModelKind
from orchestrator.export import recipes, sources
from orchestrator.export.model import Model
from orchestrator.measure import case_options
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.planning import Plan
from orchestrator.options import Options, RunOptions, validation
from orchestrator.platforms import HOST
from orchestrator.platforms.selection import Finder
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import case_key
from orchestrator.runners import refusals
from orchestrator.runners.app import AppRunner
from orchestrator.runners.base import Findings, Runner

PYTORCH_ROUND = "orchestrator.commands.microbench.pytorch_round"
DEFAULT_ROUNDS = 10
"""A question about one operator should get a quick answer. --precision and --max-time size a run instead."""

Facts = dict[str, Any]


class Bench:
    """A plan in the making, with one group for each device."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        settings, whole = validation.split(values)
        names = settings.pop("device", None) or [None]
        if not settings.keys() & {"rounds", "precision", "max_time"}:
            settings["rounds"] = DEFAULT_ROUNDS
        self.options: Options = validation.single(settings)
        self.whole: RunOptions = validation.run_options(whole)
        finder = Finder()
        # `--device cpu` is how the older tools say it.
        chosen = (finder.choose(HOST if name == "cpu" else name) for name in names)
        self.devices = list(dict.fromkeys(device for found in chosen for device in found))
        (self.host,) = finder.choose(HOST)
        self._problems = finder.problems
        self._groups: dict[Device, Group] = {}

    def add(
        self,
        device: Device,
        options: Options,
        backend: str,
        runner: str,
        reported: Sequence[str],
        work: Mapping[str, Any],
    ) -> Case:
        """`work` sets its series apart, beside the options. A case that cannot run comes back ended."""
        info, settings = device.info, case_options.work(options) | dict(work)
        quantization = options.quant or "none"
        key = case_key(options.name, backend, quantization, info.identity, runner, settings)
        record = CaseRecord(
            key=key,
            request=case_options.fingerprint(key),
            model=options.name or "",
            backend=backend,
            quantization=quantization,
            device=info.identity,
            device_name=info.name,
            runner=runner,
            options=case_options.stored(replace(options, model="")),
            settings=settings,
            reported=list(reported),
        )
        case = Case(options, record)
        self._groups.setdefault(device, Group([], [device])).cases.append(case)
        record.group = list(self._groups).index(device)
        if runner == AppRunner.name:
            try:
                refusals.check(options, ModelKind(frozenset({backend})), device)
                export.check(options)
            except PocketbenchError as error:
                case.end(error)
        return case

    def plan(self) -> Plan:
        return Plan(list(self._groups.values()), list(self._problems))


class CheckedRunner(AppRunner):
    """Our runner, which first makes sure of the device's result, so that a wrong one is never timed."""

    def __init__(self, options: Options, device: Device, model: Model) -> None:
        super().__init__(replace(options, tolerance=None), device, model)
        checking = replace(options, check_outputs=True, run_individual=False, trace=None)
        self._checker: Callable[[], Runner] = lambda: AppRunner(checking, device, model)

    def prepare(self, progress: Progress) -> Findings:
        checker = self._checker()
        findings = checker.prepare(progress)
        with tempfile.TemporaryDirectory() as folder:
            for problem in checker.finish(Path(folder), progress).problems:
                raise PocketbenchError(problem.id, problem.message)
        again = super().prepare(progress)
        again.values |= findings.values
        return again


def exported(
    options: Options, depends_on: Sequence[Path], arguments: object, make: Callable[[], tuple[Model, Facts]]
) -> tuple[Model, Facts]:
    """What `make` gives, remembered. Only for our own functions, whose files and arguments decide all.

    The exporter has to trace a function to find it in its cache, which takes longer than the measuring.
    """
    content = json.dumps([[digests.digest(path) for path in depends_on], arguments])
    key = recipes.resolve(sources.parse(options.model), options).key(content)
    note = storage.cache() / "exports" / "known" / f"{key}.json"
    with suppress(OSError, ValueError, LookupError, TypeError, PocketbenchError):
        known = json.loads(note.read_bytes())
        model = export.obtain(replace(options, model=known["path"]), Progress())
        if model.example_inputs and model.example_outputs:
            problems = tuple(Problem(**problem) for problem in known["problems"])
            return replace(model, provenance=known["provenance"], problems=problems), known["facts"]
    model, facts = make()
    known = {"path": str(model.path), "provenance": model.provenance, "facts": facts}
    storage.write_text(note, json.dumps(known | {"problems": [each.to_json() for each in model.problems]}))
    return model, facts
