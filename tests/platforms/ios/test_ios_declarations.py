"""The stand-in frameworks against upstream's sources. Run this when the pin moves:

EXECUTORCH_GIT=path/to/a/clone [EXECUTORCH_REF=v1.2.3] pytest tests/platforms/ios/test_ios_declarations.py
"""

import os
import re
import subprocess

import pytest

from orchestrator.base import installation
from tests.lab.ios import toolchain

UPSTREAM = {
    "ExecuTorch": "extension/apple/ExecuTorch/Exported",
    "ExecuTorchLLM": "extension/llm/apple/ExecuTorchLLM/Exported",
}


def squeezed(code):
    return re.sub(r"/\*.*?\*/|//[^\n]*|\s+", "", code, flags=re.DOTALL)


@pytest.mark.parametrize("module", UPSTREAM)
def test_each_declaration_is_upstreams(module):
    if not (clone := os.environ.get("EXECUTORCH_GIT")):
        pytest.skip("set EXECUTORCH_GIT to a clone of ExecuTorch")
    ref = os.environ.get("EXECUTORCH_REF", f"v{installation.executorch_version()}")
    paths = [f"{UPSTREAM[module]}/*.{suffix}" for suffix in ("h", "swift")]
    theirs = subprocess.check_output(
        ["git", "-C", clone, "grep", "-h", "", ref, "--", *paths], encoding="utf-8"
    )
    ours = (toolchain.HERE / "swift" / f"{module}.swift").read_text(encoding="utf-8")
    cited, theirs = re.findall(r"// upstream: (.*)", ours), squeezed(theirs)
    assert cited
    assert [line for line in cited if squeezed(line) not in theirs] == []
