"""`doctor --self-test` on virtual phones, which run the app's own Java on the real runtime."""

import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.runners import conformance
from tests.lab.phone import ALWAYS

pytestmark = pytest.mark.lab


def self_test(phone, bundle):
    arguments = ["doctor", "--self-test", "-d", phone.serial, "-o", str(bundle)]
    result = CliRunner().invoke(cli.build(), arguments, catch_exceptions=False)
    with zipfile.ZipFile(bundle) as files:
        kept = "".join(files.read(name).decode() for name in files.namelist())
    assert phone.serial not in kept
    assert str(bundle.parent) not in kept
    return result.exit_code, " ".join(result.stdout.split()), kept


def test_a_sound_phone_passes_and_keeps_no_job(phone, tmp_path, monkeypatch):
    # The app's own tests run every check, one by one.
    statuses = {"probe": "ok", "outputs": "ok", "external-weights": "skipped", "llm-tokens": "ok"}
    monkeypatch.setattr(conformance, "CHECKS", {name: conformance.CHECKS[name] for name in statuses})
    code, shown, _ = self_test(phone, tmp_path / "bundle.zip")
    assert [name for name, status in statuses.items() if f"{status} {name} " not in shown] == [], shown
    assert code == 0, shown
    assert not list(phone.path("/data/local/tmp/pocketbench/jobs").glob("*"))


def test_a_phone_whose_app_aborts_fails_with_the_cause(phone, tmp_path):
    phone.fail("abort", times=ALWAYS)
    code, shown, kept = self_test(phone, tmp_path / "bundle.zip")
    assert code == 1
    for text in (shown, kept):
        assert "app-crashed" in text
        assert "assert failed (index < size)" in text
