"""Patches that keep PyTorch and ExecuTorch from doing the same work twice. None changes the .pte.

They use private names of both libraries, so they are imported only if `pins.installed()`. After raising
the pins, run tests/export/test_patches.py and `python -m benchmarks.export_llm`, which compare the files.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Interpreter
from torch.fx.traceback import NodeSource
from torch.nn import Parameter

from orchestrator.export.child.patches import partitions, passes, shapes, spilling, tracing


def import_executorch() -> None:
    """Its import parses a large YAML file in pure Python, which takes longer than importing torch."""
    import yaml  # type: ignore[import-untyped,unused-ignore]

    with ExitStack() as stack:
        if yaml.__with_libyaml__:
            stack.enter_context(
                patch("ruamel.yaml.YAML.load", lambda _, text: yaml.load(text, yaml.CSafeLoader))
            )
        import executorch.exir  # noqa: F401


@contextmanager
def applied(llm: bool) -> Iterator[None]:
    from executorch.backends.xnnpack._passes import ConvertToSDPAPass, ConvertToUpsampleBilinear2d
    from executorch.exir import lowered_backend_module, pass_manager
    from executorch.exir import passes as upstream
    from executorch.exir._serialize._named_data_store import NamedDataStore
    from executorch.exir.backend.canonical_partitioners.group_partitioner import GroupBasedPartitioner
    from executorch.exir.pass_base import ExportPass
    from executorch.exir.pass_manager import ExportedProgramPassManager

    # Each entry is an owner, the name of its attribute, and what makes the replacement from the original.
    patches: list[tuple[Any, str, Any]] = [
        # Each pass deep-copies every node's whole history, which is never changed once written.
        (NodeSource, "__deepcopy__", lambda _: lambda self, _memo: self),
        (GraphModule, "recompile", passes.compiling_on_use),
        (ExportedProgramPassManager, "check", passes.checking_once),
        (ExportPass, "call", lambda _: passes.skipping_idle_replays(ExportPass)),
        # These two export sample models to get their patterns, whether or not the graph could match.
        (ConvertToSDPAPass, "call", lambda call: passes.only_with(call, "softmax", "attention")),
        (ConvertToUpsampleBilinear2d, "call", lambda call: passes.only_with(call, "index", "upsample")),
        (upstream.NormalizeTransposePass, "call", partial(passes.only_for, concerns=passes.is_transpose)),
        (upstream.SymToTensorPass, "call", partial(passes.only_for, concerns=passes.takes_size_as_tensor)),
        (
            upstream.ReplaceBrokenOpsWithFunctionalOpsPass,
            "call",
            partial(passes.only_for, concerns=passes.is_view),
        ),
        (GroupBasedPartitioner, "_can_merge_partitions", partitions.refusing_cycles_quickly),
        (pass_manager, "_get_updated_range_constraints", partitions.remembering_ranges),
        (lowered_backend_module, "legalize_graph", lambda _: partitions.sort_in_place),
        (ExportedProgram, "run_decompositions", lambda run: tracing.skipping_idle_traces(run, llm)),
    ]
    if llm:  # These are kept to graphs that we know.
        patches += [
            (FakeTensorMode, "dispatch", shapes.remembering_dispatch),
            (Interpreter, "call_function", shapes.remembering_replay),
            (ExportPass, "call_delegate", shapes.remembering_delegates),
            (FunctionalTensor, "__new__", tracing.wrapping_untraced),
            (NamedDataStore, "add_named_data", spilling.to_files),
            (Parameter, "__deepcopy__", lambda _: spilling.sharing_data),
        ]
    with ExitStack() as stack:
        for owner, name, replace in patches:
            stack.enter_context(patch.object(owner, name, replace(getattr(owner, name, None)), create=True))
        yield
