import signal
import sys

import pytest

from orchestrator.base import interrupts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")


@pytest.fixture(autouse=True)
def with_a_terminal():
    """The tests themselves may run under nohup."""
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous)


def test_losing_the_terminal_is_an_interrupt():
    with pytest.raises(interrupts.Interrupted) as caught, interrupts.handling():
        signal.raise_signal(signal.SIGHUP)
    assert caught.value.exit_code == 129


def test_under_nohup_it_is_still_ignored():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with interrupts.handling():
        assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
