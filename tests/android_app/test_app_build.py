import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from orchestrator import cli, downloads, installation, storage
from orchestrator.errors import PocketbenchError, UsageError
from orchestrator.options import Options
from orchestrator.platforms.android import apk, build, toolchain
from orchestrator.progress import Progress

LIBRARY = "lib/arm64-v8a/libexecutorch.so"


def expected(**options):
    return build.expected(Options(**options), Progress())


def archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


def aar(path, library=b"XnnpackBackend\0"):
    return archive(path, {"classes.jar": b"", "jni/arm64-v8a/libexecutorch.so": library})


def app_build(*arguments):
    return CliRunner().invoke(cli.build(), ["app", "build", *map(str, arguments)])


@pytest.fixture
def no_sdk(monkeypatch, tmp_path):
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path / "absent"))
    monkeypatch.delenv("ANDROID_SDK_ROOT", raising=False)


def test_the_build_id_follows_all_that_goes_into_the_app(tmp_path, monkeypatch):
    own = aar(tmp_path / "a.aar")
    builds = [
        expected(),
        expected(backend="vulkan"),
        expected(aar=own),
        expected(aar=own, runtime_commit="abc123"),
        expected(aar=aar(tmp_path / "b.aar", b"other")),
    ]
    assert expected(backend="portable", threads=2) == builds[0]
    assert builds[0].provenance["runtime"].endswith(f"executorch-android:{installation.executorch_version()}")
    assert len({each.application_id for each in builds}) == 4
    assert builds[2].application_id == f"{apk.APPLICATION_ID}.r{builds[2].provenance['aar_sha256'][:8]}"
    monkeypatch.setattr(installation, "executorch_version", lambda: "9.9.9")
    builds.append(expected())
    edited = (*build.sources(), ("src/New.java", b""))
    monkeypatch.setattr(build, "sources", lambda: edited)
    assert len({each.build_id for each in [*builds, expected()]}) == 7


def test_line_endings_and_leftovers_do_not_change_the_sources(tmp_path, monkeypatch):
    before = build.sources()
    for name, content in (*before, ("build/A.java", b""), ("src/.DS_Store", b""), ("src/._A.java", b"")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.replace(b"\n", b"\r\n"))
    monkeypatch.setattr(installation, "resource", lambda _: tmp_path)
    assert build.sources.__wrapped__() == before


def test_an_aars_backends_are_found_across_blocks(tmp_path):
    library = bytes((1 << 20) - 5) + b"VulkanBackend\0XnnpackBackendOptions\0"
    assert apk.read_aar(aar(tmp_path / "a.aar", library)) == ({"vulkan"}, ("arm64-v8a",))


def test_a_given_apk_is_taken_as_it_is(tmp_path, no_sdk):
    app = expected(aar=aar(tmp_path / "a.aar"), runtime_commit="it's $(x)")
    path = archive(tmp_path / "a b.apk", {apk.STAMP: app.stamp(), LIBRARY: ""})
    assert expected(apk=str(path)) == app
    assert build.obtain(Options(apk=str(path)), Progress()) == path


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({LIBRARY: ""}, f"it has no {apk.STAMP}"),
        ({apk.STAMP: "{"}, "malformed"),
        ({apk.STAMP: "[" * 50_000}, "malformed"),
        ({apk.STAMP: " " * 10**6 + "{}"}, "malformed"),
        ({apk.STAMP: '{"application_id": "a; reboot", "build_id": "1"}'}, "malformed"),
        ({apk.STAMP: '{"application_id": "dev.pocketbench.app"}'}, "it has no build_id"),
        ({apk.STAMP: '{"application_id": "dev.pocketbench.app", "build_id": "1", "backends": []}'}, ".so"),
    ],
)
def test_another_apk_is_refused(tmp_path, files, cause):
    with pytest.raises(UsageError, match="pocketbench app build") as caught:
        apk.read(archive(tmp_path / "x.apk", files))
    assert caught.value.id == "bad-apk" and cause in caught.value.message


@given(data=st.data())
def test_a_damaged_archive_is_read_or_refused(tmp_path, data):
    files = {apk.STAMP: expected().stamp(), LIBRARY: "x", "classes.jar": "", "jni" + LIBRARY[3:]: "x" * 99}
    path = archive(tmp_path / "x.zip", files)
    content = bytearray(path.read_bytes())
    for _ in range(8):
        content[data.draw(st.integers(0, 600))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with suppress(UsageError):
        assert apk.read(path).build_id
    with suppress(UsageError):
        assert apk.read_aar(path)[1]


def test_a_bad_aar_or_flag_is_bad_usage(tmp_path):
    (tmp_path / "text.aar").write_text("hello", encoding="utf-8")
    for arguments, words in {
        ("--aar", tmp_path / "text.aar"): "not a zip",
        ("--aar", archive(tmp_path / "other.aar", {"classes.jar": ""})): "libexecutorch.so",
        ("--team", "ABCDE12345"): "--platform ios",
        ("--backend", "coreml"): "Core ML",
        ("-o", tmp_path): "folder",
    }.items():
        done = app_build(*arguments)
        assert done.exit_code == 2 and words in done.stderr, done.stderr


def test_without_an_sdk_the_message_gives_both_ways(no_sdk):
    done = app_build("--format", "json")
    [problem] = json.loads(done.stdout)["problems"]
    assert (done.exit_code, problem["id"]) == (1, "android-sdk-missing")
    assert "--apk" in problem["message"] and "ANDROID_HOME" in problem["message"]
    assert [check.status for check in build.checks() if check.name == "Android SDK"] == ["warning"]


@pytest.mark.lab
def test_a_build_is_made_once_and_the_key_is_kept(lab, tmp_path, monkeypatch):
    from tests.lab import sdk

    real = shutil.copy(lab.bin / "gradle", tmp_path / "real")
    lab.add_program("gradle", f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\nexec {real} "$@"\n')
    with ThreadPoolExecutor() as pool:
        [path] = set(pool.map(lambda _: build.obtain(Options(), Progress()), range(3)))
    assert (tmp_path / "calls").read_text(encoding="utf-8").count("assembleRelease") == 1
    key = storage.home() / toolchain.KEY_FILE
    first_key = key.read_bytes()
    assert key.stat().st_mode & 0o777 == 0o600

    own = sdk.make_aar(tmp_path / "own one.aar", slowdown=2)
    done = app_build("--aar", own, "--runtime-commit", "abc123", "-o", tmp_path / "out.apk")
    assert (done.exit_code, done.stdout) == (0, f"{tmp_path / 'out.apk'}\n")
    assert apk.read(tmp_path / "out.apk") == expected(aar=own, runtime_commit="abc123")

    path.write_bytes(path.read_bytes()[:100])
    assert apk.read(build.obtain(Options(), Progress())) == expected()
    assert key.read_bytes() == first_key
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path / "absent"))
    assert build.obtain(Options(), Progress()) == path


@pytest.mark.lab
def test_a_runtime_that_the_app_does_not_compile_against_is_explained(tmp_path):
    empty = archive(tmp_path / "classes.jar", {}).read_bytes()
    old = archive(tmp_path / "old.aar", {"classes.jar": empty, "jni/x86_64/libexecutorch.so": ""})
    with pytest.raises(PocketbenchError, match=r"\.java:\d+: error.*does not compile against") as caught:
        build.obtain(Options(aar=old), Progress())
    assert Path(caught.value.message.rpartition(" at ")[2]).is_file()
    assert not list(storage.cache().glob("apps/*.apk"))


@pytest.mark.lab
@pytest.mark.parametrize("version", ["4.4.1", "8.11", "9.3.1"])
def test_an_unsuitable_gradle_gives_way_to_the_pinned_one(lab, version):
    lab.add_program("gradle", f"#!/bin/sh\necho Gradle {version}\n")
    downloaded = storage.cache() / "downloads" / downloads.checksum(toolchain.GRADLE_URL)
    downloaded.mkdir(parents=True)
    name = f"gradle-{toolchain.GRADLE}"
    archive(downloaded / f"{name}-bin.zip", {f"{name}/bin/gradle": "#!/bin/sh\n"})
    gradle = toolchain.find(Progress()).gradle
    assert gradle == downloaded / name / "bin/gradle" and os.access(gradle, os.X_OK)
