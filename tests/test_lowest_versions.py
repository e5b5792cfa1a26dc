"""The base install works with the lowest version of each dependency that pyproject.toml allows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.export import handmade, stand_in_hub

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="`make soak` runs it"),
    pytest.mark.skipif(os.name == "nt", reason="the program that it measures is a shell script"),
]

ROOT = Path(__file__).parents[1]
OLDEST_PYTHON = "3.11"
"""Old releases have no wheels for a newer one."""


def test_the_commands_work_with_no_python_warning(tmp_path):
    def call(*argv):
        done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, cwd=tmp_path, env=env)
        assert done.returncode == 0 and "Warning: " not in done.stderr, done.stderr
        return done.stdout

    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    uv, bin = (sys.executable, "-m", "uv"), tmp_path / "env/bin"
    call(*uv, "venv", "-p", OLDEST_PYTHON, bin.parent)
    install = (*uv, "pip", "install", "-p", bin / "python")
    call(*install, "--resolution", "lowest-direct", "--only-binary", ":all:", "-r", ROOT / "pyproject.toml")
    call(*install, "--no-deps", ROOT)

    (tmp_path / "model.bin").write_bytes(b"weights")
    (tmp_path / "bench").write_text(
        "#!/bin/sh\nprintf 'metric,value\\ninference_latency(ms),5\\n'\n", "utf-8"
    )
    (tmp_path / "bench").chmod(0o755)
    how = ("-d", "host", "--runner", "binary", "--binary", tmp_path / "bench", "--args", "{model}")
    pocketbench = bin / "pocketbench"
    assert "--threads" in call(pocketbench, "run", "--help")
    assert "inference_latency(ms)" in call(pocketbench, "run", "model.bin", *how, "--rounds", 5)
    rows = json.loads(call(pocketbench, "history", "show", "--format", "json"))["rows"]
    assert {row["metric"]: row["value"] for row in rows}["inference_latency(ms)"] == 5
    call(pocketbench, "check")
    call(pocketbench, "report", "-o", "report.html")
    assert "inference_latency(ms)" in (tmp_path / "report.html").read_text("utf-8")

    (tmp_path / "net.pte").write_bytes(handmade.program())
    fetch = (
        "from orchestrator import export, options; from orchestrator.base.progress import Progress;"
        "print(export.obtain(options.Options(model='hf:owner/name/net.pte'), Progress()).name)"
    )
    with stand_in_hub.serving(tmp_path) as hub:
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "127.0.0.1"}
        env |= {"HF_HUB_CACHE": str(tmp_path / "hf/hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        assert call(bin / "python", "-c", fetch).strip() == "owner/name/net"
