"""XNNPACK's int8 quantizer, kept away from the values that 8 bits cannot hold: indices and masks."""

from __future__ import annotations

from typing import Any

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from orchestrator.export.child import graphs

MASK = 1e4
"""A value this far below zero is a mask that is added before a softmax, as BERT's -10,000 is."""


class Quantizer(xnnpack.XNNPACKQuantizer):  # type: ignore[misc]
    def __init__(self, module: GraphModule, inputs: Any) -> None:
        super().__init__()
        survey = _Survey(module)
        with torch.no_grad():
            copies = pytree.tree_map_only(torch.Tensor, torch.clone, pytree.tree_leaves(inputs))
            survey.run(*copies, enable_io_processing=False)
        self._unfit = survey.unfit
        self.set_global(xnnpack.get_symmetric_quantization_config(is_per_channel=True))

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        """Upstream turns each scalar into a float tensor, which makes floats of indices such as `ids + 1`."""
        arguments = {node: node.args for node in self._unfit}
        model = super().transform_for_annotation(model)
        for node, before in arguments.items():
            node.args = before
        model.recompile()
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        # Not every pattern heeds a filter, but all leave alone a node that is annotated already.
        for node in self._unfit:
            node.meta[Q_ANNOTATION_KEY] = QuantizationAnnotation(_annotated=True)
        if not any("batch_norm" in graphs.operator_name(node) for node in model.graph.nodes):
            # The patterns with a batch norm are made by tracing sample models, which takes seconds.
            patterns = xnnpack.XNNPACKQuantizer.SUPPORTED_PATTERNS
            self.SUPPORTED_PATTERNS = [pattern for pattern in patterns if "_bn" not in pattern.name]
        return super().annotate(model)


class _Survey(Interpreter):  # type: ignore[misc]
    """Runs the graph to find the operators that must stay as they are. The module's state is left alone."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.unfit: set[Node] = set()
        self._masks: set[Node] = set()

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        value = super().get_attr(target, args, kwargs)
        return value.clone() if type(value) is torch.Tensor else value

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if isinstance(value, torch.Tensor):
            floats = value.is_floating_point()
            if floats and (not value.isfinite().all() or _is_mask(node, value)):
                self._masks.add(node)
            if node.op == "call_function" and (not floats or self._masks & {node, *node.all_input_nodes}):
                self.unfit.add(node)
        return value


def _is_mask(node: Node, value: torch.Tensor) -> bool:
    """The example may mask nothing, so the numbers that the operator is given count too."""
    numbers = [arg for arg in (*node.args, *node.kwargs.values()) if isinstance(arg, float | int)]
    return min(numbers, default=0) <= -MASK or bool(((value <= -MASK) | (value == 0)).all() and value.any())
