"""ExecuTorch's Python binding, with its gaps closed. Importing this imports torch, and runs no operator."""

from __future__ import annotations

import codecs
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import executorch.version
import torch

from orchestrator.base import pins
from orchestrator.platforms.host import memory

VERSION: str = executorch.version.__version__.partition("+")[0]
INTERNAL, NOT_SUPPORTED, INVALID_ARGUMENT, ACCESS_FAILED = 0x01, 0x10, 0x12, 0x22

_PACKAGE = Path(executorch.version.__file__).parent
_KERNELS = ("kernels/quantized/*quantized_ops_aot_lib.*", "extension/llm/custom_ops/*custom_ops_aot_lib.*")

if pins.installed():
    # The documented wrappers of these libraries also import the exporter and Inductor, which takes several
    # times as long as torch itself and makes each fork slower.
    if sys.platform == "win32":
        os.add_dll_directory(str(_PACKAGE / "extension" / "pybindings"))
    _binding: Any = import_module("executorch.extension.pybindings._C")
    for _library in (path for pattern in _KERNELS for path in _PACKAGE.glob(pattern)):
        torch.ops.load_library(_library)
else:
    _binding = import_module("executorch.extension.pybindings.portable_lib")
    import_module("executorch.kernels.quantized")
    with suppress(ImportError, AssertionError):  # It asserts that the wheel has its library.
        import_module("executorch.extension.llm.custom_ops.custom_ops")
try:
    _llm: Any = import_module("executorch.extension.llm.runner")
except (ImportError, RuntimeError):  # Not every platform's wheel has it.
    _llm = None


class RuntimeFailure(Exception):
    """`code` is ExecuTorch's, where the binding lets it out."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def failures() -> Iterator[None]:
    """Turn the binding's exceptions, which hold the code only as text, into `RuntimeFailure`."""
    try:
        yield
    except (RuntimeError, IndexError) as error:
        code = re.search(r"0x:?([0-9a-f]+)\s*$", str(error))
        raise RuntimeFailure(str(error), int(code[1], 16) if code else None) from None


def backends() -> list[str]:
    return sorted(_binding._get_registered_backend_names())


def operators() -> list[str]:
    return sorted(set(_binding._get_operator_names()))


def set_threads(count: int | None) -> int:
    """Resize the process's thread pool, before anything is loaded, and return the size that it then has."""
    if count:
        _binding._unsafe_reset_threadpool(count)
        torch.set_num_threads(count)  # The wheel's kernels may call PyTorch's BLAS, which has its own pool.
    return int(_binding._threadpool_get_thread_count())


def tensor(data: bytes | bytearray, dtype: str, shape: Sequence[int]) -> Any:
    """A contiguous tensor, aligned as PyTorch aligns its own, that holds a copy of `data`."""
    kind = getattr(torch, dtype, None)
    if not isinstance(kind, torch.dtype):
        raise RuntimeFailure(f"'{dtype}' is not a dtype", INVALID_ARGUMENT)
    needed = torch.Size(shape).numel() * kind.itemsize
    if len(data) != needed or min(shape, default=0) < 0:
        raise RuntimeFailure(
            f"a {dtype} tensor of shape {list(shape)} takes {needed} bytes, not {len(data)}", INVALID_ARGUMENT
        )
    made = torch.empty(tuple(shape), dtype=kind)
    if needed:
        raw_bytes(made)[:] = data
    return made


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def dtype_name(value: Any) -> str:
    return str(value.dtype).removeprefix("torch.")


def raw_bytes(value: Any) -> memoryview:
    """A tensor's data in row-major order; not a copy, if it is in that order already."""
    if not value.numel():
        return memoryview(b"")
    flat = value.contiguous().as_strided((value.numel(),), (1,))
    return memoryview(flat.view(torch.uint8).numpy())


def prepare_mode(mode: str, paths: Sequence[str]) -> None:
    """Make the binding's one way of mapping a file act as `mode`."""
    for path in paths:
        if not (Path(path).is_file() and os.access(path, os.R_OK)):
            raise RuntimeFailure(f"{path} is missing or cannot be read", ACCESS_FAILED)
    if mode != "mlock":
        memory.forbid_locking()
    elif not memory.allow_locking(sum(Path(path).stat().st_size for path in paths)):
        raise RuntimeFailure(
            "the model is larger than the memory that this user may lock; raise `ulimit -l`, or use "
            "--load-mode mmap",
            NOT_SUPPORTED,
        )


def _one_data_file(data_files: Sequence[str]) -> str | None:
    if len(data_files) > 1:
        raise RuntimeFailure("ExecuTorch's Python binding takes at most one .ptd file", NOT_SUPPORTED)
    return data_files[0] if data_files else None


class Program:
    """An open .pte. Call `prepare_mode` first."""

    def __init__(self, path: str, data_files: Sequence[str], mode: str, *, etdump: bool = False) -> None:
        # The binding borrows these bytes, so they must live as long as any method does.
        self._content = Path(path).read_bytes() if mode == "file" else None
        load = _binding._load_program if self._content is None else _binding._load_program_from_buffer
        # ExecuTorch 1.4 has no such argument.
        data = {"data_path": _one_data_file(data_files)} if data_files else {}
        self.native = load(path if self._content is None else self._content, enable_etdump=etdump, **data)

    def method_names(self) -> list[str]:
        return [self.native.get_method_name(index) for index in range(self.native.num_methods())]

    def write_etdump(self, path: Path) -> bool:
        if self.native.has_etdump():
            self.native.write_etdump_result_to_file(str(path), None)
        return path.exists()


class Llm:
    """The text runner, which always maps its model. Call `prepare_mode` first."""

    RUNNER = "TextLLMRunner"

    def __init__(self, path: str, tokenizer: str, data_files: Sequence[str]) -> None:
        if _llm is None:
            raise RuntimeFailure("this platform's ExecuTorch wheel has no LLM runner", NOT_SUPPORTED)
        self._path, self._data_files = path, data_files
        self._began_ms = self._loaded_ms = _wall_clock_ms()
        self.native = getattr(_llm, self.RUNNER)(path, tokenizer, _one_data_file(data_files))

    def inputs(self, prompt: str) -> Any:
        """What its `generate` takes for this prompt."""
        return prompt

    def load(self, log: Log) -> Callable[[], None]:
        """Load the method. Returns a function, to call outside any timer, that raises if that failed.

        The binding has no `load`. But `generate` loads first, and only then refuses an empty prompt.
        `check_load_time` proves that it did.
        """
        start = log.size()
        with suppress(RuntimeError):
            self.native.generate("", config())
        self._loaded_ms = _wall_clock_ms()

        def confirm() -> None:
            # Both failures raise the same words. Loading the method alone tells them apart, and gives a code.
            if "Empty prompt" not in log.since(start):
                program = Program(self._path, self._data_files, "mmap")
                program.native.load_method("forward" if "forward" in program.method_names() else "prefill")

        return confirm

    def check_load_time(self, stats: dict[str, Any]) -> None:
        """Raise unless a generation's `stats` show that the runtime's own load ended before `load` returned.

        They cannot give the load time themselves: they are whole milliseconds, and leave out the constructor.
        """
        if not self._began_ms <= stats.get("model_load_end_ms", 0) <= self._loaded_ms:
            raise RuntimeFailure(
                f"by its own clock, ExecuTorch {VERSION} did not load the LLM while the load was timed, so "
                "the times are withheld. Unless the system's clock was just set, install the pinned release"
            )


class MultimodalLlm(Llm):
    """The multimodal runner, which reads its model as a file."""

    RUNNER = "MultimodalRunner"
    leading: Sequence[Any] = ()
    """The inputs that go before each prompt, as `multimodal_input` makes them."""

    def inputs(self, prompt: str) -> Any:
        return [*self.leading, multimodal_input("text", prompt)]

    def load(self, log: Log) -> Callable[[], None]:
        """This `generate` refuses an empty prompt before it loads, but raw audio only afterwards."""
        start = log.size()
        with suppress(RuntimeError):
            self.native.generate([_llm.make_raw_audio_input(tensor(bytes(1), "uint8", [1, 1, 1]))], config())
        self._loaded_ms = _wall_clock_ms()

        def confirm() -> None:
            if "Unsupported input type" not in log.since(start):
                program = Program(self._path, self._data_files, "mmap")
                for name in {*program.method_names()} & _MULTIMODAL_METHODS:
                    program.native.load_method(name)

        return confirm


_MULTIMODAL_METHODS = {"vision_encoder", "audio_encoder", "token_embedding", "text_decoder"}


def multimodal_input(kind: str, content: Any) -> Any:
    """A `text`, or the tensor of an `image` or of `audio`."""
    if _llm is None:
        raise RuntimeFailure("this platform's ExecuTorch wheel has no LLM runner", NOT_SUPPORTED)
    return getattr(_llm, f"make_{kind}_input")(content)


def _wall_clock_ms() -> int:
    """The clock of the runtime's stats."""
    return time.time_ns() // 1_000_000


def config(**settings: Any) -> Any:
    """The settings of a generation: greedy and without echo, unless they say otherwise."""
    made = _llm.GenerationConfig()
    for name, value in ({"echo": False, "temperature": 0.0} | settings).items():
        setattr(made, name, value)
    return made


@contextmanager
def partial_characters() -> Iterator[None]:
    """Let a token that is part of a character reach its callback; `piece_bytes` gives its bytes back.

    The binding decodes each piece strictly, which would end the generation.
    """
    codecs.register_error("strict", codecs.lookup_error("surrogateescape"))
    try:
        yield
    finally:
        codecs.register_error("strict", codecs.strict_errors)


def piece_bytes(piece: str) -> bytes:
    return piece.encode("utf-8", "surrogateescape")


class Log:
    """Takes over this process's output. The runtime logs its errors, and prints every token."""

    def __init__(self, path: Path | None = None) -> None:
        self._file = path.open("a+b", buffering=0) if path else tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        os.dup2(self._file.fileno(), 2)

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def clear(self) -> None:
        self._file.truncate(0)
        self._file.seek(0)

    def since(self, start: int) -> str:
        sys.stderr.flush()
        self._file.seek(start)
        return self._file.read().decode("utf-8", "replace")
