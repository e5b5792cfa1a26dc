import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import runs
from orchestrator.errors import UsageError
from orchestrator.record import CaseRecord, RoundRecord, RunRecord


@pytest.fixture
def folder():
    run = RunRecord(run_id=runs.new_id(), time="2026-01-01T00:00:00Z", cases=[CaseRecord(key="k", model="m")])
    return runs.Folder(run)


def add(folder, count):
    for turn in range(count):
        folder.add_round(folder.run.cases[0], RoundRecord(time="t", turn=turn, samples={"x(ms)": [1.0]}))


def test_every_round_is_on_disk_without_a_final_save(folder, monkeypatch):
    monkeypatch.setattr(runs, "REWRITE_SHARE", 1e-12)
    add(folder, 5)
    with (folder.path / runs.JOURNAL).open("ab") as journal:
        journal.write(b'{"case":0,"index":5,"rou')
    assert runs.load(folder.path) == folder.run
    folder.save()
    assert [path.name for path in folder.path.iterdir()] == [runs.RESULT]
    assert runs.load(folder.path / runs.RESULT) == folder.run


@given(st.lists(st.sampled_from([0, 0, 0, 1, 1, "save"]), min_size=20, max_size=60))
def test_rounds_that_wait_on_disk_all_come_back_in_order(monkeypatch, steps):
    monkeypatch.setattr(runs, "HELD_ROUNDS", 2)
    cases = [CaseRecord(key=name, model=name) for name in "ab"]
    folder, added = runs.Folder(RunRecord(run_id=runs.new_id(), time="t", cases=cases)), [[], []]
    folder.save()
    for turn, step in enumerate(steps):
        if step == "save":
            folder.save()
        else:
            folder.add_round(cases[step], RoundRecord(time="t", turn=turn))
            added[step].append(turn)

    def turns(run):
        return [[entry.turn for entry in case.rounds] for case in run.cases]

    assert turns(runs.load(folder.path)) == added
    folder.save()
    assert turns(folder.run) == turns(runs.load(folder.path)) == added


def test_a_long_case_holds_few_rounds_until_it_is_saved(folder):
    add(folder, 3 * runs.HELD_ROUNDS)
    assert len(folder.run.cases[0].rounds) <= runs.HELD_ROUNDS + 1


def test_runs_are_found_by_id_prefix_path_or_latest(folder):
    folder.save()
    for reference in (folder.run.run_id, folder.run.run_id[:17], str(folder.path), "latest"):
        assert runs.find(reference) == folder.path
    with pytest.raises(UsageError, match="No run is named"):
        runs.find("mv2")


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "Cannot read"), ("[]", "not a whole result"), (json.dumps({"format_version": 99}), "Upgrade")],
)
def test_bad_result_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "result.json").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=words):
        runs.load(tmp_path)
