"""The policy and the conclusion of `tune`, on the simulated phone."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base import metrics
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.commands import outcome
from orchestrator.commands.tune import pairing
from orchestrator.report import tune as tune_report
from orchestrator.results import rounds, statistics, summary
from tests.tuning.simulation import LATENCY, Candidate, Phone, Search, search

KL, SIZE = "kl_divergence(nats)", "model_size(mb)"


def statuses(result):
    return [choice.status for choice in sorted(result.decisions[0].choices, key=lambda c: int(c.model))]


def choice(result, number):
    return next(each for each in result.decisions[0].choices if each.model == str(number))


def ids(result):
    return {problem.id: problem.severity for problem in result.problems}


def failing(error, when):
    def before_round(count):
        if when(count):
            raise error

    return before_round


def test_losers_leave_early_and_only_fresh_rounds_give_rows():
    found = search(Phone(), [1.5, 1.0, 2.0, 1.3, 1.7], rounds=8)
    result = found.run()

    assert statuses(result) == ["slower", "best", "slower", "slower", "slower"]
    assert [len(rounds.in_turns(case.record)) for case in found.cases] == [2, 10, 2, 2, 2]
    (row,) = [row for row in result.rows if row.metric == LATENCY]
    fresh = rounds.values(found.cases[1].record.rounds[-8:])[LATENCY]
    assert (row.model, row.rounds, row.value) == ("1", 8, statistics.estimate(fresh).value)
    for_history = summary.summarize(found.context.folder.run)
    assert {row.model for row in for_history.rows} == {"1"}
    assert not for_history.failed
    assert outcome.failure_code(result) == 0


def test_a_loser_that_ran_before_the_phone_slowed_does_not_look_faster():
    result = search(Phone(noise=0.002, drift=0.5, drift_rounds=30), [1.0, 1.15, 1.3], rounds=20).run()

    best, loser = choice(result, 0), choice(result, 1)
    assert best.figures[LATENCY].value > 13  # The loser's own rounds took about 12.5 ms.
    assert loser.against_best.value == pytest.approx(1.15, rel=0.02)
    assert loser.figures[LATENCY].value == pytest.approx(1.15 * best.figures[LATENCY].value, rel=0.02)
    assert loser.figures[LATENCY].source == "race"


def test_equal_candidates_tie():
    result = search(Phone(noise=0.005), [1.0, 1.0, 1.4], rounds=6).run()

    assert sorted(statuses(result)) == ["best", "slower", "tied"]
    assert "Not told apart from it" in tune_report.render(result, "table")


def test_a_leader_that_fresh_rounds_overtake_gives_way_and_the_winner_is_confirmed_anew():
    phone = Phone(noise=0.002)
    lucky = Candidate(phone, 0.99, before_round=lambda count: count > 4 and setattr(lucky, "level", 1.3))
    found = Search(phone, [lucky, Candidate(phone, 1.0), Candidate(phone, 2.0)], rounds=8)
    result = found.run()

    assert statuses(result) == ["slower", "best", "slower"]
    roles = [entry.role for entry in found.cases[1].record.rounds]
    assert roles.count("race") > 8
    assert roles[-8:] == ["timed"] * roles.count("timed")
    assert "best-unconfirmed" not in ids(result)


def test_size_and_quality_prune_before_any_round_and_keep_their_figures():
    phone = Phone()
    field = [Candidate(phone, 0.5, 90, kl=0.0), Candidate(phone, 0.7, kl=0.36), Candidate(phone, 1, kl=0.02)]
    result = Search(phone, field, require=["model_size<=50", "kl_divergence<=0.1"], rounds=5).run()

    assert statuses(result) == ["over-limit", "over-limit", "best"]
    assert [(each.scores, len(each.true_ms)) for each in field[:2]] == [(0, 0), (1, 0)]
    rows = {(row.model, row.metric): row.value for row in result.rows}
    assert (rows["0", SIZE], rows["1", KL]) == (90, pytest.approx(0.36))
    assert "is 0.36, which breaks the limit <=0.1" in choice(result, 1).reason
    assert not result.failed


def test_no_candidate_within_the_limits_is_exit_3():
    result = search(Phone(), [1.0, 1.2], require=["inference_latency<=5"], rounds=6).run()

    assert statuses(result) == ["over-limit"] * 2
    assert outcome.failure_code(result) == 3
    assert "No choice" in tune_report.render(result, "markdown")


def test_the_smallest_that_is_fast_enough_wins_and_speed_parts_equal_sizes():
    phone = Phone(noise=0.01)
    sizes_and_levels = [(40, 0.5), (10, 3.0), (20, 1.5), (20, 1.0)]
    field = [Candidate(phone, level, size) for size, level in sizes_and_levels]
    result = Search(phone, field, SIZE, ["inference_latency<=20"], rounds=5).run()

    assert statuses(result) == ["slower", "over-limit", "slower", "best"]
    assert choice(result, 0).against_best.value == 2
    assert choice(result, 2).reason.startswith(f"It equals the best in {SIZE}")


def test_a_winner_that_breaks_a_limit_on_fresh_rounds_gives_way():
    phone = Phone(noise=0.002)
    small = Candidate(phone, 1.0, 10, before_round=lambda count: count > 2 and setattr(small, "level", 3))
    result = Search(
        phone, [small, Candidate(phone, 1.5, 20)], SIZE, ["inference_latency<=20"], rounds=5
    ).run()

    assert statuses(result) == ["over-limit", "best"]
    assert "on fresh rounds" in choice(result, 0).reason


@pytest.mark.parametrize(("metric", "winner"), [(KL, 1), ("peak_memory(mb)", 2)])
def test_quality_and_memory_can_be_optimized(metric, winner):
    phone = Phone()
    field = [
        Candidate(phone, 1, kl=0.3),
        Candidate(phone, 2, kl=0.0),
        Candidate(phone, 3, kl=0.1, memory_mb=50),
    ]
    result = Search(phone, field, metric, rounds=4).run()

    assert statuses(result) == ["best" if number == winner else "slower" for number in range(3)]
    assert all(LATENCY in each.figures for each in result.decisions[0].choices)


def test_a_fast_but_ruined_winner_is_called_so():
    phone = Phone()
    result = Search(phone, [Candidate(phone, 1, kl=0.36), Candidate(phone, 2, kl=0.0)], rounds=4).run()

    (warning,) = [problem for problem in result.problems if problem.id == "best-loses-quality"]
    assert "0.36" in warning.message
    assert "0.36" in tune_report.render(result, "table").split("\n\n")[0]


def test_when_the_leader_crashes_those_that_it_beat_come_back():
    phone = Phone()
    crashing = Candidate(phone, 1.0, before_round=failing(DeviceError("app-crashed", "Gone."), (4).__lt__))
    result = Search(phone, [crashing, *(Candidate(phone, each) for each in (1.8, 1.4, 2.5))], rounds=6).run()

    assert statuses(result) == ["failed", "slower", "best", "slower"]
    assert LATENCY not in choice(result, 0).figures
    assert not [row for row in result.rows if (row.model, row.metric) == ("0", LATENCY)]
    assert ids(result)["app-crashed"] == "warning"
    assert outcome.failure_code(result) == 0


def test_a_candidate_that_takes_the_phone_down_fails_alone():
    phone = Phone()
    deadly = Candidate(phone, 1.0, before_round=failing(DeviceLostError("device-lost", "Gone."), (0).__lt__))
    found = Search(phone, [deadly, Candidate(phone, 1.5)], rounds=4)
    for _ in range(2):
        with pytest.raises(DeviceLostError):
            found.run()

    assert statuses(found.run()) == ["failed", "best"]


def test_when_all_fail_so_does_the_run():
    phone = Phone()
    field = [Candidate(phone, 1, before_round=failing(DeviceError("app-crashed", "Gone."), (-1).__lt__))]
    result = Search(phone, field).run()

    assert ids(result) == {"app-crashed": "error", "nothing-chosen": "error"}
    assert outcome.failure_code(result) == 1


@pytest.mark.parametrize(("deadline", "confirmed"), [(5, None), (22, False), (110, True)])
def test_the_deadline_is_kept_and_a_resumed_search_ends(deadline, confirmed):
    phone = Phone()
    found = search(phone, [1.0, 1.02, 1.5, 2.0], deadline=deadline, rounds=12)
    result = found.run()

    assert phone.clock.now() <= deadline + 2
    assert ids(result)["deadline"] == "skipped"
    assert ("nothing-chosen" in ids(result)) == (confirmed is None)
    assert ("best-unconfirmed" in ids(result)) == (confirmed is False)
    assert any(row.metric == LATENCY for row in result.rows) == bool(confirmed)

    result = found.resume()
    assert result.decisions[0].best.model in "01"
    assert len(rounds.timed(found.cases[int(result.decisions[0].best.model)].record)) == 12
    assert not {"deadline", "best-unconfirmed"} & ids(result).keys()
    before = phone.rounds
    assert statuses(found.resume()) == statuses(result)
    assert phone.rounds == before


def test_max_time_bounds_the_search():
    phone = Phone()
    result = search(phone, [1.0, 1.01, 1.02], max_time=30).run()

    assert phone.clock.now() <= 90
    assert result.decisions[0].best.figures[LATENCY].source == "measured"


@pytest.mark.parametrize(
    ("metric", "slow", "fast"),
    [
        ("peak_memory(mb)", {}, {}),
        (SIZE, {"size_mb": 10}, {"size_mb": 10.0001}),
        (KL, {"kl": 0.02}, {"kl": 0.0200001}),
    ],
)
def test_speed_decides_between_figures_within_the_threshold(metric, slow, fast):
    phone = Phone()
    result = Search(phone, [Candidate(phone, 3, **slow), Candidate(phone, 1, **fast)], metric, rounds=4).run()

    assert result.decisions[0].best.model == "1"
    assert LATENCY in choice(result, 0).reason


@pytest.mark.parametrize(
    ("metric", "level", "winner"),
    [(None, 1.008, 1), (None, 1.03, 0), (SIZE, 1.2, 1), ("peak_memory(mb)", 1.2, 1)],
)
def test_quality_decides_between_equals_only(metric, level, winner):
    phone = Phone(noise=0.002)
    field = [Candidate(phone, 1, kl=0.09), Candidate(phone, level, kl=0.05)]
    result = Search(phone, field, metric, rounds=4).run()

    assert statuses(result)[winner] == "best"
    assert (KL in choice(result, 0).reason) == bool(winner)
    assert choice(result, winner).figures[LATENCY].source == "measured"


def test_an_unknown_quality_costs_no_place():
    phone = Phone()
    field = [Candidate(phone, 1), Candidate(phone, 2, kl=0.01), Candidate(phone, 0.5, kl=0.09)]

    assert statuses(Search(phone, field, SIZE, rounds=3).run()) == ["best", "slower", "slower"]


def test_the_race_shares_its_risk_among_candidates_and_looks():
    noise = pairing.noise(LATENCY, [readings([1, 2])] * 6 + [{}])

    assert 0.04 < sum(5 * (1 - noise.level(pairs)) for pairs in range(2, 41, 2)) <= 0.05


def test_a_finalist_is_judged_by_its_fresh_rounds():
    result = search(Phone([5, 0]), [1.0] * 4, rounds=6).run()

    assert sorted(statuses(result)) == ["best", "tied", "tied", "tied"]
    assert all("6 fresh turns" in each.reason for each in result.decisions[0].choices[1:])


def test_a_crash_of_the_one_that_met_the_limit_is_no_broken_limit():
    phone, crash = Phone(), failing(DeviceError("app-crashed", "Gone."), (-1).__lt__)
    field = [Candidate(phone, 1, kl=0.4), Candidate(phone, 1.5, kl=0.02, before_round=crash)]
    result = Search(phone, field, require=["kl_divergence<=0.1"]).run()

    assert ids(result) == {"app-crashed": "error", "nothing-chosen": "error"}
    assert outcome.failure_code(result) == 1


def test_a_search_that_max_time_cuts_short_says_so():
    result = search(Phone(1), [1, 1.02, 1.04, 1.5], max_time=8).run()

    assert "search-cut-short" in ids(result)
    assert "a longer --max-time" in result.decisions[0].choices[1].reason


def test_one_fresh_round_confirms_nothing():
    found = ids(search(Phone(), [1, 2], rounds=1).run())

    assert "best-unconfirmed" in found
    assert "search-cut-short" not in found


def test_a_loser_within_a_limit_shows_the_figure_that_was_judged():
    phone = Phone(noise=0.002, drift=0.2, drift_rounds=30)
    result = search(phone, [1, 1.15], require=["inference_latency<=12.6"]).run()

    assert statuses(result) == ["best", "slower"]
    assert choice(result, 1).figures[LATENCY].value < 12.6 < 1.15 * choice(result, 0).figures[LATENCY].value


@pytest.mark.parametrize(
    ("options", "score", "warned"),
    [
        ({}, {"origin": "random inputs"}, {"best-uncalibrated", "quality-on-random-data"}),
        ({"calibration": Path("real.npy")}, {"origin": "own inputs"}, set()),
        ({"quant": "none"}, {"random_weights": True}, {"quality-on-random-data"}),
    ],
)
def test_a_choice_that_rests_on_made_up_data_is_called_so(options, score, warned):
    phone = Phone()
    found = Search(phone, [Candidate(phone, 1, kl=0.01)], require=["kl_divergence<=0.1"], rounds=3)
    found.run()
    (case,) = found.cases
    case.options = replace(case.options, **{"model": "mv2", "quant": "int8"} | options)
    case.record.quality = case.record.quality.model_copy(update=score)

    assert ids(found.resume()).keys() & {"best-uncalibrated", "quality-on-random-data"} == warned


def readings(values, hot=()):
    return {
        turn: pairing.Reading({LATENCY: value, KL: value}, turn in hot, ())
        for turn, value in enumerate(values)
    }


def test_a_hot_round_spoils_its_pair():
    lag = pairing.lag(LATENCY, readings([10, 10, 10]), readings([10, 16, 10], hot=[1]))

    assert (lag.ratio.value, lag.ratio.count) == (1, 2)


def test_a_metric_that_can_be_zero_is_compared_by_difference():
    assert metrics.ALL[KL].compared_by == "difference"
    gap = pairing.lag(KL, readings([0, -0.1, 0.1]), readings([2, 1.9, 2.1])).gap()

    assert (gap.compared_by, gap.value) == ("difference", pytest.approx(2))
    assert pairing.lag(KL, readings([0, 0]), readings([0, 0])).verdict == "same"


@given(st.lists(st.tuples(st.floats(0.5, 2), st.floats(0.01, 100)), min_size=2, max_size=9))
def test_what_hits_both_rounds_of_a_turn_cancels(turns):
    steady = pairing.lag(LATENCY, readings([1] * len(turns)), readings([ratio for ratio, _ in turns]))
    drifting = pairing.lag(LATENCY, readings([by for _, by in turns]), readings([r * by for r, by in turns]))

    assert math.isclose(drifting.ratio.value, steady.ratio.value)
    mirrored = pairing.lag(LATENCY, readings([ratio for ratio, _ in turns]), readings([1] * len(turns)))
    assert math.isclose(mirrored.ratio.value * steady.ratio.value, 1)
    assert drifting.ratio.low <= drifting.ratio.value <= drifting.ratio.high


@pytest.mark.parametrize("goal", [{"optimize": "peak_memory(mb)"}, {"require": ["peak_memory<=200"]}])
def test_a_gpu_candidate_whose_buffers_turn_out_unseen_cannot_win_on_memory(goal):
    phone = Phone()
    found = Search(phone, [Candidate(phone, 1.0, memory_mb=150), Candidate(phone, 0.5, memory_mb=50)], **goal)
    found.cases[1].record.backend = "vulkan"
    best, gpu = found.run().decisions[0].choices
    assert (best.model, best.status, gpu.status) == ("0", "best", "failed")
    assert "would lack the GPU's buffers" in gpu.reason
