"""What a case for an NPU may be judged by, and what its series and its stored options hold."""

from dataclasses import replace
from itertools import repeat
from pathlib import Path

import pytest

from orchestrator.base.errors import UsageError
from orchestrator.measure import case_options, equal_work, planning
from orchestrator.options import Options, RunOptions
from orchestrator.results import comparison, repeating, summary
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.runners import executable
from tests import simulated
from tests.command import pocketbench
from tests.lab import npu

SECRET = "s3cr3t" * 4


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("qnn.pte").write_bytes(npu.program())
    Path("cpu.pte").write_bytes(npu.program(npu.delegate("XnnpackBackend")))


def planned(*requests):
    return planning.plan([replace(each, device="host") for each in requests], RunOptions())


def measured(*cases):
    """Each is a processor, a runner and a peak in MB. The growth of its load is that peak too."""
    clock = simulated.VirtualClock()
    runner = simulated.SimulatedRunner(clock, lambda count: repeat(0.01, count))
    made = [simulated.case(str(n), Options(rounds=6, iter=2), runner) for n in range(len(cases))]
    run = simulated.measure(made, clock, paired=len(cases) > 1)
    for record, (processor, name, peak) in zip(run.cases, cases, strict=True):
        record.runner, record.values["load_memory_growth(mb)"] = name, peak
        if processor:
            record.settings["processor"], record.provenance["left_on_cpu"] = processor, "nothing"
        for entry in record.rounds:
            entry.reply.peak_memory_bytes = peak << 20
    return run


@pytest.mark.parametrize("metric", ["peak_memory", "load_memory_growth"])
@pytest.mark.parametrize(
    ("processor", "limit", "status"),
    [
        ("npu", "<=200", "unjudged"),
        ("npu", "<=50", "broken"),
        ("gpu", "<=200", "met"),
        (None, "<=200", "met"),
    ],
)
def test_a_figure_without_the_npus_buffers_can_break_a_limit_but_not_meet_it(
    metric, processor, limit, status
):
    run = measured((processor, "app", 100))
    run.cases[0].options["require"] = [metric + limit]
    for entry in run.cases[0].rounds:  # The phone reports its GPU's memory, so only an NPU's is missing.
        entry.reply = entry.reply.model_copy(update={"gpu_memory_bytes": 1 << 20})
    [case] = summary.summarize(run).cases
    assert [one.status for one in case.requirements] == [status] and case.failed == (status != "met")
    assert ("memory_lacks" in case.rows[f"{metric}(mb)"].provenance) == (processor == "npu")


def test_a_limit_that_only_an_npus_memory_could_meet_is_refused_at_once():
    on_npu = Options(model="qnn.pte", require=("peak_memory(mb)<=900",))
    with pytest.raises(UsageError, match=r"could never pass.*the NPU's buffers"):
        planned(on_npu)
    assert all(case.options.require for case in planned(on_npu, replace(on_npu, model="cpu.pte")).cases)


@pytest.mark.parametrize("first", [(None, "app", 500), ("npu", "app", 500), (None, "binary", 500)])
def test_an_npus_memory_wins_no_comparison(first):
    found = comparison.compare(*measured(first, ("npu", "app", 50)).cases, 2, interleaved=True)
    [memory] = (one for one in found if one.metric == "peak_memory(mb)")
    assert memory.verdict == "inconclusive" and memory.definitions


def test_equal_token_counts_join_all_that_the_file_gave_to_the_series():
    [case] = planned(Options(model="qnn.pte", threads=2)).cases
    case.record.key += "|weights=from a file"
    before = case.record.key
    equal_work._change(case, {"max_new_tokens": 7})
    assert "|chip=SM8650|" in before and case.record.key == before.replace(
        "|power", "|max_new_tokens=7|power"
    )


def test_two_versions_of_qualcomms_libraries_are_named_by_them():
    plan = planned(*(Options(model="qnn.pte", qnn_version=each) for each in ("2.37.0", "2.42.0")))
    assert [case.record.model for case in plan.cases] == ["qnn (2.37.0)", "qnn (2.42.0)"]


def test_a_score_is_shared_only_under_equal_variables():
    clock, scored = simulated.VirtualClock(), []

    class Scoring(simulated.SimulatedRunner):
        def score(self, progress):
            scored.append(self)

    def case(name, *env):
        runner = Scoring(clock, lambda count: repeat(0.01, count))
        return simulated.case(name, Options(rounds=1, iter=1, quality=True, env=env), runner)

    simulated.measure([case("a", "A=1", "B=1"), case("b", "B=1", "A=1"), case("c", "A=2")], clock)
    assert len(scored) == 2


def test_the_shell_keeps_its_variables_beside_another_frameworks_file():
    shell = Options(model="qnn.pte", runner="shell", env=("A=1",), args="-x")
    kept, _ = case_options.fitted([shell, Options(model="m.gguf", runner="llama-bench")])
    assert (kept.env, kept.args) == (("A=1",), None)


@pytest.mark.parametrize("name", ["HF_TOKEN", "OPENAI_API_KEY", "DB_PASSWORD", "client_secret"])
def test_a_secret_variable_is_in_no_result_and_no_message(name):
    options = Options(model="qnn.pte", runner="shell", env=(f"{name}={SECRET} {SECRET}", "EOS_TOKEN=2"))
    [case] = planned(options).cases
    assert SECRET not in case.record.model_dump_json() and "EOS_TOKEN=2" in case.record.key
    with pytest.raises(UsageError, match=name) as refusal:
        executable.check_variables([f"{name}={SECRET * 50}"])
    assert SECRET not in refusal.value.message


def test_the_repeating_commands_carry_the_variables_and_the_version():
    cpu = Options(model="cpu.pte", qnn_version="2.42.0")
    on_npu = replace(cpu, model="qnn.pte", runner="shell", env=("A=1", "B=2 3"))
    sides = [CaseRecord(key="", model=o.model[:3], options=case_options.stored(o)) for o in (cpu, on_npu)]
    alone = repeating.of_case(RunRecord(run_id="", time="", cases=sides), sides[1])
    assert "--qnn-version 2.42.0" in alone and "--env A=1 --env 'B=2 3'" in alone
    both = repeating.of_comparison([sides], 2, {})
    assert "--qnn-version 2.42.0" in both and "--env - --env 'A=1,B=2 3'" in both


def test_an_iphone_farm_is_not_paid_for_a_qnn_file():
    Path("suite.toml").write_text('[[benchmark]]\nmodel = "qnn.pte"', encoding="utf-8")
    Path("app.ipa").write_bytes(b"ipa")
    ran = pocketbench("farm", "package", "--suite", "suite.toml", "--ipa", "app.ipa")
    assert ran.code == 2 and "qnn does not run on ios" in ran.stdout
