"""What a CI system says of the job that it started. It checks out a detached head, so git knows less."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MAX_EVENT_BYTES = 32 << 20
"""GitHub caps an event at 25 MB."""
USUAL_TRUNKS = ("main", "master")
_PULL_REF = re.compile(r"(?:refs/|(?:refs/remotes/)?origin/)(?:pull|pr|merge-requests)/(\d+)/(?:head|merge)")


@dataclass(frozen=True)
class Job:
    commit: str | None = None
    branch: str | None = None
    """That of a pull request from a fork is `pull/NUMBER`, since the fork's names are not ours."""
    tag: str | None = None
    pull_request: bool = False
    default_branch: str | None = None


@dataclass(frozen=True)
class _Said:
    """A system's own words, unchecked. What it does not say is empty."""

    commit: str
    ref: str
    tag: str = ""
    pull_request: str = ""
    fork: bool = False
    target: str = ""
    """The branch that the pull request is to be merged into."""
    default_branch: str = ""


def job() -> Job | None:
    """None outside CI."""
    system = next((read for names, read in _SYSTEMS.items() if _variable(*names)), None)
    if system is None:
        return None
    said = system()
    # Buildkite says HEAD for a build that was started by hand, and container images often say `unknown`.
    commit = said.commit.lower() if re.fullmatch(r"[0-9a-fA-F]{4,64}", said.commit) else None
    tag = said.ref.removeprefix("refs/tags/") if said.ref.startswith("refs/tags/") else said.tag
    branch = "" if said.ref in (tag, f"refs/tags/{tag}", said.commit) else _branch(said.ref)
    default = _branch(said.default_branch)
    pull_ref = _PULL_REF.fullmatch(said.ref)
    number = pull_ref[1] if pull_ref else said.pull_request if said.pull_request.isdecimal() else ""
    if number and (pull_ref or said.fork or branch in ("", default, _branch(said.target), *USUAL_TRUNKS)):
        branch = f"pull/{number}"
    return Job(commit, branch or None, tag or None, bool(number), default or None)


def _branch(ref: str) -> str:
    return re.sub(r"^(refs/heads/|(refs/)?remotes/(origin/)?|origin/|refs/)", "", ref)


def _variable(*names: str) -> str:
    """The first of these that is set."""
    return next(filter(None, map(os.environ.get, names)), "")


def _differ(one: str, other: str) -> bool:
    """Whether these paths or URLs name two repositories. One may be written for SSH and one for HTTPS."""
    names = {
        tuple(re.split("[:/]", url.lower().rstrip("/").removesuffix(".git"))[-2:]) for url in (one, other)
    }
    return bool(one and other) and len(names) > 1


def _github() -> _Said:
    try:
        with Path(_variable("GITHUB_EVENT_PATH")).open("rb") as file:
            event = json.loads(file.read(MAX_EVENT_BYTES))
    except (OSError, ValueError, RecursionError):  # A container may get the variables without the file.
        event = None

    def field(*keys: str) -> str:
        found = event
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return str(found) if isinstance(found, str | int) else ""

    ref = _variable("GITHUB_REF")
    pull_ref = _PULL_REF.fullmatch(ref)
    # A scheduled run is always on the default branch, and its event may not name the repository.
    scheduled = ref if _variable("GITHUB_EVENT_NAME") == "schedule" else ""
    return _Said(
        _variable("GITHUB_SHA"),
        _variable("GITHUB_HEAD_REF") or ref,
        pull_request=pull_ref[1] if pull_ref else field("pull_request", "number"),
        fork=_differ(field("pull_request", "head", "repo", "full_name"), _variable("GITHUB_REPOSITORY")),
        target=_variable("GITHUB_BASE_REF"),
        default_branch=field("repository", "default_branch") or scheduled,
    )


def _gitlab() -> _Said:
    source = _variable("CI_MERGE_REQUEST_SOURCE_PROJECT_PATH", "CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY")
    target = _variable("CI_MERGE_REQUEST_PROJECT_PATH", "CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY")
    return _Said(
        _variable("CI_COMMIT_SHA"),
        _variable("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"),
        _variable("CI_COMMIT_TAG"),
        pull_request=_variable("CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"),
        fork=source != target,
        target=_variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
        default_branch=_variable("CI_DEFAULT_BRANCH"),
    )


def _circleci() -> _Said:
    number = _variable("CIRCLE_PR_NUMBER")  # It is set only for a fork.
    return _Said(
        _variable("CIRCLE_SHA1"), _variable("CIRCLE_BRANCH"), _variable("CIRCLE_TAG"), number, bool(number)
    )


def _buildkite() -> _Said:
    return _Said(
        _variable("BUILDKITE_COMMIT"),
        _variable("BUILDKITE_BRANCH"),
        _variable("BUILDKITE_TAG"),
        pull_request=_variable("BUILDKITE_PULL_REQUEST"),
        fork=_differ(_variable("BUILDKITE_PULL_REQUEST_REPO"), _variable("BUILDKITE_REPO")),
        target=_variable("BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
        default_branch=_variable("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
    )


def _bitrise() -> _Said:
    return _Said(
        _variable("BITRISE_GIT_COMMIT"),
        _variable("BITRISE_GIT_BRANCH"),
        _variable("BITRISE_GIT_TAG"),
        pull_request=_variable("BITRISE_PULL_REQUEST"),
        fork=_differ(_variable("BITRISEIO_PULL_REQUEST_REPOSITORY_URL"), _variable("GIT_REPOSITORY_URL")),
        target=_variable("BITRISEIO_GIT_BRANCH_DEST"),
    )


def _bitbucket() -> _Said:
    """It has no variable that tells a fork."""
    return _Said(
        _variable("BITBUCKET_COMMIT"),
        _variable("BITBUCKET_BRANCH"),
        _variable("BITBUCKET_TAG"),
        pull_request=_variable("BITBUCKET_PR_ID"),
        target=_variable("BITBUCKET_PR_DESTINATION_BRANCH"),
    )


def _azure() -> _Said:
    return _Said(
        _variable("BUILD_SOURCEVERSION"),
        _variable("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"),
        # For a repository on GitHub, the id is not the number that people see.
        pull_request=_variable("SYSTEM_PULLREQUEST_PULLREQUESTNUMBER", "SYSTEM_PULLREQUEST_PULLREQUESTID"),
        fork=_variable("SYSTEM_PULLREQUEST_ISFORK").lower() == "true",
        target=_variable("SYSTEM_PULLREQUEST_TARGETBRANCH"),
    )


def _travis() -> _Said:
    return _Said(
        _variable("TRAVIS_COMMIT"),
        _variable("TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"),
        _variable("TRAVIS_TAG"),
        pull_request=_variable("TRAVIS_PULL_REQUEST"),
        fork=_differ(_variable("TRAVIS_PULL_REQUEST_SLUG"), _variable("TRAVIS_REPO_SLUG")),
        target=_variable("TRAVIS_BRANCH"),
    )


def _jenkins() -> _Said:
    return _Said(
        _variable("GIT_COMMIT"),
        _variable("CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH", "GIT_BRANCH"),
        _variable("TAG_NAME"),
        pull_request=_variable("CHANGE_ID"),
        fork=bool(_variable("CHANGE_FORK")),
        target=_variable("CHANGE_TARGET"),
        default_branch=_variable("BRANCH_NAME") if _variable("BRANCH_IS_PRIMARY") == "true" else "",
    )


_SYSTEMS: dict[tuple[str, ...], Callable[[], _Said]] = {
    ("GITHUB_SHA",): _github,
    ("CI_COMMIT_SHA",): _gitlab,
    ("CIRCLE_SHA1",): _circleci,
    ("BUILDKITE_COMMIT",): _buildkite,
    ("BITRISE_GIT_COMMIT", "BITRISE_GIT_BRANCH"): _bitrise,
    ("BITBUCKET_COMMIT",): _bitbucket,
    ("BUILD_SOURCEVERSION",): _azure,
    ("TRAVIS_COMMIT",): _travis,
    ("GIT_COMMIT", "JENKINS_URL"): _jenkins,
}
"""Each reader, by the variables that give its system away."""
