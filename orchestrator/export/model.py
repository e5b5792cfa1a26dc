"""What the rest of the tool knows of a model. Nothing here needs torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from orchestrator.base.problems import Problem

EXPORTED_FOR_DIMS = "exported_for_dims"
"""In an export's provenance: the --input-dims from which it took the shapes of all its inputs."""


@dataclass(frozen=True, kw_only=True)
class SizeRange:
    """The sizes that one dimension of an input was exported for."""

    low: int
    high: int | None
    step: int = 1
    offset: int = 0
    symbol: str | None = None
    """A size is `step` times this unknown, plus `offset`. Dimensions that share it change together."""


@dataclass(frozen=True, kw_only=True)
class Value:
    """An input or output of a method."""

    kind: str = "tensor"
    """`tensor`, `int`, `double`, `bool`, or a kind that no runner takes."""
    dtype: str | None = None
    """A NumPy name, or `bfloat16`."""
    shape: tuple[int, ...] = ()
    """The upper bound, if `dynamic`."""
    dim_order: tuple[int, ...] = ()
    dynamic: bool = False
    ranges: tuple[SizeRange, ...] = ()
    """One for each dimension, if our exporter made the file and any input is dynamic."""
    name: str | None = None
    value: bool | int | float | None = None
    """A scalar's value at export."""
    positions: bool = False
    """It holds places in a decoder's cache, so made-up values must count up from 0."""


@dataclass(frozen=True, kw_only=True)
class Method:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    delegates: tuple[str, ...] = ()
    """Delegate ids, such as `XnnpackBackend`: one for each delegated part."""
    operators: tuple[str, ...] = ()
    """The operators that were not delegated."""
    stateful: bool = False
    """A call may change a buffer or draw random numbers, so equal inputs can give other outputs."""
    random: bool = False
    """A call draws random numbers, so not even the first one can be compared with PyTorch's."""
    changed_inputs: int = 0
    """The runtime returns each input that the method changes, before the module's own outputs."""
    external_keys: frozenset[str] = frozenset()
    """The tensors that it takes from .ptd files."""

    @property
    def own_outputs(self) -> tuple[Value, ...]:
        """What the module returns. The user's numbers for outputs count these."""
        return self.outputs[self.changed_inputs :]


@dataclass(frozen=True, kw_only=True)
class LlmConstants:
    max_context_len: int
    vocab_size: int | None = None
    eos_ids: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExportInfo:
    """What our exporter knew, kept as JSON in a constant method so that it travels with the .pte."""

    METHOD: ClassVar[str] = "pocketbench_stamp"

    backend: str
    quantization: str
    default_prompt: str | None = None
    input_names: tuple[str, ...] = ()
    input_ranges: tuple[tuple[SizeRange, ...], ...] = ()
    stateful: bool = False
    """It draws random numbers, which a delegate would hide."""
    error_limit: float | None = None
    """The largest error against PyTorch that is still this model's. Older files do not say."""
    error_is_rms: bool = False
    """The error is the root mean square of the differences over that of the output. Rounding can move the few
    huge values of a sound transformer to other tokens, so their largest difference says nothing."""
    unstable_outputs: tuple[int, ...] = ()
    """Those of the module's own outputs that a sound export's rounding can change altogether."""
    companions: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that belongs beside X.pte, by what follows `X.` in its name."""
    provenance: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Program:
    """The metadata of a .pte. `methods` leaves out those that only return constants."""

    methods: dict[str, Method]
    backends: tuple[str, ...] = ()
    """The delegates by their `--backend` names; one that we do not know keeps its id."""
    llm: LlmConstants | None = None
    """In a `Model` it is None under --method too, since that times a tensor model's call."""
    external_keys: frozenset[str] = frozenset()
    """The tensors that must come from .ptd files."""
    compute_units: str | None = None
    """Where a Core ML delegate was told to run."""
    export_info: ExportInfo | None = None


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model that is ready to push."""

    name: str
    path: Path
    program: Program
    backend: str
    quantization: str | None
    """None for a user's .pte that does not say."""
    weights: tuple[Path, ...] = ()
    tokenizer: Path | None = None
    """One checked file; set for every LLM."""
    default_prompt: str | None = None
    example_inputs: Path | None = None
    """An .npz of the tensor inputs used at export, as `arr_0`, `arr_1`, ... in the method's order."""
    example_outputs: Path | None = None
    """Likewise, what eager PyTorch gives for them, before quantization."""
    answers: Path | None = None
    """For --quality: what its original answers, as `export.answers` saves it."""
    provenance: dict[str, str] = field(default_factory=dict)
    """`weights` (such as "seeded random"), `export_error`, `revision`, `torch_version`, ..."""
    problems: tuple[Problem, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, *self.weights)


@dataclass(frozen=True, kw_only=True)
class Planned:
    """What `obtain` would return, and what it would take."""

    name: str
    backend: str
    """`unknown` for a .pte that has yet to be downloaded, unless --backend says."""
    quantization: str | None
    action: Literal["ready", "cached", "export", "download"]
    size_bytes: int | None = None
    llm: bool = False
    memory_bytes: int | None = None
    """About what an LLM will take on the device."""
    problems: tuple[Problem, ...] = ()
