import os

import pytest

from orchestrator.base import storage

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")


def test_a_home_that_we_make_is_the_users_alone():
    storage.write_text(storage.home() / "runs" / "1" / "result.json", "a prompt")
    assert storage.home().stat().st_mode & 0o777 == 0o700


def test_a_home_that_the_user_made_keeps_its_mode():
    storage.home().mkdir()
    storage.home().chmod(0o775)
    storage.write_text(storage.home() / "runs" / "1" / "result.json", "a prompt")
    assert storage.home().stat().st_mode & 0o777 == 0o775
