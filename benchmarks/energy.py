"""Do the intervals of --energy hold a known load, behind gauges that behave as five real phones' do?

The real scheduler and estimator run on simulated phones. The target is 93% for each phone.
`--timings` instead times a real model on a virtual phone with and without --energy, side by side.

Each gauge has the unit, sign, period, step and idle noise of a phone's logs in S2-group's
battery-manager-ar-plugin-evaluation. The logs do not show whether a value is an instant's or a period's mean,
so half of the runs take each. A run that gives no figure counts as a miss. The half-widths are medians, of 8
rounds.

    Source         Changes every   Held    Calls of 3 W   An LLM   In the default time
    Galaxy J7      30 s            98.0%   2.9%           35%      Refused
    Nexus 5X       32 s            97.0%   3.9%           43%      Refused
    first Nokia    1.5 s           94.8%   2.5%           23%      Measured
    second Nokia   1.5 s           95.8%   3.3%           23%      Measured
    Pixel 3        0.35 s          95.2%   3.0%           4.4%     Measured
    rails          0.3 s           94.8%   1.6%           1.6%     Measured

These gauges do not smooth their readings. A filter with a time constant of 0.7 s on the Pixel 3's gives 78 mJ
for 90. It also shows in the idle window after the work, so that figure is withheld in most runs.
"""

import argparse
import sys
from dataclasses import replace
from statistics import median
from unittest import mock

from orchestrator.base import metrics
from orchestrator.measure.energy import EnergyRounds
from orchestrator.options import energy as energy_options
from tests.energy.simulation import GAUGES, Load, Phone, measure

TARGET = 0.93
SLOW_S, ENOUGH_S = 10, 3600
TIMINGS_WITHIN = 0.02
LOADS = (
    Load(),
    Load(watts=0.4, call_s=0.004),
    Load(watts=2.5, call_s=0.05, prefill_s=0.4),
    Load(watts=2.5, call_s=0.05, prefill_s=2.3, tokens=32),
)


def coverage(name, gauge, runs, seed):
    """Half of the runs read the gauge's values as means over its period, and half as instants."""
    held, errors, widths = 0, [], {load: [] for load in LOADS}
    for run in range(runs):
        load = LOADS[run // 2 % len(LOADS)]
        phone = Phone(gauge and replace(gauge, averages=bool(run % 2)), (seed, run))
        [case] = measure(phone, load, max_time=ENOUGH_S)
        if row := next(
            (case.rows[metric] for metric in metrics.ENERGY_HEADLINES if metric in case.rows), None
        ):
            held += row.low <= load.millijoules <= row.high
            errors.append(row.value / load.millijoules - 1)
            widths[load].append((row.high - row.low) / 2 / load.millijoules)
    by_load = ", ".join(f"{median(each):.1%}" for each in widths.values())
    met = held >= TARGET * runs
    print(
        f"{name}: {held / runs:.1%} of {runs} runs hold the truth, {runs - len(errors)} gave no figure; mean "
        f"error {sum(errors) / len(errors):+.1%}, median half-widths {by_load}: "
        f"{'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def refusal(name, gauge):
    """With the default time, a slow gauge is refused and a quick one is not."""
    cases = [measure(Phone(gauge, seed), LOADS[seed % len(LOADS)])[0] for seed in range(20)]
    refused = sum(
        metrics.POWER.name not in case.rows and "energy-too-slow" in {each.id for each in case.problems}
        for case in cases
    )
    met = refused == (len(cases) if gauge.period_s > SLOW_S else 0)
    print(
        f"{name}: refused in {refused} of {len(cases)} runs of the default time: {'met' if met else 'MISSED'}"
    )
    return met


def timings(model, source, count):
    """This machine drifts too much between two runs, so one comparison gives --energy to its side B alone."""
    from benchmarks import virtual
    from tests.command import pocketbench

    # The virtual phone itself needs the other core.
    words = ["-d", "android", "--threads", 1, "--rounds", count, "--iter", 10, "--warmup", 3, "--no-history"]
    with (
        virtual.phone(app=True, power=source, charging=source == "rails"),
        mock.patch.object(energy_options, "wanted", lambda options: options.name == "with"),
        mock.patch.object(EnergyRounds, "_rounds_that_fit", lambda *_: 3),
    ):
        ran = pocketbench("compare", model, model, "--name", "without", "--name", "with", "--energy", *words)
    assert [row["model"] for row in ran.json["rows"] if row["metric"] == metrics.POWER.name] == ["with"]
    [found] = [each for each in ran.json["comparisons"] if each["metric"] == metrics.INFERENCE_LATENCY.name]
    met = abs(found["ratio"] - 1) <= TIMINGS_WITHIN
    ratio = "{ratio:.3f}x ({low:.3f} to {high:.3f})".format_map(found)
    print(f"{model} with --energy from the {source}, against without: {ratio}, {count} pairs")
    print(f"target within {TIMINGS_WITHIN:.0%}: {'met' if met else 'MISSED'}")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="for each simulated phone")
    parser.add_argument("--timings", nargs="?", const="mv2", metavar="MODEL")
    parser.add_argument("--source", choices=("rails", "gauge"), default="rails")
    parser.add_argument("--pairs", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.timings:
        return timings(arguments.timings, arguments.source, arguments.pairs)
    sources = enumerate((GAUGES | {"rails": None}).items())
    met = [coverage(name, gauge, arguments.runs, seed) for seed, (name, gauge) in sources]
    return all(met + [refusal(name, gauge) for name, gauge in GAUGES.items()])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
