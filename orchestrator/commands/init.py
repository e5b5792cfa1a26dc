"""What `init` writes: a starter suite, and a workflow or a cron line that runs it every night."""

from __future__ import annotations

import json
import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.base import downloads, installation, storage
from orchestrator.base.errors import UsageError
from orchestrator.commands import wheel
from orchestrator.options import suite as suites

STARTER_NAME = "pocketbench.toml"
WORKFLOW = Path(".github", "workflows", "pocketbench-nightly.yml")
WHEEL_FOLDER = Path(".github", "pocketbench")
HISTORY_BRANCH = "pocketbench-history"
LONGEST_NIGHT_S = 5 * 3600
"""Half an hour less than the workflow's timeout."""


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)
    cron: str | None = None
    advice: list[str] = field(default_factory=list)


def init(suite: Path, nightly: str | None = None, farm: bool = False, force: bool = False) -> Outcome:
    """With `nightly`, a suite that exists is the one to run, and is never replaced."""
    if farm and not nightly:
        raise UsageError(
            "bad-option", "--farm has no effect without --nightly. Add --nightly github or cron."
        )
    if suite.is_dir():
        suite /= STARTER_NAME
    if not str(suite).isprintable() or "${{" in str(suite):
        raise UsageError(
            "bad-option", f"{str(suite)!r} cannot be written in a schedule. Choose a plainer name."
        )
    outcome = Outcome()
    files: dict[Path, str] = {}
    deadline_s: float = LONGEST_NIGHT_S
    if nightly and suite.exists():
        deadline_s = min(deadline_s, suites.load(suite, {}).whole.deadline or deadline_s)
    else:
        starter = (installation.resource("templates") / "init" / "suite.toml").read_text("utf-8")
        files[suite] = starter.replace(STARTER_NAME, shlex.quote(str(suite)))
        outcome.advice.append(f"Next: pocketbench run --suite {shlex.quote(str(suite))} --dry-run")
    root = _repository(suite)
    if nightly == "github":
        files[root / WORKFLOW] = _workflow(Path(os.path.relpath(suite, root)), farm, deadline_s)
        outcome.advice.append("Commit these files. The workflow's first lines say what it needs.")
    elif nightly:
        outcome.cron = _cron_line(suite.absolute(), farm)
        outcome.advice.append(
            "Add that line with `crontab -e`" + (", with your project and pool." if farm else ".")
        )
    for path in files:
        if path.exists() and not force:
            raise UsageError(
                "file-exists", f"{path} exists, so nothing was written. Pass --force to replace it."
            )
    for path, text in files.items():
        storage.write_text(path, text)
    outcome.written = list(files)
    if nightly == "github" and _public_origin() is None:
        outcome.written.append(wheel.write(root / WHEEL_FOLDER))
    return outcome


def _repository(suite: Path) -> Path:
    """The root of the suite's git repository, else the working folder; relative to the latter."""
    roots = [folder for folder in suite.resolve().parents if (folder / ".git").exists()]
    return Path(os.path.relpath(roots[0])) if roots else Path()


def _workflow(suite: Path, farm: bool, deadline_s: float) -> str:
    if ".." in suite.parts:
        raise UsageError("bad-option", f"A workflow cannot reach {suite}. Put the suite in the repository.")
    extras = "[export,aws,postgres]" if farm else "[export,postgres]"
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
    return environment.get_template("github.yml.j2").render(
        farm=farm,
        deadline_s=f"{deadline_s:g}",
        branch=HISTORY_BRANCH,
        suite=json.dumps(suite.as_posix(), ensure_ascii=False),
        requirement=json.dumps(requirement, ensure_ascii=False),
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
