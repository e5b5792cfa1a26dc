"""The APK that is built with no SDK, as Android's own tools judge it."""

import hashlib
import io
import json
import os
import re
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from orchestrator.base import installation, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.android import apk, project
from orchestrator.platforms.android.build import Build
from orchestrator.platforms.android.toolchain import java, maven, signing
from tests.command import pocketbench
from tests.lab import android_tools, apks, jvm, npu, sdk, tools

pytestmark = pytest.mark.lab

SIGNATURES = {26: "net.sf.androidscents.signature:android-api-level-26:8.0.0_r2@signature"}
SNIFFER = ("org.codehaus.mojo:animal-sniffer:1.24", "org.ow2.asm:asm:9.8")
"""It checks class files against the list of what one API level has."""


@pytest.fixture
def built(lab):
    lab.warm_build_cache()
    return lambda backend="xnnpack", **options: Build(Options(**options), Progress(), [backend]).obtain()


def by_aapt2(path, folder):
    """The manifest that aapt2 makes from the sources that Gradle would be given for the same build."""
    app = apk.read(path)
    source = ElementTree.tostring(project.manifest(project.settings().flavours[app.flavour]), "unicode")
    settings = json.loads(project.sources()["app.json"])
    manifest = android_tools.manifest(
        sdk.link_as_gradle_would(source, json.loads(app.stamp()), settings, folder)
    )
    # These only record which SDK aapt2 had.
    manifest.attributes = {
        k: v for k, v in manifest.attributes.items() if not re.match("compileSdk|platformB", k)
    }
    return manifest


def assert_same(ours, theirs):
    """Android looks attributes up in the order of their ids, so the order counts too."""
    assert (ours.tag, [*ours.attributes.items()]) == (theirs.tag, [*theirs.attributes.items()])
    for pair in zip(ours.children, theirs.children, strict=True):
        assert_same(*pair)


@pytest.fixture(params=["stock", "qnn"])
def either(request, lab):
    return lab.apk if request.param == "stock" else lab.qnn_apk


def test_the_manifest_is_aapt2s_attribute_by_attribute(either, tmp_path):
    manifest = android_tools.manifest(either)
    assert_same(manifest, by_aapt2(either, tmp_path))
    [application] = manifest.find_all("application")
    assert application.get("debuggable") is None and application.find_all("profileable")
    components = [*application.find_all("activity"), *application.find_all("provider")]
    assert [each.get("permission") for each in components] == ["android.permission.DUMP"] * 2
    classes = zipfile.ZipFile(apks.classes(either)[0]).namelist()
    assert all(f"{each.get('name').replace('.', '/')}.class" in classes for each in components)
    assert components[0].get("name") == apk.ACTIVITY


def test_the_signature_holds_and_each_library_starts_on_a_16_kb_page(lab):
    assert "v2 scheme (APK Signature Scheme v2): true" in android_tools.run(
        "apksigner", "verify", "-v", lab.apk
    )
    # This zipalign's page is 4 KB, so 16 KB is asked of every uncompressed entry.
    android_tools.run("zipalign", "-c", 16384, lab.apk)
    offsets, names = apks.library_offsets(lab.apk), ("libc++_shared.so", "libexecutorch.so", "libfbjni.so")
    assert sorted(offsets) == [f"lib/{abi}/{name}" for abi in apk.ABIS for name in names]
    assert {offset % 16384 for offset in offsets.values()} == {0}
    assert min(apk.read(lab.apk).alignments.values()) >= 16384
    rest = {"AndroidManifest.xml", "classes.dex", "classes2.dex", apk.STAMP}
    assert set(zipfile.ZipFile(lab.apk).namelist()) == {*offsets, *rest}


def test_the_qnn_apk_is_the_stock_one_with_the_npus_needs(lab):
    """Its dex files are the stock one's, byte for byte, so the tests of those hold for it too."""
    path, stock = lab.qnn_apk, zipfile.ZipFile(lab.apk)
    assert "(APK Signature Scheme v2): true" in android_tools.run("apksigner", "verify", "-v", path)
    android_tools.run("zipalign", "-c", 16384, path)
    offsets, app = apks.library_offsets(path), apk.read(path)
    assert {offset % 16384 for offset in offsets.values()} == {0} and min(app.alignments.values()) >= 16384
    of_the_dsp = {name for name in offsets if name.removeprefix("lib/") not in app.alignments}
    assert of_the_dsp == {f"lib/arm64-v8a/libQnnHtpV{arch}Skel.so" for arch in npu.VERSIONS["2.37.0"]}
    names = {name.removeprefix("lib/arm64-v8a/") for name in offsets}
    assert {name for name in names if not name.startswith("libQnn")} == {
        "libc++_shared.so", "libexecutorch.so", "libfbjni.so", "libqnn_executorch_backend.so",
    }  # fmt: skip
    with zipfile.ZipFile(path) as archive:
        assert set(archive.namelist()) - {*offsets} == set(stock.namelist()) - {
            *apks.library_offsets(lab.apk)
        }
        assert all(archive.read(name) == stock.read(name) for name in ("classes.dex", "classes2.dex"))
    facts = apks.facts(path)
    assert (facts["extracts"], facts["native_libraries"], facts["abis"]) == (1, "libcdsprpc.so", "arm64-v8a")
    assert app.provenance["qnn_runtime"] == "com.qualcomm.qti:qnn-runtime:2.37.0"


def test_each_dex_is_sound_and_has_only_bytecode_that_android_runs(lab, tmp_path):
    listings = []
    for name in ("classes.dex", "classes2.dex"):
        dex = zipfile.ZipFile(lab.apk).extract(name, tmp_path)
        assert "Checksum verified" in android_tools.run("dexdump", "-c", dex)
        listings.append(android_tools.run("dexdump", "-d", dex))
        assert not re.search(r"\|\w{4}: (invoke-custom|invoke-polymorphic|const-method)", listings[-1])
    classes = [name for text in listings for name in re.findall(r"Class descriptor +: 'L(.*);'", text)]
    assert len(classes) == len(set(classes))
    needed = (
        "kotlin/jvm/internal/Intrinsics",
        "com/facebook/jni/HybridData",
        "org/pytorch/executorch/Module",
    )
    assert {*needed, "com/facebook/soloader/nativeloader/NativeLoader"} <= set(classes)
    assert not [name for name in classes if name.startswith(("android/", "java/", "org/json/"))]
    stand_in = (jvm.stand_ins() / "aar.jar").read_bytes()
    assert b"makeConcatWithConstants" in stand_in, "the stand-in AAR must give the build something to convert"


def test_every_reference_exists_at_the_oldest_api_level(lab, tmp_path):
    sniffer = [tools.maven(name) for name in SNIFFER]
    jvm.javac(jvm.SOURCES / "sniffer", sniffer, tmp_path)
    signature = tools.maven(SIGNATURES[project.settings().min_sdk])
    argv = [
        jvm.jdk() / "bin/java",
        *jvm.QUICK,
        "-cp",
        os.pathsep.join(map(str, [tmp_path, *sniffer])),
        "Sniff",
    ]
    said = subprocess.run(
        [*argv, signature, *apks.classes(lab.apk)], capture_output=True, text=True, check=True
    )
    # The stand-in AAR is not what a phone gets, and calls the lab.
    undefined = {
        line.partition("Undefined reference: ")[2]
        for line in said.stdout.splitlines()
        if not re.search(r"\.jar:org/pytorch/", line)
    }
    assert undefined == {"int android.os.PowerManager.getCurrentThermalStatus()"}  # Called from API 29 only.


def test_a_build_is_made_once_and_again_if_it_is_damaged(lab, built, monkeypatch):
    steps, run = [], java.run
    monkeypatch.setattr(java, "run", lambda main, *rest: steps.append(main) or run(main, *rest))
    with ThreadPoolExecutor() as pool:
        [path] = set(pool.map(lambda _: built(), range(3)))
    assert steps == ["Links", "Manifest", "Sign"]
    key = signing.key_path().read_bytes()
    path.write_bytes(path.read_bytes()[:100])
    assert apk.read(built()) == Build(Options(), Progress()).expected
    assert signing.key_path().read_bytes() == key


def test_a_key_that_a_jdk_made_for_an_earlier_release_signs_and_replaces_a_cached_apk(built):
    before = android_tools.signer(built())
    (key := signing.key_path()).unlink()
    keytool = [
        jvm.jdk() / "bin/keytool",
        "-keystore",
        key,
        "-alias",
        "pocketbench",
        "-storepass",
        "pocketbench",
    ]
    options = ["-storetype", "pkcs12", "-dname", "CN=pocketbench", "-keyalg", "RSA", "-keysize", "2048"]
    subprocess.run([*keytool, "-genkeypair", *options, "-validity", "36500"], check=True, capture_output=True)
    certificate = subprocess.run([*keytool, "-exportcert"], check=True, capture_output=True).stdout
    assert android_tools.signer(built()) == hashlib.sha256(certificate).hexdigest() != before

    key.write_bytes(b"damaged")
    with pytest.raises(PocketbenchError, match=r"while signing.*android-signing\.p12 may be damaged"):
        built()
    assert key.read_bytes() == b"damaged"


def test_the_vulkan_flavour_is_another_app_on_another_aar(lab, built):
    facts = apks.facts(path := built(backend="vulkan"))
    assert facts["package"] == f"{apk.APPLICATION_ID}.vulkan"
    assert b"VulkanBackend" in zipfile.ZipFile(path).read("lib/arm64-v8a/libexecutorch.so")


def test_a_new_flavour_needs_only_data(lab, built, tmp_path, monkeypatch):
    """As an NPU's: a second AAR with a 32-bit library for the NPU, manifest entries, and extraction."""
    with zipfile.ZipFile(vendor := io.BytesIO(), "w") as archive:
        archive.writestr("classes.jar", b"PK\5\6" + bytes(18))
        archive.writestr("jni/arm64-v8a/libVendorSkel.so", b"\x7fELF\x01\x01" + bytes(60))
    runtime = sdk.make_aar(io.BytesIO(), abis=["arm64-v8a"])
    for name, file in (
        ("vendor:npu:1", vendor),
        (f"org.pytorch:npu:{installation.executorch_version()}", runtime),
    ):
        lab.repository.files[maven.relative_path(f"{name}@aar")] = file.getvalue()
    settings = json.loads(project.sources()["app.json"])
    settings["flavours"]["npu"] = {
        "runtime": "org.pytorch:npu",
        "backends": ["npu"],
        "libraries": {"vendor:npu:1@aar": hashlib.sha256(vendor.getvalue()).hexdigest()},
        "manifest": ['<uses-native-library android:name="libcdsprpc.so" android:required="false" />'],
        "extract_libraries": True,
    }
    edited = {**project.sources(), "app.json": json.dumps(settings).encode()}
    monkeypatch.setattr(project, "sources", lambda: edited)

    manifest = android_tools.manifest(path := built(backend="npu"))
    assert_same(manifest, by_aapt2(path, tmp_path))
    assert manifest.find_all("uses-native-library")[0].get("name") == "libcdsprpc.so"
    assert manifest.find_all("application")[0].get("extractNativeLibs") == "true"
    assert "lib/arm64-v8a/libVendorSkel.so" in apks.library_offsets(path)
    assert apks.facts(path)["abis"] == "arm64-v8a"


def test_bytecode_that_cannot_be_converted_is_refused(built, tmp_path):
    """Java 11 lets a nested class use a private field directly. Android would throw."""
    (tmp_path / "src").mkdir()
    source = "public class Outer { private int x; class Inner { int get() { return x; } } }"
    (tmp_path / "src/Outer.java").write_text(source, encoding="utf-8")
    jvm.javac(tmp_path / "src", [], tmp_path / "classes", "--release", "11")
    jvm.pack(tmp_path / "runtime.jar", tmp_path / "classes", jvm.stand_ins() / "aar.jar")
    with pytest.raises(UsageError, match=r"Outer\$Inner has bytecode that Android cannot run.*--gradle"):
        built(aar=sdk.make_aar(tmp_path / "a.aar", classes=(tmp_path / "runtime.jar").read_bytes()))
    assert not list(storage.cache().glob("apps/*.apk"))


def test_a_class_that_the_runtime_itself_misses_is_named(lab, tmp_path):
    lab.warm_build_cache()
    (tmp_path / "src").mkdir()
    source = "package org.pytorch; class Needy { Object it = new Absent(); } class Absent {}"
    (tmp_path / "src/Needy.java").write_text(source, encoding="utf-8")
    jvm.javac(tmp_path / "src", [], tmp_path / "classes", "--release", "11")
    (tmp_path / "classes/org/pytorch/Absent.class").unlink()
    jvm.pack(tmp_path / "runtime.jar", tmp_path / "classes", jvm.stand_ins() / "aar.jar")
    aar = sdk.make_aar(tmp_path / "a.aar", classes=(tmp_path / "runtime.jar").read_bytes())
    ran = pocketbench("app", "build", "--aar", aar)
    assert ran.code == 0 and "org.pytorch.Needy uses org.pytorch.Absent" in ran.stderr


def test_clean_removes_all_that_a_build_left(built):
    assert built().is_file()
    assert pocketbench("clean", "-d", "host").code == 0
    assert {path.name for path in storage.cache().rglob("*") if not path.is_dir()} <= {storage.CLEAN_LOCK}
