"""The project's sources against Android's real classes and packaging tools."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from orchestrator import installation
from orchestrator.platforms.android import apk, toolchain

PROJECT = installation.resource("android_app")
JAVA = PROJECT / "src/main/java"
ANDROID = "org.robolectric:android-all:15-robolectric-12650502"
DEXER = "com.jakewharton.android.repackaged:dalvik-dx:16.0.1"


def run(*argv, **settings):
    done = subprocess.run(argv, capture_output=True, encoding="utf-8", **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def imports(folder):
    text = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.java"))
    return set(re.findall(r"^import (android|org\.\w+|dev\.pocketbench\.app\.\w+)", text, re.MULTILINE))


def test_only_the_glue_knows_android_and_only_the_engine_executorch():
    app = JAVA / "dev/pocketbench/app"
    assert imports(app / "core") == {"org.json"}
    assert imports(app / "engine") == {"org.pytorch", "dev.pocketbench.app.core"}
    assert "org.pytorch" not in imports(app)


def test_gradle_run_by_hand_finds_the_pin():
    pattern = re.search(r"=~ /(.*)/\)", (PROJECT / "build.gradle").read_text(encoding="utf-8"))[1]
    pins = re.findall(pattern, (PROJECT.parent / "pyproject.toml").read_text(encoding="utf-8"))
    assert pins == [installation.executorch_version()]


@pytest.mark.slow
def test_the_app_compiles_against_android_and_makes_a_signed_apk(tmp_path):
    """Without the runtime inside, so this APK shows only that the code and the manifest are sound."""
    from tests.lab import jvm, tools

    root = tools.debian(
        "aapt",
        ("aapt", "android-framework-res", "zipalign", "apksigner"),
        ("bookworm",),
        with_dependencies=True,
    )
    java = jvm.jdk() / "bin/java"
    classes = tmp_path / "classes"
    # The dexer reads nothing newer than Java 8, whose library is also the closest to Android 7's.
    options = ["--release", "8", "-Xlint:all,-options,-classfile,-path", "-Werror"]
    jvm.javac(JAVA, [tools.maven(ANDROID), jvm.stand_ins() / "aar.jar"], classes, *options)
    dex = tmp_path / "classes.dex"
    dexer = [java, *jvm.QUICK, "-cp", tools.maven(DEXER), "com.android.dx.command.Main"]
    run(*dexer, "--dex", "--min-sdk-version=24", f"--output={dex}", classes)

    libraries = sorted({path.parent for path in root.glob("usr/lib/**/*.so*")})
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
    aapt2, zipalign = (next(root.glob(f"usr/lib/**/{name}")) for name in ("aapt2", "zipalign"))
    manifest = (PROJECT / "src/main/AndroidManifest.xml").read_text(encoding="utf-8")
    manifest = manifest.replace("${applicationId}", apk.APPLICATION_ID)
    manifest = manifest.replace("<manifest ", f'<manifest package="{apk.APPLICATION_ID}" ')
    (tmp_path / "AndroidManifest.xml").write_text(manifest, encoding="utf-8")
    raw, aligned = tmp_path / "raw.apk", tmp_path / "app.apk"
    link = [
        "link",
        "-I",
        next(root.glob("**/framework-res.apk")),
        "--manifest",
        tmp_path / "AndroidManifest.xml",
    ]
    run(aapt2, *link, "--min-sdk-version", "24", "--target-sdk-version", "35", "-o", raw, env=environment)
    with zipfile.ZipFile(raw, "a") as archive:
        archive.write(dex, dex.name)
    run(zipalign, "4", raw, aligned, env=environment)
    signer = [java, *jvm.QUICK, "-jar", root / "usr/share/java/apksigner.jar"]
    key = toolchain.signing_key(jvm.jdk())
    run(*signer, "sign", "--ks", key, "--ks-pass", f"pass:{toolchain.KEY_NAME}", aligned)
    assert "CN=pocketbench" in run(*signer, "verify", "--print-certs", aligned)

    tree = run(aapt2, "dump", "xmltree", "--file", "AndroidManifest.xml", aligned, env=environment)
    assert "profileable" in tree and "debuggable" not in tree
    assert (
        len(re.findall(r'permission\(\w+\)="android.permission.DUMP"', tree)) == tree.count(":exported") == 2
    )
    components = re.findall(r':name\(\w+\)="([\w.]+)"', tree)
    assert apk.ACTIVITY in components
    assert all((classes / f"{name.replace('.', '/')}.class").exists() for name in components)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["android.yml", "tests.yml"])
def test_the_workflow_passes_actionlint(name):
    from tests.lab import tools

    workflow = Path(__file__).parents[2] / ".github/workflows" / name
    shellcheck = tools.conda("shellcheck") / "shellcheck"
    assert run(tools.conda("actionlint") / "actionlint", "-shellcheck", shellcheck, workflow) == ""
