import json
from pathlib import Path

import pytest

from orchestrator.base import revision
from orchestrator.base.revision import Revision
from tests import checkouts
from tests.checkouts import commit, git

COMMITTED = "2026-03-04T03:06:07Z"


@pytest.fixture(autouse=True)
def outside_ci(tmp_path, monkeypatch):
    checkouts.isolate(monkeypatch, tmp_path)


@pytest.fixture
def ci(tmp_path_factory, monkeypatch):
    def start(event=None, **variables):
        if event is not None:
            path = variables["GITHUB_EVENT_PATH"] = tmp_path_factory.mktemp("runner") / "event.json"
            path.write_text(event if isinstance(event, str) else json.dumps(event), "utf-8")
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return start


@pytest.fixture
def head():
    git("init", "-q", "-b", "main")
    return commit({"m.pte": "first"})


def seen(*arguments, **keywords):
    found = revision.detect(*arguments, **keywords)
    return found.commit, found.branch, [problem.id for problem in found.problems]


def test_git_gives_the_commit_its_time_the_branch_and_the_tags(head):
    git("checkout", "-q", "-b", "topic/x")
    git("tag", "v1")
    assert revision.detect() == Revision(head, "topic/x", ("v1",), COMMITTED)


def test_a_tag_does_not_rename_the_branch_of_its_name(head):
    git("tag", "main")
    assert revision.detect().branch == "main"


def test_ci_names_the_branch_of_a_detached_head(head, ci):
    git("checkout", "-q", "--detach")
    assert seen() == (head, None, [])
    ci(BUILDKITE_COMMIT="HEAD", BUILDKITE_BRANCH="main")
    assert seen() == (head, "main", [])


def test_without_a_repository_a_commit_or_git_nothing_is_known_or_said(monkeypatch):
    assert revision.detect() == Revision()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert revision.detect().commit is None
    git("init", "-q")
    assert revision.detect() == Revision()


def test_a_variable_that_holds_no_hash_is_no_commit(ci):
    ci(GIT_COMMIT="unknown", GIT_BRANCH="unknown")
    assert revision.detect() == Revision()
    git("init", "-q", "-b", "main")
    head = commit()
    assert (revision.detect().commit, revision.detect().branch) == (head, "main")


@pytest.mark.parametrize(
    ("name", "others", "branch", "tags"),
    [
        ("GITHUB_SHA", {"GITHUB_REF": "refs/heads/a/b", "GITHUB_HEAD_REF": ""}, "a/b", ()),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/heads/origin/b"}, "origin/b", ()),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "fix"}, "fix", ()),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/tags/v2"}, None, ("v2",)),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/tags/main"}, None, ("main",)),
        ("CI_COMMIT_SHA", {"CI_COMMIT_TAG": "v2"}, None, ("v2",)),
        ("CIRCLE_SHA1", {"CIRCLE_BRANCH": "main"}, "main", ()),
        ("BUILDKITE_COMMIT", {"BUILDKITE_BRANCH": "main", "BUILDKITE_PULL_REQUEST": "false"}, "main", ()),
        ("TRAVIS_COMMIT", {"TRAVIS_BRANCH": "main", "TRAVIS_PULL_REQUEST": "false"}, "main", ()),
        ("GIT_COMMIT", {"GIT_BRANCH": "origin/main"}, "main", ()),
        ("GIT_COMMIT", {"GIT_BRANCH": "refs/remotes/origin/main"}, "main", ()),
        ("GIT_COMMIT", {"GIT_BRANCH": "origin/pull/7/head"}, "pull/7", ()),
        ("GIT_COMMIT", {"GIT_BRANCH": "refs/changes/07/7/1"}, "changes/07/7/1", ()),
        ("GIT_COMMIT", {"BRANCH_NAME": "v2", "TAG_NAME": "v2"}, None, ("v2",)),
    ],
)
def test_ci_variables(ci, name, others, branch, tags):
    ci(**others, **{name: "abc123"})
    assert revision.detect() == Revision("abc123", branch, tags)


def pull_request(system, branch, fork):
    """What each system sets for pull request 7 of us/app, from that branch."""
    source = "them/app" if fork else "us/app"
    github = {
        "GITHUB_SHA": "abc123",
        "GITHUB_HEAD_REF": branch,
        "GITHUB_REPOSITORY": "us/app",
        "event": {"pull_request": {"number": 7, "head": {"repo": {"full_name": source}}}},
    }
    return {
        "github": github | {"GITHUB_REF": "refs/pull/7/merge"},
        "github's pull_request_target": github | {"GITHUB_REF": "refs/heads/main"},
        "gitlab": {
            "CI_COMMIT_SHA": "abc123",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch,
            "CI_MERGE_REQUEST_SOURCE_PROJECT_PATH": source,
            "CI_MERGE_REQUEST_PROJECT_PATH": "us/app",
        },
        "gitlab for github": {
            "CI_COMMIT_SHA": "abc123",
            "CI_COMMIT_BRANCH": branch,
            "CI_EXTERNAL_PULL_REQUEST_IID": "7",
            "CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY": source,
            "CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY": "us/app",
        },
        "circleci": {"CIRCLE_SHA1": "abc123", "CIRCLE_BRANCH": branch}
        | ({"CIRCLE_PR_NUMBER": "7"} if fork else {}),
        "buildkite": {
            "BUILDKITE_COMMIT": "abc123",
            "BUILDKITE_BRANCH": branch,
            "BUILDKITE_PULL_REQUEST": "7",
            "BUILDKITE_PULL_REQUEST_REPO": f"https://github.com/{source}.git",
            "BUILDKITE_REPO": "git@github.com:Us/app.git",
        },
        "bitrise": {
            "BITRISE_GIT_COMMIT": "abc123",
            "BITRISE_GIT_BRANCH": branch,
            "BITRISE_PULL_REQUEST": "7",
            "BITRISEIO_PULL_REQUEST_REPOSITORY_URL": f"https://github.com/{source}",
            "GIT_REPOSITORY_URL": "git@github.com:us/app.git",
        },
        "azure": {
            "BUILD_SOURCEVERSION": "abc123",
            "BUILD_SOURCEBRANCH": "refs/pull/7/merge",
            "SYSTEM_PULLREQUEST_SOURCEBRANCH": f"refs/heads/{branch}",
            "SYSTEM_PULLREQUEST_PULLREQUESTID": "90817",
            "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": "7",
            "SYSTEM_PULLREQUEST_ISFORK": str(fork),
        },
        "travis": {
            "TRAVIS_COMMIT": "abc123",
            "TRAVIS_BRANCH": "main",
            "TRAVIS_PULL_REQUEST": "7",
            "TRAVIS_PULL_REQUEST_BRANCH": branch,
            "TRAVIS_PULL_REQUEST_SLUG": source,
            "TRAVIS_REPO_SLUG": "us/app",
        },
        "jenkins": {"GIT_COMMIT": "abc123", "BRANCH_NAME": "PR-7", "CHANGE_ID": "7", "CHANGE_BRANCH": branch}
        | ({"CHANGE_FORK": "them"} if fork else {}),
    }[system]


@pytest.mark.parametrize(
    ("branch", "fork", "expected"), [("main", True, "pull/7"), ("fix", True, "pull/7"), ("fix", False, "fix")]
)
@pytest.mark.parametrize(
    "system",
    [
        "github", "github's pull_request_target", "gitlab", "gitlab for github", "circleci", "buildkite",
        "bitrise", "azure", "travis", "jenkins",
    ],
)  # fmt: skip
def test_a_fork_s_branch_is_never_taken_for_one_of_ours(ci, system, branch, fork, expected):
    ci(**pull_request(system, branch, fork))
    assert revision.detect().branch == expected


@pytest.mark.parametrize(
    "variables",
    [
        {"BITBUCKET_COMMIT": "abc123", "BITBUCKET_BRANCH": "main", "BITBUCKET_PR_ID": "7"},
        {"GITHUB_SHA": "abc123", "GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "main"},
        {"JENKINS_URL": "https://ci.example", "CHANGE_ID": "7", "CHANGE_BRANCH": "a", "CHANGE_TARGET": "a"},
    ],
)
def test_a_pull_request_is_not_the_trunk_even_where_nothing_says_that_it_is_a_fork_s(ci, variables):
    ci(**variables)
    assert revision.detect().branch == "pull/7"


def test_a_job_on_main_that_checks_out_an_older_commit_measures_that_commit_of_main(head, ci):
    ci(GITHUB_SHA=commit(date="2026-04-01T00:00:00Z"), GITHUB_REF="refs/heads/main")
    git("checkout", "-q", head)
    assert seen() == (head, "main", [])
    assert revision.detect().time == COMMITTED


@pytest.mark.parametrize(
    ("checkout", "branch"),
    [(["--detach"], "detached/{:.12}"), (["-b", "fix"], "fix"), (["-B", "main"], "checkout/main")],
)
def test_a_job_on_main_that_checks_out_a_pull_request_stays_out_of_main(head, ci, checkout, branch):
    ci(GITHUB_SHA=head, GITHUB_REF="refs/heads/main")
    git("checkout", "-q", *checkout)
    other = commit({"m.pte": "second"})
    assert seen() == (other, branch.format(other), ["other-commit"])
    assert seen(branch="mine") == (other, "mine", [])


def test_a_commit_that_a_shallow_clone_cannot_place_stays_out_of_main_and_takes_no_tag(head, ci):
    ci(CI_COMMIT_SHA="f" * 40, CI_COMMIT_TAG="v2")
    git("checkout", "-q", "--detach")
    assert (revision.detect().branch, revision.detect().tags) == (f"detached/{head:.12}", ())


def test_a_pull_request_s_job_keeps_its_branch_whether_or_not_it_merges(head, ci):
    ci(**pull_request("github", "main", fork=True))
    assert seen() == (head, "pull/7", [])


def test_outside_ci_a_detached_commit_is_the_trunk_s_only_if_the_trunk_holds_it(head):
    git("update-ref", "refs/remotes/origin/main", commit())
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    git("checkout", "-q", head)
    assert seen() == (head, None, [])
    other = commit({"m.pte": "second"})
    assert seen() == (other, f"detached/{other:.12}", [])
    git("update-ref", "refs/remotes/origin/release", other)
    assert revision.detect().branch == "release"


def test_with_no_default_branch_a_detached_commit_that_main_lacks_is_not_the_trunk_s(head):
    git("checkout", "-q", "--detach")
    other = commit({"m.pte": "second"})
    assert seen() == (other, f"detached/{other:.12}", [])


def test_a_named_commit_has_its_own_time_and_tags_and_not_the_tree_s_changes(head):
    git("tag", "v1")
    newest = commit(date="2026-04-01T00:00:00Z")
    git("tag", "v2")
    Path("m.pte").write_text("edited", "utf-8")
    assert revision.detect(head[:8]) == Revision(head[:8], "main", ("v1",), COMMITTED)
    assert revision.detect(newest).uncommitted
    for unknown in ("c0ffee", "--all", "a\0b"):
        assert revision.detect(unknown) == Revision(unknown, "main")
    git("checkout", "-q", "-b", "topic")
    other = commit()
    git("checkout", "-q", "main")
    assert revision.detect(other).branch == f"detached/{other:.12}"


def test_changes_to_tracked_files_are_noted_and_ci_is_told_of_them(head, ci):
    Path("results.json").write_text("{}", "utf-8")
    Path("m.pte").chmod(0o755)
    assert not revision.detect().uncommitted
    Path("m.pte").write_text("edited", "utf-8")
    assert (revision.detect().uncommitted, revision.detect().problems) == (True, ())
    git("add", "m.pte")
    ci(GITHUB_SHA=head, GITHUB_REF="refs/heads/main")
    [problem] = revision.detect().problems
    assert problem.id == "uncommitted-changes" and "m.pte" in problem.message


def test_a_model_s_untracked_source_is_a_change_but_what_a_build_made_is_not(head, ci):
    commit({".gitignore": "made.py"})
    for name in ("net.py", "made.py", "built.pte"):
        Path(name).write_text("", "utf-8")
    assert not revision.detect(models=["built.pte", "made.py:build", "mv2", "/away/a.py:f"]).uncommitted
    assert revision.detect(models=["/away/a.py:f", "net.py:build"]).uncommitted
    ci(GITHUB_SHA=git("rev-parse", "HEAD"))
    assert not revision.detect(models=["net.py:build"]).uncommitted


def test_a_checkout_that_git_refuses_is_named_with_git_s_reason(head, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    [problem] = revision.detect().problems
    assert all(words in problem.message for words in ("dubious ownership", "safe.directory", "--commit"))
    assert revision.detect("c0ffee") == Revision("c0ffee")
    monkeypatch.setenv("PATH", "")
    assert seen() == (None, None, ["git-failed"])


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "before"),
        ({"GITHUB_SHA": "abc123", "event": {"repository": {"default_branch": "trunk"}}}, "trunk"),
        ({"GITHUB_SHA": "abc123", "GITHUB_EVENT_NAME": "schedule", "GITHUB_REF": "refs/heads/a/b"}, "a/b"),
        ({"GITHUB_SHA": "abc123", "GITHUB_EVENT_NAME": "push", "GITHUB_REF": "refs/heads/a"}, "before"),
        *(
            ({"GITHUB_SHA": "abc123", "event": text}, "before")
            for text in ("", "[]", '{"repository": {"default_branch": []}}', "[" * 5000)
        ),
        ({"CI_COMMIT_SHA": "abc123", "CI_DEFAULT_BRANCH": "trunk"}, "trunk"),
        ({"BUILDKITE_COMMIT": "HEAD", "BUILDKITE_PIPELINE_DEFAULT_BRANCH": "trunk"}, "trunk"),
        ({"GIT_COMMIT": "abc123", "BRANCH_NAME": "trunk", "BRANCH_IS_PRIMARY": "true"}, "trunk"),
    ],
)
def test_ci_knows_the_default_branch_better_than_a_clone_from_before_a_renaming(ci, variables, expected):
    git("init", "-q")
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/before")
    ci(**variables)
    assert revision.default_branch() == expected
