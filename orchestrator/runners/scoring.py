"""The round of --quality: the device answers the reference's inputs, and the host compares the two."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from orchestrator.base import digests, metrics
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Input, Reply, ScoreJob
from orchestrator.export import answers, arrays, divergence, originals, samples
from orchestrator.export.answers import Answers
from orchestrator.export.arrays import Array
from orchestrator.export.model import Method, Model
from orchestrator.options import Options
from orchestrator.results import quality
from orchestrator.results.record import QualityRecord
from orchestrator.runners import inputs, outputs, similarity
from orchestrator.runners.base import Findings

PASSAGES_IN_A_JOB = 8
OUTPUT_BYTES_IN_A_JOB = 32 << 20
"""An Android app holds a job's outputs in its Java heap."""
TOKENS_IN_A_ROUND, CALLS_IN_A_ROUND = 256, 8
"""About how much work a round's time limit is meant for."""

Execute = Callable[..., Reply]
"""Takes the folder for the reply's files, how many time limits of a round to allow, and the job's fields."""


class Scorer:
    def __init__(self, options: Options, model: Model) -> None:
        self._options, self._model = options, model
        self._method = _scored_method(options, model)
        self._specs = [spec for spec in self._method.inputs if spec.kind == "tensor"]
        self._path = model.answers
        if self._path:
            self._load(self._path)
        elif options.quality_inputs and not (options.quality_inputs.is_dir() or self._is_dynamic):
            samples.stacked(options.quality_inputs, self._specs)

    @property
    def provenance(self) -> dict[str, str]:
        """Known once it is ready. A run that resumes sees by it that the original has changed."""
        return {"quality_answers": digests.digest(self._path)[:12]} if self._path else {}

    def get_ready(self, progress: Progress) -> None:
        if not self._path:
            self._path = originals.obtain(self._options, self._model, progress)
            self._load(self._path)

    def run(self, execute: Execute, send: Callable[[Path, bool], str], progress: Progress) -> Findings:
        """`send` puts a file on the device. Its second argument says that the file is private."""
        assert self._path
        reference = self._load(self._path)
        private = reference.about.origin.startswith("own")

        def sent(array: Array, dtype: str) -> Input:
            file = inputs.cached(arrays.to_bytes(array, dtype), "samples.bin")
            return Input(dtype=dtype, shape=list(array.shape), file=send(file, private))

        stacks = iter(reference.inputs)
        given = [
            sent(next(stacks), spec.dtype or "")
            if spec.kind == "tensor"
            else Input.model_validate({"kind": spec.kind, "value": spec.value})
            for spec in self._method.inputs
        ]
        ids = sent(reference.expected.ids, "int32") if reference.expected else None
        parts = []
        with progress.task(f"Measuring the quality of {self._model.name}"):
            for first, end in self._jobs(reference):
                score = ScoreJob(first=first, calls=end - first, logit_ids=ids)
                rounds = math.ceil(score.calls / (TOKENS_IN_A_ROUND if ids else CALLS_IN_A_ROUND))
                with tempfile.TemporaryDirectory() as scratch:
                    reply = execute(Path(scratch), rounds, kind="score", llm=None, inputs=given, score=score)
                    parts.append([outputs.read(output, Path(scratch)) for output in reply.last_outputs])
        measured = [np.concatenate(each) for each in zip(*parts, strict=True)]
        return self._findings(reference, measured)

    @property
    def _is_dynamic(self) -> bool:
        return any(spec.dynamic for spec in self._specs)

    def _load(self, path: Path) -> Answers:
        """The reference's answers, once they are known to be for this program."""
        reference, returned = answers.load(path), self._method.own_outputs
        try:
            if len(reference.inputs) != len(self._specs):
                raise ValueError(f"it takes {len(reference.inputs)} tensors, not {len(self._specs)}")
            for index, (stack, spec) in enumerate(zip(reference.inputs, self._specs, strict=True)):
                inputs.check_shape("--quality", stack.shape[1:], index, spec)
                if stack.dtype != arrays.storage_dtype(spec.dtype or ""):
                    raise ValueError(f"its input {index} is {stack.dtype.name}, not {spec.dtype}")
            if reference.expected and returned[0].shape[-1:] != (words := reference.about.vocabulary,):
                raise ValueError(f"its vocabulary has {words} tokens, not {returned[0].shape[-1]}")
            if not reference.expected:
                self._compared(reference)
        except ValueError as fact:
            raise UsageError(
                "quality-reference",
                f"{reference.about.model} is not the original of {self._model.name}: {fact}. "
                + answers.NAME_THE_ORIGINAL,
            ) from None
        return reference

    def _compared(self, reference: Answers) -> dict[int, Array]:
        """The reference's float outputs, by the module's own numbers."""
        returned, info = self._method.own_outputs, self._model.program.export_info
        expected = outputs.aligned(dict(enumerate(reference.outputs)), self._method)
        if sorted(expected) != outputs.numeric(self._method):
            raise ValueError(f"it has {len(expected)} outputs, not {len(outputs.numeric(self._method))}")
        for index, stack in expected.items():
            if not (returned[index].dynamic or math.prod(returned[index].shape) == stack[0].size):
                raise ValueError(f"its output {index} has the shape {list(stack.shape[1:])}")
        usable = {
            index: stack
            for index, stack in expected.items()
            # After a ranking, such as a detector's, a sound model may list the same things in another order.
            if stack.dtype.kind == "f" and stack.size > 1 and not (info and index in info.unstable_outputs)
        }
        if not usable:
            raise UnsupportedError(
                "quality-unsupported",
                f"{self._model.name} has no cosine similarity, since it returns only integers, ranked "
                "values or one number. Have it return its scores, and give several --quality-inputs.",
            )
        return usable

    def _jobs(self, reference: Answers) -> Iterator[tuple[int, int]]:
        """The first call of each job, and its end. A job is a fresh process, and so has a fresh state."""
        if passages := reference.about.passages:
            # Our own exports clear their state at position 0. Others may carry it into the next passage.
            step = PASSAGES_IN_A_JOB if self._model.program.export_info else 1
            starts = list(accumulate(passages[:-1], initial=0))[::step]
        else:
            size = sum(stack[0].nbytes for stack in reference.outputs)
            step = 1 if self._method.stateful else max(1, OUTPUT_BYTES_IN_A_JOB // size)
            starts = list(range(0, reference.calls, step))
        return pairwise([*starts, reference.calls])

    def _findings(self, reference: Answers, measured: Sequence[Array]) -> Findings:
        about, bound = reference.about, None
        if reference.expected:
            summaries, logits = measured
            positions = divergence.positions(reference.expected, summaries[:, 0], summaries[:, 1], logits)
            found, bound = _by_passage(positions, about.passages), positions.kl_bound
        else:
            own, mask = measured[self._method.changed_inputs :], about.mask and reference.inputs[about.mask]
            pairs = [(own[index], expected) for index, expected in self._compared(reference).items()]
            found = similarity.of_calls(
                pairs, mask if isinstance(mask, np.ndarray) else None, about.classifier
            )
        if not all(np.isfinite(values).all() for values in found.values()):
            message = (
                f"The outputs hold NaN or infinity where those of {about.model} do not, so the times are "
                "withheld. Try another backend or quantization."
            )
            return Findings(problems=[Problem("output-nan", "error", message)])
        record = QualityRecord(
            samples={metric: values.tolist() for metric, values in found.items()},
            passages=about.passages,
            reference=about.model,
            random_weights=about.random_weights,
            origin=about.origin,
            series=about.series,
            inputs_hash=reference.inputs_hash,
            kl_bound=bound,
        )
        return Findings(quality=record, problems=quality.problems(record, self._model.quantization))


def _scored_method(options: Options, model: Model) -> Method:
    method = model.program.methods.get(options.method or "forward")
    fact = None
    if model.program.llm:
        if not (method and _takes_one_token(method)):
            fact = "its `forward` does not take one token and its position, and return the logits"
    elif method and method.random:
        fact = "it draws random numbers, so even the original would differ from itself"
    if fact or not method:
        raise UnsupportedError(
            "quality-unsupported",
            f"The quality of {model.name} cannot be measured: {fact}. Leave out --quality.",
        )
    return method


def _takes_one_token(method: Method) -> bool:
    single = [
        spec.dtype == "int64" and (spec.dynamic or math.prod(spec.shape) == 1) for spec in method.inputs
    ]
    ranks = [len(spec.shape) for spec in method.inputs]
    return (
        ranks == [2, 1]
        and all(single)
        and len(method.outputs) == 1
        and "float" in (method.outputs[0].dtype or "")
    )


def _by_passage(positions: divergence.Positions, passages: Sequence[int]) -> dict[str, Array]:
    def means(values: Array) -> Array:
        return np.array([part.mean() for part in np.split(values, np.cumsum(passages)[:-1])])

    with np.errstate(over="ignore", invalid="ignore"):
        return {
            metrics.KL_DIVERGENCE.name: means(positions.kl),
            metrics.TOP1_AGREEMENT.name: means(positions.agrees),
            metrics.PERPLEXITY.name: np.exp(means(positions.extra_surprise)),
        }
