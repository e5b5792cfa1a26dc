"""No output takes the place of something that the user needs, and no old JUnit report outlives a failure."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from orchestrator.base.progress import Progress
from orchestrator.commands import clean
from orchestrator.commands import run as run_command
from orchestrator.measure import rack
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench

SUITE = '[defaults]\ndevice = "host"\n[[benchmark]]\nmodel = "m.pte"\nprompt_file = "prompt.json"\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(expected.MODELS / "affine.pte", "m.pte")
    texts = {"s.toml": SUITE, "bad.toml": SUITE + "rounds = 0", "prompt.json": "{}", "net.py": "f = 1"}
    for name, text in texts.items():
        Path(name).write_text(text, "utf-8")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "words",
    [
        "run m.pte -d host --junit m.pte",
        "run missing.pte -d host --junit m.pte",
        "run m.pte -d host --db h.sqlite --junit h.sqlite",
        "run m.pte -d host --trace m.pte",
        "run net.py:f -d host --dry-run -o net.py",
        "run --suite s.toml -o s.toml",
        "run --suite s.toml --junit s.toml",
        "run --suite s.toml -o prompt.json",
        "run --suite bad.toml -o prompt.json",
        "compare m.pte m.pte -d host --prompt-file prompt.json -o prompt.json",
        "farm run --suite s.toml -o s.toml",
        "farm fetch --junit m.pte",
    ],
)
def test_an_output_that_names_an_input_is_refused(words):
    before = contents()
    ran = pocketbench(*words.split())
    assert (ran.code, "would be lost" in ran.stderr, contents()) == (2, True, before)


@pytest.mark.parametrize("words", ["--junit r.xml -o r.xml", "--run-dir . -o result.json"])
def test_two_outputs_cannot_share_a_file(words):
    ran = pocketbench("run", "m.pte", "-d", "host", *words.split(), *ONE_SHORT_ROUND)
    assert (ran.code, "would be lost" in ran.stderr) == (2, True)


def test_a_faulty_suite_replaces_the_report_that_it_names():
    Path("s.toml").write_text(
        '[defaults]\njunit = "j.xml"\nrounds = 0\n[[benchmark]]\nmodel = "mv2"', "utf-8"
    )
    Path("j.xml").write_text("green", "utf-8")
    assert pocketbench("run", "--suite", "s.toml").code == 2
    assert 'type="bad-suite"' in Path("j.xml").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("run m.pte --treads 2 --junit j.xml", "--treads"),
        ("run m.pte --junit=j.xml --format nope", "nope"),
        ("run m.pte --junit j.xml --threads", "--threads"),
        ("run --suite reports.toml --nope", "--nope"),
        ("farm fetch --junit j.xml --nope", "--nope"),
    ],
)
def test_a_command_line_that_cannot_be_read_replaces_the_report(words, named):
    Path("reports.toml").write_text('[defaults]\njunit = "j.xml"', "utf-8")
    Path("j.xml").write_text("green", "utf-8")
    assert pocketbench(*words.split(), format=None).code == 2
    assert named in ElementTree.parse("j.xml").find(".//failure").get("message")


@pytest.mark.parametrize(
    "words", ["run --junit j.xml --help", "run --junit m.pte --nope", "compare a b --junit j.xml"]
)
def test_it_replaces_nothing_else_and_nor_does_help(words):
    Path("j.xml").write_text("green", "utf-8")
    before = contents()
    pocketbench(*words.split(), format=None)
    assert contents() == before


@pytest.mark.parametrize("reference", ["out", "out/output0.npy"])
def test_saved_outputs_never_replace_the_reference(reference):
    run = ("run", "m.pte", "-d", "host", "--output", "*", *ONE_SHORT_ROUND)
    Path("out").mkdir()
    np.save("out/output0.npy", np.zeros(1, "float32"))
    before = Path("out/output0.npy").read_bytes()
    ran = pocketbench(*run, "--reference", reference, "--output-folder", Path("out").absolute())
    assert (ran.code, "would be lost" in ran.problems["bad-option"]["message"]) == (2, True)
    assert Path("out/output0.npy").read_bytes() == before


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), KeyboardInterrupt()])
def test_any_failure_replaces_the_report_and_so_would_a_kill(error, monkeypatch):
    seen = []

    def fail(*_, **__):
        seen.append(Path("j.xml").read_text("utf-8"))
        raise error

    monkeypatch.setattr(run_command, "run", fail)
    Path("j.xml").write_text("green", "utf-8")
    assert pocketbench("run", "m.pte", "-d", "host", "--junit", "j.xml").code != 0
    assert ['failures="1"' in text for text in (*seen, Path("j.xml").read_text("utf-8"))] == [True, True]


def test_missing_weights_fail_only_their_own_case():
    tables = (
        '[[benchmark]]\nmodel = "m.pte"\nname = "lost"\nweights = "no.ptd"\n[[benchmark]]\nmodel = "m.pte"'
    )
    Path("s.toml").write_text(tables, "utf-8")
    ran = pocketbench("run", "--suite", "s.toml", "-d", "host", "--dry-run")
    assert (ran.code, [case["state"] for case in ran.json["cases"]]) == (1, ["failed", "pending"])


def test_clean_during_a_run_leaves_the_cache(monkeypatch):
    seen = []
    monkeypatch.setattr(rack, "measure", lambda *_: seen.extend(clean.clean(["host"], Progress()).problems))
    pocketbench("run", "m.pte", "-d", "host")
    assert [problem.id for problem in seen] == ["cache-in-use"]
