import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base import installation
from orchestrator.base.errors import UsageError, require_extra
from orchestrator.base.redaction import redact
from tests.command import pocketbench


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "GET https://me:pw@s3.example/m.pte?sig=1&a=2#sha256=00 failed",
            "GET https://s3.example/m.pte#sha256=00 failed",
        ),
        ("x-amz-security-token:abc/def", "x-amz-security-token:***"),
        ("key ASIAABCDEFGHIJKLMNOP.", "key ***."),
        ("postgresql://me:p/w@db/name", "postgresql://db/name"),
        ("https://token@host/repo.git", "https://host/repo.git"),
        ("gs:/bucket/m.pte?X-Goog-Signature=1", "gs:/bucket/m.pte"),
        ("host=db password=pw dbname=a", "host=db password=*** dbname=a"),
    ],
)
def test_secrets_are_taken_out(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Is 50% a lot? mail@example.com",
        "git+ssh://git@host/repo.git",
        "git+https://host/repo.git@main",
        "https://host:8443/repo.git@main",
        "Set it like https://USER:PASSWORD@HOST/maven2",
        "hf:owner/name@revision",
        r"C:\models\a@b.pte",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


@given(st.text("abc123/+=!$%", min_size=1).filter(lambda secret: not secret[0].isdigit()))
def test_no_password_or_query_survives(secret):
    assert redact(f"s3://me:{secret}@host/a?{secret} failed") == "s3://host/a failed"


def test_an_install_command_holds_no_token(monkeypatch):
    monkeypatch.setattr(installation, "origin", lambda: {"url": "https://host/pocketbench.whl?token=hunter2"})
    assert installation.install_command("aws").endswith('https://host/pocketbench.whl"')
    with pytest.raises(UsageError) as caught:
        require_extra("aws", "no_such_module", "This")
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "gs://bucket/m.pte?X-Goog-Signature=hunter2", "-d", "host"),
        ("run", "s3://me:hunter2@bucket/m.pte", "-d", "host", "--dry-run"),
        ("run", "mv2", "-d", "host", "--weights", "https://me:hunter2@127.0.0.1:9/w.ptd", "--dry-run"),
        ("parse", "https://127.0.0.1:9/r.json?token=hunter2"),
        ("check", "postgresql://me:hunter2@127.0.0.1:9/db"),
    ],
)
def test_no_command_echoes_a_secret(arguments):
    ran = pocketbench(*arguments)
    assert ran.code == 2 and "hunter2" not in json.dumps(ran.json) + ran.stderr
