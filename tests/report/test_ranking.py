"""What the overview ranks together, what it calls a tie, and which choices it marks."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import history
from orchestrator.base.problems import Problem
from orchestrator.report import html_history, markdown, overview, run_pictures
from orchestrator.results import ranking
from orchestrator.results.ranking import Entry
from orchestrator.results.rows import Results, case_key, series_key
from orchestrator.results.summary import summarize
from tests.history.synthetic import night, noisy, row, series
from tests.report import samples
from tests.report.samples import ENERGY, KL, MEMORY

WORK = {"prompt_tokens": 64, "generated_tokens": 128}


def entry(name, speed, counts=None, *, nights=30, device="phone", work=None, used=WORK, within=0.005, **more):
    """`name` is its backend. `more` sets fields of the entry, or else of its row."""
    own = {key: more.pop(key) for key in ("emulated", "flaw") if key in more}
    case = case_key("m", name, None, device, "app", work)
    figures = {"tokens/s": speed, **(counts or {})}
    rows = {
        metric: replace(row(0, value, "m", device, metric, backend=name), series=series_key(case, metric))
        for metric, value in figures.items()
    }
    bounds = {"low": speed * (1 - within), "high": speed * (1 + within)}
    rows["tokens/s"] = replace(rows["tokens/s"], settings=used, **bounds | more)
    return Entry(rows, nights=nights, **own)


def places(*entries):
    [found] = ranking.rank(entries)
    return {s.entry.speed.backend: (s.place, s.against_leader or s.reason) for s in found.standings}


def tradeoffs(*entries):
    [found] = ranking.rank(entries)
    return {s.entry.speed.backend: s.tradeoff for s in found.standings}


def changed(of, metric, **fields):
    return replace(of, figures={**of.figures, metric: replace(of.figures[metric], **fields)})


def said(*entries):
    return markdown.draw(overview.blocks(entries)).replace("\\", "")


def of_history(results):
    page = html_history.Page()
    page.finish(history.check(results=results, watcher=page.watch))
    return page.entries


def test_a_tie_is_a_tie_and_a_wide_interval_is_no_tie():
    found = places(entry("a", 60), entry("b", 59.7), entry("c", 40), entry("d", 39, within=0.1))
    assert found == {"a": (1, ""), "b": (1, "same"), "c": (3, ""), "d": (3, "inconclusive")}


def test_the_narrow_intervals_of_separate_runs_do_not_make_a_winner():
    assert places(entry("a", 60), entry("b", 57))["b"] == (2, "")
    assert places(entry("a", 60, nights=0), entry("b", 57, nights=0))["b"] == (1, "inconclusive")


@pytest.mark.parametrize(
    ("rounds", "found"), [(12, [(1, None), (2, None)]), (4, [(1, None), (1, "too-few-rounds")])]
)
def test_cases_that_took_turns_are_judged_by_their_pairs(rounds, found):
    cases = [samples.case("m", speed, rounds=rounds, threads=n) for n, speed in ((2, 57), (4, 60))]
    [ranked] = ranking.rank(map(run_pictures.entry, summarize(samples.run_of(*cases)).cases))
    assert [(each.place, each.against_leader) for each in ranked.standings] == found


@pytest.mark.parametrize(
    "unlike",
    [
        {"used": WORK | {"prompt_tokens": 512}},
        {"used": WORK | {"generated_tokens": 16}},
        {"used": WORK | {"depth": 0}},
        {"used": {}},
        {"work": {"sustained": 60}},
        {"work": {"method": "encode"}},
        {"work": {"weights": "base+french"}},
        {"work": {"image": "336x336"}},
        {"work": {"an_option_of_the_future": 1}},
        {"emulated": True},
        {"device": "host"},
    ],
)
def test_unlike_work_is_never_ranked_together(unlike):
    assert len(ranking.rank([entry("a", 60), entry("b", 90, **unlike)])) == 2


def test_other_ways_to_do_the_same_work_are():
    theirs = {"prompt_tokens": 64, "max_new_tokens": 128, "depth": 64}
    assert (
        len(
            places(
                entry("a", 60, work={"threads": 2, "prompt": "abc", "power_mode": "burst"}),
                entry("b", 90, used=theirs),
            )
        )
        == 2
    )


def test_unreported_shapes_are_assumed_only_where_the_model_has_one():
    small, large = (entry(dims, 60, used={"input_dims": dims}) for dims in ("1,3,96,96", "1,3,224,224"))
    unknown = entry("other", 50, used={})
    assert [len(ranking.rank(each)) for each in ([small, unknown], [small, large, unknown])] == [1, 3]


def test_the_shapes_of_a_method_are_not_assumed_for_other_work():
    method = entry("a", 60, work={"method": "encode"}, used={"input_dims": "1,80"})
    assert [each.work.get("input_dims") for each in ranking.rank([method, entry("b", 50)])] == ["1,80", None]


def test_models_without_a_name_are_not_taken_for_one_model():
    assert ranking.rank([changed(entry(name, 60), "tokens/s", model=None) for name in "ab"]) == []


def test_the_fastest_is_named_only_if_it_is_ahead_of_every_other():
    sure = (entry("a", 60), entry("b", 55))
    assert "The fastest is a." in said(*sure)
    text = said(*sure, entry("c", 54, within=0.3))
    assert "cannot tell which of these is the fastest: a; c." in text and "not told apart from (a)" in text
    assert "Of those that can be ranked, the fastest is a." in said(*sure, entry("c", 90, throttled=True))


def test_a_run_with_no_launch_hold_is_not_ranked_beside_one_with_it():
    held = entry("held", 40, provenance={"launch_hold_s": "3"})
    found = places(held, entry("older", 60), entry("elsewhere", 20, device="other"))
    assert found == {"held": (1, ""), "elsewhere": (2, ""), "older": (None, "no launch hold")}


def test_a_doubtful_figure_is_shown_but_takes_no_place():
    found = places(
        entry("sound", 10),
        entry("hot", 60, throttled=True),
        entry("old", 60, flaw="stale"),
        entry("low", 60, conditions=("low-battery",)),
        entry("bare", 60, low=None),
    )
    assert found.pop("sound") == (1, "")
    assert list(found.values()) == [
        (None, why) for why in ("throttled", "stale", "low-battery", "no interval")
    ]


def test_only_a_rival_on_the_same_phone_that_is_behind_on_no_count_beats_a_choice():
    assert tradeoffs(
        entry("fast", 60, {KL: 0.08, MEMORY: 400, ENERGY: 50}),
        entry("heavy", 60.2, {KL: 0.081, MEMORY: 600, ENERGY: 50}),
        entry("exact", 20, {KL: 0.001, MEMORY: 2000, ENERGY: 200}),
        entry("unscored", 19, {MEMORY: 2000, ENERGY: 200}),
        entry("elsewhere", 5, {KL: 0.5, MEMORY: 4000, ENERGY: 900}, device="slow phone"),
    ) == {
        "fast": "unbeaten",
        "heavy": "beaten",
        "exact": "unbeaten",
        "unscored": "unknown",
        "elsewhere": None,
    }


def test_quality_on_other_inputs_beats_nothing():
    other = entry("other", 30, {KL: 0.5})
    moved = replace(other.figures[KL], series=other.figures[KL].series.replace("|kl", "|quality_text=abc|kl"))
    assert (
        tradeoffs(entry("a", 60, {KL: 0.01}), Entry({**other.figures, KL: moved}, nights=30))["other"]
        == "unknown"
    )


def test_a_figure_of_memory_that_lacks_buffers_is_marked_and_settles_nothing():
    npu = changed(entry("npu", 90, {MEMORY: 50}), MEMORY, provenance={"memory_lacks": "the NPU's buffers"})
    cpu, heavy = entry("cpu", 60, {MEMORY: 400}), entry("heavy", 30, {MEMORY: 900})
    assert tradeoffs(npu, cpu, heavy) == {"npu": "unbeaten", "cpu": "unknown", "heavy": "beaten"}
    assert tradeoffs(npu, entry("fast", 200, {MEMORY: 400}))["npu"] == "unknown"
    assert "50.00 (without the NPU's buffers)" in said(npu, cpu)
    [chart] = overview.blocks([npu, cpu, heavy])[0].blocks[2].blocks
    assert [point["y"] for point in chart.data["points"]] == [400, 900]


@pytest.mark.parametrize(
    ("metric", "unlike"),
    [
        (ENERGY, {"throttled": True}),
        (ENERGY, {"conditions": ("power-saving",)}),
        (KL, {"provenance": {"quality_inputs_hash": "other tokens"}}),
    ],
)
def test_a_count_that_was_measured_in_another_way_beats_nothing(metric, unlike):
    other = changed(entry("other", 30, {metric: 50}), metric, **unlike)
    assert tradeoffs(entry("a", 60, {metric: 1}), other)["other"] == "unknown"


def test_the_rows_of_quality_tell_passages_apart_as_compare_does():
    cases = [
        samples.case("m", speed, kl=kl, context_length=n)
        for speed, kl, n in ((60, 0.01, 128), (30, 0.5, 2048))
    ]
    cases[1].quality.inputs_hash = "longer passages"
    [found] = ranking.rank(map(run_pictures.entry, summarize(samples.run_of(*cases)).cases))
    assert [each.tradeoff for each in found.standings] == ["unbeaten", "unknown"]


def test_a_choice_gets_no_star_from_what_the_figures_cannot_show():
    light = entry("light", 60, {MEMORY: 400}, nights=0)
    assert tradeoffs(light, entry("heavy", 60.1, {MEMORY: 2000}, nights=0))["heavy"] == "unknown"
    scored = (entry("a", 60, {KL: 0.01}), entry("b", 30, {KL: 0.001}))
    assert tradeoffs(*scored, entry("unscored", 60))["unscored"] == "unknown"


def test_without_quality_no_quantization_beats_another():
    small = changed(entry("small", 60, {MEMORY: 400}), "tokens/s", quantization="int4")
    whole = changed(entry("whole", 20, {MEMORY: 2000}), "tokens/s", quantization="none")
    assert tradeoffs(small, whole) == {"small": "unbeaten", "whole": "unknown"}
    assert "run with --quality" in said(small, whole)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(1, 100), st.floats(1, 1000), st.floats(0, 0.3)), min_size=2, max_size=6))
def test_places_follow_speed_and_a_clear_loser_is_never_unbeaten(choices):
    entries = [entry(str(n), speed, {MEMORY: mb}, within=w) for n, (speed, mb, w) in enumerate(choices)]
    [found] = ranking.rank([*entries, entry("worst", 0.1, {MEMORY: 5000})])
    order = [standing.place for standing in found.standings]
    assert order == sorted(order) and order[0] == 1
    assert (order[-1], found.standings[-1].tradeoff) == (len(order), "beaten")


def test_a_history_is_ranked_by_its_levels_and_not_by_its_last_night():
    hot, low = (series(noisy([60] * 20, seed=seed), device=name) for seed, name in enumerate(("hot", "low")))
    hot.rows.append(row(20, 31, device="hot", throttled=True))
    low.rows.append(row(20, 31, device="low", conditions=("low-battery",)))
    gone, virtual = series(noisy([90] * 10), device="gone"), series(noisy([99] * 21), device="virtual")
    case = virtual.rows[0].series.rpartition("|")[0]
    emulator = Problem("emulator", "warning", "Not a phone.", time=night(0), case=case)
    results = Results([*hot.rows, *low.rows, *gone.rows, *virtual.rows], [emulator])
    phones, emulated = ranking.rank(of_history(results))
    assert [(round(s.entry.speed.value / 10), s.place, s.reason) for s in phones.standings] == [
        (6, 1, ""), (6, 1, ""), (9, None, "stale since 2026-01-10"),
    ]  # fmt: skip
    assert emulated.hardware == "emulated"


def test_the_quality_of_an_earlier_file_does_not_stand_beside_todays_speed():
    rows = [row(n, 60 + n % 2, provenance={"model_hash": "old" if n < 3 else "new"}) for n in range(6)]
    for hash, kept in (("old", False), ("new", True)):
        scored = row(2 + kept, 0.01, metric=KL, provenance={"model_hash": hash})
        [found] = of_history(Results([*rows, scored]))
        assert (KL in found.figures) == kept


def test_a_level_from_before_weeks_of_throttled_nights_takes_no_place():
    hot, cool = series(noisy([60] * 20), device="hot"), series(noisy([50] * 40), device="cool")
    hot.rows += [row(n, 31, device="hot", throttled=True) for n in range(20, 40)]
    [found] = ranking.rank(of_history(Results([*hot.rows, *cool.rows])))
    assert [each.entry.speed.device for each in found.ranked] == ["cool"]


def test_the_interval_of_a_level_holds_the_true_speed_nineteen_times_in_twenty():
    rows = [r for seed in range(60) for r in series(noisy([50] * 12, seed=seed), model=f"m{seed}").rows]
    held = [each.speed.low <= 50 <= each.speed.high for each in of_history(Results(rows))]
    assert sum(held) >= 54


def test_a_choice_is_not_beaten_on_a_count_that_its_rival_lacks():
    found = tradeoffs(entry("gpu", 60, {MEMORY: 400}), entry("cpu", 50, {MEMORY: 400, ENERGY: 30}))
    assert found == {"gpu": "unbeaten", "cpu": "unknown"}
