"""No output takes the place of something that the user needs, and no old JUnit report outlives a failure."""

import shutil
from pathlib import Path

import pytest

from orchestrator.commands import run as run_command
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
