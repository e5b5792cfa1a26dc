"""A decoded file in the shape and dtype of a program's encoder, as the multimodal runner passes it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from orchestrator.base.errors import UnsupportedError
from orchestrator.export.arrays import Array
from orchestrator.export.methods import DECODER, EMBEDDING, ENCODERS
from orchestrator.export.model import Method, Program, Value
from orchestrator.options import LlmOptions
from orchestrator.runners.media import files, mel
from orchestrator.runners.media.files import Kind, MediaFile, Picture, Prepared, Sound

DTYPES = ("uint8", "float32", "bfloat16")
"""The runner takes the first two, and makes the third from float32."""
MAX_ELEMENTS = 64 << 20
MAX_MEL_BINS = 256
FRAME_MULTIPLE = 16
"""A dynamic length is rounded up to this, since encoders halve their frames several times."""


@dataclass(frozen=True, eq=False)
class Shaped:
    kind: Kind
    encoder: Method
    array: Array
    """uint8 or float32, with the rank of the encoder's input."""
    tokens: int
    """What it takes of the context. For an input below the encoder's largest, this is in proportion."""
    longest_text: int
    """The runner does not split a prompt, so no part of one may have more tokens."""

    @property
    def method(self) -> str:
        return ENCODERS[self.kind]

    @property
    def marker(self) -> str:
        """What stands for it in a prompt."""
        return f"<{self.kind}>"


def of(options: LlmOptions, program: Program | None) -> Shaped | None:
    """None without --image and --audio. `program` is None for a model that has yet to be exported."""
    methods = program.methods if program else {}
    if not (file := files.given(options)):
        return None
    if lacking := [name for name in (ENCODERS[file.kind], EMBEDDING, DECODER) if name not in methods]:
        other = next((kind for kind, name in ENCODERS.items() if kind != file.kind and name in methods), None)
        advice = f"It takes --{other}." if other else "Leave it out, or give such a program."
        raise UnsupportedError(
            "option-unsupported",
            f"--{file.kind} needs a ready multimodal .pte, and this model has no method "
            f"{' or '.join(lacking)}. {advice}",
        )
    return _shaped(file, methods[ENCODERS[file.kind]], methods[EMBEDDING], methods[DECODER])


@lru_cache(maxsize=4)
def _shaped(file: MediaFile, encoder: Method, embedding: Method, decoder: Method) -> Shaped:
    spec = _checked_input(file.kind, encoder)
    if not (len(encoder.outputs) and len(encoder.outputs[0].shape) >= 2):
        raise _unusable(f"{ENCODERS[file.kind]} returns no embeddings", "[1, tokens, width]")
    longest = [_longest(name, method) for name, method in ((EMBEDDING, embedding), (DECODER, decoder))]
    if isinstance(file, Picture):
        array = _image(file, spec)
    elif isinstance(file, Sound):
        array = _audio(file, spec)
    else:
        assert isinstance(file, Prepared)
        array = _as_given(file, spec)
    tokens = encoder.outputs[0].shape[1] * array.size // math.prod(spec.shape)
    if tokens > longest[1]:
        fact = f"it makes {tokens:,} tokens, and the program's {DECODER} takes {longest[1]:,} in one call"
        raise file.refusal(fact, "Give a smaller one, or export the program for longer inputs")
    return Shaped(file.kind, encoder, array, tokens, min(longest))


def _checked_input(kind: Kind, encoder: Method) -> Value:
    name = ENCODERS[kind]
    layout = "[3, height, width] or [1, 3, height, width]" if kind == "image" else "[chunks, bins, frames]"
    needed = f"one contiguous tensor of {', '.join(DTYPES[:-1])} or {DTYPES[-1]}, in the shape {layout}"
    if len(encoder.inputs) != 1:
        raise _unusable(f"{name} takes {len(encoder.inputs)} inputs", needed)
    [spec] = encoder.inputs
    shape = spec.shape
    if kind == "image":
        one_picture = len(shape) == 3 or (len(shape) == 4 and (shape[0] == 1 or spec.dynamic))
        fits = one_picture and shape[-3] == 3
    else:
        fits = len(shape) == 3
    if not fits or spec.dtype not in DTYPES or spec.dim_order != tuple(range(len(shape))):
        raise _unusable(
            f"{name} takes {spec.dtype} {list(shape)} in the order {list(spec.dim_order)}", needed
        )
    if not 0 < math.prod(shape) <= MAX_ELEMENTS:
        raise _unusable(f"{name} takes {list(shape)}", f"an input of 1 to {MAX_ELEMENTS:,} numbers")
    return spec


def _longest(name: str, method: Method) -> int:
    if not (method.inputs and len(method.inputs[0].shape) >= 2):
        raise _unusable(f"{name} takes no sequence", "a first input whose second dimension counts tokens")
    return method.inputs[0].shape[1]


def _unusable(fact: str, needed: str) -> UnsupportedError:
    return UnsupportedError(
        "encoder-unsupported",
        f"The program's {fact}, and generating with it needs {needed}. Export it so, or time its methods one "
        "by one with --method.",
    )


def _image(picture: Picture, spec: Value) -> Array:
    """A dynamic encoder gets its largest size, since the file does not say which smaller ones it takes."""
    from PIL import Image

    height, width = spec.shape[-2:]
    planes = np.asarray(picture.pixels.resize((width, height), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    array = planes if spec.dtype == "uint8" else planes.astype(np.float32) / 255
    return np.ascontiguousarray(array[None] if len(spec.shape) == 4 else array)


def _audio(sound: Sound, spec: Value) -> Array:
    """A spectrogram or, for an encoder with one bin, the waveform. Silence fills its last chunk."""
    from scipy.signal import resample_poly

    most_chunks, bins, frames = spec.shape
    if spec.dtype == "uint8" or bins > MAX_MEL_BINS:
        fact = f"the program's encoder takes {spec.dtype} {list(spec.shape)}, which is no usual spectrogram"
        raise sound.refusal(fact, "Give the encoder's input as a .npy")
    hop = 1 if bins == 1 else mel.HOP
    needed = -(-len(sound.samples) * mel.RATE // (sound.rate * hop))
    if needed > most_chunks * frames:
        most_s = most_chunks * frames * hop / mel.RATE
        fact = f"it lasts {sound.size.removesuffix('s')} s, and the program takes at most {most_s:g} s"
        raise sound.refusal(fact, "Give a shorter sound")
    # The file says that a shape is dynamic, but not in which dimension. Exports vary the chunks if they can.
    chunks = math.ceil(needed / frames) if spec.dynamic else most_chunks
    if spec.dynamic and most_chunks == 1:
        frames = min(frames, math.ceil(needed / FRAME_MULTIPLE) * FRAME_MULTIPLE)
    samples = resample_poly(sound.samples, mel.RATE, sound.rate).astype(np.float32)
    samples = np.pad(samples, (0, chunks * frames * hop - len(samples)))
    features = samples if bins == 1 else mel.spectrogram(samples, bins)
    return np.ascontiguousarray(features.reshape(bins, chunks, frames).transpose(1, 0, 2))


def _as_given(file: Prepared, spec: Value) -> Array:
    array = file.array[None] if file.array.ndim == len(spec.shape) - 1 else file.array
    sizes = list(zip(array.shape, spec.shape, strict=False))
    fits = all(size <= most if spec.dynamic else size == most for size, most in sizes)
    if file.kind == "image":
        fits = fits and array.shape[:-2] in ((3,), (1, 3))
    elif array.ndim == 3:
        fits = fits and array.shape[1] == spec.shape[1]
    dtype_fits = array.dtype == np.uint8 if spec.dtype == "uint8" else array.dtype.kind == "f"
    if not (array.ndim == len(spec.shape) and fits and dtype_fits):
        raise file.refusal(
            f"it holds {array.dtype.name} {list(file.array.shape)}, and the program's encoder takes "
            f"{spec.dtype} {'up to ' * spec.dynamic}{list(spec.shape)}",
            "Save an array like that",
        )
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, np.uint8 if spec.dtype == "uint8" else np.float32)
    if not np.isfinite(array).all():
        raise file.refusal("it holds numbers that do not fit in float32", "Save an array of smaller ones")
    return array
