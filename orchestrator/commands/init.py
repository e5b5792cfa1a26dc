"""What `init` writes: a starter suite, and what runs it every night or for each pull request."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.base import downloads, installation, storage
from orchestrator.base.errors import UsageError
from orchestrator.commands import compare_base, wheel
from orchestrator.export import sources
from orchestrator.options import suite as suites

STARTER_NAME = "pocketbench.toml"
WORKFLOW = Path(".github", "workflows", "pocketbench-nightly.yml")
PULL_REQUEST_WORKFLOW = WORKFLOW.with_name("pocketbench-pull-request.yml")
WHEEL_FOLDER = Path(".github", "pocketbench")
HISTORY_BRANCH = "pocketbench-history"
LONGEST_NIGHT_S = 5 * 3600
"""Half an hour less than the workflow's timeout."""


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)
    cron: str | None = None
    advice: list[str] = field(default_factory=list)


def init(
    suite: Path,
    nightly: str | None = None,
    farm: bool = False,
    force: bool = False,
    pull_request: str | None = None,
    model: str | None = None,
) -> Outcome:
    """With `nightly` or `pull_request`, a suite that exists is the one to run, and is never replaced."""
    if farm and not nightly:
        raise UsageError(
            "bad-option", "--farm has no effect without --nightly. Add --nightly github or cron."
        )
    if model is not None and not pull_request:
        raise UsageError(
            "bad-option", "--model has no effect without --pull-request. Add --pull-request github."
        )
    if suite.is_dir():
        suite /= STARTER_NAME
    for name in (str(suite), model or ""):
        if not name.isprintable() or "${{" in name:
            raise UsageError(
                "bad-option", f"{name!r} cannot be written in a schedule. Choose a plainer name."
            )
    outcome = Outcome()
    files: dict[Path, str] = {}
    deadline_s: float = LONGEST_NIGHT_S
    needs_suite = nightly or model is None
    if needs_suite and (nightly or pull_request) and suite.exists():
        deadline_s = min(deadline_s, suites.load(suite, {}).whole.deadline or deadline_s)
    elif needs_suite:
        starter = (installation.resource("templates") / "init" / "suite.toml").read_text("utf-8")
        files[suite] = starter.replace(STARTER_NAME, shlex.quote(str(suite)))
        outcome.advice.append(f"Next: pocketbench run --suite {shlex.quote(str(suite))} --dry-run")
        if pull_request and not model:
            outcome.advice.append("Add your own models to the suite: no pull request changes a built-in one.")
    root = _repository(suite)
    if pull_request:
        subject = (
            {"model": _in_repository(_own_model(model), root)}
            if model is not None
            else {"suite": _in_repository(suite, root)}
        )
        files[root / PULL_REQUEST_WORKFLOW] = _workflow(
            "pull-request.yml.j2", "[export]", {"model": None} | subject
        )
    if nightly == "github":
        facts = {"farm": farm, "deadline_s": f"{deadline_s:g}", "branch": HISTORY_BRANCH}
        extras = "[export,aws,postgres]" if farm else "[export,postgres]"
        files[root / WORKFLOW] = _workflow(
            "github.yml.j2", extras, facts | {"suite": _in_repository(suite, root)}
        )
    elif nightly:
        outcome.cron = _cron_line(suite.absolute(), farm)
        outcome.advice.append(
            "Add that line with `crontab -e`" + (", with your project and pool." if farm else ".")
        )
    if on_github := "github" in (nightly, pull_request):
        outcome.advice.append("Commit these files. A workflow's first lines say what it needs.")
    for path in files:
        if path.exists() and not force:
            raise UsageError(
                "file-exists", f"{path} exists, so nothing was written. Pass --force to replace it."
            )
    for path, text in files.items():
        storage.write_text(path, text)
    outcome.written = list(files)
    if on_github and _public_origin() is None:
        outcome.written.append(wheel.write(root / WHEEL_FOLDER))
    return outcome


def _repository(suite: Path) -> Path:
    """The root of the suite's git repository, else the working folder; relative to the latter."""
    roots = [folder for folder in suite.resolve().parents if (folder / ".git").exists()]
    return Path(os.path.relpath(roots[0])) if roots else Path()


def _own_model(model: str) -> Path:
    """As a path. It need not exist yet, since a step of the workflow may build it."""
    if not compare_base.is_local(model):
        raise UsageError(
            "bad-option",
            f"No pull request can change {model:.200}. Give a file of the repository, or FILE.py:FUNCTION.",
        )
    sources.parse(model)  # It refuses what is no model.
    return Path(model)


def _in_repository(path: Path, root: Path) -> str:
    """The path from the repository's root, as YAML."""
    relative = Path(os.path.relpath(path, root))
    if ".." in relative.parts:
        raise UsageError("bad-option", f"A workflow cannot reach {path}. Put it in the repository.")
    return json.dumps(relative.as_posix(), ensure_ascii=False)


def _workflow(template: str, extras: str, facts: Mapping[str, object]) -> str:
    origin = _public_origin()
    requirement = (
        f"{installation.DISTRIBUTION}{extras} @ {origin}"
        if origin
        else f"./{(WHEEL_FOLDER / wheel.file_name()).as_posix()}{extras}"
    )
    # Other delimiters, since GitHub's expressions use jinja2's own.
    environment = installation.templates(
        "templates/init",
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
    )
    return environment.get_template(template).render(
        facts, requirement=json.dumps(requirement, ensure_ascii=False)
    )


def _public_origin() -> str | None:
    """Where a runner can get this very version. A name on an index is not that: it may be anyone's."""
    origin = installation.origin()
    url = origin.get("url", "")
    if not downloads.is_url(url) or urlsplit(url).username or urlsplit(url).query or "subdirectory" in origin:
        return None
    if source := origin.get("vcs_info"):
        return f"{source['vcs']}+{url}@{source['commit_id']}"
    checksum = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    return f"{url}#sha256={checksum}" if checksum else None


def _cron_line(suite: Path, farm: bool) -> str:
    """`check` comes last, so that its exit code is the line's. Cron mails what it prints."""
    tool = f"{shlex.quote(sys.executable)} -m orchestrator"
    run = "farm run --project PROJECT --pool POOL" if farm else "run"
    steps = (
        f"{tool} {run} --suite {shlex.quote(f'./{suite.name}')} > pocketbench.log 2>&1",
        f"{tool} report --out pocketbench.html",
        f"{tool} check",
    )
    command = f"cd {shlex.quote(str(suite.parent))} && {{ {'; '.join(steps)}; }}"
    return "17 2 * * * " + command.replace("%", r"\%")
