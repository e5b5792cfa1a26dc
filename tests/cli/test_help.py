"""What --help and --help-all show."""

import re
import shlex

import pytest
import typer

from orchestrator import cli
from orchestrator.cli import guide, help, run
from orchestrator.options import BuiltIn
from tests import reference
from tests.command import pocketbench


@pytest.fixture(scope="module")
def commands():
    return dict(reference.commands())


def test_the_help_of_run_names_every_flag_and_leaves_the_rare_ones_to_help_all():
    short, whole = (pocketbench("run", flag, format=None).stdout for flag in ("--help", "--help-all"))
    assert [option.flag for option in run.OPTIONS.values() if option.flag not in short] == []
    assert ("Evict the CPU caches" in short, "Evict the CPU caches" in whole) == (False, True)
    assert short.index("Examples:") < short.index("--device, -d") < short.index("--wipe-cache")


def test_the_guide_has_every_command_and_built_in_model(commands):
    top = typer.main.get_command(cli.build())
    assert sorted(name for names in guide.TASKS.values() for name in names) == sorted(top.commands)
    assert (set(guide.GUIDES), set(guide.MODELS)) == (set(commands), set(BuiltIn))


def test_each_help_fits_80_columns_and_names_each_flag_in_a_sentence(commands):
    contexts = {}
    for path, command in commands.items():
        parent = contexts.get(path.rpartition(" ")[0])
        contexts[path] = command.context_class(command, parent, terminal_width=78)
        shown = re.sub(r"\x1b\[\d+m", "", contexts[path].get_help())
        assert [line for line in shown.splitlines() if len(line) > 80] == []
        for entry in help.flags(command.params) + help.arguments(command):
            assert entry.names[0] in shown.replace(",", " ").split(), path
            assert re.fullmatch(r"[A-Z].* .*\.", entry.text) and entry.value is not None, (path, entry)


def test_each_example_is_a_command_line_that_parses(commands):
    for line in (line for path in commands for line in guide.examples(path)):
        command, words = commands[""], shlex.split(line)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context(command.name, words).args == [], line
