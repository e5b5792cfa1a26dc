"""A report in headless Chromium, with every console error and request on record."""

import os
import shutil
from contextlib import contextmanager

import pytest

QUIET = (
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
)  # fmt: skip


def missing(reason):
    """A developer may lack a tool. CI may not, or its tests would pass without running."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


class Visit:
    def __init__(self, browser, path, width=1280, height=900, address="", **options):
        self.errors, self.requests = [], []
        self.page = page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        page.on("console", lambda m: m.type in ("error", "warning") and self.errors.append(m.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda r: r.url.partition("#")[0] != path.as_uri() and self.requests.append(r.url))
        page.goto(path.as_uri() + address)

    def settle(self):
        """Wait until every chart on the screen is drawn."""
        self.page.evaluate(
            """async () => {
                const waits = (chart) => {
                    const box = chart.parentNode.getBoundingClientRect();
                    return box.height && box.bottom > 0 && box.top < innerHeight && !chart.firstChild;
                };
                do await new Promise(requestAnimationFrame);
                while ([...document.querySelectorAll(".chart")].some(waits));
            }"""
        )
