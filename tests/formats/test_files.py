"""Files, folders, zips and pipes; the limits; and the command."""

import io
import json
import tracemalloc
import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.formats import files, limits
from orchestrator.formats.hints import Hints
from tests.formats import samples as s


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, s.encoded(data))
    return packed.getvalue()


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, data):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(s.encoded(data))
        return name

    return write


@pytest.fixture(scope="module")
def parse():
    app = cli.build()
    return lambda *argv, **more: CliRunner().invoke(app, ["parse", *argv], catch_exceptions=False, **more)


TREE = {
    "a.csv": s.CSV,
    "notes.txt": "Ran fine.",
    "model.pte": bytes(200),
    "__MACOSX/._a.csv": s.CSV,
    "run/result.json": s.RESULT | {"finished": True},
    "run/outputs/reply.json": s.REPLY,
    "z/inner.zip": zipped({"../../up.log": s.LITERT_BANNER}),
}


def test_a_folder_and_its_zip_read_alike(save):
    for name, data in TREE.items():
        save(f"tree/{name}", data)
    folder, archive = files.read(["tree"]), files.read([save("tree.bin", zipped(TREE))])
    assert (
        folder.rows
        == archive.rows
        == [r for data in (s.CSV, s.RESULT, s.LITERT_BANNER) for r in s.read(data).rows]
    )
    for results in (folder, archive):
        assert files.exit_code(results) == 0
        assert "no results in model.pte, notes.txt" in results.problems[-1].message


def test_a_killed_run_s_journal_counts(save):
    save("run/result.json", s.RESULT)
    save("run/rounds.jsonl", {"case": 0, "index": 3, "round": s.RESULT["cases"][0]["rounds"][0]})
    assert {row.rounds for row in files.read(["run"]).rows} == {4}


def test_hints_fill_only_what_is_lacking(save):
    hints = Hints(model="a|b", device="d", time="4 March 2026", tag=("night",), backend="x")
    sources = [
        save("a.log", s.LITERT_BANNER + s.observer(s.STATS | {"generated_tokens": 0})),
        save("b.csv", s.CSV),
    ]
    results = files.read(sources, hints)
    (filled,) = (row for row in results.rows if row.metric == "peak_memory(mb)")
    assert filled.series == "a%7Cb|x||d|litert|peak_memory(mb)"
    assert (filled.time, filled.tags) == ("2026-03-04T00:00:00Z", ("night",))
    assert results.rows[-1].series == "modèle|x||Pixel 8||model_load_time(ms)"
    assert [problem.case for problem in results.problems] == ["a%7Cb|x||d|observer|prompt_tokens=10"]
    assert s.ids(files.read(["b.csv"], Hints(model="other"))) == ["flag-unused"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("", "format-unknown"),
        ("Nothing here.", "format-unknown"),
        ({"name": "package"}, "format-unknown"),
        (zipped({"xl/workbook.xml": ""}), "format-unknown"),
        (zipped({"a.csv": s.CSV})[:-30], "bad-file"),
        (s.RESULT | {"format_version": 99}, "format-too-new"),
        ("[" * 100_000, "input-too-large"),
        ('{"metric": "m", "value": 1, "settings": {"a": ' + "[" * 70 + "]" * 70 + "}}", "input-too-large"),
        ("[" * 70 + "]" * 70, "format-unknown"),
        (zipped({"1": zipped({"2": zipped({"3": zipped({"a.csv": s.CSV})})})}), "input-too-large"),
    ],
    ids=lambda _: "",
)
def test_a_bad_file_is_named_and_the_good_one_prints(save, parse, data, problem):
    alone = parse(save("bad", data), "--format", "json")
    (found,) = json.loads(alone.stdout)["problems"]
    assert (alone.exit_code, found["id"]) == (2, problem)
    assert found["file"].startswith("bad") and found["message"].startswith("bad")
    both = parse("bad", save("good", s.CSV), "--format", "csv")
    assert (both.exit_code, len(both.stdout.splitlines())) == (1, 3)


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("JSON_BYTES", s.REPLY),
        ("JSON_VALUES", s.REPLY),
        ("LINE_CHARS", "x" * 300_000),
        ("LINE_CHARS", s.CSV),
        ("FIGURES", s.CSV),
        ("ZIP_BYTES", zipped({"a": s.CSV})),
        ("FILES", zipped({"a": s.CSV, "b": s.CSV})),
        ("SPOOLED_BYTES", zipped({"a": zipped({"b": s.CSV})})),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_each_limit_refuses(save, monkeypatch, limit, data):
    monkeypatch.setattr(limits, limit, 1)
    results = files.read([save("big", data)])
    assert (results.rows, s.ids(results)) == ([], ["input-too-large"])


def test_memory_does_not_grow_with_a_log(save):
    save("long.log", "03-04 02:00:00.123  1  2 I Tag: nothing of interest\n" * 300_000 + s.observer(s.STATS))
    tracemalloc.start()
    try:
        assert len(files.read(["long.log"]).rows) == 6
        assert tracemalloc.get_traced_memory()[1] < 4 * limits.MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("data", [s.CSV.encode("utf-16"), zipped({"a": s.CSV})], ids=["text", "zip"])
def test_standard_input(parse, data):
    done = parse("-", "--format", "json", "--commit", "abc", input=data)
    assert [row["commit"] for row in json.loads(done.stdout)["rows"]] == ["abc", "abc"]


def test_the_table_names_each_file(save, parse):
    shown = parse(save("[red]a.log", s.LITERT_BANNER), save("b.log", s.LITERT_BANNER)).stdout
    assert shown.startswith("[red]a.log\n") and "\nb.log\n" in shown
    assert shown.count("7.250") == 2


def test_a_long_table_says_what_it_leaves_out(save, parse, monkeypatch):
    monkeypatch.setattr("orchestrator.cli.parse.TABLE_ROWS", 1)
    shown = parse(save("a.csv", s.CSV), save("b.csv", s.CSV)).stdout
    assert "9.250" in shown and "1234" not in shown and "3 more rows" in shown


def test_a_reported_failure_is_1_and_an_unread_file_spoils_no_output(save, parse, tmp_path):
    assert parse(save("failed.json", s.v3("FAILURE_REPORT", 0))).exit_code == 1
    assert parse("absent", "--format", "csv", "-o", save("out.csv", "kept")).exit_code == 2
    assert (tmp_path / "out.csv").read_text() == "kept"


@pytest.mark.parametrize("flags", [("--time", "03/04/2026"), ("--decimal", "dot"), ("--encoding", "hex")])
def test_a_bad_flag_is_named(save, parse, flags):
    done = parse(save("a.csv", s.CSV), *flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert flags[0] in done.stderr
