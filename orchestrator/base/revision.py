"""Which commit is being measured: from the CI's variables, else from git in the working folder."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass

GIT_TIMEOUT_S = 10

# The variables that hold a commit, a branch (the first that is set; a pull request's own comes first) and
# a tag. CI checks out a detached head, so git alone would not know the branch.
CI_VARIABLES = (
    ("GITHUB_SHA", ("GITHUB_HEAD_REF", "GITHUB_REF"), None),
    ("CI_COMMIT_SHA", ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"), "CI_COMMIT_TAG"),
    ("CIRCLE_SHA1", ("CIRCLE_BRANCH",), "CIRCLE_TAG"),
    ("BUILDKITE_COMMIT", ("BUILDKITE_BRANCH",), "BUILDKITE_TAG"),
    ("BITRISE_GIT_COMMIT", ("BITRISE_GIT_BRANCH",), "BITRISE_GIT_TAG"),
    ("BITBUCKET_COMMIT", ("BITBUCKET_BRANCH",), "BITBUCKET_TAG"),
    ("BUILD_SOURCEVERSION", ("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"), None),
    ("TRAVIS_COMMIT", ("TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"), "TRAVIS_TAG"),
    ("GIT_COMMIT", ("CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH", "GIT_BRANCH"), "TAG_NAME"),
)


@dataclass(frozen=True)
class Revision:
    commit: str | None = None
    branch: str | None = None
    tags: tuple[str, ...] = ()


def detect() -> Revision:
    """Never fails: what cannot be learned is left empty."""
    ci = _from_ci()
    head = next(iter(git("rev-parse", "--verify", "--quiet", "HEAD")), None)
    if head is None or (ci.commit and not head.startswith(ci.commit)):
        return ci
    branch = ci.branch or next(iter(git("symbolic-ref", "--quiet", "--short", "HEAD")), None)
    return Revision(head, branch, tuple(dict.fromkeys([*ci.tags, *git("tag", "--points-at", "HEAD")])))


def default_branch() -> str | None:
    """The remote's default branch, as far as the checkout knows it."""
    found = git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    return found[0].removeprefix("refs/remotes/origin/") if found else None


def _from_ci() -> Revision:
    for commit_name, branch_names, tag_name in CI_VARIABLES:
        if commit := os.environ.get(commit_name):
            ref = next(filter(None, map(os.environ.get, branch_names)), "")
            tag = os.environ.get(tag_name) if tag_name else None
            if ref.startswith("refs/tags/"):
                tag = ref.removeprefix("refs/tags/")
            branch = ref.removeprefix("refs/heads/").removeprefix("origin/")
            is_branch = branch and branch != tag and not branch.startswith("refs/")
            # A build that was started by hand on Buildkite names its commit HEAD.
            return Revision(
                None if commit == "HEAD" else commit, branch if is_branch else None, (tag,) if tag else ()
            )
    return Revision()


def git(*arguments: str) -> list[str]:
    """The lines that git prints in the working folder, or none if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GIT_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.splitlines()
