"""What an LLM remembers between calls, on either route.

The runner's `reset()` only sends position 0 again. So attention must read no further than has been written
since then, and any other state must be forgotten at position 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401 (it defines torch.ops.llama)
from torch import nn

LONGEST_MASKED_CALL, LONGEST_EAGER_CALL = 512, 128
"""Tokens. A mask, and in eager attention each head's scores, take memory for every pair of a call's token
and a cached one. That memory is set aside for the longest call, so the runner splits a longer prompt."""


class KeysAndValues(nn.Module):  # type: ignore[misc]
    """One layer's KV cache. Everything here has the shape [1, tokens, heads, size]."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, context: int, heads: int, key_size: int, value_size: int) -> None:
        super().__init__()
        for name, size in (("keys", key_size), ("values", value_size)):
            # NumPy's zeros, unlike torch's, take no memory until they are written to.
            self.register_buffer(name, torch.from_numpy(np.zeros((1, context, heads, size), np.float32)))

    def write(self, keys: torch.Tensor, values: torch.Tensor, position: torch.Tensor) -> None:
        start = position[0].item()
        torch.ops.llama.update_cache(keys, self.keys, start)
        torch.ops.llama.update_cache(values, self.values, start)


def size_from(value: torch.Tensor, least: int, most: int) -> Any:
    """A size that is known only when the program runs. Its memory is planned for `most`."""
    size = value.item()
    torch._check(size >= least)
    torch._check(size <= most)
    return size


def attend_to(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    rows: torch.Tensor,
    mask: torch.Tensor,
    scale: float | None,
) -> torch.Tensor:
    """Attention over these `rows` of a cache. Given a mask, the operator reads every key that it gets."""
    keys, values = keys.index_select(1, rows), values.index_select(1, rows)
    attended: torch.Tensor = torch.ops.llama.custom_sdpa(query, keys, values, 0, mask, 0, False, scale)
    return attended
