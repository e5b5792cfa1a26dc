"""A platform's list of skipped conformance checks must be exact."""

from contextlib import nullcontext

import pytest

from orchestrator.runners.conformance import NotApplicable
from tests import conformance


def refuse(bench):
    raise NotApplicable("--threads is refused")


@pytest.mark.parametrize(
    ("check", "skipped", "outcome"),
    [
        ("refused", {"refused"}, pytest.skip.Exception),
        ("refused", (), pytest.fail.Exception),
        ("passes", {"passes"}, AssertionError),
    ],
)
def test_only_a_listed_check_may_be_skipped(monkeypatch, check, skipped, outcome):
    monkeypatch.setattr(conformance, "CHECKS", {"refused": refuse, "passes": lambda bench: "fine"})
    monkeypatch.setattr(conformance, "open_bench", lambda *_: nullcontext())
    with pytest.raises(BaseException, match=r"refused|passes") as raised:
        conformance.verify(check, None, skipped=skipped)
    assert raised.type is outcome
