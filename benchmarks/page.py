"""How soon the page of a year of history can be used, and how soon a filter answers.

    python -m benchmarks.page [--series N] [--visits N] [--keep FILE.html]

The page is usable once it has loaded, its filters work and a frame has been painted. A filter has answered
once the charts on the screen are drawn and painted. It needs Chromium on PATH, and the `dev` extra.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.history_scale import NIGHTS, fill
from orchestrator.report import html
from tests.history import browser

MAX_OPEN_S, MAX_FILTER_S = 3.0, 0.3
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
FILTER = f"""async ([name, value]) => {{
    const started = performance.now();
    const field = document.querySelector(`[name=${{name}}]`);
    field.value = value;
    field.dispatchEvent(new Event("change", {{ bubbles: true }}));
    const waits = (card) => {{
        const box = card.getBoundingClientRect();
        return box.bottom > 0 && box.top < innerHeight && !card.querySelector("svg");
    }};
    do {PAINTED}
    while ([...document.querySelectorAll(".card:not([hidden])")].some(waits));
    return (performance.now() - started) / 1000;
}}"""
CHANGES = (("model", "model-7"), ("model", ""), ("device", "phone-3"), ("device", ""), ("from", "2026-06-01"))


def cpu_times():
    """By process, since the browser starts and ends some of them as it goes."""
    found = Counter()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found[child.pid] = sum(child.cpu_times()[:2])
    return found


def visit(chromium, page, blank):
    """The seconds and CPU seconds of opening it, and of the slowest change at its top or its charts."""
    opened = browser.Visit(chromium, blank)
    opened.page.wait_for_timeout(1000)  # A new tab's own start-up is not the page's.
    started, cpu = time.perf_counter(), cpu_times()
    opened.page.goto(page.as_uri())
    opened.page.evaluate(f"async () => {{ {PAINTED} }}")
    assert opened.page.locator("[name=model] option").count() > 1
    opening, filters = (time.perf_counter() - started, (cpu_times() - cpu).total()), []
    for place in ("events", "series"):
        for change in (*CHANGES, ("from", "")):
            opened.page.evaluate("(id) => document.getElementById(id).scrollIntoView()", place)
            opened.settle()
            cpu = cpu_times()
            filters.append((opened.page.evaluate(FILTER, change), (cpu_times() - cpu).total()))
    assert (opened.errors, opened.requests) == ([], [page.as_uri()])
    opened.page.close()
    return opening, tuple(map(max, zip(*filters, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--visits", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="Write the page here, or use the one that is there.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        page = (options.keep or Path(folder, "page.html")).resolve()
        if not page.exists():
            fill(Path(folder, "history.db"), options.series)
            html.write_history(page, str(Path(folder, "history.db")))
        print(f"The page of {options.series} series of {NIGHTS} nights: {page.stat().st_size / 1e6:.1f} MB")
        (blank := Path(folder, "blank.html")).touch()
        with browser.chromium() as chromium:
            taken = [visit(chromium, page, blank) for _ in range(options.visits)]
    met = []
    targets = (("usable", MAX_OPEN_S), ("the slowest filter or zoom", MAX_FILTER_S))
    for (work, most), times in zip(targets, zip(*taken, strict=True), strict=True):
        seconds, cpu = map(median, zip(*times, strict=True))
        met.append(seconds <= most)
        verdict = "met" if met[-1] else "MISSED"
        print(f"{work}: {seconds:.2f} s ({cpu:.2f} s of the browser's CPU); target {most} s: {verdict}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
