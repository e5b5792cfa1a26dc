"""Outputs pulled from a device: choosing them, saving them, and checking them against a reference."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.base import storage
from orchestrator.base.errors import TransientError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Output
from orchestrator.export import arrays
from orchestrator.export.arrays import Array
from orchestrator.export.model import Method, Model
from orchestrator.options import Options
from orchestrator.runners import npu

NUMERIC_KINDS = ("tensor", "int", "double", "bool")
FLOAT32_TOLERANCE = 1e-3
HALF_TOLERANCE = 3e-2
"""For 16-bit outputs, and for delegates that may compute in 16 bits."""
QUANTIZED_TOLERANCE = 0.25
"""Against the unquantized model. Unrelated outputs score about 1.4."""
SUM_ROUNDING = 1e-6
"""A runner adds up an output in its own order, so equal outputs need not have equal sums."""


@dataclass(frozen=True)
class Difference:
    error: float
    """The largest difference in any output, over that output's largest reference magnitude."""
    fault: str | None = None
    """Set where outputs cannot be compared at all."""


def chosen(selection: str, method: Method) -> list[int]:
    """The indices that --output names."""
    count, with_data = len(method.own_outputs), numeric(method)
    if selection.strip() == "*":
        return with_data
    known = {spec.name: index for index, spec in enumerate(method.own_outputs) if spec.name}
    known |= {name: index for index in range(count) for name in (str(index), f"output{index}")}
    names = [name.strip() for name in selection.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(
            "output-unknown",
            f"The model has no output {unknown[0]!r}. Give --output numbers from 0 to {count - 1}, or '*'.",
        )
    if empty := [name for name in names if known[name] not in with_data]:
        raise UsageError(
            "output-unknown",
            f"Output {empty[0]} of the model is not a tensor or a number, so there is nothing to save. "
            "Give --output another, or '*'.",
        )
    return list(dict.fromkeys(known[name] for name in names))


def numeric(method: Method) -> list[int]:
    """The indices of the outputs that hold numbers. A module may also return None or a string."""
    return [index for index, spec in enumerate(method.own_outputs) if spec.kind in NUMERIC_KINDS]


def read(output: Output, folder: Path) -> Array:
    if output.dtype == "none":
        return np.empty(0)
    data = (folder / output.file).read_bytes() if output.file else b""
    if zlib.crc32(data) != output.crc32 or len(data) != math.prod(output.shape) * _itemsize(output):
        raise TransientError("output-damaged", "An output did not arrive as the runner wrote it. Run again.")
    array = np.frombuffer(data, arrays.storage_dtype(output.dtype)).reshape(output.shape)
    return arrays.widened(array, output.dtype)


def _itemsize(output: Output) -> int:
    return arrays.storage_dtype(output.dtype).itemsize


def spare_inputs(options: Options, indices: Sequence[int]) -> None:
    """Refuse to save these outputs over the reference or a file of inputs."""
    if not options.output_folder:
        return
    read = [*options.input_file, *(_saved_files(Path(options.reference)) if options.reference else ())]
    for index in indices:
        target = _file(options.output_folder, index, options.text_output)
        if target.exists() and any(file.exists() and file.samefile(target) for file in read):
            raise UsageError(
                "bad-option", f"{target} is an input, and would be lost. Give --output-folder another folder."
            )


def _file(folder: Path, index: int, as_text: bool) -> Path:
    return folder / f"output{index}.{'txt' if as_text else 'npy'}"


def save(array: Array, index: int, folder: Path, as_text: bool) -> None:
    with storage.replacing(_file(folder, index, as_text)) as temporary, temporary.open("wb") as file:
        if as_text:
            style = "%d" if array.dtype.kind != "f" else "%.17g" if array.dtype.itemsize > 4 else "%.9g"
            np.savetxt(file, array.reshape(-1), style, header=f"{array.dtype.name} {list(array.shape)}")
        else:
            np.save(file, array)


def saved(path: Path) -> dict[int, Array] | None:
    """The outputs in a .npy, an .npz or a folder that --output filled; None if `path` is none of these."""
    if not (files := _saved_files(path)):
        return None
    found = [(name, array) for file in files for name, array in arrays.load(file).items()]
    numbers = [re.fullmatch(r"(?:output|arr_)(\d+)", name) for name, _ in found]
    indices = [int(number[1]) for number in numbers if number] if all(numbers) else range(len(found))
    return {index: array for index, (_, array) in zip(indices, found, strict=True)}


def _saved_files(path: Path) -> list[Path]:
    if path.suffix in (".npy", ".npz"):
        return [path]
    return sorted(path.glob("output*.npy")) if path.is_dir() else []


def aligned(reference: dict[int, Array], method: Method) -> dict[int, Array]:
    """By the module's own numbers. A whole reference skips None, and may start with the changed inputs."""
    places = numeric(method)
    extra = len(reference) - len(places)
    if sorted(reference) != list(range(len(reference))) or extra not in (0, method.changed_inputs):
        return reference
    return {place: reference[extra + number] for number, place in enumerate(places)}


def compare(
    actual: Sequence[Array],
    expected: dict[int, Array],
    dtypes: Sequence[str],
    lossy: bool = False,
    rms: bool = False,
) -> Difference:
    """A `lossy` model may give anything where the reference is infinite or NaN, as 8 bits hold neither."""
    worst = 0.0
    for index, reference in expected.items():
        if index >= len(actual):
            return Difference(
                math.inf, f"the reference has an output {index}, and the model has {len(actual)} outputs"
            )
        if actual[index].shape != reference.shape and not actual[index].size == reference.size == 1:
            shapes = f"{list(actual[index].shape)}, not {list(reference.shape)}"
            return Difference(math.inf, f"output {index} has the shape {shapes}")
        ours = actual[index].astype(np.float64).reshape(-1)
        theirs = arrays.widened(reference, dtypes[index]).astype(np.float64).reshape(-1)
        finite = np.isfinite(theirs)
        alike = lossy or np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
        if not (alike and np.isfinite(ours[finite]).all()):
            return Difference(
                math.inf, f"output {index} and the reference differ in where they are NaN or infinite"
            )
        if finite.any():
            order = 2 if rms else np.inf
            scale = float(np.linalg.norm(theirs[finite], order)) or 1.0
            worst = max(worst, float(np.linalg.norm(ours[finite] - theirs[finite], order)) / scale)
    return Difference(worst)


def compare_sums(actual: Sequence[Output], expected: dict[int, Array]) -> Difference:
    """For a call of which only the summary is known. The true error is at least this one."""
    worst = 0.0
    for index, reference in expected.items():
        if index >= len(actual) or math.prod(actual[index].shape) != reference.size:
            return Difference(math.inf, f"output {index} is not of the reference's size")
        sizes = np.abs(arrays.widened(reference, actual[index].dtype).astype(np.float64))
        if sizes.size and np.isfinite(sizes).all():
            total = float(sizes.sum())
            difference = abs(actual[index].abs_sum - total) - SUM_ROUNDING * total
            worst = max(worst, difference / sizes.size / (float(sizes.max()) or 1.0))
    return Difference(worst)


def failed_export(model: Model | None) -> list[Problem]:
    """An export that failed its check on the host gets no times, though a device's check may see less."""
    if not (model and any(problem.id == "export-mismatch" for problem in model.problems)):
        return []
    message = "The export does not match eager PyTorch, so the times are withheld. Check the export."
    return [Problem("output-mismatch", "error", message)]


def to_be_checked(options: Options) -> bool:
    """Whoever gives a reference or a tolerance expects a check."""
    return options.check_outputs or options.reference is not None or options.tolerance is not None


def default_tolerance(model: Model, dtypes: Sequence[str]) -> float:
    if model.quantization not in (None, "none") or npu.quantized(model):
        return QUANTIZED_TOLERANCE
    halves = any(dtype.endswith("float16") for dtype in dtypes)
    on_cpu = set(model.program.backends) <= {"xnnpack", "portable"}
    return FLOAT32_TOLERANCE if on_cpu and not halves else HALF_TOLERANCE
