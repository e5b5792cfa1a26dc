"""The export patches change nothing but the time, and another release exports without them."""

import os
from pathlib import Path

import pytest

from orchestrator import export
from orchestrator.base import digests, pins
from orchestrator.base.progress import Progress
from orchestrator.options import ExportOptions
from tests.export import handmade

pytestmark = pytest.mark.slow
SAMPLES = Path(__file__).with_name("sample_models.py")
# As if a private name that the patches import had been renamed.
BREAK_THE_PATCHES = "import sys; sys.modules['orchestrator.export.child.patches'] = None"


def test_another_release_exports_the_same_bytes_without_the_patches(tmp_path, monkeypatch):
    # An LLM gets more patches than a tensor model.
    models = [(f"{SAMPLES}:mlp", None), (str(handmade.checkpoint(tmp_path / "one-layer")), None)]
    assert_same_bytes(models, tmp_path, monkeypatch)


@pytest.mark.skipif(
    not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="it takes minutes; set POCKETBENCH_LONG_TESTS=1"
)
@pytest.mark.timeout(1800)
def test_deep_models_get_the_same_bytes_too(tmp_path, monkeypatch):
    """Their many partitions put the order of the graph, and so the memory plan, to the test."""
    llama = str(handmade.checkpoint(tmp_path / "three-layers", num_hidden_layers=3))
    own = [f"{SAMPLES.with_name('users_modules.py')}:{name}" for name in ("streaming", "front_end", "tied")]
    models = [(llama, None), ("tiny-llama", None), ("mv3", None), *((name, "int8") for name in own)]
    assert_same_bytes(models, tmp_path, monkeypatch)


def assert_same_bytes(models, tmp_path, monkeypatch):
    assert pins.installed(), "the patches are off, so this would compare nothing"

    def exported(cache):
        monkeypatch.setenv("POCKETBENCH_CACHE", str(tmp_path / cache))
        with export.one_process():
            made = [
                export.obtain(ExportOptions(model=name, quant=quant), Progress()) for name, quant in models
            ]
        return [digests.digest(model.path) for model in made]

    patched = exported("patched")
    folder = handmade.other_pin(tmp_path / "site")
    (folder / "sitecustomize.py").write_text(BREAK_THE_PATCHES, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    assert exported("plain") == patched
