import json
import os
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.commands import init as init_command
from orchestrator.commands import wheel
from orchestrator.options import suite
from tests.lab import tools

AWKWARD = "bench marks/it's $(x) 100% 日本.toml"
posix = pytest.mark.skipif(os.name == "nt", reason="runs a POSIX shell")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def init(*arguments):
    return CliRunner().invoke(cli.build(), ["init", *arguments])


def job():
    return yaml.safe_load(init_command.WORKFLOW.read_bytes())["jobs"]["benchmark"]


def test_the_starter_is_a_valid_suite_with_its_comments_switched_on_too():
    assert init().exit_code == 0
    path = Path("pocketbench.toml")
    assert [options.model for options in suite.load(path, {}).requests] == ["mv2", "mv2", "tiny-llama"]
    lines = path.read_text("utf-8").splitlines()
    on = [
        line[2:] if line.startswith("# [[") or (line[:1] == "#" and " = " in line) else line for line in lines
    ]
    path.write_text("\n".join(on), "utf-8")
    loaded = suite.load(path, {})
    assert (len(loaded.requests), loaded.whole.shard) == (5, True)


def test_nothing_is_replaced_without_force():
    Path("pocketbench.toml").write_text("mine", "utf-8")
    refused = init()
    assert (refused.exit_code, Path("pocketbench.toml").read_text("utf-8")) == (2, "mine")
    assert "--force" in refused.stderr
    assert init("--force").exit_code == 0


def test_a_schedule_keeps_the_suite_that_exists_even_with_force():
    Path("pocketbench.toml").write_text(mine := '[[benchmark]]\nmodel = "mine.pte"', "utf-8")
    assert init("--nightly", "github", "--force").exit_code == 0
    assert Path("pocketbench.toml").read_text("utf-8") == mine
    assert init("--nightly", "github").exit_code == 2


def test_the_workflow_goes_to_the_repository_s_root(project, monkeypatch):
    (project / "sub").mkdir()
    monkeypatch.chdir(project / "sub")
    assert init("--nightly", "github").exit_code == 0
    monkeypatch.chdir(project)
    assert job()["env"]["SUITE"] == "sub/pocketbench.toml"


@pytest.mark.parametrize("name", ["${{ secrets.X }}.toml", "a\nb.toml"])
def test_a_name_that_a_schedule_would_not_keep_as_text_is_refused(name):
    assert init(name, "--nightly", "github").exit_code == 2


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (
            {"url": "https://example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pocketbench[export,postgres] @ git+https://example.com/p.git@abc",
        ),
        ({"url": "https://me:pw@example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, None),
        ({"url": "ssh://git@example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, None),
        ({"url": "file:///p.whl", "archive_info": {}}, None),
        ({}, None),
    ],
)
def test_the_workflow_installs_this_very_tool_and_never_a_name_from_an_index(monkeypatch, origin, expected):
    read_text = metadata.PathDistribution.read_text
    monkeypatch.setattr(
        metadata.PathDistribution,
        "read_text",
        lambda self, name: json.dumps(origin) if name == "direct_url.json" else read_text(self, name),
    )
    assert init("--nightly", "github").exit_code == 0
    vendored = init_command.WHEEL_FOLDER / wheel.file_name()
    assert job()["env"]["TOOL"] == (expected or f"./{vendored.as_posix()}[export,postgres]")
    assert vendored.exists() == (expected is None)


def test_the_wheel_holds_the_code_and_the_resources_and_no_leftovers(tmp_path):
    with zipfile.ZipFile(wheel.write(tmp_path)) as built:
        names = built.namelist()
    assert {"orchestrator/options/suite.py", "orchestrator/_resources/templates/farm/install.sh"} <= set(
        names
    )
    assert not [name for name in names if "__pycache__" in name or "direct_url" in name]


@posix
def test_the_cron_line_runs_its_three_commands_in_the_suite_s_folder(tmp_path, monkeypatch):
    python = tmp_path / "a python"
    python.write_text('#!/bin/sh\necho "$*" >> calls\n[ "$3" != check ] || exit 3\n', "utf-8")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    line = init(AWKWARD, "--nightly", "cron").stdout.split(maxsplit=5)[5]
    assert "%" not in line.replace(r"\%", "")  # Cron takes a bare one for a newline.
    assert subprocess.run(["sh", "-c", line.replace(r"\%", "%")], cwd=tmp_path).returncode == 3
    assert Path("bench marks/calls").read_text("utf-8").splitlines() == [
        f"-m orchestrator run --suite ./{Path(AWKWARD).name}",
        "-m orchestrator report --out pocketbench.html",
        "-m orchestrator check",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "where", [[], ["--farm", "--model", "a b/net.py:build"]], ids=["self-hosted", "farm"]
)
def test_the_workflow_passes_actionlint_and_shellcheck(where):
    assert init(AWKWARD, "--nightly", "github", "--pull-request", "github", *where).exit_code == 0
    assert job()["env"]["SUITE"] == AWKWARD
    shellcheck = tools.conda("shellcheck") / "shellcheck"
    lint = [tools.conda("actionlint") / "actionlint", "-shellcheck", shellcheck, init_command.WORKFLOW]
    lint.append(init_command.PULL_REQUEST_WORKFLOW)
    done = subprocess.run(lint, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("where", [[], ["--farm"]], ids=["self-hosted", "farm"])
def test_the_workflow_sets_up_only_uv_and_takes_torch_s_cpu_build(where):
    """setup-python fails on a self-hosted Mac, or a Linux other than Ubuntu, that nobody has prepared."""
    assert init("--nightly", "github", *where).exit_code == 0
    actions = [step["uses"].partition("@")[0] for step in job()["steps"] if "uses" in step]
    assert [action for action in actions if "/setup-" in action] == ["astral-sh/setup-uv"]
    assert "--torch-backend cpu" in init_command.WORKFLOW.read_text("utf-8")


def test_a_night_that_is_cancelled_or_runs_long_is_still_saved():
    assert init("--nightly", "github").exit_code == 0
    steps = job()["steps"]
    [place] = [number for number, step in enumerate(steps) if step.get("name") == "Run the suite"]
    words = steps[place]["run"].split()
    assert words[0] == "exec" and float(words[words.index("--deadline") + 1]) < 60 * job()["timeout-minutes"]
    assert all("always()" in step["if"] for step in steps[place + 1 :])


def test_our_own_workflow_takes_torch_s_cpu_build_which_fits_a_runner_s_disk():
    workflow = yaml.safe_load((Path(__file__).parents[2] / ".github/workflows/tests.yml").read_bytes())
    assert workflow["jobs"]["all"]["env"]["UV_TORCH_BACKEND"] == "cpu"


@posix
@pytest.mark.slow
def test_the_workflow_s_install_step_works_with_the_real_uv(tmp_path):
    from uv import find_uv_bin

    assert init("--nightly", "github").exit_code == 0
    [script] = [step["run"] for step in job()["steps"] if step.get("name") == "Install pocketbench"]
    given = {
        "PATH": f"{Path(find_uv_bin()).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_PATH": str(tmp_path / "path"),
        "UV_PYTHON": sys.executable,  # setup-uv sets this.
        "UV_OFFLINE": "1",
        "UV_NO_CACHE": "1",
    }
    offline = script.replace("pip install", "pip install --no-deps")
    subprocess.run(["bash", "-eo", "pipefail", "-c", offline], env=job()["env"] | given, check=True)
    assert Path((tmp_path / "path").read_text("utf-8").strip(), "pocketbench").is_file()
