import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.results import run_folder
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord


@pytest.fixture
def folder():
    run = RunRecord(
        run_id=run_folder.new_id(), time="2026-01-01T00:00:00Z", cases=[CaseRecord(key="k", model="m")]
    )
    return run_folder.Folder(run)


def add(folder, count):
    folder.save()
    for turn in range(count):
        folder.add_round(folder.run.cases[0], RoundRecord(time="t", turn=turn, samples={"x(ms)": [1.0]}))


def test_every_round_is_on_disk_without_a_final_save(folder):
    add(folder, 5)
    with (folder.path / run_folder.JOURNAL).open("ab") as journal:
        journal.write(b'{"case":0,"index":5,"rou')
    assert run_folder.load(folder.path) == folder.run
    folder.save()
    assert [path.name for path in folder.path.iterdir()] == [run_folder.RESULT]
    assert run_folder.load(folder.path / run_folder.RESULT) == folder.run


@given(st.lists(st.sampled_from([0, 0, 0, 1, 1, "save"]), min_size=20, max_size=60))
def test_rounds_that_wait_on_disk_all_come_back_in_order(monkeypatch, steps):
    monkeypatch.setattr(run_folder, "HELD_ROUNDS", 2)
    cases = [CaseRecord(key=name, model=name) for name in "ab"]
    folder, added = run_folder.Folder(RunRecord(run_id=run_folder.new_id(), time="t", cases=cases)), [[], []]
    folder.save()
    for turn, step in enumerate(steps):
        if step == "save":
            folder.save()
        else:
            folder.add_round(cases[step], RoundRecord(time="t", turn=turn))
            added[step].append(turn)

    def turns(run):
        return [[entry.turn for entry in case.rounds] for case in run.cases]

    assert turns(run_folder.load(folder.path)) == added
    folder.save()
    assert turns(folder.run) == turns(run_folder.load(folder.path)) == added


def test_a_long_case_holds_few_rounds_until_it_is_saved(folder):
    add(folder, 3 * run_folder.HELD_ROUNDS)
    assert len(folder.run.cases[0].rounds) <= run_folder.HELD_ROUNDS + 1


def test_runs_are_found_by_id_prefix_path_or_latest(folder):
    folder.save()
    for reference in (folder.run.run_id, folder.run.run_id[:17], str(folder.path), "latest"):
        assert run_folder.find(reference) == folder.path
    with pytest.raises(UsageError, match="No run is named"):
        run_folder.find("mv2")


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "Cannot read"), ("[]", "not a whole result"), (json.dumps({"format_version": 99}), "Upgrade")],
)
def test_bad_result_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "result.json").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=words):
        run_folder.load(tmp_path)


def test_a_resumed_run_whose_cases_moved_takes_no_round_of_the_old_journal(folder):
    add(folder, 3)
    run = run_folder.load(folder.path)
    run.cases.insert(0, CaseRecord(key="new", model="new"))
    resumed = run_folder.Folder(run, folder.path)
    resumed.save()
    assert [len(case.rounds) for case in run_folder.load(folder.path).cases] == [0, 3]


def test_a_killed_run_of_the_last_release_opens_whole(folder):
    """That release rewrote result.json now and then, so its journal may repeat a round that is saved."""
    add(folder, 2)
    folder.save()
    lines = [{"case": 0, "index": turn, "round": {"time": "t", "turn": turn}} for turn in (1, 2, 3)]
    (folder.path / "rounds.jsonl").write_text("".join(f"\n{json.dumps(line)}\n" for line in lines), "utf-8")
    assert [entry.turn for entry in run_folder.load(folder.path).cases[0].rounds] == [0, 1, 2, 3]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes.")
def test_a_run_is_for_its_user_alone(folder):
    add(folder, 1)
    paths = [run_folder.root(), folder.path, *folder.path.iterdir()]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600, 0o600]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes.")
def test_a_folder_of_the_users_keeps_its_mode_and_holds_private_files(folder, tmp_path):
    folder.path = tmp_path / "mine"
    folder.path.mkdir()
    folder.path.chmod(0o755)
    add(folder, 1)
    paths = [folder.path, *folder.path.iterdir()]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o755, 0o600, 0o600]
