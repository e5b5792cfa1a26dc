"""What a case's memory figures counted, and the doubts about them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from orchestrator import parse
from orchestrator.base import chips, metrics
from orchestrator.base.protocol import Reply
from orchestrator.base.provenance import MEMORY_COUNTED, MEMORY_LACKS, RESIDENT
from orchestrator.options.limits import Limit
from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord

SWAPPED_BYTES = 16 << 20
"""Less than this may go to swap from any app, as the system tidies up."""
NPU_BUFFERS, GPU_BUFFERS, CORE_ML_BUFFERS = "the NPU's buffers", "the GPU's buffers", "Core ML's buffers"
NEAR = 0.85
"""The share of a limit from which a round counts as near it."""


def provenance(case: CaseRecord, metric: str) -> dict[str, str]:
    """For a row of memory, what was counted, as in `resident+swapped+gpu`. Older runners do not say."""
    counted = "+".join(_counted(case)) if metric in metrics.MEMORY else ""
    known = {MEMORY_COUNTED: counted, MEMORY_LACKS: lacks(case) if is_partial(case, metric) else ""}
    return {name: value for name, value in known.items() if value}


def definition(case: CaseRecord) -> str:
    """What the peak of one of our own runners is, in words."""
    *others, last = (part.replace("gpu", "GPU") for part in _counted(case) or [RESIDENT])
    return f"the peak {', '.join(others)}{' and ' if others else ''}{last} memory of the process"


def is_partial(case: CaseRecord, metric: str) -> bool:
    """Whether this figure is only a lower bound. On an NPU or Core ML, that is known before any round."""
    return metric in metrics.ANY_MEMORY and bool(lacks(case))


def cannot_pass(case: CaseRecord, limit: Limit) -> bool:
    """A lower bound can break an upper limit, but never meet it."""
    return limit.sign == "<=" and is_partial(case, limit.metric)


def lacks(case: CaseRecord) -> str:
    """What its memory figures do not count, in words. It is empty if they are whole."""
    return _held_outside(case) or (GPU_BUFFERS if _gpu_is_unseen(case) else "")


def _gpu_is_unseen(case: CaseRecord) -> bool:
    if "vulkan" not in (case.backend or "") and case.settings.get("processor") != chips.GPU:
        return False
    seen = [entry.reply and entry.reply.gpu_memory_bytes for entry in rounds.in_turns(case)]
    return bool(seen) and not any(seen)


def _held_outside(case: CaseRecord) -> str:
    """The buffers that a driver or another process holds for the model, if there are any."""
    if "coreml" in (case.backend or ""):
        return CORE_ML_BUFFERS
    return "" if case.settings.get("processor") in (None, chips.GPU) else NPU_BUFFERS


def _counted(case: CaseRecord) -> list[str]:
    replies = [entry.reply for entry in rounds.counted(case) if entry.reply]
    return replies[-1].memory_counted if replies else []


def doubts(case: CaseRecord) -> Iterator[tuple[str, str]]:
    """Every timed round counts here, since one that was left out for paging is the one that matters."""
    timed = [(entry, entry.reply) for entry in rounds.timed(case) if entry.reply]
    sizes = [reply.swapped_memory_bytes or 0 for _, reply in timed]
    if swapped := [size for size in sizes if size >= SWAPPED_BYTES]:
        yield (
            "memory-swapped",
            f"In {len(swapped)} of {len(timed)} rounds, the system moved up to {_mb(max(swapped))} of the "
            "runner's memory to swap. The memory figures include it, and bringing it back takes time. Close "
            "other apps, or use a smaller model or context.",
        )
    yield from _near_limit(case, timed)
    if not any(reply.peak_memory_bytes for _, reply in timed):
        return
    if buffers := _held_outside(case):
        yield (
            "npu-memory-uncounted",
            f"The memory figures do not count {buffers}, which are held outside the process. "
            "Allow for at least the size of the model on top.",
        )
    if _gpu_is_unseen(case):
        yield (
            "gpu-memory-unseen",
            "The model runs on the GPU, but this phone does not report an app's GPU memory, so the memory "
            "figures may lack the model's buffers. Allow for at least the size of the model.",
        )


def _near_limit(case: CaseRecord, timed: Sequence[tuple[RoundRecord, Reply]]) -> Iterator[tuple[str, str]]:
    """The limit that any round came nearest to. Pages of files do not count, since they are dropped first."""
    found = []
    for entry, reply in timed:
        held = reply.unreclaimable_memory_bytes or 0
        # Android's limiter leaves the processes of the shell alone.
        for_apps = reply.memory_limit_bytes or (case.runner == "app" and entry.before.memory_limit_bytes)
        if for_apps:
            found.append((held / for_apps, held, f"this phone allows an app {_mb(for_apps)}"))
        if free := entry.before.available_memory_bytes:
            found.append((held / free, held, f"the device had {_mb(free)} free"))
    share, held, limit = max(found, default=(0.0, 0, ""))
    if share >= NEAR:
        yield (
            "memory-near-limit",
            f"A round held {_mb(held)} that the system cannot reclaim, and {limit}. A real app, which needs "
            "memory of its own, may be slowed or killed. Use a smaller model, --quant or --context-length.",
        )


def _mb(size_bytes: int) -> str:
    return f"{parse.mb(size_bytes):,.0f} MB"
