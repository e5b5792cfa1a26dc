"""Repeated flags, and --help."""

import pytest
import typer
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.cli import parsing
from orchestrator.export.sources import BUILT_IN
from tests.command import pocketbench


@pytest.mark.parametrize("words", ["--max-new-tokens 4,8", "--prompt a --prompt b"])
def test_compare_refuses_a_second_value_that_no_side_would_get(words):
    ran = pocketbench("compare", "a.pte", "b.gguf", "-d", "host", *words.split())
    assert ran.code == 2
    assert ran.problems["bad-option"]["message"].startswith(f"{words.split()[0]} applies to all sides")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("run m.pte -d host --iter 1 --num-iters 2 --threads 1 --threads 2 -v -v", "--iter"),
        ("history list --db a --db b", "--db"),
    ],
)
def test_a_value_that_a_later_one_replaces_is_named(words, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = pocketbench(*words.split()).stderr
    assert (said.count("flag-repeated"), f"{named} was given 2 times" in said) == (1, True)


def test_the_help_of_run_has_examples_and_the_built_in_names_and_no_type_on_a_switch():
    shown = pocketbench("run", "--help", format=None).stdout
    assert [name for name in BUILT_IN if name not in shown] == []
    assert "pocketbench run mv2" in shown and "<bool>" not in shown and "Their " not in shown


@pytest.mark.parametrize(
    "words", ["--help", "history --help", "history list --help", "farm run --help", "rn"]
)
def test_dropping_the_flags_of_other_commands_changes_nothing_that_is_shown(words):
    whole, lean = cli.build(), cli.build()
    parsing.drop_unused_flags(lean, words.split())
    assert CliRunner().invoke(lean, words).output == CliRunner().invoke(whole, words).output
    assert typer.main.get_command(lean).commands["compare"].params == []


@pytest.mark.parametrize("words", ["--help", "history --help"])
def test_the_help_of_a_group_shows_no_type_on_a_switch(words):
    assert "<bool>" not in pocketbench(*words.split(), format=None).stdout
