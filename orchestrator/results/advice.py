"""Doubts about a measurement, each with the fact, why it matters and the fix.

Advice never suggests a flag that is already in use.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import median

from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Output
from orchestrator.options import DEFAULT_PRECISION, flag
from orchestrator.results import conditions, memory, rounds, sustained
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.statistics import MIN_TRIMMED, Estimate, t_quantile

NOISY_SPREAD = 0.10
OUTPUT_TOLERANCE = 1e-4
"""Threads may add up a sum in another order, so equal calls need not be equal to the bit."""

STRICT = frozenset(
    {
        "low-battery", "power-saving", "clocks-capped", "emulator", "debuggable-build", "app-not-in-front",
        "memory-pressure", "thermal-throttled", "noisy", "drifting", "output-suspect",
        "no-warmup", "warmup-unsettled", "quality-lost", "energy-noisy", "energy-unsettled",
        "energy-other-speed",
    }
)  # fmt: skip
"""What --strict turns into failures."""


def enforced(problem: Problem, case: CaseRecord) -> Problem:
    strict = case.options.get("strict") and problem.id in STRICT and problem.severity == "warning"
    return replace(problem, severity="error") if strict else problem


def problems(case: CaseRecord, estimates: Mapping[str, Estimate]) -> list[Problem]:
    counted = rounds.counted(case)
    if not counted:
        return []
    found = [
        *_conditions(case, counted),
        *_odd_rounds(case, counted),
        *_heat(case, counted),
        *memory.doubts(case),
        *_outputs(case, counted),
        *_work(case),
    ]
    if metric := rounds.headline(rounds.values(counted)):
        found += _spread(case, metric, estimates[metric])
    return [Problem(name, "warning", message) for name, message in found]


Found = Iterator[tuple[str, str]]


def _conditions(case: CaseRecord, counted: list[RoundRecord]) -> Found:
    standing = rounds.standing_conditions(case)
    inside = [conditions.environment(entry) for entry in counted]
    if case.emulated:
        yield (
            "emulator",
            "This is an emulator, a simulator or a virtual phone, so the figures are its host's, not a "
            "phone's. Measure on real hardware before you rely on them.",
        )
    if "low-battery" in standing:
        lowest = min(map(conditions.battery_percent, counted))
        yield (
            "low-battery",
            f"The battery was at {lowest:.0f}%. Phones limit their clocks when it is low, even on a "
            f"charger. Charge it above {conditions.LOW_BATTERY_PERCENT}%.",
        )
    if "power-saving" in standing:
        yield "power-saving", "Power saving was on, which lowers the clocks. Turn it off in the settings."
    if "clocks-capped" in standing:
        cap = median(entry.after.clock_cap or 1 for entry in counted)
        yield (
            "clocks-capped",
            f"Some cores were held to {cap:.0%} of their top clock throughout, so the phone can be faster "
            "than this. Let it cool, and choose its highest performance profile.",
        )
    if "debuggable-build" in standing:
        yield (
            "debuggable-build",
            "The app is a debug build, which slows every call into the runtime. Use a release build, as "
            "`pocketbench app build` makes.",
        )
    if "app-not-in-front" in standing:
        cpuset = f" (cpuset {inside[0].cpuset})" if inside[0].cpuset else ""
        yield (
            "app-not-in-front",
            f"The app was not in front{cpuset}, where the system "
            "may keep it off the fast cores. Unlock the phone, and leave it alone during the run.",
        )
    if "memory-pressure" in standing:
        faults = [each.major_faults or 0 for each in inside]
        # Android lets an app lock only 64 KB.
        lock = _or(case, load_mode="mlock") if case.device_name == "host" else ""
        yield (
            "memory-pressure",
            f"A typical round read {median(faults):.0f} pages from storage while timing, so storage is "
            f"part of the figure. Close other apps, or use a smaller model{lock}.",
        )


def _odd_rounds(case: CaseRecord, counted: list[RoundRecord]) -> Found:
    cool = [entry for entry in rounds.timed(case) if not entry.throttled]
    if counted[0].throttled or len(cool) == len(counted):
        return
    standing = set(rounds.standing_conditions(case))
    changing = {name for entry in cool for name in standing ^ set(conditions.of_round(case, entry))}
    yield (
        "odd-rounds-excluded",
        f"{len(cool) - len(counted)} of {len(rounds.timed(case))} rounds differed from the others in "
        f"{', '.join(sorted(changing))}, and were left out of the figures. Keep the device charged, and "
        "leave it alone during the run.",
    )


def _heat(case: CaseRecord, counted: list[RoundRecord]) -> Found:
    hot = sum(entry.throttled for entry in rounds.timed(case))
    if counted[0].throttled or sustained.began_hot(case):
        yield (
            "thermal-throttled",
            "Too few rounds ran cool, so these figures are a throttled phone's, and regression checks skip "
            f"them. Take the phone out of its case, or point a fan at it{_or(case, cool_timeout='600')}.",
        )
    elif hot:
        yield (
            "throttled-rounds-excluded",
            f"{hot} of {len(rounds.timed(case))} rounds ran throttled and were left out of the figures, "
            f"which cost time. Point a fan at the phone{_or(case, cool_temperature='34')}.",
        )


def _outputs(case: CaseRecord, counted: list[RoundRecord]) -> Found:
    replies = [entry.reply for entry in counted if entry.reply]
    calls = [outputs for reply in replies for outputs in (reply.first_outputs, reply.last_outputs) if outputs]
    texts = {generation.text for reply in replies for generation in reply.generations}
    check = _or(case, check_outputs="") if calls else ""
    why = f"A broken backend or driver can be fast. Try the model on another backend or device{check}."
    if any(output.nan for outputs in calls for output in outputs):
        yield "output-suspect", f"The model's outputs hold NaN. {why}"
    elif case.stateless and any(not _alike(calls[0], outputs) for outputs in calls[1:]):
        yield "output-suspect", f"Equal inputs gave different outputs, though the model has no state. {why}"
    elif len(texts) > 1:
        yield "output-suspect", f"Greedy decoding of one prompt gave {len(texts)} different texts. {why}"


def _alike(first: list[Output], second: list[Output]) -> bool:
    return len(first) == len(second) and all(
        a.crc32 == b.crc32
        or (
            "float" in a.dtype
            and (a.shape, a.non_finite) == (b.shape, b.non_finite)
            and math.isclose(a.abs_sum, b.abs_sum, rel_tol=OUTPUT_TOLERANCE)
        )
        for a, b in zip(first, second, strict=True)
    )


def _work(case: CaseRecord) -> Found:
    if (tokens := conditions.stopped_early(case, rounds.counted(case))) is not None:
        wanted = case.settings["max_new_tokens"]
        yield (
            "stopped-early",
            f"Generation ended after {tokens} of {wanted} tokens, at an end-of-text token or the end of "
            "the context. The figures use the real count. For a longer run, change the prompt.",
        )
    if rounds.warmup_unsettled(case):
        yield (
            "warmup-unsettled",
            "Calls were still getting faster when the warm-up reached its bound, so the figure may be slow. "
            f"Pass a longer one, such as --warmup {2 * len(rounds.times(rounds.pilots(case)[-1]))}.",
        )


def _spread(case: CaseRecord, metric: str, found: Estimate) -> Found:
    phone = case.device_name != "host"
    steadier = _or(case, fixed_performance="") if phone else ""
    target = case.options.get("precision", DEFAULT_PRECISION) / 100
    if found.drift is not None and abs(found.drift) > target:
        yield (
            "drifting",
            f"{metric} moved by {found.drift:+.1%} from the first round to the last, so no one figure "
            f"describes the run. Let the device settle and cool first{steadier}.",
        )
    if found.correlation is not None:
        yield (
            "rounds-correlated",
            f"Successive rounds moved together (correlation {found.correlation:.2f}), so the interval was "
            "widened. To tell two models apart, measure them in turn with `pocketbench compare`.",
        )
    if found.spread > NOISY_SPREAD and found.count >= 3:
        fewer = _or(case, threads="1") if case.settings.get("threads") != 1 else ""
        yield (
            "noisy",
            f"{metric} varied by {found.spread:.0%} between rounds, which hides small differences. Close "
            f"other programs{steadier or fewer}.",
        )
    if case.state != "measured" or case.options.get("sustained") or case.settings.get("paired"):
        return
    asked = case.options.get("rounds")
    if asked and len(rounds.timed(case)) < asked:
        yield (
            "rounds-cut",
            f"The time limit ended the run after {len(rounds.timed(case))} of {asked} rounds. All of them "
            f"take about {_time_for(case, asked)}.",
        )
    if (not asked or "precision" in case.options) and (found.precision or 0) > target:
        # With few rounds, much of the width is the t quantile, which falls towards 2.
        width = (found.precision or 0) * min(1, 2 / t_quantile(found.count - 1))
        needed = max(math.ceil(found.count * (width / target) ** 2), found.count + MIN_TRIMMED)
        how = "" if asked or "max_time" in case.options else f": pass --rounds {needed}"
        yield (
            "precision-not-reached",
            f"The interval of {metric} is ±{found.precision:.1%}, not the ±{100 * target:g}% aimed for. "
            f"That takes about {needed} rounds, or {_time_for(case, needed)}{how}.",
        )
    elif not asked and found.precision is None:
        few = "one round, which has no interval"
        if found.count > 1:
            few = f"{found.count} rounds, which lie too far apart for an interval"
        yield "precision-not-reached", f"There was time for {few}. Six take {_time_for(case, 6)}."


def _time_for(case: CaseRecord, count: int) -> str:
    """First the time that a limit must allow for that many rounds, and then what the user waits beyond it."""
    timed = rounds.timed(case)
    charged = f"{math.ceil(count * median(entry.charged_s for entry in timed))} s"
    held_s = math.ceil(count * timed[-1].held_s)
    return f"{charged}, plus {held_s} s of launch holds" if held_s else charged


def _or(case: CaseRecord, **suggestion: str) -> str:
    ((name, value),) = suggestion.items()
    return "" if name in (*case.options, *case.refused) else f", or pass {flag(name)} {value}".rstrip()
