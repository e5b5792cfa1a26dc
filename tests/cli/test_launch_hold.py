"""The launch hold, the default thread count and a runtime's errors, through virtual phones and the host."""

import pytest

from orchestrator import platforms
from orchestrator.base.progress import Progress
from orchestrator.devices import DeviceInfo
from orchestrator.options import Options
from orchestrator.platforms.android.app import AndroidApp
from orchestrator.platforms.host.app import HostApp
from orchestrator.runners import launch_hold
from orchestrator.runners.app import explained
from orchestrator.runners.conformance import expected as expected_values
from orchestrator.runners.conformance import llms, open_bench
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.platforms.test_cores import A720, chip

LATENCY = "inference_latency(ms)"
FIVE_CALLS = ("--rounds", 1, "--iter", 5, "--warmup", 0)


def watch_jobs(monkeypatch, app, **reply_changes):
    """Each job that this kind of app is given from now on, with its timeout."""
    seen, execute = [], app.execute

    def watched(self, job, timeout_s, folder):
        seen.append((job, timeout_s))
        return execute(self, job, timeout_s, folder).model_copy(update=reply_changes)

    monkeypatch.setattr(app, "execute", watched)
    return seen


@pytest.mark.parametrize(
    ("platform", "emulated", "options", "expected"),
    [
        ("android", False, {}, 3),
        ("android", False, {"launch_hold": 0}, 0),
        ("android", False, {"runner": "shell"}, 0),
        ("android", True, {}, 0),
        ("android", True, {"launch_hold": 1.5}, 1.5),
        ("ios", False, {}, 0),
        ("host", False, {}, 0),
    ],
)
def test_only_the_app_on_a_real_android_phone_holds_unasked(platform, emulated, options, expected):
    device = DeviceInfo(id="d", platform=platform, name="d", identity="d", emulated=emulated)
    assert launch_hold.seconds(Options(**options), device) == expected


@pytest.mark.lab
def test_the_default_hold_outlasts_the_boost_and_is_no_part_of_the_series(lab, add_pte):
    lab.add_phone(emulated=False, launch_boost=True, call_ms=40)
    held = pocketbench("run", add_pte, *FIVE_CALLS)
    boosted = pocketbench("run", add_pte, *FIVE_CALLS, "--launch-hold", 0)
    assert held.rows[LATENCY]["value"] >= 40
    assert 28 <= boosted.rows[LATENCY]["value"] < 40
    assert held.rows[LATENCY]["series"].endswith(f"|app|{LATENCY}")
    assert boosted.rows[LATENCY]["series"].endswith(f"|app|launch_hold=0.0|{LATENCY}")
    assert held.rows[LATENCY]["provenance"]["launch_hold_s"] == "3"
    assert "launch_hold_s" not in boosted.rows[LATENCY]["provenance"]

    saved = (boosted.json["run_id"], held.json["run_id"])
    refused = pocketbench("compare", *saved)
    assert (refused.code, refused.errors) == (2, ["not-comparable"])
    assert "launch holds (0 s and 3 s)" in refused.problems["not-comparable"]["message"]
    assert pocketbench("compare", *saved, "--force").problems["not-comparable"]["severity"] == "warning"


@pytest.mark.lab
def test_the_hold_counts_from_a_focus_that_comes_after_the_app_stopped_waiting_for_it(lab, add_pte):
    lab.add_phone(call_ms=1, focus_after_ms=3500)
    (entry,) = pocketbench("run", add_pte, *ONE_SHORT_ROUND, "--launch-hold", 2.5).record.cases[0].rounds
    assert entry.duration_s >= 3.5 + 2.5
    assert entry.reply.launch_to_load_ns >= 2.5e9


@pytest.mark.lab
def test_an_app_that_cannot_hold_is_refused_before_the_push_unless_no_hold_is_asked_for(
    lab, add_pte, monkeypatch
):
    phone = lab.add_phone(emulated=False, call_ms=1)
    watch_jobs(monkeypatch, AndroidApp, honoured=[])
    arguments = ("run", add_pte, "--apk", lab.apk, *ONE_SHORT_ROUND)
    refused = pocketbench(*arguments)
    assert (refused.code, refused.errors) == (2, ["app-cannot-hold"])
    assert not [path for path in phone.files() if path.endswith(".pte")]
    assert pocketbench(*arguments, "--launch-hold", 0).code == 0


@pytest.mark.slow
def test_only_jobs_whose_times_are_used_hold_and_their_timeouts_allow_for_it(
    add_pte, counting_llm, monkeypatch
):
    jobs = watch_jobs(monkeypatch, HostApp)
    shared = ("-d", "host", "--rounds", 1, "--iter", 2, "--launch-hold", 0.25, "--round-timeout", 100)
    ran = pocketbench("run", add_pte, *shared, "--measure-memory", "--output", 0, "--run-individual")
    assert (ran.code, ran.rows[LATENCY]["provenance"]["launch_hold_s"]) == (0, "0.25")
    assert "|launch_hold=0.25|" in ran.rows[LATENCY]["series"]
    kinds = {(j.measure_memory, j.save_outputs, j.profile, j.launch_hold_ns, limit) for j, limit in jobs}
    assert kinds == {
        (False, False, False, 250_000_000, 100.25),
        (True, False, False, 0, 100),
        (False, True, False, 0, 100),
        (False, False, True, 250_000_000, 100.25),
    }

    jobs.clear()
    pocketbench("run", counting_llm.pte, "--tokenizer", counting_llm.tokenizer, *shared, "--warmup", 0)
    assert [(job.llm.max_new_tokens, job.launch_hold_ns) for job, _ in jobs] == [(1, 0), (64, 250_000_000)]


@pytest.mark.lab
@pytest.mark.parametrize("runner", ["minibench", "binary"])
def test_outside_runners_refuse_the_hold(lab, add_pte, runner):
    lab.add_phone(app=False, emulated=False)
    program = ("--binary", "/bin/true", "--args", "{model}") if runner == "binary" else ()
    ran = pocketbench("run", add_pte, "--runner", runner, *program, "--launch-hold", 1)
    assert ran.code == 2
    assert "cannot honour --launch-hold" in ran.problems["option-unsupported"]["message"]


@pytest.mark.lab
def test_a_phone_that_collapses_above_four_threads_gets_four_and_says_so(lab, add_pte):
    phone = lab.add_phone(cpu=chip((8, A720, 3000, 1024)), call_ms=20, collapse_above=4)
    ran = pocketbench("run", add_pte, *FIVE_CALLS, "--measure-memory", format=None)
    assert [line.split("=")[-1] for line in phone.loads] == ["4", "7", "4", "4"]
    assert "threads 4" in ran.stdout
    assert "4 threads" in ran.stderr


@pytest.mark.lab
def test_the_cause_at_the_end_of_a_long_error_is_kept(lab):
    lab.add_phone(call_ms=0, earlier_log="an entry of no interest " * 200)
    with open_bench(platforms.load("android").discover()[0], Options(), Progress()) as bench:
        failure = bench.failure(llms.job(bench, "a " * expected_values.CONTEXT, 2, counted=False), "run")
    assert len(failure.message) > 2048
    for text in (failure.message, failure.message.replace("nativeLog=", "x" * 10_000)):
        message = explained(failure.model_copy(update={"message": text})).message
        assert "Failed to generate" in message
        assert "Max seq length exceeded" in message
        assert len(message) < 3000
