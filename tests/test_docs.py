"""The manual against the product: its commands, links and problem ids."""

import ast
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

from orchestrator import cli
from tests.command import pocketbench

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = r"^(?:\$ |    |python -m tests\.lab .*-- )?pocketbench (.*)"
CODE = r"^```\w*\n(?s:.*?)^```|^    .*"
NOT_HERE = r"\bios\b|^farm |smollm2|hf:|--aar|llama\.pte|model\.pte|--db "
"""Commands that need Xcode, AWS, a download or the reader's own files. They are only parsed."""


def text_of(page):
    return page.read_text(encoding="utf-8").replace("\\\n", "")


def commands(text):
    return [shlex.split(line, comments=True) for line in re.findall(COMMAND, text, re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_its_flags_exist(page):
    for words in commands("\n".join(re.findall(CODE, text_of(page), re.MULTILINE))):
        command = typer.main.get_command(cli.build())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_each_problem_id_is_in_the_troubleshooting_page():
    ids = set()
    for path in ROOT.glob("orchestrator/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Call(ast.Name(kind), [ast.Constant(str(name)), _, *_]):
                    ids |= {name} if kind.endswith(("Error", "Problem")) and " " not in name else set()
                case ast.Yield(ast.Tuple([ast.Constant(str(name)), _])) if path.name == "advice.py":
                    ids.add(name)
    page = text_of(ROOT / "docs/troubleshooting.md")
    assert len(ids) > 100
    assert sorted(name for name in ids if f"`{name}`" not in page) == []


@pytest.mark.lab
@pytest.mark.timeout(900)
def test_the_commands_and_examples_run(lab, tmp_path, monkeypatch, capsys):
    """In one folder, as a reader would type them. Only the amount of work is cut."""
    from orchestrator import export
    from orchestrator.commands.microbench import overhead
    from orchestrator.runners import conformance

    monkeypatch.setattr(conformance, "CHECKS", {"probe": conformance.CHECKS["probe"]})
    monkeypatch.setattr(overhead, "ADDS", 101)
    phone = lab.add_phone()
    lab.cache_app()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", text_of(page), re.DOTALL)]
    lines = dict.fromkeys(shlex.join(words) for block in blocks for words in commands(block))
    runnable = [line for line in lines if not re.search(NOT_HERE, line)]
    assert len(runnable) > 25
    with export.one_process():
        for line in runnable:
            words = shlex.split(line.replace("SERIAL", phone.serial))
            brief = words[0] in ("run", "op", "overhead") and "--rounds" not in words
            ran = pocketbench(*words, *(("--rounds", 1, "--iter", 2, "--warmup", 1) * brief), format=None)
            unresolved = "overhead-unresolved" in ran.stderr  # One short round can drown in noise.
            assert ran.code == 0 or unresolved, f"{line}\n{ran.stdout}{ran.stderr}"

    monkeypatch.setattr(sys, "argv", ["explore.py", "tiny-llama"])
    phone.set(call_ms=0.5)
    runpy.run_path("examples/explore.py")
    assert "verdict" in capsys.readouterr().out
