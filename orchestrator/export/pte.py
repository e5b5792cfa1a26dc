"""The metadata of a .pte and of its .ptd files, without torch.

Field numbers follow ExecuTorch's program.fbs, flat_tensor.fbs and XNNPACK's schema.fbs, in which fields
are only ever appended.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from orchestrator.base.errors import UsageError
from orchestrator.export import file_checks, npu_specs
from orchestrator.export.flatbuffer import Malformed, Reader, Table
from orchestrator.export.model import ExportInfo, LlmConstants, Method, Program, Value

MAX_RANK = 16
"""The runtime's own limit."""
MAX_METHODS, MAX_ARGUMENTS, MAX_WEIGHT_FILES = 4096, 65_536, 64
BACKENDS = {
    "XnnpackBackend": "xnnpack",
    "CoreMLBackend": "coreml",
    "VulkanBackend": "vulkan",
    "QnnBackend": "qnn",
}
DTYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64",
    8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16",
    27: "uint16", 28: "uint32", 29: "uint64",
}  # fmt: skip
KINDS = {1: "none", 2: "int", 3: "bool", 4: "double", 5: "tensor", 6: "string"}
SCALAR_LAYOUTS = {"int": "q", "bool": "?", "double": "d"}
RANDOM_OPERATORS = (
    "rand", "bernoulli", "normal", "uniform", "multinomial", "exponential", "poisson", "native_dropout",
)  # fmt: skip
CACHE_OPERATORS = ("update_cache", "sdpa_with_kv_cache")
STATEFUL_OPERATORS = (*RANDOM_OPERATORS, *CACHE_OPERATORS)

# Program
PLANS, INLINE_DELEGATE_DATA, SEGMENTS, NAMED_DATA = 1, 3, 4, 7
# ExecutionPlan
NAME, CONTAINERS, VALUES, INPUTS, OUTPUTS, OPERATORS, DELEGATES = 0, 1, 2, 3, 4, 6, 7
# ExecutionPlan; Chain; InstructionArguments
CHAINS, INSTRUCTIONS, KERNEL_CALL = 5, 2, 1
# ContainerMetadata
OUTPUT_TREE = 1
# Tensor, and its ExtraTensorInfo
SCALAR_TYPE, SIZES, DIM_ORDER, DYNAMISM, EXTRA_INFO = 0, 2, 3, 8, 9
QUALIFIED_NAME, LOCATION = 1, 2
# XNNGraph, and its ConstantDataOffset
CONSTANT_DATA, NAMED_KEY = 8, 2
# FlatTensor
PTD_VERSION, PTD_SEGMENTS, PTD_NAMED_DATA = 0, 1, 2


@dataclass(frozen=True)
class TensorLayout:
    scalar_type: int
    sizes: tuple[int, ...]
    order: tuple[int, ...]


@dataclass(frozen=True)
class WeightsIndex:
    """What a .ptd holds."""

    version: int
    segments: list[tuple[int, int]]
    """Where each starts in the file, and its size."""
    tensors: dict[str, tuple[int, TensorLayout | None]]
    """By key: the number of its segment, and its layout unless it is a delegate's data."""


def read(path: Path) -> Program:
    """Raises `UsageError` unless the file is a whole .pte. See `check_weights` for its .ptd files."""
    with _opened(path, ".pte", b"ET12", "bad-pte") as reader:
        _require_bytes(reader, _extended_header(reader)[0])
        root = reader.root()
        return _program(reader, root, segment_starts(reader, root))


def segment_starts(reader: Reader, root: Table) -> list[int]:
    return _segments(reader, root.tables(SEGMENTS), _extended_header(reader)[1])


def _extended_header(reader: Reader) -> tuple[int, ...]:
    """The size of the program, and where its segments begin."""
    return reader.unpack("QQ", 16) if reader.data[8:12] == b"eh00" else (0, 0)


def check_weights(
    path: Path, program: Program, weights: Sequence[Path], needed: frozenset[str] | None = None
) -> None:
    """Refuse unless these .ptd files hold each `needed` tensor, once. By default all methods' are needed."""
    if len(weights) > MAX_WEIGHT_FILES:
        raise UsageError("bad-option", f"--weights takes at most {MAX_WEIGHT_FILES} files. Give fewer.")
    missing = set(program.external_keys if needed is None else needed)
    seen: set[str] = set()
    for file in weights:
        keys = set(weights_index(file).tensors)
        if keys & seen or not keys & program.external_keys:
            cause = "repeats tensors of another .ptd" if keys & seen else f"holds nothing that {path} uses"
            raise UsageError("weights-mismatch", f"{file} {cause}. Leave it out, or give the right file.")
        seen |= keys
    if missing := missing - seen:
        several = " In `compare`, put commas between the files of one side." if weights else ""
        raise UsageError(
            "weights-missing",
            f"{path} keeps {len(missing)} of its tensors in a .ptd file that was not given. "
            f"Add it with --weights FILE.ptd.{several}",
        )


def weights_index(path: Path) -> WeightsIndex:
    with _opened(path, ".ptd", b"FT01", "bad-ptd") as reader:
        if reader.data[8:12] != b"FH01":
            raise Malformed("its header is missing")
        start, length, base = reader.unpack("QQQ", 16)
        _require_bytes(reader, start + length)
        root = reader.root()
        segments, named = list(root.tables(PTD_SEGMENTS)), list(root.tables(PTD_NAMED_DATA))
        starts = _segments(reader, iter(segments), base)
        _named(iter(named), len(segments))
        sizes = [segment.number(1, "Q") for segment in segments]
        return WeightsIndex(
            root.number(PTD_VERSION, "I"),
            [(start if size else 0, size) for start, size in zip(starts, sizes, strict=True)],
            {entry.text(0): (entry.number(1, "I"), _layout(entry.table(2))) for entry in named},
        )


def _layout(table: Table | None) -> TensorLayout | None:
    return TensorLayout(table.number(0, "b"), table.numbers(1, "i"), table.numbers(2, "B")) if table else None


@contextmanager
def _opened(path: Path, suffix: str, magic: bytes, problem_id: str) -> Iterator[Reader]:
    found = file_checks.head(path, problem_id)[4:8]
    if found != magic:
        if found == b"FT01":
            cause = "holds weights, not a program. Give its .pte as the model, and this file with --weights"
        elif found[:2] == magic[:2] and found[2:].isdigit():
            cause = f"is in the {suffix} format {found.decode()}, not {magic.decode()}. Export it again"
        else:
            cause = f"is not an ExecuTorch {suffix} file. Check the path, or export it again"
        raise UsageError(problem_id, f"{path} {cause}.")
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield Reader(data)
    except Malformed as error:
        raise UsageError(
            problem_id, f"{path} is cut short or damaged: {error}. Copy, download or export it again."
        ) from None


def _require_bytes(reader: Reader, needed: int) -> None:
    if needed > len(reader.data):
        raise Malformed(f"it has {len(reader.data):,} bytes of {needed:,}")


def _segments(reader: Reader, tables: Iterator[Table], base: int) -> list[int]:
    """Where each segment starts, once all are known to end within the file."""
    spans = [(base + table.number(0, "Q"), table.number(1, "Q")) for table in tables]
    _require_bytes(reader, max((start + size for start, size in spans if size), default=0))
    return [start for start, _ in spans]


def _named(tables: Iterator[Table], segments: int) -> set[str]:
    entries = {table.text(0): table.number(1, "I") for table in tables}
    if any(index >= segments for index in entries.values()):
        raise Malformed("a tensor's data is missing")
    return set(entries)


def _program(reader: Reader, root: Table, segments: list[int]) -> Program:
    if not 0 < root.span(PLANS, 4)[1] <= MAX_METHODS:
        raise Malformed(f"it must have between 1 and {MAX_METHODS} methods")
    methods: dict[str, Method] = {}
    constants: dict[str, list[Any]] = {}
    keys: dict[str, set[str]] = {}
    compute_units = None
    targets = []
    for plan in root.tables(PLANS):
        name, method = plan.text(NAME), _method(plan)
        if name != "forward" and not (method.inputs or method.operators or method.delegates):
            constants[name] = [_constant(plan.item(VALUES, index)) for index in plan.numbers(OUTPUTS, "i")]
            continue
        methods[name] = method
        keys[name] = set(_external_tensors(plan))
        for delegate in plan.tables(DELEGATES):
            start = delegate_start(root, delegate, segments)
            if delegate.text(0) == "XnnpackBackend":
                keys[name].update(_xnnpack_keys(reader, start))
            for spec in delegate.tables(2):
                if spec.text(0) == "compute_units":
                    compute_units = spec.text(1)
            if target := npu_specs.target(reader, delegate):
                targets.append(target)
    for plan in root.tables(PLANS) if targets else ():
        if (name := plan.text(NAME)) in methods:
            methods[name] = replace(methods[name], operator_calls=_operator_calls(plan))
    inside, of_an_llm = _named(root.tables(NAMED_DATA), len(segments)), "get_max_seq_len" in constants
    methods = {
        name: replace(_with_positions(name, method, of_an_llm), external_keys=frozenset(keys[name] - inside))
        for name, method in methods.items()
    }
    info = _export_info(constants.get(ExportInfo.METHOD, []))
    return Program(
        methods={name: _with_info(method, info) for name, method in methods.items()} if info else methods,
        backends=tuple(sorted({BACKENDS.get(id, id) for m in methods.values() for id in m.delegates})),
        llm=_llm(constants, methods),
        external_keys=frozenset(key for method in methods.values() for key in method.external_keys),
        compute_units=compute_units,
        npu=npu_specs.combined(targets),
        export_info=info,
    )


def _method(plan: Table) -> Method:
    def values(field: int) -> tuple[Value, ...]:
        if plan.span(field, 4)[1] > MAX_ARGUMENTS:
            raise Malformed(f"a method has over {MAX_ARGUMENTS:,} inputs or outputs")
        return tuple(_value(plan.item(VALUES, index)) for index in plan.numbers(field, "i"))

    operators = [(table.text(0), table.text(1)) for table in plan.tables(OPERATORS)]
    # A changed buffer or input is written back by an in-place operator, whose name ends in one underscore.
    bare = [name.rpartition("::")[2] for name, _ in operators]
    return Method(
        inputs=values(INPUTS),
        outputs=values(OUTPUTS),
        delegates=tuple(table.text(0) for table in plan.tables(DELEGATES)),
        operators=tuple(f"{name}.{overload}" if overload else name for name, overload in operators),
        stateful=any(
            name.startswith(STATEFUL_OPERATORS) or (name.endswith("_") and not name.endswith("__"))
            for name in bare
        ),
        random=any(name.startswith(RANDOM_OPERATORS) for name in bare),
        changed_inputs=_changed_inputs(plan),
    )


def _with_positions(name: str, method: Method, of_an_llm: bool) -> Method:
    """A decoder takes tokens or their embeddings, and after them a start, or a position for each token.

    An encoder's integers after its first input are lengths, for which 0 would not do.
    """

    def is_index(value: Value) -> bool:
        return value.dtype in ("int32", "int64")

    decodes = any(operator.rpartition("::")[2].startswith(CACHE_OPERATORS) for operator in method.operators)
    if of_an_llm:
        decodes |= method.stateful or name == "text_decoder" or any(map(is_index, method.inputs[:1]))
    inputs = (
        replace(value, positions=True) if place and is_index(value) and len(value.shape) < 2 else value
        for place, value in enumerate(method.inputs)
    )
    return replace(method, inputs=tuple(inputs)) if decodes else method


def _operator_calls(plan: Table) -> int:
    steps = (step for chain in plan.tables(CHAINS) for step in chain.tables(INSTRUCTIONS))
    return sum(step.number(0, "B") == KERNEL_CALL for step in steps)


def _changed_inputs(plan: Table) -> int:
    """The outputs beyond those of the module's own result, whose shape the file holds as a pytree's JSON."""
    containers = plan.table(CONTAINERS)
    tree = containers.text(OUTPUT_TREE) if containers else ""
    own = tree.count('"type": null')  # Only a leaf has no type.
    extra = plan.span(OUTPUTS, 4)[1] - own
    return extra if own and 0 < extra <= plan.span(INPUTS, 4)[1] else 0


def _content(value: Table) -> tuple[str, Table]:
    if (content := value.table(1)) is None:
        raise Malformed("a value is empty")
    return KINDS.get(value.number(0, "B"), "list"), content


def _value(value: Table) -> Value:
    kind, content = _content(value)
    if kind in SCALAR_LAYOUTS:
        return Value(kind=kind, value=_constant(value))
    if kind != "tensor":
        return Value(kind=kind)
    shape, order = content.numbers(SIZES, "i"), content.numbers(DIM_ORDER, "B")
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or sorted(order) != list(range(len(shape))):
        raise Malformed("a tensor has an impossible shape")
    code = content.number(SCALAR_TYPE, "b")
    dynamic = content.number(DYNAMISM, "b") != 0
    return Value(dtype=DTYPES.get(code, f"scalar type {code}"), shape=shape, dim_order=order, dynamic=dynamic)


def _constant(value: Table) -> Any:
    kind, content = _content(value)
    if kind in SCALAR_LAYOUTS:
        return {"int": int, "bool": bool, "double": float}[kind](content.number(0, SCALAR_LAYOUTS[kind]))
    return content.text(0) if kind == "string" else None


def _external_tensors(plan: Table) -> Iterator[str]:
    for value in plan.tables(VALUES):
        if KINDS.get(value.number(0, "B")) == "tensor":
            extra = _content(value)[1].table(EXTRA_INFO)
            if extra and extra.number(LOCATION, "b"):
                yield extra.text(QUALIFIED_NAME)


def delegate_start(root: Table, delegate: Table, segments: list[int]) -> int:
    if (reference := delegate.table(1)) is None:
        raise Malformed("a delegate has no data")
    index: int = reference.number(1, "I")
    if not reference.number(0, "b"):
        return root.item(INLINE_DELEGATE_DATA, index).span(0)[0]
    if index >= len(segments):
        raise Malformed("a delegate's data is missing")
    return segments[index]


def _xnnpack_keys(reader: Reader, start: int) -> Iterator[str]:
    """XNNPACK asks for its weights by name, and only its own graph lists the names."""
    if reader.data[start + 4 : start + 8] == b"XH00":
        graph = reader.root(start + reader.unpack("I", start + 10)[0])
        yield from filter(None, (table.text(NAMED_KEY) for table in graph.tables(CONSTANT_DATA)))


def _llm(constants: dict[str, list[Any]], methods: dict[str, Method]) -> LlmConstants | None:
    def integers(name: str) -> list[int]:
        return [value for value in constants.get(name, []) if type(value) is int]

    # The one constant without which the runtime's LLM runner refuses a file.
    if not (longest := integers("get_max_seq_len")):
        return None
    context = integers("get_max_context_len") or longest
    if min(longest[0], context[0]) < 1:
        raise Malformed("its context length is not positive")
    outputs = methods["forward"].outputs[:1] if "forward" in methods else ()
    logits = [out.shape[-1] for out in outputs if out.shape and "float" in (out.dtype or "")]
    return LlmConstants(
        max_context_len=context[0],
        vocab_size=next((size for size in integers("get_vocab_size") + logits if size > 0), None),
        eos_ids=tuple(integers("get_eos_ids")),
    )


@cache
def _export_info_adapter() -> TypeAdapter[ExportInfo]:
    return TypeAdapter(ExportInfo)


def _export_info(values: list[Any]) -> ExportInfo | None:
    if not values:
        return None
    try:
        return _export_info_adapter().validate_json(str(values[0]))
    except ValidationError:
        raise Malformed("the record of its export is unreadable") from None


def _with_info(method: Method, info: ExportInfo) -> Method:
    inputs = method.inputs
    if len(info.input_names) == len(inputs):
        inputs = tuple(
            replace(value, name=name) for value, name in zip(inputs, info.input_names, strict=True)
        )
    if [len(ranges) for ranges in info.input_ranges] == [len(value.shape) for value in inputs]:
        inputs = tuple(
            replace(value, ranges=ranges) for value, ranges in zip(inputs, info.input_ranges, strict=True)
        )
    return replace(
        method,
        inputs=inputs,
        stateful=method.stateful or info.stateful,
        random=method.random or info.stateful,
    )
