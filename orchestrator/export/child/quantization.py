"""The quantization schemes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from orchestrator.base.errors import UsageError
from orchestrator.export.child import dynamic_int8, folding, graphs, state
from orchestrator.export.recipes import SCALED_AT_RUN_TIME, Recipe, no_use_for_calibration
from orchestrator.export.schemes import GROUP_SIZE

aten = torch.ops.aten
Calls = Iterable[list[Any]] | None
"""The flat inputs of each call of --calibration, if it is given."""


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
            f"{scheme} applies to linear layers whose input size is a multiple of {GROUP_SIZE}, and this "
            "model has none. Use --quant int8 or none.",
        )
    config = Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4 if grouped else torch.int8,
        weight_granularity=PerGroup(GROUP_SIZE) if grouped else PerAxis(0),
        intx_choose_qparams_algorithm="hqq_scale_only",
    )
    quantize_(module, config, filter_fn=fits)


def tensor_model(
    module: GraphModule, inputs: Any, recipe: Recipe, rewrites: list[str], calls: Calls = None
) -> GraphModule:
    """Quantize a traced module. What goes beyond its convolutions and nn.Linear layers joins `rewrites`."""
    tables = _embeddings(module) if recipe.backend == "xnnpack" else []
    if recipe.quantization == "8da4w":
        if _lift_linear_layers(module):
            rewrites.append("4-bit products")
        linear_layers(module, recipe.quantization)
    elif recipe.source.has_outliers and recipe.backend == "xnnpack" and dynamic_int8.suits(module):
        if calls:
            raise no_use_for_calibration(recipe.source, SCALED_AT_RUN_TIME)
        rewrites.append("activations scaled at run time")
        module = dynamic_int8.quantized(module, inputs)
    else:
        module = _static_int8(module, inputs, calls, recipe, may_find_nothing=bool(tables))
    if tables:
        rewrites.append("8-bit embeddings")
        _quantize_embeddings(module)
    module.recompile()
    return module


def scheme_of(program: ExportedProgram) -> str | None:
    """The label of a module that was quantized before it came to us."""
    nodes = [node for node in graphs.all_nodes(program.graph_module) if graphs.quantizes(node)]
    given = [graphs.arguments(node) for node in nodes]
    limits = [(values.get("quant_min"), values.get("quant_max")) for values in given]
    if not any(high - low < 16 for low, high in limits if low is not None and high is not None):
        return "int8" if nodes else None
    return "8da4w" if any("choose_qparams" in graphs.operator_name(node) for node in nodes) else "int4"


def float_share(program: ExportedProgram) -> float:
    """Of the weights in matrices and kernels. Biases, norms and scales are always float, and few."""
    signature, floats, others = program.graph_signature, 0, 0
    for node in program.graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        if node.name in signature.user_inputs or not node.users or getattr(value, "ndim", 0) < 2:
            continue
        if hasattr(value, "__tensor_flatten__") or value.dtype in (torch.int8, torch.uint8):
            others += value.numel()
        elif value.is_floating_point() and not all(map(graphs.quantizes, node.users)):
            is_weight = node.name in signature.inputs_to_parameters or any(map(_is_layer, node.users))
            floats += value.numel() if is_weight else 0
    return floats / (floats + others or 1)


def _is_layer(node: torch.fx.Node) -> bool:
    return graphs.operator_name(node) in folding.LAYERS


def _static_int8(
    module: GraphModule, inputs: Any, calls: Calls, recipe: Recipe, may_find_nothing: bool
) -> GraphModule:
    """8-bit weights by channel, and 8-bit activations calibrated on `calls`, or else on the example."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    backend = recipe.backend
    example, structure = pytree.tree_flatten(pytree.tree_map_only(torch.Tensor, torch.clone, inputs))
    module = prepare_pt2e(module, _quantizer(backend, module, inputs))
    observers = [part for name, part in module.named_children() if name.startswith("activation_post_process")]
    if not (observers or may_find_nothing):
        raise UsageError(
            "export-unsupported", f"{backend} has no int8 form of this model's operators. Use --quant none."
        )
    if calls and not observers:
        raise no_use_for_calibration(recipe.source, "its int8 applies only to its embeddings")
    with torch.no_grad(), state.restored(module, but=observers):
        for call in calls or [example]:
            args, kwargs = pytree.tree_unflatten(call, structure)
            module(*args, **kwargs)
    return convert_pt2e(module)


def _lift_linear_layers(module: GraphModule) -> bool:
    """Make each linear operator an nn.Linear, which torchao can pack. Returns whether any was not one."""
    constants, layers, others = folding.Constants(module), dict[Any, str](), False
    for node in module.graph.find_nodes(op="call_function", target=aten.linear.default):
        x, *operands = (graphs.arguments(node)[name] for name in ("input", "weight", "bias"))
        weight = graphs.stored(operands[0])
        if weight is None or weight.dim() != 2 or any(part and part not in constants for part in operands):
            continue
        if (key := tuple(operands)) not in layers:
            layer = torch.nn.Linear(*reversed(weight.shape), bias=False, device="meta")
            layer.weight = torch.nn.Parameter(weight, requires_grad=False)
            if operands[1]:
                layer.bias = torch.nn.Parameter(constants.value(operands[1]), requires_grad=False)
            module.add_module(layers.setdefault(key, f"packed_{node.name}"), layer)
        owners = [kind for _, kind in node.meta.get("nn_module_stack", {}).values()]
        others |= not (owners and str(owners[-1]).endswith("Linear"))
        with module.graph.inserting_before(node):
            node.replace_all_uses_with(packed := module.graph.call_module(layers[key], (x,)))
        packed.meta["nn_module_stack"] = node.meta.get("nn_module_stack", {})  # For its name in a profile.
        module.graph.erase_node(node)
    return others


def _embeddings(module: GraphModule) -> list[torch.fx.Node]:
    constants = folding.Constants(module)
    return [
        node
        for node in module.graph.find_nodes(op="call_function", target=aten.embedding.default)
        if node.args[0] in constants
        and node.meta["val"].dtype == torch.float32
        and node.args[1].meta["val"].dtype == torch.int64
    ]


def _quantize_embeddings(module: GraphModule) -> None:
    """8 bits by row. A table gets the very bytes of a linear layer that is tied to it, to be stored once."""
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401 (It defines the operator.)
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import get_symmetric_quantization_config

    operators, spec = torch.ops.quantized_decomposed, get_symmetric_quantization_config(True).weight
    limits, packed = (spec.quant_min, spec.quant_max), {}
    for node in _embeddings(module):
        table, indices = node.args[:2]
        if table not in packed:
            weight = graphs.stored(table).detach()  # type: ignore[union-attr]
            observer = spec.observer_or_fake_quant_ctr(
                dtype=spec.dtype, qscheme=spec.qscheme, quant_min=spec.quant_min, quant_max=spec.quant_max
            )
            observer(weight)
            scales, zeros = observer.calculate_qparams()
            rows = operators.quantize_per_channel(weight, scales, zeros, 0, *limits, spec.dtype)
            packed[table] = graphs.store(rows, node), graphs.store(scales, node)
        graphs.replace(node, operators.embedding_byte.default, *packed[table], None, *limits, indices)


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
