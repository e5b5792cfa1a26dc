"""The quantization schemes."""

from __future__ import annotations

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.base.errors import UsageError

GROUP_SIZE = 32


def linear_layers(module: torch.nn.Module, scheme: str) -> None:
    """In place: 8-bit activations scaled at run time; 4-bit weights in groups, or 8-bit ones by channel."""
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, quantize_
    from torchao.quantization.granularity import PerAxis, PerGroup

    grouped = scheme == "8da4w"

    def fits(layer: torch.nn.Module, _name: str = "") -> bool:
        return isinstance(layer, torch.nn.Linear) and not (grouped and layer.in_features % GROUP_SIZE)

    if not any(map(fits, module.modules())):
        raise UsageError(
            "export-unsupported",
            f"{scheme} applies to nn.Linear layers whose input size is a multiple of {GROUP_SIZE}, and this "
            "model has none. Use --quant int8 or none.",
        )
    config = Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4 if grouped else torch.int8,
        weight_granularity=PerGroup(GROUP_SIZE) if grouped else PerAxis(0),
        intx_choose_qparams_algorithm="hqq_scale_only",
    )
    quantize_(module, config, filter_fn=fits)


def static_int8(program: ExportedProgram, backend: str, dynamic_shapes: Any) -> ExportedProgram:
    """8-bit weights by channel, and 8-bit activations calibrated on the example inputs."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    args, kwargs = program.example_inputs
    module = program.module(check_guards=False)
    module = prepare_pt2e(module, _quantizer(backend, module, (args, kwargs)))
    if not any(name.startswith("activation_post_process") for name, _ in module.named_children()):
        raise UsageError(
            "export-unsupported", f"{backend} has no int8 form of this model's operators. Use --quant none."
        )
    saved = [
        (buffer, buffer.clone()) for name, buffer in module.named_buffers() if name in program.state_dict
    ]
    with torch.no_grad():
        copies = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
        module(*copies[0], **copies[1])
        for buffer, before in saved:
            buffer.copy_(before)
    shapes = dynamic_shapes or _dynamic_shapes(program)
    return torch.export.export(convert_pt2e(module), args, kwargs, dynamic_shapes=shapes)


def _dynamic_shapes(program: ExportedProgram) -> Any:
    """Recover a saved program's ranges, or tracing it again would fix its shapes."""
    if not program.range_constraints:
        return None
    names = program.graph_signature.user_inputs
    traced = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    shapes = torch.export.ShapesCollection()
    for name, example in zip(names, pytree.tree_leaves(program.example_inputs), strict=True):
        if isinstance(example, torch.Tensor):
            symbolic = {
                i: size.node for i, size in enumerate(traced[name].shape) if not isinstance(size, int)
            }
            ranges = {i: size.shape_env.bound_sympy(size.expr) for i, size in symbolic.items()}
            shapes[example] = {
                i: torch.export.Dim.AUTO(
                    min=int(bounds.lower), max=int(bounds.upper) if bounds.upper.is_Integer else None
                )
                for i, bounds in ranges.items()
            }
    return shapes


def _quantizer(backend: str, module: torch.fx.GraphModule, inputs: Any) -> Any:
    if backend == "coreml":
        from coremltools.optimize.torch.quantization import LinearQuantizerConfig
        from executorch.backends.apple.coreml.quantizer import CoreMLQuantizer

        settings = {
            "quantization_scheme": "symmetric",
            "activation_dtype": torch.quint8,
            "weight_dtype": torch.qint8,
            "weight_per_channel": True,
        }
        return CoreMLQuantizer(LinearQuantizerConfig.from_dict({"global_config": settings}))
    from orchestrator.export.child.xnnpack_int8 import Quantizer

    return Quantizer(module, inputs)
