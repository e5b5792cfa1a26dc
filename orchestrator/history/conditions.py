"""Nights under a condition, such as a low battery, are judged apart from the others."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator.history.noise import CONFIRMING
from orchestrator.history.points import Point


def split(points: Sequence[Point]) -> list[list[Point]]:
    """The points under each set of conditions, oldest first.

    The set of the newest point comes last. The nights with no condition come last or just before it, since
    they are what it is compared with.
    """
    found: dict[tuple[str, ...], list[Point]] = {}
    for point in points:
        found[point.conditions] = found.pop(point.conditions, [])
        found[point.conditions].append(point)
    groups = list(found.values())
    return sorted(groups[:-1], key=lambda group: not group[0].conditions) + groups[-1:]


def overruled(points: Sequence[Point], step: Point) -> bool:
    """Whether a step under a condition has enough nights with none on both sides, which then judge the code.

    A condition comes in degrees, so a step among its nights may only mean that it got worse.
    """
    if not step.conditions:
        return False
    clean = {point.night for point in points if not point.conditions}
    before = sum(night < step.night for night in clean)
    return min(before, len(clean) - before) >= CONFIRMING
