"""The one conformance suite: the host worker and both apps pass it, and so must a new platform.

A check drives a device through real jobs. It adapts only to what the device says of itself, through
`Support` and through null fields, never to the platform's name. None needs torch.
"""

from __future__ import annotations

from collections.abc import Callable

from orchestrator.runners.conformance import llms, multimodal, rounds, tensors
from orchestrator.runners.conformance.context import Bench, Nonconforming, NotApplicable, open_bench

__all__ = ["CHECKS", "Bench", "Nonconforming", "NotApplicable", "open_bench"]

CHECKS: dict[str, Callable[[Bench], str]] = {
    check.__name__.replace("_", "-"): check
    for module in (rounds, tensors, llms, multimodal)
    for check in module.CHECKS
}
"""Each returns what it found, or raises `Nonconforming`, `NotApplicable` or a `PocketbenchError`."""
