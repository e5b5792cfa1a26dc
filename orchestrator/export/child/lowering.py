"""From a traced program to a .pte."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.exir.passes.sym_shape_eval_pass import ConstraintBasedSymShapeEvalPass
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.export.child.module_names import Namer
from orchestrator.export.child.traced import CARRIED_STATE
from orchestrator.export.operator_names import MethodNames
from orchestrator.export.recipes import Recipe, Stage


def lower(
    program: ExportedProgram,
    constants: dict[str, Any],
    recipe: Recipe,
    path: Path,
    stage: Stage,
    namer: Namer,
) -> MethodNames:
    llm = recipe.source.llm
    stage(f"lowering to {recipe.backend}")
    edge = to_edge_transform_and_lower(
        {recipe.method: program},
        partitioner=_partitioners(recipe),
        constant_methods=constants,
        # The check of the graph refuses sound models: it knows no complex numbers and no quantization.
        compile_config=EdgeCompileConfig(_check_ir_validity=False, _skip_dim_order=llm),
    )
    stage("planning memory")
    _flatten_unnamed_containers(edge.exported_program(recipe.method))
    if llm:
        config = ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass([CARRIED_STATE])],
            do_quant_fusion_and_const_prop=True,
            memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False),
            sym_shape_eval_pass=ConstraintBasedSymShapeEvalPass(),
        )
    else:
        # Left alone, a buffer that the model changes starts as whatever was in memory.
        signature = edge.exported_program(recipe.method).graph_signature
        changed = set(signature.buffers_to_mutate.values())
        buffers = [name for name, target in signature.inputs_to_buffers.items() if target in changed]
        config = ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass(buffers)] if buffers else [],
            memory_planning_pass=MemoryPlanningPass(alloc_graph_input=not recipe.source.takes_caches()),
        )
    namer.read_edge(edge.exported_program(recipe.method))
    finished = edge.to_executorch(config)
    stage("writing the file")
    with path.open("wb") as file:
        finished.write_to_file(file)
    return namer.method(finished.debug_handle_map[recipe.method])


def _flatten_unnamed_containers(program: ExportedProgram) -> None:
    """The file describes how inputs and outputs nest, and has no name for a class such as a named tuple."""

    def describable(spec: pytree.TreeSpec, flat: Any) -> pytree.TreeSpec:
        try:
            pytree.treespec_dumps(spec)
        except (NotImplementedError, TypeError):
            return pytree.tree_structure(flat)
        return spec

    call = program.module_call_graph[0].signature
    call.in_spec = describable(call.in_spec, ((0,) * call.in_spec.num_leaves, {}))
    call.out_spec = describable(call.out_spec, (0,) * call.out_spec.num_leaves)


def _partitioners(recipe: Recipe) -> list[Any]:
    if recipe.backend == "xnnpack":
        from executorch.backends.xnnpack.partition import xnnpack_partitioner as xnnpack

        # As in export_llm, the quantized linear layers go first, and then whatever else XNNPACK can take.
        first = recipe.source.llm and recipe.quantization != "none"
        return [
            *([xnnpack.XnnpackDynamicallyQuantizedPartitioner()] if first else []),
            xnnpack.XnnpackPartitioner(),
        ]
    if recipe.backend == "vulkan":
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return [VulkanPartitioner({"require_dynamic_shapes": True} if recipe.source.llm else None)]
    if recipe.backend == "coreml":
        import coremltools
        from executorch.backends.apple.coreml.compiler import CoreMLBackend
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        specs = CoreMLBackend.generate_compile_specs(
            compute_unit=coremltools.ComputeUnit[str(recipe.compute_units).upper()],
            # ExecuTorch itself needs iOS 17, which is also the first with 8-bit activations.
            minimum_deployment_target=coremltools.target.iOS17,
        )
        # Core ML can hold a model's state only from iOS 18.
        return [CoreMLPartitioner(compile_specs=specs, take_over_mutable_buffer=False)]
    return []
