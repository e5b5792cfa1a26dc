"""Draws the README's pictures from made-up figures.

python -m tests.report.pictures docs/images
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from orchestrator.report import html
from orchestrator.results.rows import Results
from tests.history import browser
from tests.history.synthetic import showcase
from tests.report import samples


def save(png, path):
    """A palette makes the file a third of the size."""
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256).save(path, optimize=True)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, browser.chromium() as chromium:
        page = Path(scratch, "report.html")
        nights = showcase()
        shown = {("demo-llm-600m", "demo phone A"), ("demo-vision", "demo phone B")}
        rows, problems = (
            [x for x in each if (x.model, x.device) in shown] for each in (nights.rows, nights.problems)
        )
        html.write_history(page, results=Results(rows, problems), title="Benchmark history (made-up figures)")
        visit = browser.Visit(chromium, page, 1100, 1000)
        visit.settle()
        bottom = visit.page.locator("footer").bounding_box()["y"]
        save(
            visit.page.screenshot(clip={"x": 0, "y": 0, "width": 1100, "height": bottom}),
            folder / "report.png",
        )

        html.write_history(page, results=Results(samples.fleet().rows))
        visit = browser.Visit(chromium, page, 1280, 1000, "#at=overview")
        visit.settle()
        save(visit.page.locator("#overview section").first.screenshot(), folder / "overview.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
