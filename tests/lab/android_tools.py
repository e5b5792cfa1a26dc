"""Debian's builds of Android's packaging tools, which judge an APK independently of the code that made it."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cache

from tests.lab import jvm, tools

PACKAGES = ("aapt", "android-framework-res", "zipalign", "apksigner", "dexdump")


@cache
def root():
    return tools.debian("aapt", PACKAGES, ("bookworm",), with_dependencies=True)


def run(name, *arguments, check=True):
    """What `aapt2`, `zipalign`, `dexdump` or `apksigner` printed; None if it failed and `check` is off."""
    if name == "apksigner":
        program = [jvm.jdk() / "bin/java", *jvm.QUICK, "-jar", root() / "usr/share/java/apksigner.jar"]
    else:
        program = [next(root().glob(f"usr/lib/**/{name}"))]
    environment = os.environ | {"LD_LIBRARY_PATH": _library_path()}
    done = subprocess.run([*program, *map(str, arguments)], capture_output=True, env=environment)
    assert not (check and done.returncode), done.stdout + done.stderr
    return None if done.returncode else done.stdout.decode(errors="replace")


@cache
def _library_path():
    return os.pathsep.join(sorted({str(path.parent) for path in root().glob("usr/lib/**/*.so*")}))


def link(manifest, apk, *options):
    """Have aapt2 make an APK that holds only this manifest."""
    run(
        "aapt2",
        "link",
        "-I",
        next(root().glob("**/framework-res.apk")),
        "--manifest",
        manifest,
        "-o",
        apk,
        *options,
    )


@dataclass
class Element:
    tag: str
    attributes: dict = field(default_factory=dict)
    """In the file's order. A key such as `name(0x01010003)` has the attribute's resource id."""
    children: list = field(default_factory=list)

    def get(self, name):
        return next((v.strip('"') for k, v in self.attributes.items() if k.partition("(")[0] == name), None)

    def find_all(self, tag):
        return [self] * (self.tag == tag) + [
            found for child in self.children for found in child.find_all(tag)
        ]


def manifest(apk):
    """The binary manifest as aapt2 reads it, or None if it cannot."""
    dump = run("aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", apk, check=False)
    open_elements = [(-1, Element("document"))]
    for indent, kind, text in re.findall(r"^( *)([EA]): (.*)", dump or "", re.MULTILINE):
        while open_elements[-1][0] >= len(indent):
            open_elements.pop()
        if kind == "E":
            open_elements[-1][1].children.append(element := Element(text.split()[0]))
            open_elements.append((len(indent), element))
        else:
            name, _, value = text.partition("=")
            open_elements[-1][1].attributes[name.rpartition(":")[2]] = value.partition(" (Raw: ")[0]
    return next(iter(open_elements[0][1].children), None)


def signer(apk):
    """The SHA-256 of the certificate, or None if the signature does not hold."""
    said = run("apksigner", "verify", "--print-certs", apk, check=False)
    return said and re.search(r"certificate SHA-256 digest: (\w+)", said)[1]
