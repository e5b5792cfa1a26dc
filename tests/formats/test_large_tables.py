import json

from orchestrator.formats import limits
from tests.command import pocketbench


def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FIGURES", 100)
    path = tmp_path / "long.csv"
    path.write_text("metric,value\n" + "tokens/s,5\n" * 100, encoding="utf-8")
    assert len(pocketbench("parse", path).json["rows"]) == 100
    path.write_text("metric,value\ntokens/s,no number\n" + "tokens/s,5\n" * 100, encoding="utf-8")
    assert pocketbench("parse", path).errors == ["input-too-large"]


def test_too_many_rows_of_json_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FIGURES", 100)
    monkeypatch.setattr(limits, "STREAMED_JSON_BYTES", 100)
    path, rows = tmp_path / "long.json", [{"metric": "tokens/s", "value": 5}] * 100
    path.write_text(json.dumps({"rows": rows}), encoding="utf-8")
    assert len(pocketbench("parse", path).json["rows"]) == 100
    path.write_text(json.dumps({"rows": [rows[0] | {"value": "no number"}, *rows]}), encoding="utf-8")
    assert pocketbench("parse", path).errors == ["input-too-large"]


def test_a_header_is_never_cut(tmp_path):
    path = tmp_path / "wide.csv"
    names = ",".join(f"c{number}" for number in range(20_000))
    path.write_text(f"metric,value,{names},device\ntokens/s,5\n", encoding="utf-8")
    ran = pocketbench("parse", path)
    assert (ran.code, ran.errors) == (2, ["input-too-large"])
