"""Whether a device's outputs are the model's: against a reference, and for NaN.

The check that nobody asked for must pass every sound model, so it leaves out whatever could differ in one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Output, Reply
from orchestrator.export import accuracy, arrays
from orchestrator.export.arrays import Array
from orchestrator.export.model import Method, Model
from orchestrator.options import Options
from orchestrator.runners import npu, outputs
from orchestrator.runners.base import Findings

LAST_CALL_CHECKED = 6
"""A runner saves only a process's last call, so each call up to this one takes a process of its own."""


@dataclass(frozen=True)
class Pulled:
    """The module's own outputs, from one process."""

    first: list[Output]
    last: list[Output]
    values: list[Array]
    """Of the last call."""

    @property
    def dtypes(self) -> list[str]:
        return [output.dtype for output in self.last]


class OutputCheck:
    def __init__(self, options: Options, model: Model, method: Method, reference: dict[int, Array]) -> None:
        self._options, self._model, self._method = options, model, method
        self._asked = outputs.to_be_checked(options)
        self.reference = outputs.aligned(reference, method)
        info = model.program.export_info
        halves = any((spec.dtype or "").endswith("float16") for spec in (*method.inputs, *method.outputs))
        by_labels = accuracy.limit(
            model.quantization or ("int8" if npu.quantized(model) else "none"), model.backend, halves
        )
        self._export_limit = info.error_limit if info and info.error_limit else by_labels
        self._lossy = accuracy.is_lossy(self._export_limit)
        self._unstable = info.unstable_outputs if info else ()
        self._rms = bool(info and info.error_is_rms)
        self._expected = {i: array for i, array in self.reference.items() if not self._why_unchecked(i)}

    def run(self, pull: Callable[[int], Pulled], findings: Findings, hint: str = "") -> None:
        """`pull(n)` gives the outputs of a fresh process that ends with call n."""
        left_out: dict[str, list[str]] = {}
        for index in self.reference:
            if reason := self._why_unchecked(index):
                left_out.setdefault(reason, []).append(str(index))
        for reason, indices in left_out.items():
            findings.problems.append(unchecked(f"Output {', '.join(indices)} was not checked: {reason}."))
        if not self._expected:
            return
        pulled = pull(2)
        if not (self._asked or self._is_as_declared(pulled)):
            message = "The outputs were not checked: the runner's are not of the types that the file lists."
            findings.problems.append(unchecked(message))
            return
        tolerance = self._tolerance(pulled.dtypes)
        worst, call = self._compare(pulled), 2
        changed = [output.crc32 for output in pulled.first] != [output.crc32 for output in pulled.last]
        if self._method.stateful and changed and worst.error > tolerance:
            # The reference is PyTorch's first call, and the state has moved on since.
            worst, call = outputs.compare_sums(pulled.first, self._expected), 1
            if worst.error <= tolerance:
                message = (
                    "The model has state, so only its first call was checked, and only by the sum of each "
                    "output's magnitudes. Its later calls are unchecked."
                )
                findings.problems.append(unchecked(message))
                return
        elif not self._method.stateful:
            first = outputs.compare_sums(pulled.first, self._expected)
            if first.error > tolerance >= worst.error:
                worst, call = first, 1
            for later in range(3, LAST_CALL_CHECKED + 1) if self._asked else ():
                if worst.error <= tolerance and (other := self._compare(pull(later))).error > worst.error:
                    worst, call = other, later
        if self._asked and worst.fault is None:
            findings.values[metrics.OUTPUT_ERROR.name] = worst.error
        if worst.error > tolerance:
            fact = worst.fault or f"the relative error is {worst.error:.3g}, and {tolerance:g} is allowed"
            message = (
                f"The outputs of call {call} do not match {self._options.reference or 'eager PyTorch'}: "
                f"{fact}. The times are withheld.{hint} Check the export and the backend, or --tolerance."
            )
            findings.problems.append(Problem("output-mismatch", "error", message))

    def _compare(self, pulled: Pulled) -> outputs.Difference:
        return outputs.compare(pulled.values, self._expected, pulled.dtypes, self._lossy, self._rms)

    def _why_unchecked(self, index: int) -> str | None:
        if self._method.random:
            return "the model draws random numbers"
        if index >= len(self._method.own_outputs):
            return None  # The comparison reports that the model lacks it.
        spec = self._method.own_outputs[index]
        is_float = spec.kind == "double" or "float" in (spec.dtype or "")
        if not is_float and (self._lossy or not self._asked):
            return "it holds integers, such as indices, which rounding can change in a sound model"
        if index in self._unstable:
            return "it follows from a ranking or a threshold, which rounding can change in a sound model"
        return None

    def _is_as_declared(self, pulled: Pulled) -> bool:
        specs = self._method.own_outputs
        return len(specs) == len(pulled.last) and all(
            spec.dtype in (None, dtype) for spec, dtype in zip(specs, pulled.dtypes, strict=True)
        )

    def _tolerance(self, dtypes: Sequence[str]) -> float:
        if self._options.tolerance is not None:
            return self._options.tolerance
        return outputs.default_tolerance(self._model, dtypes) if self._asked else self._export_limit


def unchecked(fact: str) -> Problem:
    return Problem("output-unchecked", "warning", f"{fact} To look at the outputs, pull them with --output.")


def refuse_nan(reply: Reply, method: Method, reference: dict[int, Array], users_inputs: bool) -> None:
    """NaN takes other paths through a kernel than numbers do, so the times of such a round mean nothing.

    `reference` is for the inputs that were timed, and is empty if there is none.
    """
    # A state that is fed one input over and over may overflow in PyTorch too.
    calls = [reply.first_outputs] if method.stateful else [reply.first_outputs, reply.last_outputs]
    for index, output in (each for call in calls for each in enumerate(call[method.changed_inputs :])):
        if not output.nan:
            continue
        if index in reference:
            if np.isnan(arrays.widened(reference[index], output.dtype)).any():
                continue
            advice = "The reference has none, so check the export and the backend."
        elif not users_inputs:
            advice = "The inputs were made up, and may not suit the model: give real ones with --input-file."
        elif output.nan == math.prod(output.shape):
            advice = "Check that --input-file holds real inputs. If PyTorch gives the same, add --reference."
        else:
            continue
        raise PocketbenchError("output-nan", f"Output {index} holds NaN, so the times are withheld. {advice}")
