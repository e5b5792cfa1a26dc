"""Finds the same operator in the profiles of two models.

A runtime numbers operators by their place, and nn.Sequential does the same to modules, so one that is
inserted renames all that follow. Operators are therefore matched by what they are too: their kind, the shape
of their output, their weights and their order.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from operator import eq
from typing import Any, TypeVar

Operator = Mapping[str, Any]
Match = tuple[list[Operator], list[Operator]]
"""A's operators, and those that do their work in B. One side is empty if they appeared or went."""
T = TypeVar("T")

MAX_SHIFT = 32
"""A partner is sought this far from its place, beyond what the two lists' lengths differ by."""
CONVERSIONS = ("permute", "convert")
SYNONYMS = {
    "product": "convolution deconvolution fullyconnected dynamicfullyconnected linear addmm mm",
    "bmm": "batchmatrixmultiply", "mul": "multiply", "div": "divide", "sub": "subtract", "neg": "negate",
    "permute": "transpose", "clamp": "relu hardtanh", "rsqrt": "reciprocalsquareroot", "sqrt": "squareroot",
    "maxpooling": "maxpool2dwithindices", "averagepooling": "avgpool2d", "gelu": "approxgelu",
    "resizebilinear": "upsamplebilinear2d", "constantpad": "constantpadnd", "sin": "sine", "cos": "cosine",
}  # fmt: skip
"""XNNPACK's names and the runtime's own for one kind of work."""


@cache
def _kind_of(type_name: str) -> str:
    name = re.sub(r"[\s_]", "", re.split(r" \(|\.", type_name.rpartition("::")[2])[0].removesuffix("_copy"))
    return next((kind for kind, names in SYNONYMS.items() if name.lower() in names.split()), name.lower())


def kind(operator: Operator) -> str:
    """What it does, whatever its data type and wherever it runs."""
    return _kind_of(operator["type"])


def _work(operator: Operator) -> tuple[str, tuple[int, ...]]:
    """XNNPACK puts the channels last, so the order of the sizes says nothing."""
    return kind(operator), tuple(sorted(size for size in operator.get("shape") or () if size > 1))


def match(a: Sequence[Operator], b: Sequence[Operator]) -> list[Match]:
    """Every operator of both sides is in exactly one match."""
    modules = [
        list(_grouped((each for each in side if each.get("module")), _module).values()) for side in (a, b)
    ]
    pairs, *_ = _aligned_by(modules[0], modules[1], _pattern, _module_likeness)
    matches = [found for pair in pairs for found in _within_module(*pair)]

    placed = {id(operator) for pair in pairs for side in pair for operator in side}
    rest_a, rest_b = ([each for each in side if id(each) not in placed] for side in (a, b))
    both_named = all(modules)
    around = _neighbours(a) | _neighbours(b)

    def likeness(x: Operator, y: Operator) -> float:
        alike = _likeness(x, y, both_named)
        return alike and alike + sum(map(eq, around[id(x)], around[id(y)])) / 8

    singles, gone, new = _aligned_by(rest_a, rest_b, kind, likeness)
    matches += [([x], [y]) for x, y in singles]
    # What is left on both sides under one name has only changed its place in the order.
    went, came = _grouped(gone, _module_or_kind), _grouped(new, _module_or_kind)
    for name in went | came:
        matches += _within_module(went.get(name, []), came.get(name, []))
    for side, operators in enumerate((a, b)):
        _charge_conversions(matches, side, operators)
    return [each for each in matches if any(each)]


def is_conversion(operator: Operator) -> bool:
    """A change of layout or of data type that the backend added, and no module asked for."""
    return bool(operator["delegate"]) and not operator.get("module") and kind(operator) in CONVERSIONS


def _charge_conversions(matches: Sequence[Match], side: int, operators: Sequence[Operator]) -> None:
    """An operator that splits the delegate on one side only also causes the conversions on its two sides."""
    match_of = {id(operator): each for each in matches for operator in each[side]}
    for place, operator in enumerate(operators):
        cause = match_of[id(operator)]
        if operator["delegate"] or not all(other["delegate"] for other in cause[1 - side]):
            continue
        for beside in (operators[:place][::-1], operators[place + 1 :]):
            for conversion in takewhile(is_conversion, beside):
                if not (own := match_of[id(conversion)])[1 - side] and is_conversion(own[side][0]):
                    own[side].remove(conversion)
                    cause[side].append(conversion)
                    match_of[id(conversion)] = cause


def _neighbours(operators: Sequence[Operator]) -> dict[int, tuple[str, str]]:
    """The kinds that run before and after each operator."""
    kinds = ["", *map(kind, operators), ""]
    return {id(operator): (kinds[place], kinds[place + 2]) for place, operator in enumerate(operators)}


def _module(operator: Operator) -> str:
    return str(operator["module"])


def _module_or_kind(operator: Operator) -> Hashable:
    return operator.get("module") or (kind(operator), operator["delegate"])


def _pattern(module: list[Operator]) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "#", _module(module[0]))


def _module_likeness(a: list[Operator], b: list[Operator]) -> float:
    """0 if they cannot be one module. An equal name counts for least, since a number may have moved."""

    def shared(feature: Callable[[Operator], Hashable]) -> float:
        first, second = ({value for value in map(feature, side) if value} for side in (a, b))
        return len(first & second) / (len(first | second) or 1)

    same_name = _module(a[0]) == _module(b[0])
    if not (same_name or shared(kind)):
        return 0
    return same_name + 2 * shared(kind) + 2 * shared(_work) + 4 * shared(lambda each: each.get("weights"))


def _likeness(a: Operator, b: Operator, both_named: bool) -> float:
    """Of two operators of one kind that no module's name has matched."""
    same_work, named = _work(a) == _work(b), a.get("module") or b.get("module")
    if named and both_named and not same_work and a.get("shape") and b.get("shape"):
        return 0
    same_weights = bool(a.get("weights")) and a.get("weights") == b.get("weights")
    return 1 + 2 * same_work + 4 * same_weights + bool(a["type"] == b["type"]) / 2 + (not named) / 2


def _within_module(a: list[Operator], b: list[Operator]) -> list[Match]:
    """Kind by kind. The kinds that only one side has are what took each other's place."""
    first, second = _grouped(a, kind), _grouped(b, kind)
    matches = [(group, second[name]) for name, group in first.items() if name in second]
    others = [each for each in a if kind(each) not in second], [each for each in b if kind(each) not in first]
    return [*matches, others] if any(others) else matches


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _aligned_by(
    a: Sequence[T], b: Sequence[T], key: Callable[[T], Hashable], likeness: Callable[[T, T], float]
) -> tuple[list[tuple[T, T]], list[T], list[T]]:
    """The pairs among those with an equal key, and what is left of A and of B."""
    second = _grouped(b, key)
    pairs = [
        pair
        for name, group in _grouped(a, key).items()
        for pair in _aligned(group, second.get(name, []), likeness)
    ]
    left, right = ({id(pair[side]) for pair in pairs} for side in (0, 1))
    return pairs, [item for item in a if id(item) not in left], [item for item in b if id(item) not in right]


def _aligned(a: Sequence[T], b: Sequence[T], likeness: Callable[[T, T], float]) -> list[tuple[T, T]]:
    """The pairs, in order on both sides, that are most alike in all (Needleman and Wunsch)."""
    low, high = min(0, len(b) - len(a)) - MAX_SHIFT, max(0, len(b) - len(a)) + MAX_SHIFT
    best: dict[tuple[int, int], float] = defaultdict(float)
    for i in reversed(range(len(a))):
        for j in reversed(range(max(0, i + low), min(len(b), i + high + 1))):
            best[i, j] = max(best[i + 1, j], best[i, j + 1], best[i + 1, j + 1] + likeness(a[i], b[j]))
    pairs, i, j = [], 0, 0
    while i < len(a) and j < len(b):
        if (alike := likeness(a[i], b[j])) and best[i, j] == best[i + 1, j + 1] + alike:
            pairs.append((a[i], b[j]))
            i, j = i + 1, j + 1
        elif best[i + 1, j] >= best[i, j + 1]:
            i += 1
        else:
            j += 1
    return pairs
