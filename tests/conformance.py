"""The conformance suite as tests, for any device:

@conformance.each_check
def test_conformance(check, device):
    conformance.verify(check, device)
"""

import pytest

from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.runners.conformance import CHECKS, NotApplicable, open_bench

each_check = pytest.mark.parametrize("check", CHECKS)


def verify(check, device, options=None):
    """Run one check and return what it found; skip it if the device says that it cannot do that."""
    with open_bench(device, options or Options(), Progress()) as bench:
        try:
            return CHECKS[check](bench)
        except NotApplicable as reason:
            pytest.skip(str(reason))
