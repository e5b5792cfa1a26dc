"""The conformance suite as tests, for any device:

@conformance.each_check
def test_conformance(check, device):
    conformance.verify(check, device, skipped={"threads"})
"""

import pytest

from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.runners.conformance import CHECKS, NotApplicable, open_bench

each_check = pytest.mark.parametrize("check", CHECKS)


def verify(check, device, options=None, *, skipped=()):
    """Run one check and return what it found. `skipped` pins the checks that the platform cannot do."""
    with open_bench(device, options or Options(), Progress()) as bench:
        try:
            found = CHECKS[check](bench)
        except NotApplicable as reason:
            if check not in skipped:
                pytest.fail(f"The platform has lost an ability, and would skip '{check}': {reason}")
            pytest.skip(str(reason))
    assert check not in skipped, f"The platform now passes '{check}'. Take it off the list of skipped checks."
    return found
