"""The self-test's measure of a phone's launch boost."""

import numpy as np
import pytest

from orchestrator import platforms
from orchestrator.base.progress import Progress
from orchestrator.commands.doctor import selftest
from orchestrator.options import Options
from orchestrator.runners import conformance
from orchestrator.runners.conformance import boost


def timeline(random, stages):
    """`stages` are the end of each stage of a boost and the share of its time that a call takes in it."""
    call_s, noise, cold_s = random.uniform(0.004, 0.05), random.uniform(0, 0.03), random.uniform(0, 0.4)
    now, samples = random.uniform(0, 0.3), []
    while now < boost.WATCH_S:
        share = next((share for end_s, share in stages if now < end_s), 1)
        taken = call_s * share * random.lognormal(0, noise)
        taken *= 3 if now < cold_s or random.random() < 0.02 else 1
        now += taken
        samples.append((now, taken))
    return samples


@pytest.mark.parametrize("stages", [0, 1, 2])
def test_the_hold_outlasts_any_boost_by_under_a_second_and_noise_needs_none(stages):
    random = np.random.default_rng(stages)
    for _ in range(200):
        ends = np.cumsum(random.uniform(1.5, 3, stages))
        shares = np.sort(random.uniform(0.4, 0.85, stages))
        found = boost.estimate(timeline(random, list(zip(ends, shares, strict=True))))
        if stages:
            assert ends[-1] <= found.hold_s < ends[-1] + 1
            assert shares[0] - 0.03 < found.share < shares[-1] + 0.03
        else:
            assert found.hold_s == 0


def test_a_phone_that_only_speeds_up_and_too_few_samples_show_no_boost():
    assert boost.estimate([(n / 100, 0.02 - n / 100_000) for n in range(1000)]) == boost.Boost()
    assert boost.estimate([(1, 0.5), (2, 1)]) == boost.estimate([]) == boost.Boost()


@pytest.mark.lab
@pytest.mark.parametrize(
    ("phone_has", "options", "status", "words"),
    [
        ({"launch_boost": True}, {}, "ok", "needs a hold of 3 s; runs hold for 3 s"),
        ({"launch_boost": True}, {"launch_hold": 1}, "warning", "Pass --launch-hold 3 "),
        ({}, {}, "ok", "need no hold"),
        ({"emulated": True}, {}, "skipped", "emulator"),
    ],
)
def test_the_self_test_says_what_hold_a_phone_needs(lab, monkeypatch, phone_has, options, status, words):
    monkeypatch.setattr(conformance, "CHECKS", {})
    monkeypatch.setattr(boost, "LAUNCHES", 1)
    monkeypatch.setattr(boost, "WATCH_S", 4.5)
    lab.add_phone(**{"emulated": False, "call_ms": 25} | phone_has)
    device = platforms.load("android").discover()[0]
    monkeypatch.setattr(device, "assumptions", lambda *_: [])
    checks = {check.name: check for check in selftest.run(device, Options(**options), Progress())}
    check = checks["launch boost"]
    assert check.status == status
    assert words in f"{check.detail} {check.remedy}"
