"""What a release offered keeps working: its flags, its Python API, its JSON keys and its stored results.

`fixtures/surface.json` may only grow. After adding to the surface: python -m tests.test_compatibility
"""

import inspect
import json
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import orchestrator
from orchestrator import cli
from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.history.changes import Change
from orchestrator.options import Options, RunOptions
from orchestrator.results.comparison import Comparison
from orchestrator.results.rows import Row
from tests.command import pocketbench

FIXTURES = Path(__file__).with_name("fixtures")


def commands(command=None, path="pocketbench"):
    command = command or typer.main.get_command(cli.build())
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def surface():
    found = {
        path: sorted(flag for p in c.params for flag in p.opts if flag[0] == "-") for path, c in commands()
    }
    for name in orchestrator.__all__:
        member = getattr(orchestrator, name)
        found[f"orchestrator.{name}"] = [
            f"{p.kind.name} {p.name}" for p in inspect.signature(member).parameters.values()
        ]
    for record in (Options, RunOptions, Row, Problem, Comparison, Change):
        found[f"keys of {record.__name__}"] = sorted(field.name for field in fields(record))
    return found | {"metrics": sorted(metrics.ALL)}


def test_public_surface_matches_its_snapshot():
    released, now = json.loads((FIXTURES / "surface.json").read_bytes()), surface()
    lost = {name: sorted(set(had) - set(now.get(name, ()))) for name, had in released.items()}
    assert {name: items for name, items in lost.items() if items or name not in now} == {}, "a break"
    assert now == released, "something was added: run python -m tests.test_compatibility"


def test_result_of_format_1_opens_whole():
    rows = pocketbench("parse", FIXTURES / "result-1.json").json["rows"]
    expected = json.loads((FIXTURES / "result-1.rows.json").read_bytes())
    assert len(rows) == len(expected)
    for row, released in zip(rows, expected, strict=True):
        for key, value in released.items():
            assert row[key] == (pytest.approx(value) if isinstance(value, float) else value), key


if __name__ == "__main__":
    lines = (f"  {json.dumps(name)}: {json.dumps(items)}" for name, items in surface().items())
    (FIXTURES / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
