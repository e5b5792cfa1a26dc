"""What `history export` writes, `history import` reads, at any size."""

import json
from dataclasses import replace

import pytest

from orchestrator import history
from orchestrator.formats import files, json_stream, limits
from tests.command import pocketbench
from tests.history.synthetic import series


@pytest.fixture
def results(monkeypatch):
    monkeypatch.setattr(limits, "JSON_BYTES", 1000)
    monkeypatch.setattr(limits, "STREAMED_JSON_BYTES", 100)
    monkeypatch.setattr(json_stream, "BLOCK_CHARS", 37)
    found = series([5, None, 7, 8.25], model='a "]}, 模型')
    found.rows = [replace(row, unit="tokens/s", settings={"shapes": [[1, 3]]}) for row in found.rows]
    return found


def test_an_export_past_the_limit_on_json_is_imported_whole(results, tmp_path):
    old, new, path = (str(tmp_path / name) for name in ("old.sqlite", "new.sqlite", "all.json"))
    history.add(results, old)
    assert pocketbench("history", "export", "--db", old, "-o", path).code == 0
    assert json.loads((tmp_path / "all.json").read_bytes()) == results.to_json()
    assert pocketbench("history", "import", path, "--db", new).json["added"] == 3
    assert history.read(new) == results


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
def test_so_is_one_that_was_saved_another_way(results, tmp_path, encoding, indent):
    document = results.to_json() | {"added": 1234567890.5e100, "more": {"rows": [1]}}
    (tmp_path / "all.json").write_text(json.dumps(document, indent=indent), encoding=encoding)
    assert files.read([tmp_path / "all.json"]) == results


@pytest.mark.parametrize("cut", [1, 2, 40, 700])
def test_one_that_is_cut_short_gives_no_rows(results, tmp_path, cut):
    (tmp_path / "all.json").write_text(json.dumps(results.to_json())[:-cut], encoding="utf-8")
    found = files.read([tmp_path / "all.json"])
    assert (found.rows, [problem.id for problem in found.problems]) == ([], ["bad-file"])


def test_two_that_were_joined_are_both_read(results, tmp_path):
    (tmp_path / "all.json").write_text(json.dumps(results.to_json()) * 2, encoding="utf-8")
    assert files.read([tmp_path / "all.json"]).rows == results.rows * 2
