"""What the history's page says of a series agrees with its nights, and its commands do what they say."""

import re
import shlex
from dataclasses import replace

import pytest

from orchestrator import history
from orchestrator.report import html
from orchestrator.results.rows import Results
from tests.command import pocketbench
from tests.history.synthetic import night, noisy, row
from tests.report.reading import words_of


def nights(levels, cv=0.003, seed=0, **labels):
    return [row(n, value, **labels) for n, value in enumerate(noisy(levels, cv, seed))]


@pytest.fixture
def page(tmp_path):
    def words(rows=None, **options):
        html.write_history(tmp_path / "a.html", results=rows and Results(rows), **options)
        return words_of((tmp_path / "a.html").read_text("utf-8"), "html")

    return words


def test_scattered_nights_on_a_low_battery_do_not_stand_for_the_series(page):
    rows = nights([60] * 50 + [45] * 10, backend="xnnpack") + nights([52] * 60, seed=2, backend="vulkan")
    low = {night(n) for n in (*range(0, 45, 5), 59)}
    rows = [
        replace(r, value=0.6 * r.value, conditions=("low-battery",)) if r.time in low else r for r in rows
    ]
    assert "The fastest is vulkan" in page(rows)


def test_several_regressions_count_from_end_to_end(page):
    [percent] = re.findall(
        r"regression (\S+)% in 2 steps", page(nights([100] * 15 + [70] * 15 + [90] * 15 + [80] * 15))
    )
    assert float(percent) == pytest.approx(-20, abs=0.5)


def test_each_metric_of_an_event_keeps_its_own_night(page):
    rows = nights([100] * 30 + [90] * 30) + nights(
        [400] * 28 + [520] * 32, 0.15, 3, metric="model_load_time(ms)"
    )
    [event] = history.check(results=Results(rows)).events
    days = {change.time[:10] for change in event.changes}
    assert len(days) == 2 and set(re.findall(r"First bad night (\S+)", page(rows))) == days


@pytest.mark.parametrize(
    ("levels", "hides"), [([100] * 15 + [80] * 25 + [100] * 20, False), ([100] * 40 + [80] * 20, True)]
)
def test_only_a_regression_that_stands_today_is_called_hidden(page, levels, hides):
    assert ("hide a regression" in page(nights(levels), since=night(20), until=night(35))) == hides


def test_a_command_that_accepts_another_regression_too_says_so(page):
    history.add(Results(nights([100] * 20 + [70] * 20 + [63] * 20)))
    assert re.search(rf"to accept it, and with it -(29|30)\.\d% of {night(20)[:10]}:", page())


def test_the_command_that_accepts_repeats_how_the_page_judged(page):
    levels = [100] * 30 + [99.3] * 30
    history.add(Results(nights(levels, 0.001, device="old")[:25] + nights(levels, 0.001, device="new")[25:]))
    [command] = re.findall(
        r"pocketbench (history accept .*? pixel)", page(min_change=0.5, device_label="pixel")
    )
    assert len(pocketbench(*shlex.split(command)).json["accepted"]) == 1
