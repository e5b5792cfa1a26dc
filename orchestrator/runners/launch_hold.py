"""The launch hold: how long a round waits before it times anything, and the proof that it did."""

from __future__ import annotations

from orchestrator.base.errors import UsageError
from orchestrator.base.protocol import Job, Reply
from orchestrator.devices import DeviceInfo
from orchestrator.options import Options
from orchestrator.results.rows import LAUNCH_HOLD

DEFAULT_S = 3.0
"""Android phones raise their clocks for 2 to 3 s whenever an activity is launched."""


def seconds(options: Options, device: DeviceInfo) -> float:
    if options.launch_hold is not None:
        return options.launch_hold
    boosted = options.runner == "app" and device.platform == "android" and not device.emulated
    return DEFAULT_S if boosted else 0.0


def provenance(hold_s: float) -> dict[str, str]:
    """No hold leaves no entry, so that such a result is like one from a release that had no hold."""
    return {LAUNCH_HOLD: f"{hold_s:g}"} if hold_s else {}


def require_honoured(job: Job, reply: Reply) -> None:
    if job.launch_hold_ns and "launch_hold_ns" not in reply.honoured:
        raise UsageError(
            "app-cannot-hold",
            "This build of the app is too old to wait after its launch, so its times would include the "
            "phone's launch boost. Use an app that this release built, or pass --launch-hold 0 to measure "
            "with the boost.",
        )
