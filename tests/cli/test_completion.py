"""The Tab key."""

import os
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.cli import completion, parsing
from tests.reference import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("mine.pte", "net.pte", "my model.pte"):
        (tmp_path / name).touch()
    (tmp_path / "models").mkdir()


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("comp", "compare compare-base"),
        ("history re", "remove"),
        ("run --wipe", "--wipe-cache"),
        ("run m", "mv2 mv3 mine.pte models/"),
        ("run ne", ""),  # The shell then lists the files itself.
        ("run --quant none,in", "none,int8"),
        ("run -d h", "host"),
        ("run --format j", "json"),
        ("tune -o a.csv --optimize peak", "peak_memory"),
        ("run --require 'tok", "tokens/s"),
        ("check --metric model_s", "model_size"),
        ("compare la", "latest"),
        ("op li", "linear"),
        ("--version run --help-all --iter 1 --iter 2 --junit j.xml --nope --load-mode mm", "mmap"),
    ],
)
def test_what_is_offered(line, offers, monkeypatch, tmp_path):
    monkeypatch.setenv("_POCKETBENCH_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"pocketbench {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    app = cli.build()
    parsing.drop_unused_flags(app, completion.typed_words())
    result = CliRunner().invoke(app, prog_name="pocketbench", catch_exceptions=False)
    assert (result.stdout.split(), result.stderr) == (offers.split(), "")
    assert not (tmp_path / "j.xml").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="it types into bash")
def test_bash_completes_what_is_typed_and_nothing_heavy_starts(tmp_path):
    program = tmp_path / "bin/pocketbench"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\n"
        "import atexit, os, sys\n"
        "from orchestrator.cli import main\n"
        "atexit.register(lambda: print(*sys.modules, file=open(os.environ['HOME'] + '/modules', 'a')))\n"
        "main()\n"
    )
    program.chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{program.parent}:{os.defpath}", "PYTHONPATH": str(ROOT)}
    subprocess.run(["bash", "-c", "pocketbench --install-completion; true"], env=env, check=True)

    # Ctrl-A goes back to the start of the line, so that it is printed and not run.
    keys = "pocketbench run tiny\tne\t--quant in\t\x01echo >typed \nexit\n"
    terminal, its_end = os.openpty()
    try:
        os.write(terminal, keys.encode())
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
        subprocess.run(
            ["bash", "-i"], env=env | {"TERM": "xterm"}, start_new_session=True, timeout=60, **ends
        )
    finally:
        os.close(terminal)
        os.close(its_end)
    assert (tmp_path / "typed").read_text() == "pocketbench run tiny-llama net.pte --quant int8\n"
    imported = set((tmp_path / "modules").read_text().split())
    assert not imported & {"adbutils", "numpy", "torch", "orchestrator.export", "orchestrator.platforms"}
