"""The terminal, Markdown and the page draw one account, with its conclusion first."""

import json
import os
import shutil
from pathlib import Path
from typing import get_args

import pytest

from orchestrator.base.problems import Problem
from orchestrator.report import account, drawing, html
from orchestrator.report.account import Account, Cell, Command, Line, Section, Sentence, Table
from orchestrator.results import run_folder
from tests.bisecting.conftest import BENCH
from tests.command import pocketbench
from tests.report import samples
from tests.report.reading import lacking, words_of

FORMATS = ("table", "markdown", "html")
OPENINGS = {
    "one-case": "demo-llm (xnnpack, 8da4w) on demo phone: tokens/s 57.91 (95% interval",
    "sweep": "demo-llm on demo phone: threads 6 and 4 tie for the best",
    "profile": "Figures are missing for 1 of 3 cases: 1 failed.",
    "comparison": "B is slower: tokens/s -9.9%",
    "short-comparison": "Too few rounds to tell",
    "tune": "Best for 4 files on phone: demo-",
    "bisect": "The first bad one is 5",
}


@pytest.fixture(scope="module")
def kinds():
    return samples.of_each_kind()


@pytest.mark.parametrize("kind", OPENINGS)
def test_markdown_says_all_that_the_terminal_does_and_both_begin_with_the_conclusion(
    kinds, kind, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "300")
    _, module, result = kinds[kind]
    said, markdown = (words_of(module.render(result, format, True), format) for format in FORMATS[:2])
    assert said.startswith(OPENINGS[kind]) and markdown.startswith(OPENINGS[kind])
    if kind != "tune":  # Its headers wrap in a terminal, so their words come in another order.
        assert lacking(said, markdown) == []


def test_every_format_draws_every_kind_of_block_and_keeps_it_text():
    text = "1. <b>*a*|[b]"
    table = Table([f"header {text}"], [Line(["title"], is_title=True), Line([Cell(f"cell {text}", "bad")])])
    blocks = [
        Sentence(text, lead="- lead "),
        Command(f"command {text}"),
        table,
        Section(f"heading {text}", [Sentence("inside")], [Cell("mark")]),
    ]
    assert {type(block) for block in blocks} == set(get_args(account.Block)) - {
        account.Chart,
        account.PageOnly,
    }
    given = Account("Title", blocks[:1], blocks[1:], [Problem("some-id", "warning", "A doubt.")])
    drawn = {format: drawing.render(given, format, plain=True) for format in FORMATS}
    said = words_of(drawn["table"], "table")
    assert all(f"{word} {text}" in said for word in ("lead", "command", "header", "cell", "heading"))
    for format in FORMATS[1:]:
        assert lacking(said, words_of(drawn[format], format)) == [] and "A doubt." in drawn[format]
    assert drawn["markdown"].startswith(r"\- lead 1. \<b\>\*a\*\|\[b\]")
    assert "<b>*a*" not in drawn["html"]


def test_a_comparison_of_an_earlier_release_does_not_read_as_a_result(kinds, tmp_path):
    run = kinds["comparison"][0].model_copy(deep=True, update={"conclusion": None})
    run.cases[0].settings["paired"] = True
    html.write_run(tmp_path / "a.html", run)
    assert "holds no conclusion" in (tmp_path / "a.html").read_text("utf-8")


def test_a_damaged_conclusion_is_refused(kinds, tmp_path):
    stored = json.loads(kinds["bisect"][0].model_dump_json())
    stored["conclusion"]["bisection"]["steps"] = [7]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    ran = pocketbench("report", tmp_path / "result.json", "-o", tmp_path / "a.html")
    assert (ran.code, ran.errors, (tmp_path / "a.html").exists()) == (2, ["bad-file"], False)


def test_several_runs_are_ranked_together_and_then_drawn_whole(tmp_path):
    runs = [samples.run_of(samples.case("m", speed), run_id=f"20260101-{speed}") for speed in (40, 60)]
    for run in runs:
        run_folder.save(run)
    assert pocketbench("report", "20260101-40", "20260101-60", "latest", "-o", tmp_path / "a.html").code == 0
    shown = words_of((tmp_path / "a.html").read_text("utf-8"), "html")
    assert "The fastest is xnnpack, 8da4w, run 20260101-60." in shown
    assert shown.count("Benchmark run") == 2 and "leaves out the variation between runs" in shown


@pytest.mark.parametrize("name", ["", "result.json"])
def test_several_result_files_or_folders_are_still_drawn_as_a_history(tmp_path, name):
    for speed in (40, 60):
        run = samples.run_of(samples.case("m", speed), run_id=f"20260101-{speed}")
        (tmp_path / str(speed)).mkdir()
        (tmp_path / str(speed) / "result.json").write_text(run.model_dump_json())
    given = (tmp_path / "40" / name, tmp_path / "60" / name)
    assert pocketbench("report", *given, "--model", "m", "-o", tmp_path / "a.html").code == 0
    assert "Every series" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("source", ["result-1.json", "a78a353/result.json", "a78a353/accepted.sqlite"])
def test_what_an_earlier_release_stored_has_a_page(tmp_path, source):
    copy = shutil.copy(Path(__file__).parents[1] / "fixtures" / source, tmp_path)
    given = ("--db", copy) if source.endswith(".sqlite") else (copy,)
    assert pocketbench("report", *given, "-o", tmp_path / "a.html").code == 0
    assert 'class="chart"' in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
@pytest.mark.parametrize("command", ["compare", "tune", "bisect"])
def test_a_command_names_its_run_whose_page_then_says_what_it_said(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"bench": BENCH.format(factor=1), "a.bin": "1000\n", "b.bin": "1500\n"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "bench").chmod(0o755)
    words = [command, "./a.bin", "./b.bin", "-d", "host", "--runner", "binary", "--binary", "./bench"]
    words += ["--args", "{model}", "--rounds", 6]
    ran = pocketbench(*words, format=None)
    run_id = ran.stderr.partition("Saved as run ")[2].partition(".")[0]
    pocketbench("report", run_id, "-o", "later.html")
    pocketbench(*words, "-o", "at-once.html", format=None)
    for name in ("later.html", "at-once.html"):
        shown = words_of((tmp_path / name).read_text("utf-8"), "html")
        assert ran.stdout.splitlines()[0] in shown and "+50.0%" in shown
