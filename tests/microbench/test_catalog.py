import subprocess
import sys

import pytest

from orchestrator.base.errors import UsageError
from orchestrator.commands.microbench import catalog

REORDER = "reorder_batched_ad_indices"


def arguments(*words):
    name, flags = catalog.split(words)
    return catalog.find(name).arguments(flags)


def test_list_shows_every_operator(pocketbench, document):
    names = ["embedding_bag", "linear", REORDER, "sdpa"]
    assert [each["name"] for each in document("op", "--list")["operators"]] == names
    assert all(name in pocketbench("op", "--list").stdout for name in names)


def test_help_shows_an_operators_flags_and_imports_no_torch():
    script = f"""
import sys
from orchestrator import cli
cli.build()(["op", "{REORDER}", "--help"], standalone_mode=False)
heavy = ("torch", "orchestrator.commands.microbench.operators.")
sys.exit(any(name.startswith(heavy) for name in sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"--broadcast-indices BOOL" in done.stdout and b"--rounds" in done.stdout


def test_fbgemms_flags_are_taken_in_both_spellings():
    words = "--batch-size 3 --table_size=4 --length 5 --num_ads 6 --dtype float --itype long"
    assert arguments(REORDER, *words.split(), "--broadcast-indices", "False", "--ragged") == {
        "batch_size": 3, "table_size": 4, "length": 5, "num_ads": 6, "dtype": "float", "itype": "long",
        "broadcast_indices": False, "ragged": True,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "No operator was named"),
        ("reorder", f"Did you mean '{REORDER}'"),
        ("linear sdpa", "'sdpa' is extra"),
        ("linear --length 3", "Its own are --batch-size"),
        ("linear --batch-size", "needs a value"),
        ("linear --batch-size 0", "from 1 to"),
        ("linear --batch-size=-4", "from 1 to"),
        ("linear --batch-size 1e3", "whole number"),
        ("linear --batch-size 99999999999", "whole number"),
        ("linear --bias maybe", "True or False"),
        (f"{REORDER} --dtype half", "float or long"),
        ("linear --backend xnnpack,portable", "one value"),
        ("missing.py:f", "does not exist"),
    ],
)
def test_bad_usage_gets_one_message(document, words, said):
    (problem,) = document("op", *words.split(), "-d", "host", code=2)["problems"]
    assert said in problem["message"]


def test_a_users_parameters_become_flags_without_running_the_file(tmp_path):
    file = tmp_path / "my op.py"
    file.write_text(
        "raise SystemExit\ndef f(rows: int, pad=1, *, scale: float = 1, kind=torch.float32, text='a'): ...\n",
        encoding="utf-8",
    )
    given = arguments(f"{file}:f", "--rows", "2", "--pad", "-1", "--scale", "0.5", "--text", "$(x) y")
    assert given == {"rows": 2, "pad": -1, "scale": 0.5, "text": "$(x) y"}
    with pytest.raises(UsageError, match="no default for --rows"):
        arguments(f"{file}:f")
    with pytest.raises(UsageError, match="finite"):
        arguments(f"{file}:f", "--scale", "nan")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def f(:", "not valid Python"),
        ("def g(): ...", "no `def f`"),
        ("def f(x): ...", "no known type"),
        ("def f(threads=2): ...", "Rename the parameter"),
        ("#" * (2 << 20), "over 1 MB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused(document, tmp_path, source, said):
    (tmp_path / "own.py").write_text(source, encoding="utf-8")
    (problem,) = document("op", "own.py:f", "-d", "host", code=2)["problems"]
    assert problem["id"] == "bad-function" and said in problem["message"]
