"""For the self-test: what each reader of memory and heat makes of this phone."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrator import parse
from orchestrator.base.protocol import Reply
from orchestrator.devices import Check
from orchestrator.platforms.android import conditions
from orchestrator.platforms.android.shell import sections


def of_the_shell(output: str, sdk: int) -> Iterator[Check]:
    """`output` is what `conditions.script` printed."""
    now, parts = conditions.parse(output), sections(output)
    if now.cores:
        low, high = min(now.cores.values()), max(now.cores.values())
        yield Check("core sensors", "ok", f"the CPU has {len(now.cores)}, at {low:.0f} to {high:.0f} °C")
    else:
        yield Check("core sensors", "warning", "the shell can read none, so hot cores may go unseen")

    if now.headroom is not None:
        yield Check("thermal headroom", "ok", f"it is {now.headroom:.2f}, and severe throttling begins at 1")
    else:
        yield Check("thermal headroom", "ok", "no skin sensor has a threshold, so cooling goes without it")

    if free := now.available_memory_bytes:
        yield Check("free memory", "ok", f"/proc/meminfo gives {_mb(free)}")
    else:
        yield Check("free memory", "warning", "/proc/meminfo lacks it, so a shortage may go unseen")

    status = parts.get("limiter", "")
    if now.memory_limit_bytes:
        yield Check("memory limit", "ok", f"the app in front may hold {_mb(now.memory_limit_bytes)}")
    elif sdk < conditions.LIMITER_SDK or "disabled" in status or "visibleMem=" in status:
        yield Check("memory limit", "ok", "the phone sets none for an app")
    else:
        fact = "`am memory-limiter status` gave an unknown answer, so a model near the limit may go unseen"
        yield Check("memory limit", "warning", fact)


def of_the_app(probe: Reply) -> Iterator[Check]:
    peak, held = probe.peak_memory_bytes or 0, probe.unreclaimable_memory_bytes or 0
    # Android's own libraries are mapped into every app, so some of its memory is always reclaimable.
    if "swapped" in probe.memory_counted and 0 < held < peak:
        fact = f"the idle app holds {_mb(peak)} with its swap, of which {_mb(held)} cannot be reclaimed"
        yield Check("memory counters", "ok", fact)
    else:
        fact = "the app read no swap or no unreclaimable part in /proc/self/status, so the figures lack it"
        yield Check("memory counters", "warning", fact)

    if probe.gpu_memory_bytes:  # A window always has buffers.
        yield Check("GPU memory", "ok", f"the app's window takes {_mb(probe.gpu_memory_bytes)} of it")
    else:
        fact = "the phone reports none for the app's window, so a GPU model's memory may read too low"
        yield Check("GPU memory", "warning", fact)


def _mb(size_bytes: int) -> str:
    return f"{parse.mb(size_bytes):,.0f} MB"
