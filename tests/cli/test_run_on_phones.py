"""Heat, threads, settings and runtime builds, through a virtual phone."""

import pytest

from orchestrator.measure import cooling
from orchestrator.results import rounds
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.lab import sdk

pytestmark = pytest.mark.lab

LATENCY = "inference_latency(ms)"


def test_llm_and_tensor_model_give_the_designs_metrics_and_a_second_run_pushes_nothing(
    phone, conv_pte, counting_llm
):
    arguments = ("run", conv_pte, counting_llm.pte, "--tokenizer", counting_llm.tokenizer, *ONE_SHORT_ROUND)
    first = pocketbench(*arguments)
    shared = {"model_load_time(ms)", "peak_memory(mb)", "unreclaimable_memory(mb)", "model_size(mb)"}
    found = {
        m: {row["metric"] for row in first.json["rows"] if row["model"] == m} for m in ("conv", "counting")
    }
    assert found == {
        "conv": shared | {"first_inference_latency(ms)", LATENCY},
        "counting": shared | {"generate_time(ms)", "time_to_first_token(ms)", "tokens/s", "prefill_tokens/s"},
    }
    assert {(row["device"], row["settings"]["threads"]) for row in first.json["rows"]} == {
        (phone.hardware_serial, 2)
    }
    assert first.rows["tokens/s"]["settings"]["generated_tokens"] == 64
    assert (first.code, sorted(first.problems)) == (0, ["emulator", "nothing-delegated"])
    assert first.problems["nothing-delegated"]["model"] == "counting"

    pushed = [path for path in phone.pushes if "/jobs/" not in path]
    assert pocketbench(*arguments).code == 0
    assert [path for path in phone.pushes if "/jobs/" not in path] == pushed


def test_no_phone_means_the_host_with_a_notice(lab, add_pte):
    ran = pocketbench("run", add_pte, "--backend", "portable", *ONE_SHORT_ROUND)
    assert (ran.code, list(ran.problems), ran.rows[LATENCY]["device_name"]) == (0, ["host-fallback"], "host")
    assert pocketbench("run", add_pte, "-d", "android").code == 2


def test_hot_rounds_are_left_out_and_waited_for_but_a_cool_phone_never_is(lab, add_pte, monkeypatch):
    monkeypatch.setattr(cooling, "POLL_S", 0.01)
    phone = lab.add_phone(call_ms=5)
    arguments = ("run", add_pte, "--rounds", 3, "--iter", 3, "--warmup", 0, "--cool-temperature", 36)
    cool = pocketbench(*arguments).record.cases[0]
    assert [(entry.throttled, entry.waited_s) for entry in cool.rounds] == [(False, 0)] * 3

    phone.heat(per_round=7, per_reading=2.5)
    ran = pocketbench(*arguments)
    hot = [entry.throttled for entry in rounds.timed(ran.record.cases[0])]
    assert any(hot) and ran.rows[LATENCY]["rounds"] == hot.count(False) == 3
    assert ran.rows[LATENCY]["settings"]["cooling_s"] > 0
    assert "throttled-rounds-excluded" in ran.problems and not ran.rows[LATENCY]["throttled"]


def test_slowed_runtime_build_is_worse(lab, add_pte, tmp_path):
    phone = lab.add_phone(call_ms=20)
    lab.warm_build_cache()
    stock, slowed = sdk.make_aar(tmp_path / "stock.aar"), sdk.make_aar(tmp_path / "slowed.aar", slowdown=2)
    builds = ("--aar", stock, "--aar", slowed, "--runtime-commit", "aaa", "--runtime-commit", "bbb")
    counts = ("--rounds", 6, "--iter", 3, "--warmup", 0)
    ran = pocketbench("compare", add_pte, *builds, *counts, "--fail-on-regression")
    (headline,) = [found for found in ran.json["comparisons"] if found["headline"]]
    assert (ran.code, headline["verdict"], headline["model_b"]) == (3, "worse", "add (slowed.aar)")
    assert {row["provenance"]["runtime_commit"] for row in ran.json["rows"]} == {"aaa", "bbb"}
    assert len({call.split("/")[0] for call in phone.calls if call.startswith("am start")}) == 2


def test_two_builds_under_one_application_id_are_refused(lab, add_pte, tmp_path):
    lab.add_phone(call_ms=1)
    lab.warm_build_cache()
    builds = (
        "--aar",
        sdk.make_aar(tmp_path / "one.aar"),
        "--runtime-commit",
        "aaa",
        "--runtime-commit",
        "bbb",
    )
    ran = pocketbench("compare", add_pte, *builds, *ONE_SHORT_ROUND)
    assert (ran.code, ran.errors) == (2, ["same-application-id"])


def test_sweep_and_settings_reach_the_phone_and_are_restored(phone, add_pte):
    flags = ("--threads", "1,3", "--load-mode", "mmap", "--cold", "--fixed-performance")
    ran = pocketbench("run", add_pte, *flags, *ONE_SHORT_ROUND)
    assert set(phone.loads) == {"load mode=mmap threads=1", "load mode=mmap threads=3"}
    assert sorted(ran.json["sweeps"][0]["best"]) == [1, 3]
    assert sum("drop_caches 3" in call for call in phone.calls) == 2
    assert [call.split()[-1] for call in phone.calls if "fixed-performance" in call] == ["true", "false"]


def test_sustained_run_shows_speed_and_temperature_over_time(lab, add_pte):
    lab.add_phone(call_ms=5, temperature=33)
    ran = pocketbench("run", add_pte, "--sustained", 3)
    points = ran.json["timelines"][0]["points"]
    assert len(points) >= 2 and {point["temperature"] for point in points} == {33}
    assert 0 < ran.rows["final_to_peak_speed(ratio)"]["value"] <= 1


def test_the_users_inputs_leave_the_phone_and_the_model_stays(phone, linear_pte, linear_inputs):
    assert pocketbench("run", linear_pte, "--input-file", linear_inputs, *ONE_SHORT_ROUND).code == 0
    assert {path.rpartition("/")[2] for path in phone.files()} == {linear_pte.name}
