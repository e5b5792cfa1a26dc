from dataclasses import replace

from orchestrator.export import pte
from orchestrator.measure import planning
from orchestrator.options import Options, RunOptions


def test_a_model_is_read_no_more_often_for_many_cases_than_for_one(add_pte, monkeypatch):
    reads, read = [], pte.read
    monkeypatch.setattr(pte, "read", lambda path: reads.append(path) or read(path))
    one = Options(model=str(add_pte), device="host")
    planning.plan([one], RunOptions())
    for_one = len(reads)
    plan = planning.plan([replace(one, name=f"m{number}") for number in range(50)], RunOptions())
    assert len(reads) == 2 * for_one > 0
    assert [case.record.model for case in plan.cases if case.pending] == [f"m{n}" for n in range(50)]
