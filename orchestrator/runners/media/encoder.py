"""The job that times a multimodal program's encoder alone.

ExecuTorch's runner encodes an input and feeds the result to the decoder in one call, and times neither. So
the encoder is called as a tensor model, on the same input, in a process that holds no decoder.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.errors import TransientError
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Input, Job, Reply
from orchestrator.devices import Support
from orchestrator.export import arrays
from orchestrator.runners import inputs
from orchestrator.runners.media.shaping import Shaped

WARMUP, CALLS = 3, 20
WARMUP_BUDGET_S, BUDGET_S = 0.25, 1.0


def sent(media: Shaped, dtype: str, send: Callable[[Path], str]) -> Input:
    file = inputs.cached(arrays.to_bytes(media.array, dtype), f"{media.kind}.bin")
    return Input(dtype=dtype, shape=list(media.array.shape), file=send(file))


def obstacle(media: Shaped, support: Support) -> Problem | None:
    """Why this device cannot call the encoder alone, if it cannot."""
    dtypes = {spec.dtype for spec in (*media.encoder.inputs, *media.encoder.outputs) if spec.dtype}
    if not (lacked := dtypes - support.dtypes):
        return None
    message = (
        f"{media.method} takes or returns {min(lacked)}, which this device's runtime cannot pass, so the "
        "encoder was not timed alone. The time to the first token includes it. To time it, export it with "
        "float32 inputs and outputs."
    )
    return Problem("encoder-untimed", "skipped", message)


def job(generating: Job, media: Shaped, send: Callable[[Path], str]) -> Job:
    return Job(
        model=generating.model,
        data_files=generating.data_files,
        method=media.method,
        threads=generating.threads,
        load_mode="mmap",  # Its load is not reported, and this spares a copy of the decoder's weights.
        inputs=[sent(media, media.encoder.inputs[0].dtype or "", send)],
        warmup=WARMUP,
        warmup_budget_ns=parse.ns(WARMUP_BUDGET_S),
        iterations=CALLS,
        budget_ns=parse.ns(BUDGET_S),
    )


def samples(reply: Reply) -> dict[str, list[float]]:
    if not (times := parse.reply_samples(reply).get(metrics.INFERENCE_LATENCY.name)):
        raise TransientError("reply-unreadable", "The runner's reply lacks the encoder's times. Run again.")
    return {metrics.ENCODER_TIME.name: times}
