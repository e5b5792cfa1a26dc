"""For the self-test: how long a phone runs faster after an app's launch, and so what hold it needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from orchestrator import parse
from orchestrator.base.protocol import Reply
from orchestrator.devices import Check
from orchestrator.runners.conformance.context import Bench

NAME = "launch boost"
LAUNCHES = 3
WATCH_S = 10.0
"""Of calls after each launch. Their last quarter gives the phone's ordinary speed."""
SAMPLE_S = 0.005
WINDOW_S = 0.1
SMALLEST_GAIN = 0.03
SHORTEST_WINDOWS = 5
MARGIN_S = 0.2
HOLD_STEP_S = 0.5


@dataclass(frozen=True)
class Boost:
    ends_s: float = 0.0
    """After the window's focus. 0 if there was no boost."""
    share: float = 1.0
    """The time of a call under the boost, over that of an ordinary one."""

    @property
    def hold_s(self) -> float:
        return math.ceil((self.ends_s + MARGIN_S) / HOLD_STEP_S) * HOLD_STEP_S if self.ends_s else 0.0


def check(bench: Bench, hold_s: float) -> Check:
    """`hold_s` is the hold that a run on this phone would have."""
    if bench.device.info.emulated:
        return Check(NAME, "skipped", "an emulator gets no launch hold")
    trial = bench.ok(bench.affine(threads=1, iterations=200, budget_ns=parse.ns(0.5)))
    batch = math.ceil(parse.ns(SAMPLE_S) / max(median(trial.samples_ns), 1))
    fields = {"threads": 1, "iterations": 1_000_000, "batch": batch, "budget_ns": parse.ns(WATCH_S)}
    found = [estimate(timeline(bench.ok(bench.affine(**fields)))) for _ in range(LAUNCHES)]
    boost = sorted(found, key=lambda each: each.ends_s)[len(found) // 2]
    if not boost.ends_s:
        return Check(NAME, "ok", "calls were no faster after a launch than later, so they need no hold")
    fact = (
        f"calls take {boost.share:.0%} of their time until {boost.ends_s:.1f} s after the focus, so this "
        f"phone needs a hold of {boost.hold_s:g} s; runs hold for {hold_s:g} s"
    )
    if boost.hold_s <= hold_s:
        return Check(NAME, "ok", fact)
    return Check(NAME, "warning", fact, f"Pass --launch-hold {boost.hold_s:g} to runs on this phone.")


def timeline(reply: Reply) -> list[tuple[float, float]]:
    """For each sample, when it ended after the focus and how long it took, both in seconds."""
    elapsed_ns = (reply.launch_to_load_ns or 0) + (reply.load_ns or 0) + (reply.first_ns or 0)
    samples = []
    for taken_ns in reply.samples_ns:
        elapsed_ns += taken_ns
        samples.append((parse.seconds(elapsed_ns), parse.seconds(taken_ns)))
    return samples


def estimate(samples: Sequence[tuple[float, float]]) -> Boost:
    """The boost is the stretch of windows in which the clearly faster ones most outnumber the rest.

    So it may start late, after calls that cold code has slowed, and may weaken in stages.
    """
    windows: dict[int, list[tuple[float, float]]] = {}
    for sample in samples:
        windows.setdefault(int(sample[0] / WINDOW_S), []).append(sample)
    ends = [window[-1][0] for window in windows.values()]
    times = [math.log(max(median(taken for _, taken in window), 1e-12)) for window in windows.values()]
    if len(times) < 2 * SHORTEST_WINDOWS:
        return Boost()
    tail = len(times) * 3 // 4
    ordinary = median(times[tail:])
    # Differences between neighbours hardly feel a step. This is the standard deviation that they imply.
    noise = median(abs(later - earlier) for earlier, later in pairwise(times)) / 0.6745 / math.sqrt(2)
    limit = ordinary - max(SMALLEST_GAIN, 2 * noise)
    best, lead, start = (0, 0, 0), 0, 0
    for index, time in enumerate(times[:tail]):
        if lead <= 0:
            lead, start = 0, index
        lead += 1 if time < limit else -1
        if lead > best[0]:
            best = (lead, start, index)
    lead, first, last = best
    if lead < SHORTEST_WINDOWS:
        return Boost()
    return Boost(ends[last], math.exp(median(times[first : last + 1]) - ordinary))
