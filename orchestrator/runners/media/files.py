"""The file of --image or --audio, decoded. Nothing here depends on the model."""

from __future__ import annotations

import io
import struct
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from orchestrator.base import digests
from orchestrator.base.errors import UsageError
from orchestrator.export import arrays, file_checks
from orchestrator.export.arrays import Array
from orchestrator.options import LlmOptions

if TYPE_CHECKING:
    from PIL.Image import Image

Kind = Literal["image", "audio"]

MAX_BYTES = 256 << 20
MAX_PIXELS = 128_000_000
MAX_SECONDS = 1800
MIN_RATE, MAX_RATE = 1000, 384_000
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
ENOUGH_PIXELS = (2048, 2048)
"""More than an encoder takes. A larger JPEG is decoded at a fraction of its size."""
_WHAT_TO_GIVE = {
    "image": "Give a JPEG, PNG, WebP, BMP, GIF or TIFF file, or the encoder's input as a .npy",
    "audio": "Give a WAV file (`ffmpeg -i FILE sound.wav` makes one), or the encoder's input as a .npy",
}


@dataclass(frozen=True, eq=False)
class MediaFile:
    kind: Kind
    path: Path
    size: str
    """As it stands in a series: `640x480`, `3.25s`, or an array's `1x3x224x224`."""

    def refusal(self, fact: str, advice: str | None = None) -> UsageError:
        return _refusal(self.kind, self.path, fact, advice)


@dataclass(frozen=True, eq=False)
class Picture(MediaFile):
    pixels: Image
    """Upright, and in RGB."""


@dataclass(frozen=True, eq=False)
class Sound(MediaFile):
    samples: Array
    """One channel of float32, between -1 and 1."""
    rate: int


@dataclass(frozen=True, eq=False)
class Prepared(MediaFile):
    """An encoder's input that the user has made."""

    array: Array


def given(options: LlmOptions) -> MediaFile | None:
    """Raises `UsageError` for a file that no program could take."""
    if not (path := options.image or options.audio):
        return None
    kind: Kind = "image" if options.image else "audio"
    file_checks.head(path, "bad-media")
    if (size := path.stat().st_size) > MAX_BYTES:
        fact = f"it has {size:,} bytes, and the limit is {MAX_BYTES >> 20} MB"
        raise _refusal(kind, path, fact, "Give a smaller file")
    return _read(kind, path, digests.digest(path))


@lru_cache(maxsize=4)  # The cases of a run share their file. The digest tells of a changed one.
def _read(kind: Kind, path: Path, digest: str) -> MediaFile:
    content = path.read_bytes()
    if content.startswith(b"\x93NUMPY"):
        return _prepared(kind, path)
    with warnings.catch_warnings():  # The libraries warn of metadata that they skip, and of large pictures.
        warnings.simplefilter("ignore")
        return _picture(path, content) if kind == "image" else _sound(path, content)


def _prepared(kind: Kind, path: Path) -> Prepared:
    [array] = arrays.load(path).values()
    if not array.size or not np.isfinite(array).all():
        raise _refusal(kind, path, "its array is empty, or holds NaN or infinity")
    return Prepared(kind, path, "x".join(map(str, array.shape)), array)


def _picture(path: Path, content: bytes) -> Picture:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(content), formats=IMAGE_FORMATS) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.verify()  # Decoding skips a PNG's checksums. After this, the file must be opened again.
        with Image.open(io.BytesIO(content), formats=IMAGE_FORMATS) as image:
            image.draft("RGB", ENOUGH_PIXELS)
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # `convert` would clip these at 255.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return Picture("image", path, f"{width}x{height}", upright.convert("RGB"))
    except Image.DecompressionBombError:
        fact = f"it has more than the limit of {MAX_PIXELS // 1_000_000} megapixels"
        raise _refusal("image", path, fact, "Scale it down") from None
    except UnidentifiedImageError:
        raise _refusal("image", path, "it is not an image of a known kind") from None
    except Exception as error:  # noqa: BLE001  Each of Pillow's decoders fails in ways of its own.
        raise _damaged("image", path, error) from None


def _sound(path: Path, content: bytes) -> Sound:
    from scipy.io import wavfile

    if content[:4] not in (b"RIFF", b"RIFX", b"RF64") or content[8:12] != b"WAVE":
        raise _refusal("audio", path, "it is not a WAV file")
    # SciPy only warns of this. Some programs count a last byte of padding that they do not write.
    if content[:4] == b"RIFF" and (whole := struct.unpack_from("<I", content, 4)[0] + 8) > len(content) + 1:
        fact = f"it has {len(content):,} bytes of {whole:,}, so it was cut short or written to a pipe"
        raise _refusal("audio", path, fact, "Copy it again, or mend it with `ffmpeg -i FILE sound.wav`")
    try:
        rate, data = wavfile.read(io.BytesIO(content))
    except Exception as error:  # noqa: BLE001  SciPy trusts the header, so a bad one can fail anywhere.
        raise _refusal(
            "audio", path, f"it is damaged or compressed ({str(error).rstrip('.'):.100})"
        ) from None
    if not MIN_RATE <= rate <= MAX_RATE:
        fact = f"it has {rate:,} samples a second, and the limits are {MIN_RATE:,} and {MAX_RATE:,}"
        raise _refusal("audio", path, fact)
    if not data.size or not np.isfinite(data).all():
        raise _refusal("audio", path, "it holds no samples, or some that are NaN or infinite")
    if (seconds := len(data) / rate) > MAX_SECONDS:
        fact = f"it lasts {seconds:,.1f} s, and the limit is {MAX_SECONDS:,} s"
        raise _refusal("audio", path, fact, "Give a shorter sound")
    return Sound("audio", path, f"{round(seconds, 3):.7g}s", _mono(data), rate)


def _mono(data: Array) -> Array:
    channels = data.reshape(len(data), -1)
    if data.dtype.kind == "f":
        return np.asarray(channels.clip(-1, 1).mean(axis=1, dtype=np.float32))
    mean = channels.mean(axis=1, dtype=np.float32) / np.float32(2 ** (8 * data.dtype.itemsize - 1))
    return np.asarray(mean - 1 if data.dtype.kind == "u" else mean)  # 8-bit samples have no sign.


def _damaged(kind: Kind, path: Path, error: Exception) -> UsageError:
    fact = f"it is cut short or damaged ({str(error).rstrip('.'):.100})"
    return _refusal(kind, path, fact, "Copy or save it again")


def _refusal(kind: Kind, path: Path, fact: str, advice: str | None = None) -> UsageError:
    return UsageError(
        "bad-media", f"Cannot use {path} for --{kind}: {fact}. {advice or _WHAT_TO_GIVE[kind]}."
    )
