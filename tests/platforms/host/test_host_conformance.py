import pytest

from orchestrator.platforms.host.device import HostDevice
from tests import conformance

pytestmark = pytest.mark.slow


@conformance.each_check
def test_the_host_worker_conforms(check):
    conformance.verify(check, HostDevice(), skipped=())
