"""The words that tell series apart. They come from the series key, so a new part of it shows by itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from orchestrator.results.rows import LABELS, SeriesKey, series_key


class Named(Protocol):
    @property
    def model(self) -> str | None: ...
    @property
    def backend(self) -> str | None: ...
    @property
    def quantization(self) -> str | None: ...


def model(of: Named, variant: Iterable[str] = ()) -> str:
    how = ", ".join(part for part in (of.backend, of.quantization, *variant) if part and part != "none")
    return f"{of.model or 'unnamed model'}{f' ({how})' if how else ''}"


def of_case(case: str | None) -> SeriesKey:
    return SeriesKey.parse(series_key(case or ""))


def work(key: SeriesKey) -> dict[str, str]:
    """The parts after the runner, by name."""
    return {name: value for name, _, value in (part.partition("=") for part in key.workload)}


def differences(keys: Iterable[SeriesKey]) -> dict[str, list[str | None]]:
    """Each part in which these keys differ, with its value in each. None is a part that a key lacks."""
    parts = [{name: getattr(key, name) for name in LABELS} | work(key) for key in keys]
    values = {name: [own.get(name) for own in parts] for each in parts for name in each}
    return {name: each for name, each in values.items() if len(set(each)) > 1}


def further_words(shown: Mapping[str, object]) -> dict[str, list[str]]:
    """Given how each case would be shown, by its name: what to add, so that no two look the same.

    A label leaves out what goes without saying, such as the quantization `none`, and a default thread count
    reads like one that was set. That is clear until the other kind stands beside it.
    """
    alike: dict[object, list[str]] = {}
    for case, label in shown.items():
        alike.setdefault(label, []).append(case)
    words: dict[str, list[str]] = {case: [] for case in shown}
    for cases in (cases for cases in alike.values() if len(cases) > 1):
        for name, values in differences(map(of_case, cases)).items():
            absent = f"{name} not {'known' if name in LABELS else 'set'}"
            for case, value in zip(cases, values, strict=True):
                words[case].append(absent if value is None else f"{name}={value}")
    return words


def variants(cases: Iterable[str]) -> dict[str, list[str]]:
    """For each of these cases: what tells it from the others, beside its model's labels and its device."""
    keys = {case: of_case(case) for case in cases}
    further = further_words({case: (model(key, key.variant), key.device) for case, key in keys.items()})
    return {case: [*key.variant, *further[case]] for case, key in keys.items()}
