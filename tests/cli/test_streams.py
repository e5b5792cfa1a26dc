"""Names that are not text, and streams that nobody reads."""

import os
import subprocess
import sys

import pytest

from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="uses POSIX file names and pipes")]
MODEL = expected.MODELS / "affine.pte"
COMMAND = [sys.executable, "-m", "orchestrator", "run", MODEL, "-d", "host"]


@pytest.mark.parametrize("flag", ["--model", "--tag", "--name", "--weights"])
def test_a_name_that_is_not_utf_8_is_refused(flag):
    ran = pocketbench("run", MODEL, "-d", "host", flag, "caf\udce9.pte", *ONE_SHORT_ROUND)
    assert (ran.code, "UTF-8" in ran.problems["bad-option"]["message"]) == (2, True)


def test_closed_standard_output_is_no_failure():
    done = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *COMMAND, "--dry-run"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_run_whose_reader_has_gone_still_measures_and_reports(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    # --resume prints a note before anything is measured.
    flags = [*map(str, ONE_SHORT_ROUND), "--resume", "--junit", tmp_path / "junit.xml"]
    subprocess.run([*COMMAND, *flags], stdout=writer, stderr=writer)
    os.close(writer)
    assert "inference_latency(ms)" in (tmp_path / "junit.xml").read_text("utf-8")
