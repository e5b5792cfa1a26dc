"""What was counted is recorded, never passes for a change in the model, and raises the right doubts."""

import pytest

from orchestrator import history
from orchestrator.base.conditions import Conditions
from orchestrator.base.protocol import Reply
from orchestrator.commands import saved_runs
from orchestrator.report import compare as compare_report
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.summary import summarize
from tests.history.test_methods import OLD, nights, verdicts

MB = 1 << 20
TIME = "2026-03-01T02:17:00Z"
PEAK, HELD, LATENCY = "peak_memory(mb)", "unreclaimable_memory(mb)", "inference_latency(ms)"
EVERYTHING = ["resident", "swapped", "gpu"]


def run(counted=EVERYTHING, backend="xnnpack", runner="app", before=None, **megabytes):
    sizes = {f"{name}_bytes": int(mb * MB) for name, mb in ({"peak_memory": 500} | megabytes).items()}
    reply = Reply(
        version=1, job_id="", build_id="", status="ok", samples_ns=[10**6], memory_counted=counted, **sizes
    )
    rounds = [RoundRecord(time=TIME, turn=n, reply=reply, before=before or Conditions()) for n in range(6)]
    labels = {"key": "m", "model": "m", "backend": backend, "runner": runner, "state": "measured"}
    return RunRecord(run_id="r", time=TIME, cases=[CaseRecord(**labels, rounds=rounds)])


def test_only_rows_of_memory_say_what_was_counted_and_their_series_carry_on():
    old, new = (summarize(each).cases[0].rows for each in (run([]), run(unreclaimable_memory=0)))
    said = {metric: row.provenance.get("memory_counted") for metric, row in new.items()}
    assert said == {LATENCY: None, PEAK: "resident+swapped+gpu", HELD: "resident+swapped+gpu"}
    assert (old[PEAK].series, old[PEAK].provenance, new[HELD].value) == (new[PEAK].series, {}, 0)


@pytest.mark.parametrize(
    ("backend", "lack"), [("vulkan", "the GPU's buffers"), ("coreml", "Core ML's buffers")]
)
def test_a_model_whose_buffers_are_unseen_says_so_and_gets_no_verdict_on_memory(backend, lack):
    cpu, other = run(gpu_memory=0), run(backend=backend, gpu_memory=0, peak_memory=100)
    assert summarize(other).cases[0].rows[PEAK].provenance["memory_lacks"] == lack
    found = saved_runs.compare([cpu, other], 0.02, force=False).comparisons
    assert {one.metric: one.verdict for one in found} == {LATENCY: "same", PEAK: "inconclusive"}


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (None, "resident+swapped+gpu", "method"),
        (None, "resident", "regression"),
        ("resident+swapped+gpu", "resident+swapped+gpu", "regression"),
    ],
)
def test_check_calls_more_counting_a_change_of_method(before, after, verdict):
    old, new = (OLD | {"provenance": {"memory_counted": each} if each else {}} for each in (before, after))
    found = history.check(results=nights((20, 264, old), (5, 1164, new), metric=PEAK))
    assert (verdicts(found), found.exit_code()) == ([(verdict, 20)], 0 if verdict == "method" else 3)
    assert ("memory_counted" in found.changes[0].also_changed) == (before != after)


def test_saved_runs_that_counted_differently_get_no_verdict_on_memory():
    def compared(counted):
        summary = saved_runs.compare([run(counted), run(peak_memory=900)], 0.02, force=False)
        return {one.metric: one.verdict for one in summary.comparisons}, summary

    assert compared(EVERYTHING)[0] == {LATENCY: "same", PEAK: "worse"}
    found, summary = compared([])
    assert found == {LATENCY: "same", PEAK: "inconclusive"}
    text = " ".join(compare_report.render(summary, "markdown").split())
    assert "A: the peak resident memory of the process. B: the peak resident, swapped and GPU memory" in text


@pytest.mark.parametrize(
    ("before", "after", "counts"), [(0.4, 1.3, False), (1.3, 0.4, False), (0.4, 1.5, True)]
)
def test_a_step_under_one_megabyte_is_ignored(before, after, counts):
    for metric in (PEAK, "load_memory_growth(mb)"):
        found = history.check(results=nights((20, before, OLD), (5, after, OLD), metric=metric))
        assert verdicts(found) == ([("regression", 20)] if counts else [])
    summary = saved_runs.compare([run(peak_memory=before), run(peak_memory=after)], 0.02, force=False)
    assert [one.verdict for one in summary.comparisons if one.metric == PEAK] == [
        "worse" if counts else "same"
    ]


LIMITED = Conditions(memory_limit_bytes=1000 * MB, available_memory_bytes=4000 * MB)


@pytest.mark.parametrize(
    ("settings", "problem", "words"),
    [
        ({"swapped_memory": 3}, None, ""),
        ({"swapped_memory": 300}, "memory-swapped", "In 6 of 6 rounds, the system moved up to 300 MB"),
        ({"peak_memory": 3000, "unreclaimable_memory": 800, "before": LIMITED}, None, ""),
        ({"unreclaimable_memory": 900, "before": LIMITED}, "memory-near-limit", "allows an app 1,000 MB"),
        ({"unreclaimable_memory": 900, "before": LIMITED, "runner": "shell"}, None, ""),
        ({"unreclaimable_memory": 3900, "before": LIMITED, "runner": "shell"}, "memory-near-limit", "4,000"),
        ({"unreclaimable_memory": 450, "memory_limit": 500}, "memory-near-limit", "held 450 MB"),
        ({"gpu_memory": 0}, None, ""),
        ({"gpu_memory": 40, "backend": "vulkan"}, None, ""),
        ({"gpu_memory": 0, "backend": "vulkan"}, "gpu-memory-unseen", "does not report"),
        ({"backend": "vulkan"}, "gpu-memory-unseen", "does not report"),
        ({"backend": "coreml"}, "npu-memory-uncounted", "Core ML's buffers"),
    ],
)
def test_doubts(settings, problem, words):
    problems = summarize(run(**settings)).problems
    assert [(each.id, words in each.message) for each in problems] == ([(problem, True)] if problem else [])
