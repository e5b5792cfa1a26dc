"""The models that `overhead` times. On one element an add does no work, so all that is left is overhead."""

from __future__ import annotations

import torch

Made = tuple[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]]


class AddLoop(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, adds: int) -> None:
        super().__init__()
        self.repeats = adds - 1

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        z = torch.add(x, y)
        for _ in range(self.repeats):
            z = torch.add(z, x)
        return z


class Empty(torch.nn.Module):  # type: ignore[misc]
    """The loop's inputs and output, and no operator between them."""

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x


def add_loop(adds: int) -> Made:
    # The result counts the adds that ran, exactly.
    return AddLoop(adds) if adds else Empty(), (torch.ones(1), torch.zeros(1))
