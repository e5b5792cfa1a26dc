import hashlib
import os
import threading

import pytest

from orchestrator import push
from orchestrator.base import digests, interrupts, storage
from orchestrator.base.errors import PocketbenchError


@pytest.fixture
def file(tmp_path):
    (tmp_path / "f").write_bytes(b"one")
    return tmp_path / "f"


def test_a_digest_is_remembered_until_the_file_changes(file):
    assert digests.known(file) is None
    assert digests.digest(file) == digests.known(file) == hashlib.sha256(b"one").hexdigest()
    assert digests.known(file, "md5") is None
    file.write_bytes(b"two")
    assert digests.digest(file) == hashlib.sha256(b"two").hexdigest()


@pytest.mark.skipif(os.name == "nt", reason="Windows reports no change time")
def test_an_edit_that_keeps_size_and_mtime_is_seen(file):
    first, before = digests.digest(file), file.stat()
    file.write_bytes(b"two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.digest(file) != first


def test_a_damaged_memo_or_an_unusable_cache_costs_only_time(file, monkeypatch):
    right = digests.digest(file)
    next((storage.cache() / "digests").iterdir()).write_bytes(right[:10].encode())
    assert digests.digest(file) == right
    monkeypatch.setenv("POCKETBENCH_CACHE", str(file))
    assert digests.digest(file) == right


def test_a_file_that_changes_while_it_is_read_has_no_digest(file, monkeypatch):
    monkeypatch.setattr(interrupts, "check", lambda: file.write_bytes(b"x"))
    with pytest.raises(PocketbenchError, match="changed while"):
        digests.digest(file)


def test_hashing_can_be_abandoned(file):
    (abandon := threading.Event()).set()
    with pytest.raises(interrupts.Interrupted):
        digests.digest(file, abandon=abandon)


def test_a_name_is_changed_only_if_a_phone_cannot_hold_it():
    assert push.stored_name("模型 $(x).pte") == "模型 $(x).pte"
    assert push.stored_name("caf\udce9.pte") == "caf?.pte"
    assert push.stored_name("模" * 200 + ".pte") == "模" * 83 + ".pte"
