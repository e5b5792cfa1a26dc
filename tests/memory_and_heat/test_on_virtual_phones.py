"""Swap, GPU buffers and hot cores, through the real app's code and the real shell."""

import pytest

from orchestrator.measure import cooling
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.lab

MODEL = expected.MODELS / "affine.pte"
RUN = ("run", MODEL, "--no-history", "--iter", 2, "--warmup", 0)


def test_swap_and_gpu_buffers_are_counted_once_whatever_the_driver(lab):
    phone = lab.add_phone(call_ms=1, sdk=37, app_limit_mb=1400)

    def measured(counted="resident+swapped+gpu", **sensors):
        phone.set(**sensors)
        ran = pocketbench("run", MODEL, "--no-history", *ONE_SHORT_ROUND)
        peak, held = (ran.rows[f"{name}_memory(mb)"] for name in ("peak", "unreclaimable"))
        assert (ran.code, peak["provenance"]["memory_counted"]) == (0, counted)
        return peak["value"], held["value"], ran.problems

    peak, held, problems = measured(zygote_swapped_mb=40)
    assert 40 + 12 < held < peak and not [name for name in problems if "memory" in name]
    # Only the sampler can tell that a peak which has passed was unreclaimable. It sees no window's buffers.
    assert measured(spike_mb=500)[1] == pytest.approx(held - 12 + 500, abs=10)
    for gpu in ("adreno", "adreno-shmem", "mali"):
        *figures, problems = measured(spike_mb=0, swapped_mb=300, gpu_mb=900, gpu=gpu)
        assert figures == pytest.approx([peak + 1200, held + 1200], abs=10)
        assert "up to 300 MB" in problems["memory-swapped"]["message"]
        assert "allows an app 1,400 MB" in problems["memory-near-limit"]["message"]
    assert measured("resident+swapped", memtrack=False)[1] == pytest.approx(held - 12 + 300, abs=10)


def test_hot_cores_under_status_0_are_waited_for(lab, monkeypatch):
    monkeypatch.setattr(cooling, "POLL_S", 0.01)
    phone = lab.add_phone(call_ms=1, severe_at=45)
    phone.heat_cores(hot=92, per_reading=12)
    ran = pocketbench(*RUN, "--rounds", 2)
    first, second = ran.record.cases[0].rounds
    assert (first.after.thermal_status, first.after.headroom) == (0, 0.5)
    assert first.after.cores.keys() == {"AP", "cpu-1-0-0"} and first.after.cores["cpu-1-0-0"] >= 80
    assert first.waited_s == 0 < second.waited_s and second.before.cores["cpu-1-0-0"] <= 55
    assert not (first.throttled or second.throttled or "still-warm" in ran.problems)
