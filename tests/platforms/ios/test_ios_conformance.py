import pytest

from orchestrator.base.progress import Progress
from orchestrator.options import Options
from tests import conformance
from tests.lab.ios.mac import Mac

pytestmark = pytest.mark.slow
SKIPPED = {"threads", "llm-external-weights"}


@pytest.fixture(scope="module")
def one_mac(ios_runtime, tmp_path_factory):
    """Shared, so that each model is copied once."""
    mac = Mac(tmp_path_factory.mktemp("mac"), ios_runtime)
    mac.add_phone()
    return mac


@pytest.fixture
def mac(one_mac, monkeypatch):
    monkeypatch.setenv("PATH", one_mac.environment["PATH"])
    return one_mac


@conformance.each_check
def test_the_ios_app_conforms(check, mac, find):
    conformance.verify(check, find(mac.devices()[0]), skipped=SKIPPED)


@pytest.mark.parametrize("check", ["outputs", "llm-eos", "damaged-model", "hang"])
def test_it_conforms_in_a_simulator(check, mac, find):
    simulator = mac.add_simulator()
    conformance.verify(check, find(simulator))
    assert simulator.running is None


def test_the_assumptions_hold(mac, find):
    checks = find(mac.devices()[0]).assumptions(Options(), Progress())
    assert [check.status for check in checks] == ["ok"] * 9, checks
