"""Input past a stated limit is refused by the real command, under a cap on its memory."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA is Linux's")]

GIB = 1 << 30
CAPPED = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({GIB}, {GIB}))
from orchestrator.cli import main
main()
"""
NPY = (
    b"\x93NUMPY\x01\x00\x76\x00"
    + b"{'descr': '<f4', 'fortran_order': False, 'shape': (2147483648,)}".ljust(118)
)
# Each is a command, a file's name, its start, and the size to which it is padded without using the disk.
CASES = {
    "huge-json": ("parse FILE", "r.json", b'[{"metric": "a", "value": 1}' + b" " * 99_999, 8 * GIB),
    "deep-json": ("parse FILE", "r.json", b"[" * 1_000_000, 0),
    "endless-line": ("parse FILE", "r.log", b"PyTorchObserver " + b"x" * (40 << 20), 0),
    "long-csv": ("parse FILE", "r.csv", b"metric,value\n" + b"a,1\n" * 10_100_000, 0),
    "huge-suite": ("run --suite FILE", "s.toml", b"[defaults]\n", 8 * GIB),
    "deep-suite": ("run --suite FILE", "s.toml", b"a = " + b"[" * 100_000, 0),
    "huge-snapshot": ("cores --snapshot FILE", "c.json", b"{", 8 * GIB),
    "deep-snapshot": ("cores --snapshot FILE", "c.json", b"[" * 1_000_000, 0),
    "huge-prompt": ("run tiny-llama -d host --prompt-file FILE", "p.txt", b"Hello", 8 * GIB),
    "huge-tokenizer": ("run tiny-llama -d host --tokenizer FILE", "tokenizer.json", b"{", 8 * GIB),
    "huge-pte": ("run FILE -d host", "m.pte", b"\xf0\xff\xff\x7fET12", 8 * GIB),
    "huge-function": ("run FILE:make -d host", "m.py", b"def make(): ...\n", 8 * GIB),
    "huge-input": ("run MODEL -d host --input-file FILE", "x.npy", NPY, 8 * GIB + len(NPY)),
}


@pytest.mark.parametrize("name", CASES)
def test_refusal_fits_in_a_gigabyte(name, tmp_path, add_pte):
    command, file, start, size = CASES[name]
    (tmp_path / file).write_bytes(start)
    os.truncate(tmp_path / file, size or len(start))
    words = [word.replace("FILE", file).replace("MODEL", str(add_pte)) for word in command.split()]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *words, "--format", "json"],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread's stack counts towards the cap.
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    (problem,) = json.loads(done.stdout)["problems"]
    assert file in problem["message"]
