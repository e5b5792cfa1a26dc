"""--energy from end to end, on virtual phones and on the host."""

import os
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil
import pytest

from orchestrator.base import metrics
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, Window
from orchestrator.commands.doctor import energy as self_test
from orchestrator.options import Options
from orchestrator.platforms.host import power as host_power
from orchestrator.platforms.selection import Finder
from orchestrator.runners import conformance
from orchestrator.runners.conformance import llms
from orchestrator.runners.conformance.expected import MODELS
from tests.command import ONE_SHORT_ROUND, pocketbench

TOKEN, CALL, POWER, CPU, GPU, MEMORY = metrics.ENERGY
MODEL = MODELS / "affine.pte"
SHORT_GENERATION = ("--max-new-tokens", 5, "--prompt", "a")
long = pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="set POCKETBENCH_LONG_TESTS=1")


def model_for(metric, llm):
    return [MODEL] if metric == CALL else [llm.pte, "--tokenizer", llm.tokenizer, *SHORT_GENERATION]


@pytest.mark.lab
@pytest.mark.parametrize(
    ("source", "metric", "flags", "within"),
    [
        ("rails", CALL, ONE_SHORT_ROUND, 0.1),  # A busy machine can put one round off by over 5%.
        ("gauge", TOKEN, ONE_SHORT_ROUND, 0.1),
        *(pytest.param(*each, (), 0.05, marks=long) for each in product(("rails", "gauge"), (CALL, TOKEN))),
        pytest.param("rails", CALL, ("--runner", "shell", "--rounds", 3), 0.05, marks=long),
    ],
)
def test_thirty_ms_at_three_watts_are_ninety_mj(phone, counting_llm, source, metric, flags, within):
    phone.set(call_ms=30, power=source, charging=source == "rails")
    ran = pocketbench("run", *model_for(metric, counting_llm), "--energy", *flags)
    assert ran.code == 0
    assert ran.rows[metric]["value"] == pytest.approx(90, rel=within), ran.problems
    assert f"|energy_source={source}|" in ran.rows[metric]["series"]
    assert ({CPU, GPU, MEMORY} <= ran.rows.keys()) == (source == "rails")
    assert ran.json["energy"][0]["energy"]["idle_power_w"] == pytest.approx(0.5, rel=within)


def assert_keeps_windows(device):
    """With the real runtime. A virtual phone has this machine's boot clock, to a hundredth of a second."""
    windows = [Window(kind=kind, duration_ns=1, at_least=2) for kind in ("idle", "prefill", "work")]
    with conformance.open_bench(device, Options(), Progress()) as bench:
        before = host_power.boot_clock_ns()
        phases = bench.ok(llms.job(bench, "a", 4, windows=windows)).phases
    assert [(each.name, each.window, each.count) for each in phases] == [
        ("load", None, 0),
        ("idle", 0, 0),
        *[("prefill", 1, 0), ("decode", 1, 0)] * 2,
        *[("prefill", 2, 0), ("decode", 2, 3)] * 2,
    ]
    moments = [ns for each in phases for ns in (each.start_ns, each.end_ns)]
    assert [before, *moments] == sorted([before, *moments])
    assert moments[-1] < host_power.boot_clock_ns()


@pytest.mark.lab
def test_the_app_keeps_an_llms_windows(phone):
    assert_keeps_windows(*Finder().choose(phone.serial))


@pytest.mark.lab
def test_only_windows_fix_the_brightness_and_a_deep_sleep_fails_them(phone):
    phone.write("/lab/dozes", "")
    [device] = Finder().choose(phone.serial)
    with conformance.open_bench(device, Options(), Progress()) as bench:
        bench.ok(Job(kind="probe"))
        assert "brightness" not in str(phone.run("logcat -d"))
        reply = bench.execute(Job(kind="probe", windows=[Window(kind="idle", duration_ns=1)]))
    assert "fell asleep" in reply.error.message
    assert "brightness 0.2" in str(phone.run("logcat -d"))


@long
@pytest.mark.slow
def test_a_hosts_counter_is_read_beside_the_worker(tmp_path, monkeypatch):
    zone = tmp_path / "powercap/intel-rapl:0"
    zone.mkdir(parents=True)
    for name, text in {"name": "package-0", "energy_uj": "0"}.items():
        (zone / name).write_text(text, encoding="ascii")
    monkeypatch.setattr(host_power, "CLASSES", tmp_path)
    busy_s = {}

    def joules(file):
        """The package draws 45 W, and 5 W more for each of our processes that computes."""
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                busy_s[child.pid] = child.cpu_times().user
        return 45 * time.monotonic() + 5 * sum(busy_s.values())

    monkeypatch.setattr(host_power, "_micro", joules)
    ran = pocketbench("run", MODEL, "-d", "host", "--energy", "--rounds", 2, "--threads", 1)
    assert 45 < ran.rows[CPU]["value"] < 51
    assert "energy_source=rapl" in ran.rows[CALL]["series"]


@pytest.mark.lab
def test_a_phone_with_no_source_gets_its_times_and_a_plugged_one_is_told_first(phone):
    phone.set(call_ms=1, power="gauge")
    assert (
        "adb pair"
        in pocketbench("run", "mv2", "--energy", "--dry-run").problems["energy-unavailable"]["message"]
    )
    for asked in (("run", "--require", "power<=5"), ("tune", "--optimize", "energy_per_inference")):
        refused = pocketbench(*asked, "mv2", format=None)
        assert refused.code == 2
        assert "adb pair" in refused.stderr
    assert not phone.pushes

    phone.set(power=None, charging=False)
    ran = pocketbench("run", MODEL, "--energy", *ONE_SHORT_ROUND)
    assert (ran.code, ran.rows.keys() & set(metrics.ENERGY)) == (0, set())
    assert metrics.INFERENCE_LATENCY.name in ran.rows
    assert "shows no current" in ran.problems["energy-unavailable"]["message"]


@pytest.mark.lab
@pytest.mark.parametrize(
    ("sensors", "words"),
    [
        ({"power": "rails"}, "with shares for cpu, gpu, memory"),
        pytest.param(
            {"power": "gauge", "charging": False, "gauge_per_ampere": 1000}, "mA, positive", marks=long
        ),
    ],
)
def test_the_self_test_reads_the_source(phone, sensors, words):
    phone.set(**sensors)
    [device] = Finder().choose(phone.serial)
    with conformance.open_bench(device, Options(), Progress()) as bench:
        check = self_test.check(bench)
    assert check.status == "ok"
    assert words in check.detail


@pytest.mark.parametrize(
    "flags", [("--runner", "binary", "--binary", __file__, "--args", "{model}"), ("--wipe-cache",)]
)
def test_what_cannot_be_right_is_refused_by_name(flags):
    ran = pocketbench("run", MODEL, "-d", "host", "--energy", "--dry-run", *flags, format=None)
    assert ran.code == 2
    assert "energy" in ran.stderr.lower()


@pytest.mark.slow
def test_the_host_keeps_windows_and_never_estimates(tmp_path, monkeypatch):
    monkeypatch.setattr(host_power, "CLASSES", Path(tmp_path, "none"))
    ran = pocketbench("run", MODEL, "-d", "host", "--energy", *ONE_SHORT_ROUND)
    assert (ran.code, POWER in ran.rows, "energy-unavailable" in ran.problems) == (0, False, True)
    assert_keeps_windows(*Finder().choose("host"))
