import hashlib
import os
import subprocess
import sys

import pytest

from orchestrator.base import digests, storage
from orchestrator.base.errors import DeviceError, DeviceLostError, PocketbenchError, TransientError
from orchestrator.base.progress import Progress, Task
from orchestrator.platforms.android import store as android_store
from orchestrator.platforms.android.store import FILES, INCOMING, ROOT, PhoneStore

pytestmark = pytest.mark.lab


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.pte"
    path.write_bytes(os.urandom(3_000_001))
    return path


def midway(monkeypatch, action):
    """Act once, when the first part of a file has been sent."""
    pending = [action]
    monkeypatch.setattr(Task, "advance", lambda *_: pending and pending.pop()())


def stored(phone):
    return [path for path in phone.files() if path.startswith((FILES, INCOMING))]


def test_a_file_lands_under_its_hash_and_name_readable_by_others(bare, device, model):
    bare.run(f"mkdir -m 700 {ROOT} {FILES}")
    remote = device.put(model, Progress())
    assert remote == f"{FILES}/{hashlib.md5(model.read_bytes()).hexdigest()}/model.pte"
    assert bare.path(remote).read_bytes() == model.read_bytes()
    assert bare.path(remote).stat().st_mode & 0o777 == 0o644
    assert all(folder.stat().st_mode & 0o005 == 0o005 for folder in bare.path(remote).parents[:3])
    assert bare.pushes[0].startswith(INCOMING)
    assert stored(bare) == [remote]


def test_an_unchanged_file_is_neither_sent_nor_hashed(bare, device, model, connect, monkeypatch):
    remote = device.put(model, Progress())
    bare.add_command("md5sum", ": >/data/local/tmp/hashed")
    monkeypatch.setattr(digests, "digest", None)
    assert connect(bare).put(model, Progress()) == remote
    assert len(bare.pushes) == 1
    assert not bare.path("/data/local/tmp/hashed").exists()


def test_another_host_sends_no_bytes_of_a_file_that_is_there(bare, device, model, monkeypatch):
    remote = device.put(model, Progress())
    monkeypatch.setenv("POCKETBENCH_CACHE", str(storage.cache() / "another"))
    assert device.put(model, Progress()) == remote
    assert len(bare.pushes) == 1


def test_a_changed_file_gets_a_new_place(device, model):
    first, before = device.put(model, Progress()), model.stat()
    model.write_bytes(os.urandom(before.st_size))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert device.put(model, Progress()) != first


def test_a_damaged_copy_is_replaced_and_a_touched_one_is_not(bare, device, model):
    remote = bare.path(device.put(model, Progress()))
    remote.chmod(0o600)
    device.put(model, Progress())
    assert (len(bare.pushes), remote.stat().st_mode & 0o004) == (1, 4)
    for damaged in (model.read_bytes()[:1000], model.read_bytes()[::-1]):
        before = remote.stat()
        remote.write_bytes(damaged)
        os.utime(remote, ns=(before.st_atime_ns, before.st_mtime_ns))
        device.put(model, Progress())
        assert remote.read_bytes() == model.read_bytes()


def test_a_stored_file_can_become_executable(bare, device, tmp_path):
    (tool := tmp_path / "tool").write_text("#!/system/bin/sh\necho ran\n", encoding="ascii")
    device.put(tool, Progress())
    assert device.command([device.put(tool, Progress(), executable=True)], 60).stdout == "ran\n"
    assert len(bare.pushes) == 1


def test_names_stay_text(bare, device, tmp_path):
    names = ["-r f,644", "it's $(touch owned) `id`", "two\nlines\\n", "模型 *.pte", "empty"]
    for name in names:
        (path := tmp_path / name).write_bytes(b"" if name == "empty" else name.encode())
        remote = device.put(path, Progress())
        assert remote.rpartition("/")[2] == name
        assert bare.path(remote).read_bytes() == path.read_bytes()
        assert device.put(path, Progress()) == remote
    assert len(bare.pushes) == len(stored(bare)) == len(names)


def test_a_file_that_will_not_fit_is_refused_before_any_byte(bare, device, model):
    bare.fill_disk(2_000_000)
    with pytest.raises(DeviceError, match=r"model.pte needs 4.0 MB and 2.0 MB is free.*pocketbench clean"):
        device.put(model, Progress())
    assert not bare.pushes


def test_a_disk_that_fills_during_a_push_is_named(bare, device, model, monkeypatch):
    monkeypatch.setattr(PhoneStore, "make_room", lambda _: bare.fill_disk(500_000))
    with pytest.raises(DeviceError) as caught:
        device.put(model, Progress())
    assert caught.value.id == "device-full"
    assert not stored(bare)


def test_an_unplugged_push_leaves_no_model_and_the_next_removes_its_part(bare, device, model, monkeypatch):
    midway(monkeypatch, bare.unplug)
    with pytest.raises(DeviceLostError):
        device.put(model, Progress())
    assert not [path for path in stored(bare) if path.startswith(FILES)]
    bare.write(f"{INCOMING}/killed.part", "x")
    bare.plug(new_port=True)
    assert device.reconnect()
    assert [device.put(model, Progress())] == stored(bare)


def test_an_interrupted_push_leaves_nothing(bare, device, model, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    midway(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        device.put(model, Progress())
    assert not [path for path in stored(bare) if path.startswith(FILES)]


def test_a_copy_that_arrives_damaged_is_never_stored(bare, device, model):
    bare.add_command("md5sum", 'echo x >>"$1"; exec /system/bin/md5sum "$@"')
    with pytest.raises(TransientError, match="arrived damaged"):
        device.put(model, Progress())
    assert not stored(bare)


def test_a_large_file_is_hashed_once_as_it_arrives(bare, device, model, monkeypatch):
    monkeypatch.setattr(android_store, "FOLLOW_EVERY_BYTES", 1 << 20)
    bare.add_command("md5sum", 'echo "[$1]" >>/tmp/hashed; exec /system/bin/md5sum "$@"')
    assert bare.path(device.put(model, Progress())).read_bytes() == model.read_bytes()
    assert bare.path("/tmp/hashed").read_text(encoding="ascii") == "[]\n"


def test_a_phone_that_cannot_follow_a_file_hashes_it_at_rest(bare, device, model, monkeypatch):
    monkeypatch.setattr(android_store, "FOLLOW_EVERY_BYTES", 1 << 20)
    bare.add_command("cat", "true")
    assert bare.path(device.put(model, Progress())).read_bytes() == model.read_bytes()


def test_a_file_that_is_still_being_written_is_refused(bare, device, model, monkeypatch):
    midway(monkeypatch, lambda: model.write_bytes(os.urandom(2_000_000)))
    with pytest.raises(PocketbenchError, match="changed while"):
        device.put(model, Progress())
    assert not stored(bare)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_sizes_do_not_wrap_at_4_gib(bare, device):
    size, key = (1 << 32) + 5, "0" * 32
    bare.run(f"mkdir -p {FILES}/{key}; truncate -s {size} {FILES}/{key}/big.pte")
    bare.add_command("md5sum", f"echo {key} -")
    store = PhoneStore(device.shell)
    assert store.make_room() > 1 << 33
    assert store.may_hold("big.pte", size)
    assert not store.may_hold("big.pte", 5)
    assert store.holds(key, "big.pte", size, False)
    bare.run(f"truncate -s 5 {FILES}/{key}/big.pte")
    assert not store.holds(key, "big.pte", size, False)


def test_pushing_imports_nothing_of_the_app():
    code = "import sys, orchestrator.platforms.android.device; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "orchestrator.platforms.android.build"}.isdisjoint(loaded)
