from dataclasses import replace
from pathlib import Path

import pytest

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


def planned_record(**options):
    (case,) = planning.plan([Options(device="host", **options)], RunOptions()).cases
    return case.record


@pytest.mark.parametrize(
    "url",
    ["gs://bucket/m.pte?X-Goog-Signature=a/SECRET.b", "s3://me:SECRET@bucket/m.pte", "ftp://h/?k=SECRET"],
)
def test_no_secret_of_a_url_is_stored_whatever_its_scheme(url):
    files = {"weights": (Path(url),), "input_file": (Path(url),), "binary": Path(url)}
    record = planned_record(model=url, tokenizer=url, args=f"-m {url} -t 2", **files)
    assert "SECRET" not in record.model_dump_json()
    assert record.options["args"].endswith(" -t 2")


@pytest.mark.parametrize("prompt", ["https://example.com [the link] summarize it", "https://a.org/b?c Why?"])
def test_a_prompt_is_never_taken_for_a_url(add_pte, prompt):
    assert planned_record(model=str(add_pte), prompt=prompt).options["prompt"] == prompt


def test_a_tokenizer_with_no_llm_in_the_run_is_named(add_pte, counting_llm):
    def warnings(*models):
        shared = {"device": "host", "tokenizer": str(counting_llm.tokenizer)}
        plan = planning.plan([Options(model=str(model), **shared) for model in models], RunOptions())
        return [(problem.id, problem.message.split()[0]) for problem in plan.problems]

    assert warnings(add_pte) == [("option-unused", "--tokenizer")]
    assert warnings(add_pte, counting_llm.pte) == warnings(counting_llm.pte) == []
