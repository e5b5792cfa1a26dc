"""--require from the flag to the exit code. The rounds are made up, but for the last test."""

import json
from xml.etree import ElementTree

import pytest

import orchestrator
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Generation, Reply
from orchestrator.commands import outcome
from orchestrator.measure import rack
from orchestrator.report import html, junit
from orchestrator.report import run as run_report
from orchestrator.results import run_folder
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.summary import summarize
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.report.reading import words_of

TENSOR = expected.MODELS / "affine.pte"
TIME = "2026-03-01T02:17:00Z"
LATENCY = "inference_latency(ms)"
CRASH = Problem("app-crashed", "error", "It crashed.")
UNSUPPORTED = Problem("backend-unsupported", "skipped", "No Core ML here.")
DEADLINE = Problem("deadline", "skipped", "Time ran out.")


def rounds_of(values):
    return [RoundRecord(time=TIME, turn=n, samples={LATENCY: [value]}) for n, value in enumerate(values)]


def case(limit="inference_latency<=10", values=(5.0,) * 6, state="measured", runner="app", **more):
    more = {"rounds": rounds_of(values), "options": {"require": [limit], "rounds": len(values)}} | more
    return CaseRecord(key="net|||A|app", model="net", device="A", runner=runner, state=state, **more)


def run_of(*cases):
    return RunRecord(run_id="20260301-021700-abcdef", time=TIME, finished=True, cases=list(cases))


def stopped_early():
    generation = Generation(callbacks_ns=[10**7, 2 * 10**7], end_ns=2 * 10**7)
    reply = Reply(version=1, job_id="j", build_id="b", status="ok", generations=[generation])
    return {"rounds": [RoundRecord(time=TIME, reply=reply)], "settings": {"max_new_tokens": 64}}


FAST, SLOW = case(), case(values=(12.0,) * 6)
SKIPPED = case(values=(), state="skipped", problems=[UNSUPPORTED])
CRASHED = case(state="failed", problems=[CRASH])


@pytest.mark.parametrize(
    ("cases", "statuses", "code"),
    [
        ([FAST], "met", 0),
        ([case(values=(10.0,))], "met", 0),
        ([FAST, SLOW], "met broken", 3),
        ([case("inference_latency>=10")], "broken", 3),
        ([FAST, CRASHED], "met unjudged", 1),
        ([SLOW, CRASHED], "broken unjudged", 3),
        ([case(problems=[Problem("output-mismatch", "error", "Wrong.")])], "unjudged", 1),
        ([case("inference_latency_p99<=10")], "unjudged", 1),
        ([case("generate_time<=100", **stopped_early())], "unjudged", 1),
        ([case("tokens/s>=20", **stopped_early())], "met", 0),
        ([FAST, SKIPPED], "met skipped", 0),
        ([case("inference_latency<=11"), SKIPPED], "met unjudged", 1),
        ([FAST, case(values=(), state="skipped", problems=[DEADLINE])], "met unjudged", 1),
        ([case("peak_memory<=9", runner="binary")], "unjudged", 1),
        (
            [case("model_size<=9", runner="binary"), case("model_size<=9", values=(1.0,))],
            "skipped unjudged",
            1,
        ),
    ],
)
def test_only_a_measured_figure_meets_a_limit(cases, statuses, code):
    summary = summarize(run_of(*cases))
    assert [one["status"] for one in summary.to_json()["requirements"]] == statuses.split()
    assert outcome.exit_code(summary) == code


@pytest.mark.parametrize(("middle", "code"), [(9.9, 0), (10.1, 3)])
def test_a_limit_inside_the_interval_is_judged_on_the_estimate_and_warns(middle, code):
    summary = summarize(run_of(case(values=[middle + step for step in (-0.5, 0.4, -0.3, 0.3, -0.4, 0.5)])))
    warnings = [problem.id for problem in summary.problems if problem.severity == "warning"]
    assert (outcome.exit_code(summary), warnings) == (code, ["requirement-uncertain"])


def test_a_figure_is_not_rounded_onto_its_limit():
    [problem] = summarize(run_of(case(values=(10.000312,)))).problems
    assert problem.message == f"{LATENCY} is 10.0003, which breaks the limit {LATENCY}<=10."


def test_every_report_gives_each_verdict(tmp_path):
    run = run_of(FAST, SLOW)
    summary = summarize(run)
    for format in ("table", "markdown"):
        shown = run_report.render(summary, format, plain=True).replace("\\", "").replace("|", "")
        verdicts = [line.split()[-2:] for line in shown.splitlines() if f"{LATENCY}<=10 " in line]
        assert verdicts == [["5", "met"], ["12", "broken"]]
    judged = json.loads(run_report.render(summary, "json"))["requirements"][1]
    assert (judged["limit"], judged["value"], judged["status"]) == (f"{LATENCY}<=10", 12, "broken")
    passed, failed = ElementTree.fromstring(junit.render(summary)).iter("testcase")
    assert f"limit {LATENCY}<=10: met" in passed.findtext("system-out") and passed.find("failure") is None
    assert failed.find("failure").get("type") == "requirement-failed"
    html.write_run(tmp_path / "run.html", run)
    page = words_of((tmp_path / "run.html").read_text("utf-8"), "html")
    assert [text for text in ("<=10 5 met", "<=10 12 broken") if text not in page] == []


@pytest.mark.parametrize(
    ("limit", "flags", "need"),
    [
        ("tokens/s>=20", (), "an LLM"),
        ("inferences/s>=20", (), "--calling-threads"),
        ("speed_vs_baseline>=1", (), "--baseline"),
        ("peak_memory<=900", ("--wipe-cache",), "a run without --wipe-cache"),
        ("inference_latency_p90<=5", ("--rounds", 9, "--iter", 11), "100 calls"),
    ],
)
@pytest.mark.parametrize("dry", [(), ("--dry-run",)])
def test_a_limit_that_no_case_can_meet_is_refused_before_the_export(limit, flags, need, dry):
    ran = pocketbench("run", "mv2", "-d", "host", "--require", limit, *flags, *dry)
    assert (ran.code, ran.errors) == (2, ["bad-option"])
    assert f"which needs {need}" in ran.problems["bad-option"]["message"]


def planned(tmp_path, text, *flags):
    (tmp_path / "s.toml").write_text(text, "utf-8")
    ran = pocketbench("run", "--suite", tmp_path / "s.toml", "-d", "host", "--dry-run", *flags)
    return ran.code, [(each["case"].split("|")[0], each["require"]) for each in ran.json.get("cases", ())]


@pytest.mark.parametrize("header", ["", "[defaults]\n"])
def test_each_case_of_a_suite_takes_the_limits_whose_metrics_it_can_have(tmp_path, header):
    text = f"{header}require = ['tokens/s>=20', 'model_size<=9']\n" + "".join(
        f"[[benchmark]]\nmodel = '{model}'\n{more}\n"
        for model, more in [
            ("tiny-llama", ""),
            ("mv2", "baseline = 'mv3'"),
            ("mv3", "require = 'model_size<=5'"),
            ("resnet18", "require = []"),
        ]
    )
    assert planned(tmp_path, text)[1] == [
        ("tiny-llama", ["tokens/s>=20", "model_size(mb)<=9"]),
        ("mv2", ["model_size(mb)<=9"]),
        ("mv3 (baseline of mv2)", []),
        ("mv3", ["model_size(mb)<=5"]),
        ("resnet18", []),
    ]


def test_benchmarks_that_differ_only_in_their_limits_are_one_case(tmp_path):
    text = "".join(f"[[benchmark]]\nmodel = 'mv2'\nrequire = ['model_size<={size}']\n" for size in (9, 5))
    assert planned(tmp_path, text) == (0, [("mv2", ["model_size(mb)<=9", "model_size(mb)<=5"])])


def test_a_dry_run_tells_of_a_limit_whose_only_case_will_be_skipped(tmp_path):
    text = "[[benchmark]]\nmodel = 'mv2'\n[[benchmark]]\nmodel = 'mv3'\nrunner = 'shell'\n"
    assert [planned(tmp_path, text + more)[0] for more in ("", "require = ['model_size<=5']")] == [0, 1]


@pytest.fixture
def takes_12_ms(monkeypatch):
    def measure(groups, *_):
        for each in (each for group in groups for each in group.pending):
            each.record.state, each.record.rounds = "measured", rounds_of((12.0,) * 6)

    monkeypatch.setattr(rack, "measure", measure)


@pytest.mark.slow
def test_a_broken_limit_keeps_the_rows_and_their_series(takes_12_ms):
    free = orchestrator.run(TENSOR, device="host")
    with pytest.raises(orchestrator.PocketbenchError, match="is 12, which breaks") as broken:
        orchestrator.run(TENSOR, device="host", require=["inference_latency<=10"])
    assert (broken.value.id, list(broken.value.rows.series)) == ("requirement-failed", list(free.series))
    assert list(orchestrator.read_history().series) == 2 * list(free.series)
    assert pocketbench("compare", *run_folder.newest_first()).code == 0
    assert pocketbench("history", "import", run_folder.find("latest")).code == 0


@pytest.mark.slow
def test_compare_holds_only_b_to_a_limit(takes_12_ms):
    words = ("compare", TENSOR, "--threads", "1,2", "-d", "host", "--require", "inference_latency<=10")
    ran = pocketbench(*words)
    [judged] = ran.json["requirements"]
    assert (ran.code, judged["status"], "threads=2" in judged["case"]) == (3, "broken", True)
    assert all(" broken" in pocketbench(*words, format=format).stdout for format in ("table", "markdown"))


@pytest.mark.slow
def test_real_figures_are_held_to_their_limits(counting_llm):
    limits = ("tokens/s >= 0.001", "inference_latency<=0", "Peak_Memory<=90000MB")
    flags = [word for limit in limits for word in ("--require", limit)]
    models = (TENSOR, counting_llm.pte, "--tokenizer", counting_llm.tokenizer)
    ran = pocketbench("run", *models, "-d", "host", *ONE_SHORT_ROUND, *flags)
    assert (ran.code, ran.errors) == (3, ["requirement-failed"])
    assert [(one["metric"], one["status"]) for one in ran.json["requirements"]] == [
        (LATENCY, "broken"), ("peak_memory(mb)", "met"), ("tokens/s", "met"), ("peak_memory(mb)", "met"),
    ]  # fmt: skip
