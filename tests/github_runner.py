"""A stand-in for GitHub Actions: it runs a workflow's own shell steps, under its own conditions.

`origin` is a bare repository. `actions/checkout` clones it, other actions only leave their names in `used`,
and `gh` is `tests/github_cli.py`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.checkouts import git
from tests.lab import tools

REPOSITORY = "us/app"
INSTALL = "Install pocketbench"
"""The step that is left out: the tests use the pocketbench that is running them."""
_TOKEN = re.compile(r"'[^']*'|[a-z_][\w.-]*(\(\))?|&&|\|\||!(?!=)", re.IGNORECASE)


@dataclass
class Job:
    workspace: Path
    result: str = "success"
    codes: dict = field(default_factory=dict)
    """Of each step that ran, by its name."""
    used: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    log: str = ""


class GitHub:
    def __init__(self, folder):
        self.folder, self.origin, self.secrets, self.variables = folder, folder / "origin", {}, {}
        self._jobs = 0
        git("init", "-q", "--bare", "-b", "main", self.origin)
        git("remote", "add", "origin", self.origin)
        (folder / "bin").mkdir()
        self.api = {"comments": [], "pages": None, "builds": 0}
        self.program("gh", f'exec "{sys.executable}" "{Path(__file__).with_name("github_cli.py")}" "$@"')
        self.program("git-lfs", "")
        self.program("pocketbench", f'exec "{sys.executable}" -P -m orchestrator "$@"')

    def program(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n", "utf-8")
        (self.folder / "bin" / name).chmod(0o755)

    def run(self, workflow, event_name, ref, event=None, inputs=None, before=None):
        """Each job that ran, by its id. `before` maps a step's name to a function of the job."""
        workflow = yaml.safe_load(Path(workflow).read_bytes())
        github = {"event_name": event_name, "ref": ref, "event": event or {}, "repository": REPOSITORY}
        github |= {"sha": git("-C", self.origin, "rev-parse", ref), "token": "a-token", "run_attempt": "1"}
        github |= {"server_url": "https://github.example", "run_id": "5"}
        context = {"github": github, "secrets": self.secrets, "vars": self.variables, "inputs": inputs or {}}
        jobs, context["needs"] = {}, {}
        for name, definition in workflow["jobs"].items():
            needed = context["needs"].get(definition.get("needs"), {}).get("result", "success")
            context["needs"][name] = {"result": "skipped"}
            if _is_due(definition, context, needed):
                jobs[name] = self._job(definition, context | {"steps": {}}, before or {})
                context["needs"][name] = vars(jobs[name])
        return jobs

    def _job(self, definition, context, before):
        self._jobs += 1
        job, scratch = Job(self.folder / f"work-{self._jobs}"), self.folder / f"temp-{self._jobs}"
        job.workspace.mkdir()
        scratch.mkdir()
        github = context["github"]
        variables = os.environ | _filled(definition.get("env"), context)
        variables |= {f"GITHUB_{name.upper()}": text for name, text in github.items() if name != "event"}
        variables |= {f"GITHUB_{name}": str(scratch / name) for name in ("ENV", "OUTPUT", "STEP_SUMMARY")}
        variables |= {"GITHUB_REF_NAME": github["ref"].split("/", 2)[2], "RUNNER_TEMP": str(scratch)}
        variables |= {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        del variables["GITHUB_TOKEN"]
        for step in definition["steps"]:
            name, outcome = step.get("name") or step["uses"].partition("@")[0], {"outcome": "skipped"}
            if _is_due(step, context, job.result) and name != INSTALL:
                before.get(name, lambda _: None)(job)
                if "uses" in step:
                    job.used.append(step["uses"].partition("@")[0])
                    if job.used[-1] == "actions/checkout":
                        self._checkout(job, github, _filled(step.get("with"), context))
                else:
                    self._shell(job, step, variables | _filled(step.get("env"), context))
                    variables |= _taken(scratch / "ENV")
                outcome = {"outcome": "failure" if job.codes.get(name) else "success"}
                outcome["outputs"] = _taken(scratch / "OUTPUT")
                job.result = "failure" if job.codes.get(name) else job.result
            context["steps"][step.get("id")] = outcome
        job.outputs = _filled(definition.get("outputs"), context)
        if (scratch / "STEP_SUMMARY").exists():
            job.log += (scratch / "STEP_SUMMARY").read_text("utf-8")
        return job

    def _shell(self, job, step, variables):
        assert "${{" not in step["run"], "an expression in a script is pasted into it, as code"
        state = self.folder / "api.json"
        state.write_text(json.dumps(self.api), "utf-8")
        if "gh api" in step["run"]:
            variables |= {"API_STATE": str(state), "JQ": str(shutil.which("jq") or tools.conda("jq") / "jq")}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=job.workspace / step.get("working-directory", ""),
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        print(f"--- {step['name']}: {done.returncode}\n{done.stdout}")  # pytest shows it on a failure.
        self.api = json.loads(state.read_bytes())
        job.codes[step["name"]], job.log = done.returncode, job.log + done.stdout

    def _checkout(self, job, github, settings):
        folder, wanted = job.workspace / settings.get("path", ""), settings.get("ref") or github["sha"]
        git("init", "-q", folder)
        git("-C", folder, "remote", "add", "origin", self.origin.as_uri())
        depth = int(settings.get("fetch-depth", 1))
        everything = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"]
        git("-C", folder, "fetch", "-qn", "origin", wanted, *([f"--depth={depth}"] if depth else everything))
        branch = github["ref"].removeprefix("refs/heads/")
        git("-C", folder, "checkout", "-q", *(["-B", branch] if branch != github["ref"] else []), wanted)


def _taken(file):
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    file.unlink(missing_ok=True)
    return dict(line.split("=", 1) for line in lines)


def _is_due(definition, context, status):
    condition = definition.get("if", "success()").removeprefix("${{").removesuffix("}}")
    return _value(condition, context, status) and ("()" in condition or status == "success")


def _filled(mapping, context):
    def fill(text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(_value(found[1], context) or ""), str(text))

    return {name: fill(text) for name, text in (mapping or {}).items()}


def _value(expression, context, status=None):
    """GitHub's expressions, as far as the workflows use them."""
    known = {"&&": " and ", "||": " or ", "!": " not ", "always()": "True"}
    known |= {f"{name}()": str(status == name) for name in ("success", "failure", "cancelled")}

    def in_python(token):
        if token[0] in known or token[0].startswith("'"):
            return known.get(token[0], token[0])
        found = context
        for key in token[0].split("."):
            found = (found or {}).get(key)
        return repr(found)

    return eval(_TOKEN.sub(in_python, expression).strip())
