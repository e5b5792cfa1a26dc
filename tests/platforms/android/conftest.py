import pytest

from orchestrator import platforms


@pytest.fixture
def connect():
    """The Device of a virtual phone, as a new run would find it."""

    def find(phone):
        return next(
            d for d in platforms.load("android").discover() if phone.serial in (d.info.id, *d.info.aliases)
        )

    return find


@pytest.fixture
def bare(lab):
    """A phone without the app, for tests that never launch it."""
    return lab.add_phone(app=False)


@pytest.fixture
def device(bare, connect):
    return connect(bare)
