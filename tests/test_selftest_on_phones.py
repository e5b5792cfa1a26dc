"""`doctor --self-test` on virtual phones, which run the app's own Java on the real runtime."""

import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.conformance import CHECKS
from tests.lab import sdk
from tests.lab.phone import ALWAYS

pytestmark = pytest.mark.lab


def self_test(phone, bundle, *flags):
    arguments = ["doctor", "--self-test", "-d", phone.serial, "-o", str(bundle), *flags]
    result = CliRunner().invoke(cli.build(), arguments, catch_exceptions=False)
    with zipfile.ZipFile(bundle) as files:
        kept = "".join(files.read(name).decode() for name in files.namelist())
    assert phone.serial not in kept
    assert str(bundle.parent) not in kept
    return result.exit_code, " ".join(result.stdout.split()), kept


def test_a_sound_phone_passes_and_keeps_no_job(phone, tmp_path):
    aar = sdk.make_aar(tmp_path / "profiling.aar", profiling=True)
    code, shown, _ = self_test(phone, tmp_path / "bundle.zip", "--aar", str(aar))
    assert [name for name in CHECKS if f"ok {name} " not in shown] == [], shown
    assert "the ETDump times each operator" in shown
    assert code == 0, shown
    assert not list(phone.path("/data/local/tmp/pocketbench/jobs").glob("*"))


def test_a_phone_whose_app_aborts_fails_with_the_cause(phone, tmp_path):
    phone.fail("abort", times=ALWAYS)
    code, shown, kept = self_test(phone, tmp_path / "bundle.zip")
    assert code == 1
    for text in (shown, kept):
        assert "app-crashed" in text
        assert "assert failed (index < size)" in text
