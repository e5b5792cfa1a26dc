"""A method's input tensors: the user's, the export's or seeded ones, checked against the model."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.base import storage
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.export import arrays
from orchestrator.export.arrays import Array
from orchestrator.export.model import EXPORTED_FOR_DIMS, Method, Model, SizeRange, Value
from orchestrator.options import Options

CAFFE2_TYPES = {
    "float": "float32", "double": "float64", "half": "float16", "int": "int32", "long": "int64",
}  # fmt: skip
SCALARS = ("int", "double", "bool")


@dataclass(frozen=True)
class Inputs:
    tensors: list[Array]
    """In the method's order, scalars left out."""
    specs: list[Value]
    from_export: bool

    def raw_files(self) -> list[Path]:
        """Named by content, so that the same input is pushed once."""
        return [
            cached(arrays.to_bytes(array, spec.dtype or ""), f"input{index}.bin")
            for index, (array, spec) in enumerate(zip(self.tensors, self.specs, strict=True))
        ]

    def save(self, path: Path) -> Path:
        np.savez(path, *self.tensors)
        return path


def make(options: Options, model: Model, method: Method) -> Inputs:
    specs = _tensor_specs(model, method)
    order = _order(options, specs)
    _check_types(options, specs, order)
    made_for_them = options.input_dims and options.input_dims == model.provenance.get(EXPORTED_FOR_DIMS)
    shapes = [] if made_for_them else _shapes(options, specs, order)
    if options.input_file:
        tensors = _from_files(options, specs, order)
        for index, tensor in enumerate(tensors):
            if shapes and tensor.shape != shapes[index]:
                raise _mismatch(
                    f"--input-dims gives {list(shapes[index])}, but the file has {list(tensor.shape)}"
                )
        _check_shared_sizes("--input-file", [tensor.shape for tensor in tensors], specs)
        return Inputs(tensors, specs, False)
    if model.example_inputs and (options.method or "forward") == "forward":
        examples = list(arrays.load(model.example_inputs).values())
        if not shapes or shapes == [example.shape for example in examples]:
            return Inputs(examples, specs, True)
    random = np.random.default_rng(0)
    shapes = shapes or [spec.shape for spec in specs]
    return Inputs(
        [_seeded(spec, shape, random) for spec, shape in zip(specs, shapes, strict=True)], specs, False
    )


def dims_text(shapes: Sequence[Sequence[int]]) -> str:
    return ";".join(",".join(map(str, shape)) for shape in shapes)


def _tensor_specs(model: Model, method: Method) -> list[Value]:
    for index, spec in enumerate(method.inputs):
        if spec.kind not in ("tensor", *SCALARS):
            raise UnsupportedError(
                "input-unsupported",
                f"Input {index} of {model.name} is of kind '{spec.kind}', which no runner can pass. Export "
                "it with tensors and numbers only.",
            )
        long_axes = [axis for axis in spec.dim_order if spec.shape[axis] != 1]
        if long_axes != sorted(long_axes):
            raise UnsupportedError(
                "input-unsupported",
                f"Input {index} of {model.name} was exported channels-last. The runners pass contiguous "
                "tensors, which would give wrong outputs with no error. Export it with contiguous inputs.",
            )
    return [spec for spec in method.inputs if spec.kind == "tensor"]


def _order(options: Options, specs: Sequence[Value]) -> list[int]:
    """For each of the user's entries, the index of the tensor that it describes."""
    if options.input is None:
        return list(range(len(specs)))
    names = _entries("--input", options.input, ",", specs)
    known = [spec.name for spec in specs]
    if len(set(names)) != len(names):
        raise _mismatch("--input names a tensor twice")
    if not all(known):  # A .pte need not keep names. The user's then only label the inputs, in order.
        return list(range(len(specs)))
    if unknown := [name for name in names if name not in known]:
        raise _mismatch(f"The model has no input {unknown[0]!r}; its inputs are {', '.join(map(str, known))}")
    return [known.index(name) for name in names]


def _entries(flag: str, text: str, separator: str, specs: Sequence[Value]) -> list[str]:
    entries = [entry.strip() for entry in text.strip().rstrip(separator).split(separator)]
    if len(entries) != len(specs):
        raise _mismatch(
            f"{flag} has {len(entries)} entries (separated by '{separator}'), but the model takes "
            f"{len(specs)} tensors: {dims_text([spec.shape for spec in specs])}"
        )
    return entries


def _check_types(options: Options, specs: Sequence[Value], order: Sequence[int]) -> None:
    if options.input_type is None:
        return
    text = options.input_type if ";" in options.input_type else ";".join([options.input_type] * len(specs))
    for index, entry in zip(order, _entries("--input-type", text, ";", specs), strict=True):
        if CAFFE2_TYPES.get(entry, entry.removesuffix("_t")) != specs[index].dtype:
            raise _mismatch(
                f"--input-type gives {entry!r} for input {index}, which takes {specs[index].dtype}"
            )


def _shapes(options: Options, specs: Sequence[Value], order: Sequence[int]) -> list[tuple[int, ...]]:
    if options.input_dims is None:
        return []
    shapes = {}
    for index, entry in zip(order, _entries("--input-dims", options.input_dims, ";", specs), strict=True):
        try:
            shapes[index] = tuple(int(size) for size in entry.split(",")) if entry else ()
        except ValueError:
            raise _mismatch(f"--input-dims has {entry!r}, which is not a list such as 1,3,224,224") from None
        check_shape("--input-dims", shapes[index], index, specs[index])
    ordered = [shapes[index] for index in sorted(shapes)]
    _check_shared_sizes("--input-dims", ordered, specs)
    return ordered


def check_shape(source: object, shape: tuple[int, ...], index: int, spec: Value) -> None:
    if spec.dynamic and len(shape) == len(spec.ranges):
        for axis, (size, sizes, top) in enumerate(zip(shape, spec.ranges, spec.shape, strict=True)):
            # Outside its range the runtime may still run, but not what the module would have run.
            if not sizes.low <= size <= top or (size - sizes.offset) % sizes.step:
                raise _mismatch(
                    f"{source} gives the shape {list(shape)} for input {index}, whose dimension {axis} was "
                    f"exported for {_range_text(sizes, top)}"
                )
    within = len(shape) == len(spec.shape) and all(
        0 < n <= top for n, top in zip(shape, spec.shape, strict=True)
    )
    if shape != spec.shape and not (spec.dynamic and within):
        takes = f"{'at most ' if spec.dynamic else ''}{list(spec.shape)}"
        raise _mismatch(f"{source} gives the shape {list(shape)} for input {index}, which takes {takes}")


def _range_text(sizes: SizeRange, top: int) -> str:
    if sizes.low == top:
        return f"{top} only"
    offset = sizes.offset % sizes.step
    multiples = f", in multiples of {sizes.step}{f' plus {offset}' if offset else ''}"
    return f"{sizes.low} to {top}{multiples if sizes.step > 1 else ''}"


def _check_shared_sizes(flag: str, shapes: Sequence[tuple[int, ...]], specs: Sequence[Value]) -> None:
    first: dict[str, tuple[int, str]] = {}
    for index, (shape, spec) in enumerate(zip(shapes, specs, strict=True)):
        for axis, (size, sizes) in enumerate(zip(shape, spec.ranges, strict=False)):
            if sizes.symbol:
                value, place = (size - sizes.offset) // sizes.step, f"dimension {axis} of input {index}"
                known, other = first.setdefault(sizes.symbol, (value, place))
                if value != known:
                    raise _mismatch(
                        f"{flag} gives {size} for {place}, which was exported to follow {other} and so "
                        f"must be {known * sizes.step + sizes.offset}"
                    )


def _from_files(options: Options, specs: Sequence[Value], order: Sequence[int]) -> list[Array]:
    found = [(path, name, array) for path in options.input_file for name, array in arrays.load(path).items()]
    names = [name.strip() for name in options.input.split(",")] if options.input else [s.name for s in specs]
    by_name = {name: (path, name, array) for path, name, array in found}
    if len(by_name) == len(found) and all(name in by_name for name in names):
        found = [by_name[name] for name in names if name]
    if len(found) != len(specs):
        raise _mismatch(f"--input-file holds {len(found)} arrays, but the model takes {len(specs)} tensors")
    tensors = {}
    for index, (path, _, array) in zip(order, found, strict=True):
        dtype = specs[index].dtype or ""
        check_shape(path, array.shape, index, specs[index])
        if array.dtype.name not in (dtype, *(("float32", "uint16") if dtype == "bfloat16" else ())):
            raise _mismatch(f"{path} holds {array.dtype.name} for input {index}, which takes {dtype}")
        tensors[index] = np.array(arrays.narrowed(array, dtype), order="C")
    return [tensors[index] for index in sorted(tensors)]


def _seeded(spec: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Floats in [0, 1), safe under a root or a logarithm. Wide integers are ones: they may be indices."""
    dtype = spec.dtype or ""
    if math.prod(shape) * arrays.storage_dtype(dtype).itemsize > arrays.MAX_BYTES:
        raise _mismatch(f"An input of shape {list(shape)} is larger than 2 GiB")
    if spec.positions:  # From any later start, the longest input could run past the cache's end.
        return np.arange(math.prod(shape), dtype=dtype).reshape(shape)
    if "float" in dtype:
        return arrays.narrowed(np.asarray(random.random(shape, dtype=np.float32)), dtype)
    if dtype in ("uint8", "int8"):
        return np.asarray(random.integers(0, 128, shape, dtype=np.uint8), dtype=dtype)
    return np.ones(shape, dtype)


def cached(data: bytes, name: str) -> Path:
    path = storage.cache() / "inputs" / hashlib.sha256(data).hexdigest()[:32] / name
    storage.make_folder(storage.cache())
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=storage.PRIVATE_FOLDER, exist_ok=True)
    if not path.is_file() or path.read_bytes() != data:
        with storage.replacing(path) as temporary:
            temporary.write_bytes(data)
    return path


def _mismatch(fact: str) -> UsageError:
    return UsageError("input-mismatch", f"{fact}. Change the input to match, or export the model for it.")
