"""Which commit is being measured: from git in the working folder, and from the CI's variables."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.base import ci
from orchestrator.base.problems import Problem

GIT_TIMEOUT_S = 60
"""`git status` may have to read every model of a fresh checkout."""
ORIGIN = "refs/remotes/origin/"


@dataclass(frozen=True)
class Revision:
    commit: str | None = None
    branch: str | None = None
    tags: tuple[str, ...] = ()
    time: str | None = None
    """When the commit was made, in UTC."""
    uncommitted: bool = False
    """What was measured is not quite the commit."""
    problems: tuple[Problem, ...] = ()
    """Warnings that the history will not file the run where the user may expect it."""


class _GitError(Exception):
    """With git's reason."""


def detect(
    commit: str | None = None, branch: str | None = None, tags: Sequence[str] = (), models: Iterable[str] = ()
) -> Revision:
    """The revision of a run of `models`. What the user gives stands, and what cannot be learned is empty."""
    job = ci.job()
    try:
        found = _from_git(job, commit, branch, models)
    except _GitError as error:
        found = _from_ci(job)
        if not commit and _is_in_a_checkout(str(error)):
            found = replace(found, problems=(_git_failed(str(error), found.commit),))
    return replace(
        found, commit=commit or found.commit, branch=branch or found.branch, tags=tuple(tags) or found.tags
    )


def default_branch() -> str | None:
    """The remote's default branch. CI is asked first, since a clone does not notice a renaming."""
    job = ci.job()
    if job and job.default_branch:
        return job.default_branch
    return _first("symbolic-ref", "--quiet", f"{ORIGIN}HEAD").removeprefix(ORIGIN) or None


def git(*arguments: str) -> list[str]:
    """The lines that git prints in the working folder, or none if it fails."""
    try:
        return _ask(*arguments)
    except _GitError:
        return []


def _from_ci(job: ci.Job | None) -> Revision:
    return Revision(job.commit, job.branch, (job.tag,) if job.tag else ()) if job else Revision()


def _from_git(job: ci.Job | None, named: str | None, branch: str | None, models: Iterable[str]) -> Revision:
    head = "".join(_ask("rev-parse", "--verify", "--quiet", "HEAD"))
    if not head:
        return _from_ci(job)
    measured = _resolved(named) if named else head
    problems = []
    if not branch:
        branch, is_astray = _branch_of(measured or head, head, job)
        if is_astray and job:
            problems.append(_other_commit(measured or head, branch))
    if not measured:  # It may be a commit of another repository, such as the runtime's.
        return Revision(named, branch, _from_ci(job).tags, problems=tuple(problems))
    # A build that makes a script executable has changed nothing that is measured.
    status = ("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked")
    changed = _ask("-c", "core.fileMode=false", "--no-optional-locks", *status) if measured == head else []
    if changed and job:
        problems.append(_uncommitted(changed[0][3:]))
    job_tags = _from_ci(job).tags if job and measured.startswith(job.commit or "") else ()
    return Revision(
        measured,
        branch,
        tuple(dict.fromkeys([*job_tags, *git("tag", "--points-at", measured)])),
        _time_of(measured),
        bool(changed) or (measured == head and not job and any(map(_is_untracked_source, models))),
        tuple(problems),
    )


def _branch_of(commit: str, head: str, job: ci.Job | None) -> tuple[str | None, bool]:
    """Its branch, and whether it is off the one that the run started from. None counts as the trunk."""
    checked_out = _first("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    if job and job.pull_request:  # Whether the job takes the change as it is, or merges it first.
        return job.branch, False
    if job and job.commit:
        is_at_job_commit = head.startswith(job.commit)
        branch, tip = job.branch or (checked_out if is_at_job_commit else ""), job.commit
    else:
        branch, tip = checked_out or (job and job.branch) or "", head
    if branch and (commit.startswith(tip) or _holds(tip, commit)):
        return branch, False
    trunk = default_branch()
    if not branch:
        trunks = [trunk] if trunk else ci.USUAL_TRUNKS
        refs = [prefix + name for name in trunks for prefix in (ORIGIN, "refs/heads/")]
        tips = [found for found in map(_resolved, refs) if found]
        is_held = any(_holds(found, commit) for found in tips)
        if (trunk and is_held) or (commit.startswith(tip) and (is_held or not tips)):
            return None, False
    remote = git("for-each-ref", "--points-at", commit, "--format=%(refname:lstrip=3)", ORIGIN)
    names = [checked_out if commit == head else "", *remote]
    name = next((name for name in names if name not in ("", "HEAD")), None)
    # Such a name proves nothing: a fork has a `main` too.
    if name in (branch, trunk, *ci.USUAL_TRUNKS) and name:
        name = f"checkout/{name}"
    return name or f"detached/{commit:.12}", True


def _holds(tip: str, commit: str) -> bool:
    """Whether git shows that `commit` is `tip` or one of its ancestors. A shallow clone may not."""
    return _first("merge-base", tip, commit) == commit


def _resolved(name: str) -> str:
    return "" if name.startswith("-") else _first("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")


def _time_of(commit: str) -> str | None:
    seconds = _first("rev-list", "--timestamp", "--max-count=1", commit, "--").partition(" ")[0]
    with suppress(ValueError, OverflowError, OSError):
        return f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%dT%H:%M:%SZ}"
    return None


def _is_untracked_source(model: str) -> bool:
    """Only FILE.py:FUNCTION counts, since an untracked .pte is most often what the commit's build made."""
    file = model.rpartition(":")[0]
    listing = ("--literal-pathspecs", "ls-files", "--others", "--exclude-standard", "--", file)
    return file.endswith(".py") and bool(git(*listing))


def _is_in_a_checkout(reason: str) -> bool:
    try:
        marked = any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents))
    except OSError:  # The working folder was deleted.
        return False
    return marked and "not a git repository (or any" not in reason


def _git_failed(reason: str, commit_of_job: str | None) -> Problem:
    effect = "is filed under the CI's commit, unchecked" if commit_of_job else "has no commit"
    return Problem(
        "git-failed",
        "warning",
        f"git cannot read this checkout, so the run {effect}. Mend that, or pass --commit and --branch. "
        f"The reason: {reason:.500}",
    )


def _other_commit(commit: str, branch: str | None) -> Problem:
    return Problem(
        "other-commit",
        "warning",
        f"git does not show commit {commit:.12} to be on the branch that this job started from, so the run "
        f"is filed under the branch {branch}. To choose another, pass --branch.",
    )


def _uncommitted(file: str) -> Problem:
    return Problem(
        "uncommitted-changes",
        "warning",
        f"This job changed tracked files, such as {file:.200}, so `check` judges the run apart from those of "
        "clean commits. Restore them before the run, or stop tracking what the build writes.",
    )


def _first(*arguments: str) -> str:
    return next(iter(git(*arguments)), "")


def _ask(*arguments: str) -> list[str]:
    """A failure that git gives no reason for, as under --quiet, is an answer of no lines."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GIT_TIMEOUT_S,
            env=os.environ | {"LC_ALL": "C"},
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise _GitError(error) from None
    if done.returncode and done.stderr.strip():
        raise _GitError(" ".join(done.stderr.split()))
    return [] if done.returncode else done.stdout.splitlines()
