import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from orchestrator.runners.conformance import expected


@pytest.fixture
def picture(tmp_path):
    """Fully blue, so that `senses.pte` skips one letter."""
    Image.new("RGB", (64, 48), (10, 20, 255)).save(path := tmp_path / "blue.png")
    return path


@pytest.fixture
def sound(tmp_path):
    """A second and a half, which is two chunks for `senses.pte`."""
    wavfile.write(path := tmp_path / "tone.wav", 44_100, (np.sin(np.arange(66_150) / 9) * 9000).astype("i2"))
    return path


@pytest.fixture
def senses(tmp_path):
    """The arguments that name the conformance suite's multimodal program."""
    (tokenizer := tmp_path / "tokenizer.json").write_text(expected.tokenizer_json(), encoding="utf-8")
    return (expected.MODELS / "senses.pte", "--tokenizer", tokenizer, "--backend", "portable")
