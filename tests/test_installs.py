"""The wheel and a git URL, each in a new environment outside the checkout."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.lab

ROOT = Path(__file__).parents[1]


def call(*argv, **how):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the work tree as it is now."""
    git = (
        "git",
        f"--git-dir={folder / 'origin.git'}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
    )
    call("git", "init", "-q", "--bare", folder / "origin.git")
    call(*git, f"--work-tree={ROOT}", "add", "-A", cwd=ROOT)
    call(*git, f"--work-tree={ROOT}", "commit", "-qm", "test", cwd=ROOT)
    return f"git+{(folder / 'origin.git').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_base_install_runs_a_ready_llm_on_a_phone(phone, counting_llm, tmp_path, source):
    from tests.lab import network

    venv.create(tmp_path / "env")
    bin = tmp_path / "env/bin"
    network.outside(
        lambda: call(sys.executable, "-m", "uv", "pip", "install", "-p", bin / "python", source(tmp_path))
    )
    probe = (
        "import importlib.util as u; from orchestrator.base import installation as i; "
        "print(u.find_spec('torch'), "
    )
    probe += "all(any(i.resource(n).iterdir()) for n in ('templates', 'android_app', 'ios_app')))"
    assert call(bin / "python", "-c", probe, cwd=tmp_path) == "None True\n"

    model = (
        counting_llm.pte,
        "--tokenizer",
        counting_llm.tokenizer,
        "--rounds",
        1,
        "--iter",
        1,
        "--warmup",
        0,
    )
    output = json.loads(
        call(bin / "pocketbench", "run", *model, "-d", "android", "--format", "json", cwd=tmp_path)
    )
    assert {"model_load_time(ms)", "generate_time(ms)", "tokens/s"} <= {
        row["metric"] for row in output["rows"]
    }

    refused = subprocess.run(
        [bin / "pocketbench", "run", "mv2"], capture_output=True, text=True, cwd=tmp_path
    )
    assert "git+file:///" not in refused.stderr
    assert (refused.returncode, 'pip install "pocketbench[export] @ ' in refused.stderr) == (2, True)


def test_a_newcomer_gets_a_figure_with_pip_alone(lab, tmp_path):
    """No Java, SDK or Gradle can be found, the cache is empty, and the phone has no app."""
    from tests.lab import network

    phone = lab.add_phone(app=False)
    venv.create(tmp_path / "env")
    bin = tmp_path / "env/bin"
    install = (sys.executable, "-m", "uv", "pip", "install", "-p", bin / "python")
    network.outside(lambda: call(*install, f"{wheel(tmp_path)}[export]"))
    ours = {name: value for name, value in os.environ.items() if name.startswith("POCKETBENCH_")}
    bare = ours | {"PATH": str(bin), "HOME": str(tmp_path)}

    printed = call(bin / "pocketbench", "run", "tiny-llama", "--rounds", 2, cwd=tmp_path, env=bare)
    assert "on Virtual Phone" in printed
    for metric in ("model_load_time(ms)", "generate_time(ms)", "tokens/s"):
        assert re.search(rf"^  {re.escape(metric)} +\d", printed, re.MULTILINE), printed
    assert sum(line.startswith("pm install") for line in phone.calls) == 1
