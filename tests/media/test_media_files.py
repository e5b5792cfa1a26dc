"""Pictures and sounds: what is read from them, and what an encoder then gets."""

import os
import random
import struct
import wave
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.export import pte
from orchestrator.export.model import Value
from orchestrator.options import Options
from orchestrator.runners.conformance import expected
from orchestrator.runners.media import files, mel, shaping

SENSES = pte.read(expected.MODELS / "senses.pte")


def shaped(kind, path, shape, dtype="float32", dynamic=False, tokens=6):
    """For an encoder that takes this, and makes so many tokens of its largest input."""
    spec = Value(dtype=dtype, shape=shape, dim_order=tuple(range(len(shape))), dynamic=dynamic)
    name = shaping.ENCODERS[kind]
    encoder = replace(SENSES.methods[name], inputs=(spec,), outputs=(Value(shape=(1, tokens, 2)),))
    return shaping.of(Options(**{kind: path}), replace(SENSES, methods=SENSES.methods | {name: encoder}))


@pytest.mark.parametrize("ending", ["png", "jpg", "webp", "bmp", "gif", "tiff"])
def test_a_picture_becomes_planes_of_bytes_or_of_floats(tmp_path, ending):
    image = Image.new("RGB", (64, 32), (255, 0, 0))
    image.paste((0, 0, 255), (32, 0, 64, 32))
    image.save(path := tmp_path / f"halves.{ending}")
    assert files.given(Options(image=path)).size == "64x32"
    as_bytes = shaped("image", path, (3, 4, 8), "uint8").array
    assert (as_bytes.dtype, as_bytes.shape) == (np.uint8, (3, 4, 8))
    assert np.allclose(as_bytes[:, 0, [0, -1]].T, [[255, 0, 0], [0, 0, 255]], atol=4)
    for dtype in ("float32", "bfloat16"):  # The runner itself narrows floats.
        as_floats = shaped("image", path, (1, 3, 4, 8), dtype).array
        assert as_floats.dtype == np.float32 and np.allclose(as_floats * 255, as_bytes[None])


@pytest.mark.parametrize(
    ("mode", "color", "ending"),
    [
        ("L", 128, "png"),
        ("LA", (128, 9), "png"),
        ("I;16", 0x8000, "png"),
        ("CMYK", (127, 127, 127, 0), "jpg"),
    ],
)
def test_other_modes_become_rgb(tmp_path, mode, color, ending):
    Image.new(mode, (8, 8), color).save(path := tmp_path / f"grey.{ending}")
    assert np.allclose(shaped("image", path, (3, 2, 2), "uint8").array, 128, atol=2)


def test_a_photo_is_turned_upright(tmp_path):
    image, exif = Image.new("L", (16, 8)), Image.Exif()
    image.paste(255, (0, 0, 8, 8))
    exif[0x0112] = 6  # Its left side is the top.
    image.save(path := tmp_path / "turned.jpg", exif=exif)
    assert (shaped("image", path, (3, 8, 2), "uint8").array[0, [0, -1]] > 128).tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_each_depth_of_sound_is_one_channel_between_minus_one_and_one(tmp_path, width):
    half = 1 << (8 * width - 2)
    left, right = (v + 128 if width == 1 else v for v in (half, 0))
    with wave.open(str(path := tmp_path / "stereo.wav"), "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes((left.to_bytes(width, "little") + right.to_bytes(width, "little")) * 2000)
    sound = files.given(Options(audio=path))
    assert (sound.size, set(sound.samples.tolist())) == ("0.25s", {0.25})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("largest", "dynamic", "shape", "tokens"),
    [
        ((3, 8, 100), False, (3, 8, 100), 6),
        ((3, 8, 100), True, (2, 8, 100), 4),
        ((1, 8, 480), True, (1, 8, 160), 2),
        ((1, 1, 48_000), True, (1, 1, 24_000), 3),
    ],
)
def test_a_sound_takes_the_chunks_or_the_frames_that_it_needs(sound, largest, dynamic, shape, tokens):
    media = shaped("audio", sound, largest, dynamic=dynamic)
    assert (media.array.shape, media.array.dtype, media.tokens) == (shape, np.float32, tokens)
    if shape[1] == 1:
        assert media.array.std() == pytest.approx(9000 / 32768 / 2**0.5, rel=0.02)
    else:  # The tone is loud for 150 frames, and silence follows.
        loud = np.hstack(media.array).max(axis=0) > 0
        assert loud[:150].all() and not loud[153:].any()


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="`make soak` runs it")
def test_the_spectrogram_is_that_of_executorchs_preprocessor():
    import torch
    from executorch.extension.audio.mel_spectrogram import WhisperAudioProcessor

    samples = (np.sin(np.arange(32_000) ** 2 / 30_000) / 2).astype(np.float32)
    theirs = WhisperAudioProcessor(feature_size=128, chunk_length=1)(torch.from_numpy(samples))[0].numpy()
    assert np.allclose(mel.spectrogram(samples, 128), theirs, atol=0.01)


def test_a_prepared_array_goes_in_as_it_is(tmp_path):
    np.save(path := tmp_path / "pixels.npy", array := np.linspace(-2, 2, 48).reshape(3, 4, 4))
    media = shaped("image", path, (1, 3, 4, 8), dynamic=True)
    assert np.allclose(media.array, array[None]) and media.tokens == 3
    with pytest.raises(UsageError, match=r"float64 \[3, 4, 4\].*float32 \[1, 3, 4, 8\]"):
        shaped("image", path, (1, 3, 4, 8))
    with pytest.raises(UsageError, match="takes uint8"):
        shaped("image", path, (3, 4, 4), "uint8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "shape", "settings", "words"),
    [
        ("image", (1, 3, 4, 4), {"dtype": "float16"}, "takes float16"),
        ("image", (1, 4, 4, 3), {}, r"\[1, 4, 4, 3\]"),
        ("image", (2, 3, 4, 4), {}, r"\[2, 3, 4, 4\]"),
        ("image", (3, 1 << 14, 1 << 14), {}, "numbers"),
        ("image", (3, 4, 4), {"tokens": 65}, "65 tokens.* 64 in one call"),
        ("audio", (1, 16_000), {}, "chunks, bins, frames"),
        ("audio", (1, 8, 149), {}, "at most 1.49 s"),
        ("audio", (2, 8, 100), {"dtype": "uint8"}, r"\.npy"),
    ],
)
def test_what_the_runner_could_not_pass_is_refused(picture, sound, kind, shape, settings, words):
    with pytest.raises(PocketbenchError, match=words):
        shaped(kind, picture if kind == "image" else sound, shape, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["png", "jpg", "webp", "bmp", "gif", "tiff", "wav", "npy"])
def test_a_cut_file_is_refused_and_a_garbled_one_is_read_or_refused(tmp_path, ending):
    noise, draw = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype="u1"), random.Random(0)
    path, kind = tmp_path / f"whole.{ending}", "audio" if ending == "wav" else "image"
    if ending == "wav":
        wavfile.write(path, 16_000, noise.astype("i2").ravel())
    elif ending == "npy":
        np.save(path, noise.T.astype("f4"))
    else:
        Image.fromarray(noise).save(path)
    whole, shape = path.read_bytes(), (3, 16, 16)
    for attempt in range(30):
        (path := tmp_path / f"cut-{attempt}").write_bytes(whole[: draw.randrange(len(whole) * 9 // 10)])
        with pytest.raises(UsageError):
            shaped(kind, path, shape)
        garbled = bytearray(whole)
        struct.pack_into("B", garbled, draw.randrange(64), draw.choice([0, 1, 0x7F, 0xFF]))
        (path := tmp_path / f"garbled-{attempt}").write_bytes(garbled)
        try:
            array = shaped(kind, path, shape).array
        except UsageError as error:
            assert path.name in error.message
        else:
            assert array.shape == shape and np.isfinite(array).all()
