"""Traces a tensor model whose int8 is to be calibrated on real inputs."""

from __future__ import annotations

from functools import partial

import torch
from torch.utils import _pytree as pytree

from orchestrator.export import calibration
from orchestrator.export.child import samples
from orchestrator.export.child.tensor_models import LoadedModule
from orchestrator.export.child.traced import TracedModel
from orchestrator.export.recipes import Recipe, Stage


def trace(loaded: LoadedModule, recipe: Recipe, stage: Stage) -> TracedModel:
    """The first sample takes the place of the example inputs, on which the export is checked and timed.

    The model's own may be noise from outside the calibrated range, and would fail a sound export.
    """
    assert recipe.calibration
    stage("reading the calibration inputs")
    path = recipe.calibration.path
    calls = partial(samples.calls, samples.read(path, recipe.source, loaded), loaded)
    for call in calls():
        for index, (given, example) in enumerate(zip(call, loaded.inputs, strict=True)):
            if not isinstance(example, torch.Tensor):
                continue
            if given.shape != example.shape:
                fact = f"input {index} has the shape {list(given.shape)}, not {list(example.shape)}"
                raise calibration.refusal(path, fact, "Give samples of the example's shape")
            # A mask may hold infinities, and the quantizer leaves it alone if the example shows them.
            if example.isfinite().all() and not given.isfinite().all():
                raise calibration.refusal(path, f"input {index} holds an infinity", "Remove that sample")
    structure = pytree.tree_structure((loaded.args, loaded.kwargs))
    loaded.args, loaded.kwargs = pytree.tree_unflatten(next(calls()), structure)
    traced = loaded.trace(recipe, stage)
    traced.calibration = calls
    return traced
