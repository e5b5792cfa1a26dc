from typing import Annotated

import torch
from pydantic import PositiveInt
from torch.nn import functional


class Attention(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal

    def forward(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)


def sdpa(
    batch_size: Annotated[PositiveInt, "Sequences."] = 1,
    heads: Annotated[PositiveInt, "Attention heads."] = 8,
    length: Annotated[PositiveInt, "Tokens in each sequence."] = 128,
    head_dim: Annotated[PositiveInt, "Channels of each head."] = 64,
    causal: Annotated[bool, "Hide later tokens."] = False,
) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    """Scaled dot-product attention."""
    return Attention(causal), tuple(torch.randn(batch_size, heads, length, head_dim) for _ in range(3))
