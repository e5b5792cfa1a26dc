from typing import Annotated

import torch
from pydantic import PositiveInt


def linear(
    batch_size: Annotated[PositiveInt, "Rows of the input."] = 32,
    in_features: Annotated[PositiveInt, "Columns of the input."] = 1024,
    out_features: Annotated[PositiveInt, "Columns of the output."] = 1024,
    bias: Annotated[bool, "Add a bias."] = True,
) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    """A fully connected layer."""
    layer = torch.nn.Linear(in_features, out_features, bias)
    return torch.nn.Sequential(layer), (torch.randn(batch_size, in_features),)
