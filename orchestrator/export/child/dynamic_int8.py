"""int8 for a trained transformer, a few of whose activations are many times larger than the rest.

With one fixed scale for each tensor those swamp the others: MiniLM's embedding then has a cosine of 0.82 with
the float model's. So only linear layers are quantized, and their inputs are scaled at run time.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.fx import GraphModule

from orchestrator.export.child import graphs


def suits(module: GraphModule) -> bool:
    """Whether linear layers do more of the work than convolutions, which this scheme leaves in float."""
    linear = convolutions = 0
    for node in module.graph.nodes:
        name = graphs.operator_name(node)
        if name == "aten::linear" or name.startswith("aten::conv"):
            weight = graphs.stored(node.args[1])
            if weight is not None and "val" in node.meta:
                products = node.meta["val"].numel() * math.prod(weight.shape[1:])
                linear += products if name == "aten::linear" else 0
                convolutions += 0 if name == "aten::linear" else products
    return linear > convolutions


def quantized(module: GraphModule, inputs: Any) -> GraphModule:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    class Quantizer(xnnpack.XNNPACKQuantizer):  # type: ignore[misc]
        def transform_for_annotation(self, model: GraphModule) -> GraphModule:
            """Upstream turns each scalar into a float tensor, which makes floats of indices."""
            return model

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    module = prepare_pt2e(module, Quantizer().set_operator_type(torch.ops.aten.linear.default, config))
    args, kwargs = inputs
    with torch.no_grad():
        module(*args, **kwargs)  # The weights' ranges are noted during a call.
    return convert_pt2e(module)
