"""The FILE.py:FUNCTION that the exporter is given for an operator. It sizes it, builds it and checks it."""

import json
import runpy
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.commands.microbench import footprint
from orchestrator.commands.microbench.footprint import Footprint

TOLERANCE = 1e-3


def operator(path: str, function: str, arguments: dict[str, Any], free_bytes: int | None, report: str) -> Any:
    """The operator's module and inputs. Its `Footprint` is written to `report`."""
    make = load(path, function, arguments)
    size = rehearse(make)
    footprint.refuse_export(size, free_bytes)
    module, inputs = make()
    with torch.no_grad():
        outputs = module(*_copies(inputs))
        if hasattr(module, "reference"):
            require_equal(outputs, module.reference(*_copies(inputs)), "its reference")
    _count(size, module, inputs, outputs)
    Path(report).write_text(json.dumps(vars(size)), encoding="utf-8")
    return module, inputs


def load(path: str, function: str, arguments: dict[str, Any]) -> Callable[[], tuple[Any, tuple[Any, ...]]]:
    """A function that makes the operator's module and inputs, the same ones in every process."""
    sys.dont_write_bytecode = True
    if Path(path).parent != Path(__file__).parent / "operators":
        sys.path.insert(0, str(Path(path).parent))
    defined = runpy.run_path(path)[function]

    def make() -> tuple[Any, tuple[Any, ...]]:
        torch.manual_seed(0)
        match defined(**arguments):
            case (torch.nn.Module() as module, tuple() | list() as inputs):
                return module.eval(), tuple(inputs)
        raise UsageError(
            "bad-function",
            f"{path}:{function} must return a module and a tuple of inputs: return module, (x,)",
        )

    return make


def rehearse(make: Callable[[], tuple[Any, tuple[Any, ...]]]) -> Footprint:
    """Build and call it on the meta device, where tensors have sizes but no memory."""
    size, meter = Footprint(), _Meter()
    try:
        with torch.device("meta"), torch.no_grad(), meter:
            module, inputs = make()
            size.build_peak, meter.peak = meter.peak, meter.live
            _count(size, module, inputs, module(*inputs))
            size.call_peak = meter.peak
    except PocketbenchError:
        raise
    except Exception as error:  # noqa: BLE001
        # Code that reads its tensors' values stops here, and what it took so far is a lower bound. Any
        # other fault comes back in the real build.
        size.build_peak = 2**63 if "overflow" in str(error).lower() else max(size.build_peak, meter.peak)
    return size


def require_equal(ours: Any, theirs: Any, whose: str) -> None:
    """Element by element in memory order, whatever the shapes. Integers must match exactly."""
    mine, others = _tensors(ours), _tensors(theirs)
    if len(mine) != len(others) or not all(map(_same, mine, others)):
        raise PocketbenchError(
            "output-mismatch",
            f"In PyTorch, the operator's result differs from that of {whose}, so it was not timed. Correct "
            "whichever is wrong.",
        )


def _same(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    if (ours.numel(), ours.dtype) != (theirs.numel(), theirs.dtype):
        return False
    if not (ours.is_floating_point() and ours.numel()):
        return bool(torch.equal(ours.flatten(), theirs.flatten()))
    scale = float(theirs.nan_to_num(0, 0, 0).abs().max())
    allowed = scale * max(TOLERANCE, 4 * torch.finfo(ours.dtype).eps)
    return bool(torch.allclose(ours.flatten(), theirs.flatten(), 0, allowed, equal_nan=True))


def _count(size: Footprint, module: Any, inputs: Any, outputs: Any) -> None:
    size.inputs, size.outputs = (sum(t.nbytes for t in _tensors(each)) for each in (inputs, outputs))
    size.weights = sum(t.nbytes for t in (*module.parameters(), *module.buffers()))
    size.output_elements = sum(t.numel() for t in _tensors(outputs))
    size.bytes_moved = int(getattr(module, "bytes_moved", size.inputs + size.weights + size.outputs))


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _copies(inputs: tuple[Any, ...]) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, inputs)


class _Meter(TorchDispatchMode):  # type: ignore[misc]
    """Follows the bytes of all live tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0
        self._sizes: dict[int, int] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        for storage in (tensor.untyped_storage() for tensor in _tensors(result)):
            if id(storage) not in self._sizes:
                self._sizes[id(storage)] = storage.nbytes()
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage))
        self.peak = max(self.peak, self.live)
        return result

    def _free(self, key: int) -> None:
        self.live -= self._sizes.pop(key)
