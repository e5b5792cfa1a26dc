"""What a release's docs showed keeps working, and what it stored opens whole.

Commit a78a353 wrote the files in `fixtures/a78a353`, by running that folder's suite on the host
`bench-host`.
"""

import inspect
import json
import math
import platform
import shutil
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import orchestrator
from orchestrator import cli
from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.history.changes import Change
from orchestrator.results.comparison import Comparison
from orchestrator.results.rows import Row
from orchestrator.runners.conformance import expected
from tests.command import pocketbench

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = FIXTURES / "a78a353"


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
    for record in (Row, Problem, Comparison, Change):
        found[f"keys of {record.__name__}"] = sorted(field.name for field in fields(record))
    return found | {"metrics": sorted(metrics.ALL)}


def test_each_released_flag_function_json_key_and_metric_is_still_there():
    released, now = json.loads((RELEASED / "surface.json").read_bytes()), surface()
    lost = {name: sorted(set(had) - set(now.get(name, ()))) for name, had in released.items()}
    assert {name: items for name, items in lost.items() if items or name not in now} == {}


def assert_same_rows(rows, file, recomputed=False):
    sides = (sorted(each, key=lambda row: row["series"]) for each in (rows, json.loads(file.read_bytes())))
    for row, released in zip(*sides, strict=True):
        if recomputed and released["high"] and released["high"] > math.e * released["value"]:
            released |= {"low": None, "high": None}  # So few rounds, so far apart, now get no interval.
        for key, value in released.items():
            assert row[key] == (pytest.approx(value) if isinstance(value, float) else value), key


@pytest.mark.parametrize(
    ("result", "rows"),
    [
        (FIXTURES / "result-1.json", FIXTURES / "result-1.rows.json"),
        (RELEASED / "result.json", RELEASED / "rows.json"),
    ],
)
def test_a_released_result_opens_whole(result, rows):
    assert_same_rows(pocketbench("parse", result).json["rows"], rows, recomputed=True)


def test_a_released_history_opens_whole(tmp_path):
    db = shutil.copy(RELEASED / "history.sqlite", tmp_path)
    assert_same_rows(pocketbench("history", "show", "--db", db).json["rows"], RELEASED / "rows.json")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the suite has --cold, which only a Linux host honours")
def test_a_released_suite_runs_and_its_series_carry_on(tmp_path, monkeypatch):
    folder = shutil.copytree(RELEASED, tmp_path / "bench")
    for name in ("affine.pte", "letters.pte"):
        shutil.copy(expected.MODELS / name, folder)
    (folder / "tokenizer.json").write_text(expected.tokenizer_json(), encoding="utf-8")
    monkeypatch.setattr(platform, "node", lambda: "bench-host")
    db = ("--db", folder / "history.sqlite")
    assert pocketbench("run", "--suite", folder / "suite.toml", *db).code == 0
    rows = pocketbench("history", "show", *db).json["rows"]
    newer = {"unreclaimable_memory(mb)"}
    nights = Counter(row["series"] for row in rows if row["metric"] not in newer)
    assert nights == {row["series"]: 2 for row in json.loads((RELEASED / "rows.json").read_bytes())}
