"""A case's energy with its intervals, which are taken across its energy rounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.results import conditions, rounds
from orchestrator.results.power import UNCLEAR
from orchestrator.results.record import CaseRecord, EnergyRecord, RoundRecord
from orchestrator.results.statistics import Estimate, t_quantile

SERIES_PART = "energy_source"
WIDE = 0.25
"""An interval whose half-width is over this share of its figure gets a warning."""
UNSETTLED, LAGGING = 0.03, 0.06
"""If idle power stays higher after the work by these shares of the load, the figure is doubted, or wrong."""
FEW_ROUNDS = 3
"""The intervals of so few show hardly anything, so their means are judged too."""
UNSETTLED_IN_FEW, LAGGING_IN_FEW = 0.06, 0.1
OTHER_SPEED, OTHER_SPEED_IN_ONE = 0.05, 0.2
"""How far the energy rounds' speed may be from the timed rounds': beyond the intervals, or with none."""


def taken(case: CaseRecord) -> list[RoundRecord]:
    """Its energy rounds. Where `tune` judges by energy, each timed round has one in it."""
    return [entry for entry in case.rounds if entry.energy and entry.role in ("energy", "timed")]


def counted(case: CaseRecord) -> list[RoundRecord]:
    """As for times: the cool rounds with the usual conditions or, if too few ran cool, the hot ones."""
    whole = [entry for entry in taken(case) if entry.energy and entry.energy.values]
    hot = [entry for entry in whole if entry.throttled]
    cool = [entry for entry in whole if not entry.throttled]
    alike = cool if len(cool) >= min(rounds.MIN_COOL_ROUNDS, len(hot)) else hot
    of_rounds = [conditions.of_round(case, entry) for entry in alike]
    usual = conditions.usual(of_rounds)
    return [entry for entry, found in zip(alike, of_rounds, strict=True) if found == usual]


def records(case: CaseRecord) -> list[EnergyRecord]:
    return [entry.energy for entry in counted(case) if entry.energy]


def source(case: CaseRecord) -> str | None:
    return next((entry.energy.source for entry in reversed(case.rounds) if entry.energy), None)


def estimates(case: CaseRecord, confidence: float = 0.95) -> dict[str, Estimate]:
    """Empty if the figures are withheld."""
    if any(problem.id == UNCLEAR for problem in problems(case)):
        return {}
    kept = records(case)
    return {metric: found for metric in metrics.ENERGY if (found := _estimate(kept, metric, confidence))}


def differences(a: CaseRecord, b: CaseRecord, interleaved: bool, confidence: float) -> dict[str, Estimate]:
    """B less A: turn by turn if they took turns, and otherwise from each one's own interval."""
    first, second = estimates(a, confidence), estimates(b, confidence)
    found = {}
    for metric in (metric for metric in first if metric in second and _origin(a) == _origin(b)):
        if interleaved:
            of_a, of_b = _by_turn(a, metric), _by_turn(b, metric)
            if gaps := [of_b[turn] - of_a[turn] for turn in of_a if turn in of_b]:
                least = math.hypot(_least_spread(records(a), metric), _least_spread(records(b), metric))
                found[metric] = _mean(gaps, confidence, least)
            continue
        x, y = first[metric], second[metric]
        half = None if x.high is None or y.high is None else math.hypot(x.high - x.value, y.high - y.value)
        found[metric] = _around(y.value - x.value, half, min(x.count, y.count))
    return found


def not_compared(a: CaseRecord, b: CaseRecord, side: str) -> list[Problem]:
    if None in (source(a), source(b)) or _origin(a) == _origin(b):
        return []
    cause = f"A and {side} came from two devices, whose sources have unknown errors"
    if source(a) != source(b):
        cause = (
            f"A came from the {source(a)} and that of {side} from the {source(b)}, which see different "
            "parts of a device"
        )
    message = f"The energy of {cause}, so it has no verdict. Measure both on one device."
    return [Problem("not-compared", "warning", message, b.model, b.device)]


def _origin(case: CaseRecord) -> tuple[str | None, ...]:
    """A rack or a farm gives one name to all its phones of a model, so the serial counts too."""
    return source(case), case.device, case.provenance.get("serial")


def problems(case: CaseRecord) -> list[Problem]:
    every, kept = [entry.energy for entry in taken(case) if entry.energy], records(case)
    faults = [each.fault for each in every if each.fault]
    if 2 * len(faults) > len(every):
        return [_withheld(f"in {len(faults)} of {len(every)} rounds, {faults[0]}")]
    if not kept:
        return []
    found = []
    if faults:
        message = f"{len(faults)} of {len(every)} energy rounds were left out, since {faults[0]}."
        found.append(Problem("energy-rounds-dropped", "warning", f"{message} The others stand."))
    load = _mean([each.values[metrics.POWER.name] - fmean(each.idle_w) for each in kept])
    few = len(kept) <= FEW_ROUNDS
    headlines = [each for metric in metrics.ENERGY_HEADLINES if (each := _estimate(kept, metric))]
    if any((each.value if few else each.high or 0) <= 0 for each in (load, *headlines)):
        return [_withheld("the source showed less power while the model worked than while it was idle")]
    lag = _mean([each.idle_w[-1] - each.idle_w[0] for each in kept])
    is_clear = (load.low or 0) > 0 and (lag.low or 0) > UNSETTLED * load.value
    if is_clear or (few and lag.value > UNSETTLED_IN_FEW * load.value):
        fact = f"{lag.value / load.value:.0%} of the model's power still showed in the idle window after it"
        if lag.value > (LAGGING if is_clear else LAGGING_IN_FEW) * load.value:
            chance = "" if is_clear else ", or the idle power changed, which more rounds would tell"
            return [_withheld(f"{fact}, so the source lags behind the load{chance}")]
        message = f"{fact}, so the energy may be too low. The source lags, or the device grew warm."
        found.append(Problem("energy-unsettled", "warning", f"{message} Compare it only with a like load."))
    found += _of_speed(case, kept)
    if load.low is not None and load.low <= 0:
        message = (
            "The model's power cannot be told from the changes in the idle power. Close other apps, turn on "
            "flight mode where adb allows it, fix the screen's brightness, or take more --rounds."
        )
        return [*found, Problem("energy-noisy", "warning", message)]
    for metric in metrics.ENERGY_HEADLINES:
        figure = _estimate(kept, metric)
        if figure and (figure.precision or 0) > WIDE:
            more = ", more new tokens or a shorter prompt" if metric == metrics.ENERGY_PER_TOKEN.name else ""
            message = f"{metric} is known only to ±{figure.precision:.0%}. Take more --rounds{more}."
            found.append(Problem("energy-noisy", "warning", message))
    return found


def _of_speed(case: CaseRecord, kept: Sequence[EnergyRecord]) -> list[Problem]:
    """A window gives a mean time, so it is held against the timed rounds' means, and not their medians."""
    generates = any(metrics.ENERGY_PER_TOKEN.name in each.values for each in kept)
    of_rounds = (
        [1 / rate for rate in rounds.samples(entry).get(metrics.TOKENS_PER_S.name, ())]
        if generates
        else rounds.times(entry)
        for entry in rounds.counted(case)
    )
    timed_s = [fmean(times) for times in of_rounds if any(times)]
    own_s = [each.seconds_each for each in kept if each.seconds_each]
    if not (timed_s and own_s):
        return []
    timed, own = _mean(timed_s), _mean(own_s)
    noise_s = math.hypot(*((each.high or each.value) - each.value for each in (timed, own)))
    allowed = OTHER_SPEED if timed.high and own.high else OTHER_SPEED_IN_ONE
    if abs(own.value - timed.value) <= noise_s + allowed * timed.value:
        return []
    message = (
        f"A {'token' if generates else 'call'} took {parse.to_milli(own.value):.3g} ms in the energy rounds "
        f"and {parse.to_milli(timed.value):.3g} ms in the timed ones, so the energy is not that of the speed "
        "shown. Let the device cool, close other apps, and run again."
    )
    return [Problem("energy-other-speed", "warning", message)]


def _withheld(cause: str) -> Problem:
    return Problem(
        UNCLEAR,
        "skipped",
        f"There is no energy figure: {cause}. `pocketbench doctor --self-test` checks the source.",
    )


def _by_turn(case: CaseRecord, metric: str) -> dict[int, float]:
    return {e.turn: e.energy.values[metric] for e in counted(case) if e.energy and metric in e.energy.values}


def _estimate(kept: Sequence[EnergyRecord], metric: str, confidence: float = 0.95) -> Estimate | None:
    values = [each.values[metric] for each in kept if metric in each.values]
    return _mean(values, confidence, _least_spread(kept, metric)) if values else None


def _least_spread(kept: Sequence[EnergyRecord], metric: str) -> float:
    return fmean(each.token_doubt_mj for each in kept) if metric == metrics.ENERGY_PER_TOKEN.name else 0.0


def _mean(values: Sequence[float], confidence: float = 0.95, least_spread: float = 0.0) -> Estimate:
    """Bursts of power drain a battery too, so nothing is trimmed."""
    if (count := len(values)) < 2:
        return _around(values[0], None, count)
    half = t_quantile(count - 1, (1 + confidence) / 2) * max(stdev(values), least_spread) / math.sqrt(count)
    return _around(fmean(values), half, count)


def _around(value: float, half: float | None, count: int) -> Estimate:
    low, high = (None, None) if half is None else (value - half, value + half)
    return Estimate(value, low, high, "mean", count)
