"""The export patches change nothing but the time, and another release exports without them."""

import os
from pathlib import Path

import pytest

from orchestrator import export
from orchestrator.base import pins
from orchestrator.base.progress import Progress
from orchestrator.options import ExportOptions
from tests.export import handmade

pytestmark = pytest.mark.slow
SAMPLES = Path(__file__).with_name("sample_models.py")
# As if a private name that the patches import had been renamed.
BREAK_THE_PATCHES = "import sys; sys.modules['orchestrator.export.child.patches'] = None"


def test_another_release_exports_the_same_bytes_without_the_patches(tmp_path, monkeypatch):
    assert pins.installed(), "the patches are off, so this would compare nothing"
    # An LLM gets more patches than a tensor model.
    models = [f"{SAMPLES}:mlp", str(handmade.checkpoint(tmp_path / "one-layer"))]

    def exported(cache):
        monkeypatch.setenv("POCKETBENCH_CACHE", str(tmp_path / cache))
        with export.one_process():
            return [export.obtain(ExportOptions(model=name), Progress()).path.read_bytes() for name in models]

    patched = exported("patched")
    folder = handmade.other_pin(tmp_path / "site")
    (folder / "sitecustomize.py").write_text(BREAK_THE_PATCHES, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    assert exported("plain") == patched
