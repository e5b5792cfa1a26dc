import threading

import pytest

from orchestrator.base.errors import DeviceLostError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.measure import rack
from orchestrator.measure.cases import Group
from orchestrator.measure.executor import Context
from orchestrator.measure.policies import RunPolicy
from orchestrator.options import Options, RunOptions
from orchestrator.platforms import locks
from orchestrator.results import rounds
from tests import simulated


def group(name, devices, on_round=lambda device: None):
    def make(device):
        def calls(count):
            on_round(device)
            return [0.01] * count

        return simulated.SimulatedRunner(simulated.VirtualClock(), calls)

    return Group([simulated.case(name, Options(rounds=3, iter=1, warmup=0), make)], devices, RunPolicy)


def measure(groups, **whole):
    rack.measure(groups, Context(simulated.Memory()), RunOptions(wait_for_device=0, **whole))
    return [each.cases[0].record for each in groups]


def test_devices_work_at_the_same_time():
    together = threading.Barrier(3, timeout=60)
    devices = [simulated.SimulatedDevice(name) for name in "abc"]
    records = measure([group("m", [device], lambda _: together.wait()) for device in devices])
    assert [record.state for record in records] == ["measured"] * 3


def unplugs(victim):
    def on_round(device):
        if device is victim:
            victim.present = False
            raise DeviceLostError("device-lost", "Lost.")

    return on_round


def test_lost_phone_fails_its_own_cases_only():
    lost, sound = simulated.SimulatedDevice("lost"), simulated.SimulatedDevice("sound")
    records = measure([group(name, [device], unplugs(lost)) for device in (lost, sound) for name in "xy"])
    assert [record.state for record in records] == ["failed", "failed", "measured", "measured"]
    assert [problem.id for record in records for problem in record.problems] == ["device-lost"] * 2


def test_shared_case_moves_to_another_phone():
    pool = [simulated.SimulatedDevice("lost"), simulated.SimulatedDevice("sound")]
    records = measure([group(name, pool, unplugs(pool[0])) for name in "wxyz"])
    assert {(r.state, r.provenance["serial"], len(rounds.timed(r))) for r in records} == {
        ("measured", "sound", 3)
    }


def test_case_that_takes_its_phone_down_every_time_is_given_up():
    device = simulated.SimulatedDevice()

    def reboots(_):
        raise DeviceLostError("device-lost", "Lost.")

    assert [r.state for r in measure([group("bad", [device], reboots), group("good", [device])])] == [
        "failed",
        "measured",
    ]


def test_device_in_use_is_refused_and_free_afterwards():
    device = simulated.SimulatedDevice()
    with locks.hold(device, Progress()):
        (record,) = measure([group("m", [device])], wait_for_lock=0)
    assert [problem.id for problem in record.problems] == ["device-busy"]
    assert measure([group("m", [device])])[0].state == "measured"


def test_a_bug_in_a_device_thread_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        measure([group("m", [simulated.SimulatedDevice()], lambda _: 1 / 0)])


def test_phones_that_refuse_a_setting_still_share_the_other_groups():
    class Refusing(simulated.SimulatedDevice):
        def session(self, options):
            if options.fixed_performance:
                raise UnsupportedError("fixed-performance-refused", "It refused.")
            return super().session(options)

    devices = [Refusing(name) for name in "ab"]
    fixed, plain = group("fixed", devices), group("plain", devices)
    fixed.cases[0].options = Options(fixed_performance=True)
    assert [record.state for record in measure([fixed, plain])] == ["skipped", "measured"]
