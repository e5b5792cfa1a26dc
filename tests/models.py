"""Small real .pte files for the tests, built once in one child process and kept in the lab's cache.

Use the fixtures, or `pte("linear")`, `inputs("linear")`, `outputs("linear")` and `llm("counting")`.
The files are shared: copy one before changing it. A test that uses them is `slow` or `lab`.
`tests/model_builder.py` defines each model.
"""

import hashlib
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import platformdirs
import pytest
from filelock import FileLock

BUILDER = Path(__file__).with_name("model_builder.py")
# Resolved on import, before any test moves HOME.
ROOT = Path(platformdirs.user_cache_dir("pocketbench-lab")) / "models"


class Llm(NamedTuple):
    pte: Path
    tokenizer: Path


@cache
def folder():
    if find_spec("executorch") is None:
        pytest.skip("building the test models needs the 'export' extra")
    key = hashlib.sha256(BUILDER.read_bytes() + metadata.version("executorch").encode()).hexdigest()[:16]
    built, part = ROOT / key, ROOT / f"{key}.part"
    ROOT.mkdir(parents=True, exist_ok=True)
    with FileLock(ROOT / f"{key}.lock"):
        if not built.is_dir():
            shutil.rmtree(part, ignore_errors=True)
            part.mkdir()
            done = subprocess.run(
                [sys.executable, BUILDER, part], capture_output=True, encoding="utf-8", errors="replace"
            )
            if done.returncode:
                raise RuntimeError(f"building the test models failed:\n{done.stderr[-4000:]}")
            part.rename(built)
    return built


def pte(name):
    return folder() / f"{name}.pte"


def inputs(name):
    """An .npz of the tensor inputs used at export: arr_0, arr_1, ... (bfloat16 as uint16 bits)."""
    return folder() / f"{name}.inputs.npz"


def outputs(name):
    """An .npz of what eager PyTorch gives for those inputs on its first call."""
    return folder() / f"{name}.outputs.npz"


def llm(name):
    return Llm(pte(name), folder() / "tokenizer.json")


def _fixture(name, make):
    return pytest.fixture(scope="session", name=name)(lambda: make())


add_pte = _fixture("add_pte", lambda: pte("add"))
linear_pte = _fixture("linear_pte", lambda: pte("linear"))
linear_inputs = _fixture("linear_inputs", lambda: inputs("linear"))
linear_outputs = _fixture("linear_outputs", lambda: outputs("linear"))
altered_linear_pte = _fixture("altered_linear_pte", lambda: pte("altered_linear"))
conv_pte = _fixture("conv_pte", lambda: pte("conv"))
multi_pte = _fixture("multi_pte", lambda: pte("multi"))
dynamic_pte = _fixture("dynamic_pte", lambda: pte("dynamic"))
nan_pte = _fixture("nan_pte", lambda: pte("nan"))
stateful_pte = _fixture("stateful_pte", lambda: pte("stateful"))
random_pte = _fixture("random_pte", lambda: pte("random"))
two_methods_pte = _fixture("two_methods_pte", lambda: pte("two_methods"))
channels_last_pte = _fixture("channels_last_pte", lambda: pte("channels_last"))
external_pte = _fixture("external_pte", lambda: pte("external"))
external_ptd = _fixture("external_ptd", lambda: folder() / "external.ptd")
vulkan_pte = _fixture("vulkan_pte", lambda: pte("vulkan"))
coreml_pte = _fixture("coreml_pte", lambda: pte("coreml"))
bfloat16_pte = _fixture("bfloat16_pte", lambda: pte("bfloat16"))
counting_llm = _fixture("counting_llm", lambda: llm("counting"))
eos_llm = _fixture("eos_llm", lambda: llm("eos"))
utf8_llm = _fixture("utf8_llm", lambda: llm("utf8"))
