"""Each kind of page, in a browser."""

import shlex
from collections import Counter
from dataclasses import replace

import pytest

from orchestrator import history
from orchestrator.base.problems import Problem
from orchestrator.report import check, html
from orchestrator.results import run_folder
from orchestrator.results.rows import Results
from tests.command import pocketbench
from tests.history import browser
from tests.history.synthetic import commit, failure, night, noisy, row, series, showcase
from tests.report import samples
from tests.report.reading import lacking, tokens
from tests.report.test_accounts import OPENINGS

pytestmark = pytest.mark.slow

MARKUP = '</script><!--<img src=x onerror=alert(1)><b>"{{7*7}}" &amp; #x=模型'


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def visit(chromium, tmp_path):
    """Open a page. However it is used, it must log no error and ask for nothing."""
    visits = []

    def open_page(write, width=1280, **options):
        write(tmp_path / "report.html")
        visits.append(browser.Visit(chromium, tmp_path / "report.html", width, **options))
        visits[-1].settle()
        return visits[-1].page

    yield open_page
    for done in visits:
        done.page.close()
        assert (done.errors, done.requests) == ([], [])


def of(results, **options):
    return lambda out: html.write_history(out, results=results, **options)


def readings(card):
    """What each point of a chart says, from left to right, as the arrow key steps through them."""
    return card.locator(".chart").evaluate(
        """(chart) => {
            const press = (key) => chart.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
            const said = () => chart.querySelector(".tip").textContent;
            press("End");
            const [last, found] = [said(), []];
            for (press("Home"); said() !== last; press("ArrowRight")) found.push(said());
            return [...found, last];
        }"""
    )


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def crowded_labels(page):
    """The labels of a table's axis that run into the one before them."""
    return page.locator("thead .axis span + span").evaluate_all(
        """(labels) => {
            const box = (label) => label.getBoundingClientRect();
            const crowded = labels.filter((label) => box(label).left < box(label.previousSibling).right);
            return crowded.map((label) => label.textContent);
        }"""
    )


def test_each_kind_of_page_says_what_the_terminal_said(chromium, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    (tmp_path / "blank.html").touch()
    opened = browser.Visit(chromium, tmp_path / "blank.html")
    page, pages = opened.page, []
    for kind, (run, module, result) in samples.of_each_kind().items():
        run_folder.Folder(run, tmp_path / kind).save()
        assert pocketbench("report", tmp_path / kind, "-o", tmp_path / f"{kind}.html").code == 0
        pages.append((tmp_path / f"{kind}.html").as_uri())
        page.set_viewport_size({"width": 1280, "height": 900})
        page.goto(pages[-1])
        opened.settle()
        said, shown = module.render(result, "table", plain=True), page.inner_text("main")
        assert page.inner_text(".conclusion").startswith(OPENINGS[kind])
        assert Counter(tokens(said)) - Counter(tokens(shown)) == {}
        assert kind == "tune" or lacking(said, shown) == []  # A terminal wraps the headers of tune's table.
        assert [p.id for p in result.problems if p.id not in shown or p.message not in shown] == []
        for width in (900, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert not overflows(page) and crowded_labels(page) == [], kind
    assert (opened.errors, opened.requests) == ([], pages)
    page.close()


def test_a_run_shows_its_rounds_their_spread_and_the_temperature(visit):
    page = visit(lambda out: html.write_run(out, samples.profiled(MARKUP)))
    rounds = page.locator("figure.rounds")
    assert page.locator(".details h2").first.inner_text().startswith(MARKUP)
    assert (rounds.locator(".box").count(), rounds.locator(".box.dashed").count()) == (12, 2)
    assert all(word in readings(rounds)[6] for word in ("round 7", "throttled", "left out", "°C"))
    rounds.locator("select").select_option("model_load_time(ms)")
    assert float(readings(rounds)[0].split()[2]) == pytest.approx(80, rel=0.2)
    assert "thermal status 1" in readings(page.locator("figure.sustained"))[-3]
    bars = [bar.bounding_box()["width"] for bar in page.locator(".share").all()]
    assert bars[-1] / max(bars) == pytest.approx(0.68, abs=0.01)
    assert "ended at 68% of its peak speed. It throttled after 18 s" in page.inner_text(".conclusion")
    assert page.locator("img").count() == 0


def test_the_history_opens_with_its_events_and_ranks_the_choices(visit):
    results = samples.fleet()
    results.extend(showcase())
    page, findings = visit(of(results)), history.check(results=results)
    assert page.inner_text("#summary") == check.summary(findings)
    events = page.locator(".list").first.locator(".event").all_inner_texts()
    assert [text.split()[0] for text in events] == ["11.8%", "14.8%", "10.5%"]
    for text, event in zip(events, check.events(findings, "regression"), strict=True):
        assert event.command in text and f"{event.changes[0].commit_after[:10]}." in text
    said = Counter(tokens(check.render(findings, "table", plain=True)))
    assert [
        word for word in said if word[-1] in "0123456789%" and word not in page.text_content("main")
    ] == []
    (warning,) = page.locator("#events > .problems > li").all()
    assert "demo-llm (vulkan, 8da4w) on demo phone B" in warning.inner_text()

    overview = page.locator("#overview section").first
    assert "These tie for the fastest: vulkan, 8da4w on demo phone A; xnnpack, 8da4w" in overview.inner_text()
    assert overview.locator("tbody tr td:last-child").all_inner_texts()[:2] == ["beaten by (b)", "★ unbeaten"]
    assert "energy_per_token(mj) 52.00" in "".join(readings(overview.locator(".tradeoff").nth(2)))

    page.locator(".card").last.scroll_into_view_if_needed()
    page.select_option("[name=backend]", "vulkan")
    assert page.locator("#series").bounding_box()["y"] >= 0  # The reader is not left at the bottom.
    assert page.inner_text("#filtered-summary") == "In the 8 series that these filters leave: no regression."
    assert not page.locator(".list.regression").is_visible()
    assert warning.locator("li:visible").count() == 1 and overview.locator("tbody tr:visible").count() == 2
    page.select_option("[name=quantization]", "int8")
    assert page.locator("#no-match").is_visible() and not warning.is_visible()


def test_filters_and_zoom_are_in_the_address_and_work_by_keyboard(visit):
    page = visit(of(showcase()), color_scheme="dark", address="#model=demo-vision")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 28)"
    page.locator(".event a").first.press("Enter")
    page.keyboard.press("Tab")
    for key in ("End", "+"):
        page.keyboard.press(key)
    page.wait_for_function("() => location.hash.includes('from=')")
    address, card = page.url, page.locator(".card.target")
    assert "model=demo-vision" in address and "at=s" in address
    page.reload()
    assert page.locator(".card:visible").count() == 2 and 28 <= len(readings(card)) <= 33

    box = card.locator(".chart").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 50)
    assert "commit" in page.inner_text(".tip")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + 50)
    page.mouse.up()
    assert 5 <= len(readings(card)) <= 9
    card.locator(".chart").press("0")
    assert len(readings(card)) == 61
    page.goto(address.partition("#")[0] + "#model=nothing&from=2026-99-99&to=%")
    page.locator("#no-match").wait_for()


def test_a_card_tells_the_level_and_marks_every_odd_night(visit):
    values = noisy([60] * 14 + [42] * 10 + [39.5] * 12, cv=0.004)
    values[5], values[7] = 600, None
    results = series(values)
    results.rows = [replace(r, commit=f"nightly-{r.time[:10]}") for r in results.rows if r.time != night(10)]
    results.rows.append(row(36, 31, throttled=True))
    card = visit(of(results)).locator(".card")
    assert float(card.locator("b").inner_text()) == pytest.approx(39.5, rel=0.01)
    assert "level since 2026-01-25; newest 31.00 (throttled) on 2026-02-06" in card.inner_text()
    assert card.locator(".badge").first.inner_text().startswith("regression -34.")
    points = readings(card)
    assert "commit nightly-2026-01-01" in points[0] and "off the scale" in points[5]
    assert points[7].startswith("failed, app-crashed") and points[10].startswith("no result")
    assert max(int(label) for label in card.locator("text").all_text_contents() if label.isdigit()) < 70


def test_a_filter_keeps_the_stale_and_failed_entries_that_may_apply(visit):
    results = series([50] * 12)
    results.extend(series([5] * 12, metric="peak_memory(mb)", device="other"))
    results.problems += [failure(n, "broken") for n in range(8, 12)]
    results.problems.append(Problem("export-failed", "error", "No.", "llama", time=night(3), run_id="x"))
    page = visit(of(results), address="#metric=tokens%2Fs&device=phone")
    assert "Never measured" in page.inner_text(".list.stale")
    assert page.inner_text(".list.failed .count") == "5 failures"
    assert page.inner_text("#filtered-summary").endswith("no regression, 1 stale.")


def test_a_page_names_its_filters_and_the_regression_that_they_hide(visit):
    page = visit(
        of(series(noisy([50] * 12 + [40] * 20)), since="2026-01-20", model="llama"), address="#device=phone"
    )
    assert "but 1 regression" in page.inner_text("#filtered-summary")
    assert page.inner_text("#summary").endswith("but the filters hide a regression that stands.")
    assert "made with --since 2026-01-20 --model llama" in page.inner_text(".scope")
    assert commit(12)[:10] in page.inner_text(".hidden-regression")


def test_users_text_stays_text_on_a_narrow_screen(visit):
    results = series([50] * 10 + [None] + [40] * 5, model=MARKUP, device=MARKUP)
    results.extend(series([30] * 16, model=MARKUP, device="__proto__"))
    results.rows = [
        replace(r, commit=f"<b>{r.value}", provenance={MARKUP: str(r.value)}) for r in results.rows
    ]
    results.problems = [replace(results.problems[0], message="<b>bold</b> <a href='x'>link</a>")]
    page = visit(of(results, title=MARKUP), width=360)
    assert page.title() == MARKUP and MARKUP in page.inner_text("#overview")
    assert not overflows(page)
    page.click(".filters summary")
    page.select_option("[name=device]", MARKUP)
    page.wait_for_function("() => location.hash.includes('device=')")
    page.reload()
    card = page.locator(".card:visible")
    assert card.locator("h3").text_content().strip() == f"{MARKUP} on {MARKUP}"
    assert "commit <b>50.0" in readings(card)[0] and "<b>bold</b>" in readings(card)[10]
    assert page.locator("img").count() == 0


def test_charts_are_drawn_as_they_come_near_and_all_of_them_for_printing(visit):
    page = visit(of(Results([row(n, 50, f"model-{m:02}") for m in range(40) for n in range(2)])))
    assert 0 < page.locator(".chart svg").count() < 20
    page.pdf()
    assert page.locator(".chart svg").count() == 40


def test_the_page_s_command_accepts_a_regression_which_then_shows_with_its_note(visit):
    results = series([50] * 10 + [40] * 5)
    case = results.rows[0].series.rpartition("|")[0]
    results.problems.append(Problem("emulator", "warning", "Not a phone.", time=night(0), case=case))
    history.add(results)
    page = visit(html.write_history)
    command = shlex.split(page.locator(".regression .command").last.inner_text())
    assert pocketbench(*command[1:], "--note", "A larger model.").json["accepted"]
    card = visit(html.write_history).locator(".card")
    assert {"accepted", "emulated: not a phone's figures"} <= set(card.locator(".badge").all_text_contents())
    assert "from 50.00 to 40.00, was accepted: A larger model." in card.text_content()
