"""Real git repositories for the tests, away from the variables of any CI that runs them."""

import os
import subprocess
from pathlib import Path

CI_PREFIXES = (
    "GITHUB_", "CI_", "CIRCLE_", "BUILDKITE", "BITRISE", "BITBUCKET_", "BUILD_", "SYSTEM_", "TRAVIS_", "GIT_",
    "JENKINS_", "CHANGE_", "BRANCH_", "TAG_",
)  # fmt: skip


def isolate(monkeypatch, folder):
    """Work in `folder`, with no CI, no repository above it, and none of the user's git settings."""
    for name in [name for name in os.environ if name.startswith(CI_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(folder.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(folder)


def git(*arguments, **variables):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *map(str, arguments)]
    return subprocess.check_output(command, encoding="utf-8", env=os.environ | variables).strip()


def commit(files=(), date="2026-03-04T05:06:07+02:00"):
    """Write these texts or bytes by their paths, commit everything, and return the hash."""
    for name, content in dict(files).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    git("add", "--all")
    git("commit", "-q", "--allow-empty", "-m", "A change", GIT_COMMITTER_DATE=date)
    return git("rev-parse", "HEAD")
