"""Users' .npy and .npz files, and tensors as raw bytes. Nothing is ever unpickled."""

from __future__ import annotations

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.base.errors import UsageError

Array = NDArray[Any]

MAX_BYTES = 2 << 30
"""Of one file's arrays, unpacked. A Java buffer holds no more."""
MAX_ARRAYS = 1024


def load(path: Path) -> dict[str, Array]:
    """A file's arrays by name, in its own order. A .npy's one array is named for the file."""
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                file.seek(0)
                return {path.stem: _read(file)}
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if not 0 < len(members) <= MAX_ARRAYS or sum(m.file_size for m in members) > MAX_BYTES:
                    raise ValueError(f"it must hold 1 to {MAX_ARRAYS} arrays, of at most 2 GiB in all")
                return {m.filename.removesuffix(".npy"): _read(archive.open(m)) for m in members}
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, TokenError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error).rstrip(".")
        raise UsageError(
            "bad-tensor-file", f"Cannot read {path}: {cause}. Save numbers with numpy.save or numpy.savez."
        ) from None


def _read(file: IO[bytes]) -> Array:
    """Look at the header first, so that a size that it only claims is never allocated."""
    if file.read(6) != b"\x93NUMPY":
        raise ValueError("it is not a .npy or .npz file")
    file.seek(0)
    formats = np.lib.format
    header = (
        formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    )
    shape, _, dtype = header(file)
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds {'pickled objects' if dtype.hasobject else dtype}, not numbers")
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise ValueError("an array is larger than 2 GiB")
    file.seek(0)
    array: Array = formats.read_array(file, allow_pickle=False)
    return array


def storage_dtype(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so its bits are kept as uint16."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype).newbyteorder("<")


def to_bytes(array: Array, dtype: str) -> bytes:
    """Row-major and little-endian whatever the array's own order: the runtime would not notice another."""
    return narrowed(array, dtype).tobytes(order="C")


def narrowed(array: Array, dtype: str) -> Array:
    if dtype == "bfloat16" and array.dtype.kind == "f":
        bits = array.astype("<f4").view("<u4")
        array = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16  # Round to nearest, ties to even.
    return np.asarray(array).astype(storage_dtype(dtype), copy=False)


def widened(array: Array, dtype: str) -> Array:
    """bfloat16 bits as float32; any other array as it is."""
    if dtype == "bfloat16" and array.dtype.kind == "u":
        return np.asarray(array.astype("<u4") << 16).view("<f4")
    return array
