"""What can be checked of the Xcode project and the workflow without a Mac."""

import plistlib
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from openstep_parser import OpenStepDecoder

from orchestrator.platforms.ios import project
from orchestrator.platforms.ios.signing import Settings
from tests.lab import tools
from tests.lab.ios import toolchain

READ_PROJECT = """
import Foundation
let data = try Data(contentsOf: URL(fileURLWithPath: "Pocketbench.xcodeproj/project.pbxproj"))
print(try PropertyListSerialization.propertyList(from: data, format: nil))
"""


@pytest.fixture
def xcodeproj(tmp_path):
    return project.write(tmp_path, Settings("A1B2C3D4E5", "org.example.bench", True), "7.8.9")


@pytest.fixture
def document(xcodeproj):
    return OpenStepDecoder.ParseFromString((xcodeproj / "project.pbxproj").read_text(encoding="utf-8"))


def of_kind(document, kind):
    return {key: value for key, value in document["objects"].items() if value["isa"] == kind}


def test_every_object_is_defined_and_used(document):
    defined = set(document["objects"])
    mentioned = set(re.findall(r"\b[0-9A-F]{24}\b", repr(list(document["objects"].values()))))
    assert mentioned | {document["rootObject"]} == defined


def test_every_source_is_compiled(document, xcodeproj):
    objects = document["objects"]
    [phase] = of_kind(document, "PBXSourcesBuildPhase").values()
    compiled = {xcodeproj.parent / objects[objects[file]["fileRef"]]["path"] for file in phase["files"]}
    assert compiled == set(xcodeproj.parent.rglob("*.swift"))
    assert len(compiled) == len(list(toolchain.APP.rglob("*.swift")))


def test_the_runtime_is_pinned_and_force_linked(document):
    objects = document["objects"]
    [package] = of_kind(document, "XCRemoteSwiftPackageReference").values()
    assert package["requirement"] == {"kind": "branch", "branch": "swiftpm-7.8.9"}
    [phase] = of_kind(document, "PBXFrameworksBuildPhase").values()
    linked = {objects[objects[file]["productRef"]]["productName"] for file in phase["files"]}
    assert linked >= {"executorch", "executorch_llm", "backend_xnnpack", "backend_coreml", "kernels_llm"}
    assert not any(name.endswith("_debug") for name in linked)
    configurations = of_kind(document, "XCBuildConfiguration").values()
    settings = {name: value for each in configurations for name, value in each["buildSettings"].items()}
    assert "-all_load" in settings["OTHER_LDFLAGS"]
    assert settings["SWIFT_OPTIMIZATION_LEVEL"] == "-O"


def test_the_scheme_builds_the_target(document, xcodeproj):
    [scheme] = xcodeproj.rglob("*.xcscheme")
    [reference] = ElementTree.parse(scheme).iter("BuildableReference")
    assert [reference.get("BlueprintIdentifier")] == list(of_kind(document, "PBXNativeTarget"))


def test_the_property_lists_parse(xcodeproj):
    assert [bool(plistlib.loads(p.read_bytes())) for p in (xcodeproj.parent / "Project").iterdir()] == [
        True
    ] * 2


def test_the_core_imports_only_foundation():
    sources = "".join(path.read_text(encoding="utf-8") for path in (toolchain.APP / "Core").iterdir())
    assert set(re.findall(r"^\s*import (\w+)", sources, re.MULTILINE)) == {"Foundation"}


@pytest.mark.slow
def test_swifts_own_tools_read_the_project_and_the_glue(xcodeproj):
    (xcodeproj.parent / "read.swift").write_text(READ_PROJECT, encoding="utf-8")
    script = "swiftc -use-ld=lld read.swift; ./read; swiftc -swift-version 5 -parse App/*.swift"
    done = toolchain.run(script, xcodeproj.parent)
    assert done.returncode == 0, done.stdout
    assert "XCRemoteSwiftPackageReference" in done.stdout


@pytest.mark.slow
def test_the_workflow_passes_actionlint():
    workflow = Path(__file__).parents[3] / ".github" / "workflows" / "ios.yml"
    done = subprocess.run(
        [tools.conda("actionlint") / "actionlint", workflow], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
