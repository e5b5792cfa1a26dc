"""The project's sources against Android's real classes."""

import re
import subprocess
from pathlib import Path

import pytest

from orchestrator.base import installation
from orchestrator.platforms.android import project

PROJECT = installation.resource("android_app")
JAVA = PROJECT / "src/main/java"
ANDROID = "org.robolectric:android-all:15-robolectric-12650502"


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


def test_gradle_names_no_library_and_no_api_level_of_its_own():
    script = (PROJECT / "build.gradle").read_text(encoding="utf-8")
    assert not re.search(r"Sdk = \d|implementation ['\"]", script)
    used = set(re.findall(r"\b(?:app|flavour)\.(?!json)(\w+)", script))
    assert used <= {*vars(project.settings()), *vars(project.flavour_for([]))}


@pytest.mark.slow
def test_the_app_compiles_against_android_and_each_declaration_is_androids(tmp_path):
    from tests.lab import jvm, tools

    android = tools.maven(ANDROID)
    options = ["--release", "8", "-Xlint:all,-options,-classfile,-path", "-Werror"]
    jvm.javac(JAVA, [android, jvm.stand_ins() / "aar.jar"], tmp_path / "app", *options)
    jvm.javac(PROJECT / "declarations/android", [], tmp_path / "ours")
    names = [
        str(path.relative_to(tmp_path / "ours").with_suffix("")) for path in tmp_path.glob("ours/**/*.class")
    ]

    def members(classpath):
        """Each class's kind, and each member's name, descriptor and whether it is static."""
        found, text = set(), run(jvm.jdk() / "bin/javap", "-protected", "-s", "-cp", classpath, *names)
        for kind, owner, body in re.findall(
            r"^public [\w ]*?(class|interface) (\S+).*?\{(.*?)^}", text, re.M | re.S
        ):
            found.add((kind, owner))
            for line, descriptor in re.findall(r"^  (\S.*);\n +descriptor: (.*)", body, re.MULTILINE):
                name = line.partition("(")[0].split()[-1]
                if (name, descriptor) != (owner, "()V"):  # The compiler adds this constructor.
                    found.add((owner, name, descriptor, " static " in line))
        return found

    declared = members(tmp_path / "ours")
    assert len(declared) > 60 and declared - members(android) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["android.yml", "tests.yml"])
def test_the_workflow_passes_actionlint(name):
    from tests.lab import tools

    workflow = Path(__file__).parents[2] / ".github/workflows" / name
    shellcheck = tools.conda("shellcheck") / "shellcheck"
    assert run(tools.conda("actionlint") / "actionlint", "-shellcheck", shellcheck, workflow) == ""
