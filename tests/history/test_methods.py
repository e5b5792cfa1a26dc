"""A change of the default launch hold or thread count never passes for a change in the code."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator import history
from orchestrator.report import check, html
from orchestrator.results.rows import Results
from tests.history.synthetic import commit, night, noisy, row

OLD = {"settings": {"threads": 7}}
HELD = OLD | {"provenance": {"launch_hold_s": "3"}}
FOUR = HELD | {"settings": {"threads": 4}}


def nights(*stretches, seed=0, **labels):
    """Each stretch is its number of nights, its level, and how it was measured."""
    each = [(level, how) for length, level, how in stretches for _ in range(length)]
    values = noisy([level for level, _ in each], seed=seed)
    return Results([row(n, values[n], **how, **labels) for n, (_, how) in enumerate(each)])


def verdicts(findings):
    return [(c.verdict, next(n for n in range(200) if night(n) == c.time)) for c in findings.changes]


@pytest.mark.parametrize("since", [1, 2, 3, 7, 20])
@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [(OLD, HELD, {"launch_hold_s": [None, "3"]}), (FOUR, HELD, {"threads": [4, 7]})],
)
def test_the_step_is_a_change_of_method_from_its_first_night(since, before, after, changed):
    findings = history.check(results=nights((20, 50, before), (since, 35, after)))
    assert verdicts(findings) == [("method", 20)]
    assert (findings.exit_code(strict=True), findings.judged) == (0, 1)
    (change,) = findings.changes
    assert (change.also_changed, change.commit_range) == (changed, f"{commit(19)}..{commit(20)}")
    assert (change.percent, change.points) == (pytest.approx(-30, abs=2), since)


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(20, 50, OLD), (10, 50, HELD)], []),
        ([(4, 50, OLD), (4, 35, HELD)], [("method", 4)]),
        ([(20, 50, HELD), (10, 90, FOUR)], [("method", 20)]),
        ([(20, 50, OLD), (10, 35, HELD), (5, 28, HELD)], [("regression", 30), ("method", 20)]),
        ([(20, 50, OLD), (3, 35, HELD), (4, 25, HELD)], [("regression", 23), ("method", 20)]),
        ([(20, 50, OLD), (4, 35, HELD), (1, 25, HELD)], [("suspected", 24), ("method", 20)]),
        ([(15, 50, OLD), (5, 40, OLD), (9, 28, HELD)], [("regression", 15), ("method", 20)]),
        ([(15, 50, HELD), (5, 40, HELD), (9, 80, FOUR)], [("regression", 15), ("method", 20)]),
        ([(15, 50, OLD), (5, 40, OLD), (9, 28, HELD), (5, 35, HELD)], [("method", 20), ("improvement", 29)]),
        ([(10, 80, FOUR), (4, 50, HELD), (3, 80, FOUR), (5, 50, HELD)], [("method", 17)]),
        ([(20, 50, HELD), (9, 35, FOUR)], [("regression", 20)]),
        ([(20, 80, FOUR), (9, 30, HELD)], [("regression", 20)]),
        ([(20, 50, OLD), (9, 35, FOUR)], [("method", 20)]),
        ([(20, 50, OLD), (1, 50, HELD), (9, 30, HELD)], [("regression", 21)]),
        ([(20, 50, OLD), (2, 50, HELD), (9, 30, HELD)], [("regression", 22)]),
        ([(20, 50, OLD), (2, 30, OLD), (9, 30, HELD)], [("regression", 20)]),
        ([(20, 50, HELD), (5, 40, HELD | {"settings": {"threads": None}})], [("regression", 20)]),
    ],
)
def test_changes_in_the_code_are_still_found_on_either_side(stretches, expected):
    assert verdicts(history.check(results=nights(*stretches))) == expected


@pytest.mark.parametrize("metric", ["model_size(mb)", "peak_memory(mb)"])
def test_the_hold_excuses_nothing_that_it_cannot_move(metric):
    found = history.check(results=nights((20, 50, OLD), (5, 70, HELD), metric=metric))
    assert verdicts(found) == [("regression", 20)]


def test_a_regression_shows_while_counts_alternate_and_one_acceptance_settles_it(tmp_path):
    stretches = [
        (1, level * gain, how) for level in [50] * 12 + [40] * 6 for gain, how in ((1, HELD), (2, FOUR))
    ]
    results, db = nights(*stretches), str(tmp_path / "history.sqlite")
    history.add(Results(results.rows[:-1]), db)
    assert history.check(db, until=night(35)).exit_code() == 3
    history.accept(db, until=night(35))
    assert history.check(db, until=night(35)).exit_code() == 0
    history.add(results, db)
    assert history.check(db, until=night(36)).exit_code() == 0


@pytest.mark.slow
def test_small_steps_of_method_raise_no_more_alarms_than_none():
    """A step near the noise is hard to place, so a search that only looked near the upgrade would miss it."""
    random, alarms = np.random.default_rng(1), 0
    for seed in range(200):
        after = (int(random.integers(1, 30)), 50 * (1 - random.uniform(0.01, 0.08)), HELD)
        alarms += history.check(results=nights((25, 50, OLD), after, seed=seed)).exit_code() == 3
    assert alarms <= 2


def test_every_report_names_it(tmp_path):
    results = nights((20, 50, OLD), (5, 35, HELD))
    results.rows += [replace(each, series="other|" + each.series) for each in results.rows]
    findings = html.write_history(tmp_path / "page.html", results=results)
    assert check.summary(findings) == "In 2 series: no regression, 2 changes of method."
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in (page, check.render(findings, "table"), check.render(findings, "markdown")):
        assert "Changes of method" in text
        assert "none to 3" in text


@pytest.mark.parametrize("metric", ["peak_memory(mb)", "model_size(mb)"])
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(None, "folded", "method"), (None, "none", "regression"), ("none", "folded", "regression")],
)
def test_only_the_exporters_first_rewrite_of_the_weights_is_a_change_of_method(
    metric, before, after, verdict
):
    old, new = (OLD | {"provenance": {"weight_rewrites": each} if each else {}} for each in (before, after))
    found = history.check(results=nights((20, 50, old), (5, 70, new), metric=metric))
    assert verdicts(found) == [(verdict, 20)]


@pytest.mark.parametrize("metric", ["peak_memory(mb)", "model_size(mb)"])
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [("tuned", "general", "method"), (None, "general", "method"), (None, "tuned", "regression")],
)
def test_another_route_of_an_llm_is_a_change_of_method(metric, before, after, verdict):
    old, new = (OLD | {"provenance": {"route": each} if each else {}} for each in (before, after))
    found = history.check(results=nights((20, 50, old), (5, 70, new), metric=metric))
    assert verdicts(found) == [(verdict, 20)]
