"""Energy in comparisons, limits, `tune`, the history and each output."""

import json
import re
from dataclasses import replace
from itertools import count

import pytest

from orchestrator.base import metrics
from orchestrator.commands import tune
from orchestrator.commands.tune.contest import Contest
from orchestrator.commands.tune.policy import TunePolicy
from orchestrator.measure import scheduler
from orchestrator.measure.cases import Group
from orchestrator.measure.executor import Context
from orchestrator.measure.planning import Plan
from orchestrator.report import compare as compare_report
from orchestrator.report import run as run_report
from orchestrator.report.compare_base import CaseOutcome
from orchestrator.results import comparison, energy, rows, summary
from orchestrator.results.record import RunRecord
from tests import simulated
from tests.command import pocketbench
from tests.energy import simulation
from tests.energy.simulation import GAUGES, Load, Phone, measure

TOKEN, CALL, POWER, CPU, GPU, MEMORY = metrics.ENERGY


def run_of(phone, *loads, **settings):
    return simulated.measure(simulation.cases(phone, *loads, **settings), phone.clock, phone)


@pytest.mark.parametrize("interleaved", [True, False])
def test_a_comparison_gives_the_difference_and_gates_on_it(interleaved):
    run = run_of(Phone(), Load(), Load(watts=4))
    pair = comparison.compare(*run.cases, 1.5, interleaved=interleaved)
    [one] = [each for each in pair if each.metric == CALL]
    assert (one.ratio, one.verdict, one.is_regression) == (None, "worse", True)
    assert one.difference_low < 30 < one.difference_high
    shown = compare_report.render(replace(summary.summarize(run), pairs=[pair]), "markdown")
    assert "B takes more energy" in shown
    outcome = CaseOutcome("model", "compared", summary=replace(summary.summarize(run), pairs=[pair]))
    assert outcome.verdict == "less efficient"


def test_energy_from_two_sources_is_not_compared():
    a, b = (measure(Phone(gauge), Load(), rounds=2)[0].record for gauge in (None, GAUGES["Pixel 3"]))
    assert not {each.metric for each in comparison.compare(a, b, 1.5, interleaved=False)} & {CALL, POWER}
    assert "rails" in energy.not_compared(a, b, "B")[0].message


def test_energy_from_two_phones_of_one_name_is_not_compared():
    a, b = run_of(Phone(), Load(), Load(watts=4), rounds=2).cases
    b.provenance["serial"] = "another"
    assert CALL not in {each.metric for each in comparison.compare(a, b, 1.5, interleaved=False)}
    assert "two devices" in energy.not_compared(a, b, "B")[0].message


@pytest.mark.parametrize(
    ("limit", "status"), [(f"{CALL}<=100", "met"), (f"{CALL}<=80", "broken"), (f"{GPU}<=1", "unjudged")]
)
def test_a_limit_turns_the_measurement_on(limit, status):
    [case] = measure(Phone(), Load(), energy=False, require=(limit,), rounds=3)
    assert [one.status for one in case.requirements] == [status]


def tuned(phone):
    cases = simulation.cases(phone, Load(watts=6, call_s=0.02), Load(watts=2, call_s=0.04), rounds=4)
    group = Group(cases, [phone], lambda group, tell: TunePolicy(contest, group, tell))
    contest, folder = Contest(group, CALL), simulated.Memory(cases)
    scheduler.measure(group, phone, Context(folder, clock=phone.clock, seed=0))
    return tune.conclude(folder.run, Plan(), [contest])


@pytest.mark.parametrize(
    ("gauge", "words"), [(replace(GAUGES["Pixel 3"], lag_s=3), "lags"), (GAUGES["Galaxy J7"], "--max-time")]
)
def test_tune_names_no_best_whose_energy_is_withheld(gauge, words):
    choices = tuned(Phone(gauge)).to_json()["choices"]
    assert [(each["status"], words in each["reason"]) for each in choices] == [("failed", True)] * 2


@pytest.mark.parametrize("faulty", [(), (2, 3, 4, 5)])
def test_tune_chooses_the_slower_candidate_that_takes_less_energy(faulty):
    processes = count(1)
    result = tuned(Phone(spoil=lambda readings: readings[:3] if next(processes) in faulty else readings))
    choices = {each["model"]: each["status"] for each in result.to_json()["choices"]}
    assert choices == {"model0": "slower", "model1": "best"}
    assert [row.value for row in result.rows if row.metric == CALL] == [pytest.approx(80, rel=0.05)]


def test_each_output_tells_the_source_the_shares_and_the_battery():
    run = RunRecord.model_validate_json(run_of(Phone(), Load(), rounds=3).model_dump_json())
    result = summary.summarize(run)
    [found] = json.loads(run_report.render(result, "json"))["energy"]
    assert found["energy"]["battery_share_per_1000"] == pytest.approx(90 / 3600 / 15, rel=0.05)
    assert found["energy"]["shares"] == pytest.approx({"cpu": 2.5 / 3.5, "memory": 0.6 / 3.5}, rel=0.02)
    for format in ("table", "markdown"):
        shown = " ".join(run_report.render(result, format, plain=True).split())
        assert "from the power rails" in shown
        assert re.search(r"1,000 calls take at least 0.1[67]% of this 15 Wh battery", shown)
    assert {rows.case_of(row.series) for row in result.rows} == {run.cases[0].key}


def test_check_finds_a_rise_in_energy_and_not_one_in_power(tmp_path):
    from orchestrator import history

    db, case = str(tmp_path / "history.sqlite"), rows.case_key("mv2", "xnnpack", "none", "phone", "app")
    for night in range(16):
        wobble, risen = 1 + 0.004 * (night * 7 % 5 - 2), night >= 12
        values = {CALL: (108 if risen else 90) * wobble, POWER: (4.5 if risen else 3.5) * wobble}
        about = {"time": f"2026-01-{night + 1:02}T02:00:00Z", "run_id": str(night), "commit": f"{night:040x}"}
        found = [
            rows.Row(series=f"{case}|energy_source=rails|{metric}", metric=metric, value=value, **about)
            for metric, value in values.items()
        ]
        history.record(rows.Results(found), db)
    changes = pocketbench("check", "--db", db).json["changes"]
    assert [each["metric"] for each in changes if each["verdict"] == "regression"] == [CALL]
