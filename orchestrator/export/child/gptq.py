"""Rounds a layer's weights to 4 bits so that its outputs, rather than its weights, change least.

The method is GPTQ (Frantar and others, 2022): the inputs are taken in turn, and each one's rounding errors
are made up for in the weights of those still to come. torchao's own needs CUDA.
"""

from __future__ import annotations

import torch

from orchestrator.export.schemes import GROUP_SIZE

LOWEST, HIGHEST = -8, 7
DAMPING = 0.05
"""The share of the inputs' mean power that counts as noise. It keeps a short text from being overfitted."""
LOUDEST_TOKEN = 3
"""In medians. A passage's first token can be a thousand times the others, and would drown them."""
STRETCHES = (1.1, 1.05, 1, 0.96, 0.92, 0.88, 0.84, 0.8, 0.72)
"""The scales that are tried for a group, as multiples of the one that just holds it."""
SMALLEST_SCALE = 1e-8
"""XNNPACK refuses a scale that is not positive, which a group of zeros would have."""
BATCH = 64
"""The errors of this many inputs are passed on to the rest in one matrix product."""


class Rounder:
    """For any layer that gets these inputs, whose shape is [tokens, channels]."""

    def __init__(self, inputs: torch.Tensor) -> None:
        lengths = inputs.norm(dim=1, keepdim=True)
        inputs = inputs * (LOUDEST_TOKEN * lengths.median() / lengths).nan_to_num(1).clamp(max=1)
        power = inputs.square().sum(0)
        noise = DAMPING * float(power.mean()) or 1
        self._power, self._order = power + noise, power.argsort(stable=True)
        inputs = inputs[:, self._order]
        products = inputs.T @ inputs
        products.diagonal().add_(noise)
        # With products = L @ L.T, the outputs' error is |errors @ L|. Column k of that holds the errors of
        # input k and of the later ones alone, so it can be made small by rounding from the last to the first.
        lower = torch.linalg.cholesky(products)
        self._shares = lower.div_(lower.diagonal().clone()).T

    def round(self, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The integers, and a scale for each group of them. A row's result does not depend on the others."""
        scales = torch.cat([self._scales(rows) for rows in weight.split(128)])
        # The strongest inputs come last, and so are rounded first, while most others can make up for them.
        errors, steps = weight.T[self._order].contiguous(), scales.T.contiguous()
        groups = (self._order // GROUP_SIZE).tolist()
        integers = torch.empty(errors.shape, dtype=torch.int8)
        for end in range(len(errors), 0, -BATCH):
            start = max(0, end - BATCH)
            # The rows from `end` on hold errors by now, and the others still hold weights.
            wanted = torch.addmm(errors[start:end], self._shares[start:end, end:], errors[end:])
            for k in reversed(range(start, end)):
                step, row = steps[groups[k]], wanted[k - start]
                row.addmv_(errors[k + 1 : end].T, self._shares[k, k + 1 : end])
                errors[k].addcmul_(row.div_(step).round_().clamp_(LOWEST, HIGHEST), step, value=-1)
            integers[self._order[start:end]] = wanted.to(torch.int8)
        return integers.T.contiguous(), scales

    def _scales(self, weight: torch.Tensor) -> torch.Tensor:
        """Those under which plain rounding errs least, with each input weighted by its power."""
        groups, power = weight.unflatten(1, (-1, GROUP_SIZE)), self._power.view(-1, GROUP_SIZE)
        holding = torch.maximum(groups.amax(2) / HIGHEST, groups.amin(2) / LOWEST).clamp(min=SMALLEST_SCALE)
        # XNNPACK stores a scale as bfloat16, so the errors are those of such a scale.
        tried = torch.stack([holding * stretch for stretch in STRETCHES]).bfloat16().float()
        rounded = ((groups / step).round_().clamp_(LOWEST, HIGHEST).mul_(step) for step in tried[..., None])
        errors = [each.sub_(groups).square_().mul_(power).sum(2) for each in rounded]
        return tried.gather(0, torch.stack(errors, -1).argmin(-1)[None])[0]
