from dataclasses import replace

import pytest

from orchestrator import history
from orchestrator.base.problems import Problem
from orchestrator.report import html
from orchestrator.results.rows import Results
from tests.history import browser
from tests.history.synthetic import commit, night, row, series, showcase, stored_run

pytestmark = pytest.mark.slow

MARKUP = '</script><!--<img src=x onerror=alert(1)><b>"{{7*7}}" &amp; 模型'


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def visit(chromium, tmp_path):
    """Open a page. However it is used, it must log no error and ask for nothing."""
    visits = []

    def open_page(write, width=1280):
        write(tmp_path / "report.html")
        visits.append(browser.Visit(chromium, tmp_path / "report.html", width))
        visits[-1].settle()
        return visits[-1]

    yield open_page
    for done in visits:
        done.page.close()
        assert (done.errors, done.requests) == ([], [])


def hover(card, trace, point):
    """The label that the mouse gets on a point of a chart's trace, both counted as they are drawn."""
    marker = card.locator(".scatterlayer .trace:has(.point)").nth(trace).locator(".point").nth(point)
    card.scroll_into_view_if_needed()
    box = marker.bounding_box()
    card.page.mouse.move(0, 0)
    card.locator(".hovertext").wait_for(state="detached")
    card.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return card.locator(".hovertext").text_content()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_history_shows_regressions_first_and_can_be_filtered(visit):
    opened = visit(lambda out: html.write_history(out, results=showcase()))
    page, first = opened.page, opened.page.locator(".card").first
    assert page.locator(".list").first.locator(".size").all_inner_texts() == ["+14.8%", "-10.5%"]
    assert "regression -10.5%" in first.inner_text()
    assert first.locator(".js-fill").count() == 1
    assert f"commit {commit(0)[:12]}" in hover(first, 0, 0)
    assert "throttled" in hover(first, 1, 0)
    assert "failed, app-crashed" in hover(first, 2, 0)
    assert "regression, 61.96 to 55.43" in hover(first, 3, 0)

    page.select_option("[data-filter=model]", "demo-vision")
    page.select_option("[data-filter=device]", "demo phone A")
    assert page.locator(".card:visible h3").all_inner_texts() == [
        "demo-vision (xnnpack, int8) on demo phone A"
    ]
    assert not page.locator(".list.regression").is_visible()
    page.select_option("[data-filter=metric]", "tokens/s")
    assert page.locator("#no-match").is_visible()


def test_users_text_stays_text_on_a_narrow_screen(visit):
    results = series([50] * 10 + [None] + [40] * 5, model=MARKUP, device=MARKUP)
    results.rows = [
        replace(r, commit=f"<b>{r.value}", provenance={MARKUP: str(r.value)}) for r in results.rows
    ]
    results.problems = [replace(results.problems[0], message="<b>bold</b> <a href='x'>link</a>")]
    page = visit(lambda out: html.write_history(out, results=results, title=MARKUP), width=360).page
    card = page.locator(".card")
    assert page.title() == MARKUP
    assert card.locator("h3").inner_text().strip() == f"{MARKUP} on {MARKUP}"
    assert "commit <b>50.0" in hover(card, 0, 0)
    assert "<b>bold</b>" in hover(card, 1, 0)
    page.select_option("[data-filter=model]", MARKUP)
    assert card.is_visible()
    assert page.locator("img").count() == 0
    assert not overflows(page)


def test_only_the_charts_near_the_screen_are_drawn(visit):
    results = Results([row(n, 50, f"model-{m:04}") for m in range(1000) for n in range(2)])
    opened = visit(lambda out: html.write_history(out, results=results))
    cards = opened.page.locator(".card")
    assert cards.count() == 1000
    cards.last.scroll_into_view_if_needed()
    cards.last.locator(".main-svg").first.wait_for()
    cards.first.locator(".main-svg").first.wait_for(state="detached")
    assert opened.page.locator(".chart:has(.main-svg)").count() < 30


def test_the_store_shows_accepted_levels_and_emulated_phones(visit):
    results = series([50] * 10 + [40] * 5)
    case = results.rows[0].series.rpartition("|")[0]
    results.problems.append(Problem("emulator", "warning", "Not a phone.", time=night(0), case=case))
    history.add(results)
    history.accept(note="A larger model.")
    card = visit(html.write_history).page.locator(".card")
    assert "emulated" in card.inner_text()
    assert "accepted: A larger model." in hover(card, 1, 0)


def test_a_run_shows_its_rounds_their_spread_and_the_temperature(visit):
    opened = visit(lambda out: html.write_run(out, stored_run(MARKUP)))
    page = opened.page
    rounds, sustained, failed = page.locator(".card").all()
    assert MARKUP in rounds.locator("h3").inner_text()
    assert rounds.locator(".boxlayer path.box").count() == 12
    assert rounds.locator(".ytitle").text_content() == "inference_latency(ms)"
    assert "°C" in rounds.locator(".chart").text_content()
    assert all(word in hover(rounds, 0, 6) for word in ("round 7", "throttled", "left out"))
    rounds.locator("select").select_option("model_load_time(ms)")
    rounds.locator(".ytitle", has_text="model_load_time(ms)").wait_for()
    sustained.scroll_into_view_if_needed()
    sustained.locator(".xtitle", has_text="seconds under load").wait_for()
    assert "It is not a program." in failed.text_content()
    assert failed.locator("table").count() == 0
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
