"""What `overhead` and `op` add to the planner of `run`: their defaults, labels and policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.commands.microbench.pytorch_runner import PytorchRunner
from orchestrator.devices import Device
from orchestrator.measure import case_options
from orchestrator.measure.cases import Case
from orchestrator.measure.planning import PlanBuilder
from orchestrator.measure.policies import RunPolicy
from orchestrator.options import Options, validation
from orchestrator.platforms import HOST

DEFAULT_ROUNDS = 10
"""A question about one operator should get a quick answer. --precision and --max-time size a run instead."""


class CheckFirstPolicy(RunPolicy):
    """Outputs are checked before the first round, so that a wrong result is never timed."""

    untimed_first = True


class MicrobenchBuilder(PlanBuilder):
    """Each device has one group. A case's `workload` sets its series apart, beside its options."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        settings, run_values = validation.split(values)
        names = settings.pop("device", None) or [None]
        if not settings.keys() & {"rounds", "precision", "max_time"}:
            settings["rounds"] = DEFAULT_ROUNDS
        self.options = validation.single(settings)
        super().__init__(validation.run_options(run_values), CheckFirstPolicy)
        # `--device cpu` is how the older tools say it.
        fallback = not case_options.forbids_fallback(self.options)
        chosen = (self.finder.choose(HOST if name == "cpu" else name, fallback) for name in names)
        self.devices = list(dict.fromkeys(device for devices in chosen for device in devices))
        (self.host,) = self.finder.choose(HOST)

    def add_app(self, device: Device, options: Options, reported: Sequence[str], **workload: Any) -> Case:
        return _labelled(self.add(device, options, [device]), reported, workload)

    def add_pytorch(self, backend: str, options: Options, reported: Sequence[str], **workload: Any) -> Case:
        case = self.add_unchecked(self.host, options, [self.host])
        case.record.backend, case.record.runner = backend, PytorchRunner.name
        return _labelled(case, reported, workload)


def _labelled(case: Case, reported: Sequence[str], workload: Mapping[str, Any]) -> Case:
    case.record.quantization, case.record.reported = case.options.quant or "none", list(reported)
    case.record.settings |= workload
    case.record.options.pop("model", None)  # It is a file of this package, which the user did not name.
    return case
