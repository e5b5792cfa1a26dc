"""Real inputs for a tensor model: arrays that hold several samples, or a folder of images or of texts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from orchestrator.base import digests
from orchestrator.base.errors import UsageError
from orchestrator.export import arrays
from orchestrator.export.arrays import Array
from orchestrator.export.model import Value

MAX_SAMPLES = 2000
MAX_BYTES = 1 << 30
"""Of all the samples, as the model takes them."""
IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
TEXTS = (".txt",)
MAX_FILES_SEEN = 100_000


def check(path: Path) -> None:
    """Refuse what is wrong for any model."""
    if not path.is_dir():
        _load(path)
    elif not files(path):
        raise refusal(path, f"it holds no images ({', '.join(IMAGES)}) and no texts ({', '.join(TEXTS)})")


def digest(path: Path) -> str:
    """Of the content alone, so that moving or compressing a file changes nothing."""
    found = hashlib.sha256()
    if path.is_dir():
        for value in sorted(map(digests.digest, files(path))):
            found.update(value.encode())
    else:
        named = _load(path)
        for name, array in named.items():
            # Among several arrays, both the names and the order can decide which input each one is.
            found.update(f"{name if len(named) > 1 else ''}{array.dtype.name}{array.shape}".encode())
            found.update(arrays.to_bytes(array, array.dtype.name))
    return found.hexdigest()


def files(folder: Path, endings: Sequence[str] = (*IMAGES, *TEXTS)) -> list[Path]:
    """Those of its subfolders too, as in a data set with a folder for each class."""
    seen = list(islice(_visible_files(folder), MAX_FILES_SEEN + 1))
    found = sorted(file for file in seen if file.suffix.lower() in endings and file.is_file())
    if len(found) > MAX_SAMPLES or len(seen) > MAX_FILES_SEEN:
        raise refusal(folder, f"it holds over {MAX_SAMPLES:,} samples", "A few hundred are enough")
    return found


def stacked(path: Path, specs: Sequence[Value]) -> list[Array]:
    """For each of the model's tensors, an array whose first dimension counts the calls."""
    found = _load(path)
    given = list(found.values())
    if all(spec.name in found for spec in specs):
        given = [found[str(spec.name)] for spec in specs]
    if len(given) != len(specs):
        names = ", ".join(spec.name or str(list(spec.shape)) for spec in specs)
        raise refusal(path, f"it holds {len(given)} arrays, and the model takes {len(specs)} ({names})")
    calls = [
        _as_calls(path, array, index, spec)
        for index, (array, spec) in enumerate(zip(given, specs, strict=True))
    ]
    if len(counts := {len(array) for array in calls}) > 1:
        raise refusal(
            path, f"its arrays hold unequal numbers of samples ({', '.join(map(str, sorted(counts)))})"
        )
    check_size(path, len(calls[0]), sum(array.nbytes for array in calls))
    return calls


def check_size(path: Path, count: int, size: int) -> None:
    if count > MAX_SAMPLES or size > MAX_BYTES:
        fact = f"its {count:,} samples take {size >> 20:,} MB, and the limits are {MAX_SAMPLES:,} and 1 GB"
        raise refusal(path, fact, "Give fewer")


def refusal(path: Path, fact: str, advice: str = "Give inputs that the model takes") -> UsageError:
    return UsageError("bad-samples", f"Cannot use the inputs in {path}: {fact}. {advice}.")


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _load(path: Path) -> dict[str, Array]:
    found = arrays.load(path)
    for name, array in found.items():
        if not array.size:
            raise refusal(path, f"the array {name[:40]} is empty")
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise refusal(path, f"the array {name[:40]} holds NaN")
    return found


def _as_calls(path: Path, array: Array, index: int, spec: Value) -> Array:
    """Samples may be joined along the batch, as `numpy.concatenate` does, or stacked in a new dimension."""
    shape, dtype, given = spec.shape, spec.dtype or "", array.shape
    if shape and array.ndim == len(shape) and len(array) % shape[0] == 0:
        array = array.reshape(-1, shape[0], *array.shape[1:])
    elif array.ndim == len(shape):
        array = array[None]
    if array.ndim != len(shape) + 1 or (array.shape[1:] != shape and not spec.dynamic):
        wanted = f"[N, {', '.join(map(str, shape[1:] if shape[:1] == (1,) else shape))}]".replace(", ]", "]")
        fact = f"input {index} has the shape {list(given)}, and the model takes {list(shape)}"
        raise refusal(path, fact, f"Save N samples with the shape {wanted}")
    if ("float" in dtype) != (array.dtype.kind == "f"):
        raise refusal(path, f"input {index} holds {array.dtype.name}, and the model takes {dtype}")
    with np.errstate(over="ignore"):
        converted = arrays.narrowed(array, dtype)
    if array.dtype.kind != "f" and not np.array_equal(converted, array):
        raise refusal(path, f"input {index} holds numbers that do not fit in {dtype}")
    return np.ascontiguousarray(converted)
