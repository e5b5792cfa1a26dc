"""FBGEMM's operator in exportable torch: ragged lists, from [batch][table][ad] to [table][batch][ad].

The output is a sequence of runs, each copied from one place in the input: a list with broadcast, and
all the lists of one batch and table without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

BACKEND = "portable"
RIVAL = "fbgemm_gpu"


@dataclass(eq=False)
class Reorder(torch.nn.Module):  # type: ignore[misc]
    tables: int
    ads: int
    """In all batches together."""
    size: int
    """Elements of the output. An exported program must know it."""
    broadcast: bool
    run_length: int | None = None
    """Set if all runs are this long. Each is then one `memcpy`, and one row of the output."""

    def __post_init__(self) -> None:
        super().__init__()

    def forward(self, offsets: Tensor, indices: Tensor, reordered_offsets: Tensor, batches: Tensor) -> Tensor:
        if not self.size:
            return indices[:0]
        if self.broadcast:
            starts, targets = offsets[:-1].view(-1, self.tables).t(), reordered_offsets[:-1]
        else:
            table, first = torch.arange(self.tables, dtype=torch.int32)[:, None], batches[:-1]
            starts = offsets.index_select(0, (self.tables * first + table * (batches[1:] - first)).flatten())
            targets = reordered_offsets.index_select(0, (self.ads * table + first).flatten())
        if self.run_length:
            starts = starts // self.run_length
        if self.broadcast:
            batch_of_ad = _running(0, self.ads, batches[1:], torch.ones_like(batches[1:]))
            starts = starts.index_select(1, batch_of_ad).flatten()
        if self.run_length:
            # Left in rows, since the runtime would copy the whole output again to flatten it.
            return indices.view(-1, self.run_length).index_select(0, starts)
        # An element comes from just after the one before it, except where a run begins.
        shifts = starts - targets
        jumps = shifts - torch.cat([shifts.new_ones(1), shifts[:-1]])
        return indices.index_select(0, _running(1, self.size, targets, jumps))

    def reference(self, offsets: Tensor, indices: Tensor, _: Tensor, batches: Tensor) -> Tensor:
        """The definition, one list at a time. It needs no output offsets, so it checks those too."""
        bounds, firsts, values = offsets.tolist(), batches.tolist(), indices.numpy()
        lists = [values[:0]]
        for table in range(self.tables):
            for batch, first in enumerate(firsts[:-1]):
                count = firsts[batch + 1] - first
                for ad in range(count):
                    own = self.tables * first + table * count + ad
                    number = self.tables * batch + table if self.broadcast else own
                    lists.append(values[bounds[number] : bounds[number + 1]])
        return torch.from_numpy(np.concatenate(lists))

    def rival(self, *inputs: Tensor) -> Callable[[], Tensor]:
        import fbgemm_gpu  # noqa: F401  Registers its operators.

        kernel = torch.ops.fbgemm.reorder_batched_ad_indices.default
        arguments = (*inputs, self.ads, self.broadcast, self.size)
        return lambda: kernel(*arguments)


def _running(step: int, length: int, places: Tensor, jumps: Tensor) -> Tensor:
    """The running sum of `length` steps, with each jump added at its place. A place may be `length`."""
    inside = torch.where(places < length, jumps, 0)
    steps = torch.full((length,), step, dtype=jumps.dtype)
    return steps.scatter_add(0, places.clamp(max=length - 1).long(), inside).cumsum(0, dtype=jumps.dtype)


def _offsets(lengths: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.flatten().cumsum(0)]).to(dtype)


def _lengths(rows: int, columns: int, mean: int, spread: int) -> Tensor:
    """Within `spread` of the mean, in pairs that cancel, so that each row's sum is known beforehand."""
    moves = torch.randint(-spread, spread + 1, (rows, columns // 2))
    return mean + torch.cat([moves, moves.new_zeros(rows, columns % 2), -moves], 1)


def reorder_batched_ad_indices(
    batch_size: Annotated[PositiveInt, "Batches (FBGEMM's default, 8192, makes 6.55 GB)."] = 16,
    table_size: Annotated[PositiveInt, "Tables."] = 20,
    length: Annotated[PositiveInt, "Indices in each list."] = 50,
    num_ads: Annotated[PositiveInt, "Ads in each batch."] = 100,
    dtype: Annotated[Literal["float", "long"], "The type of the indices."] = "long",
    itype: Annotated[Literal["int", "long"], "The type of the offsets."] = "int",
    broadcast_indices: Annotated[bool, "A batch's ads share one list for each table."] = True,
    ragged: Annotated[bool, "Vary the lengths and the ads at random, around the same means."] = False,
) -> tuple[torch.nn.Module, tuple[Tensor, ...]]:
    """FBGEMM's regrouping of ragged lists, from batch order to table order."""
    ads, kind = batch_size * num_ads, getattr(torch, itype)
    counts = _lengths(1, batch_size, num_ads, (num_ads - 1) * ragged)[0]
    batches = _offsets(counts, torch.int32)
    rows = batch_size if broadcast_indices else ads
    lengths = _lengths(rows, table_size, length, length * ragged).flatten()
    # The lengths are reordered as lists of one element are.
    by_one = Reorder(table_size, ads, ads * table_size, broadcast_indices)
    reordered = by_one(torch.arange(len(lengths) + 1), lengths, torch.arange(by_one.size + 1), batches)
    indices = torch.randint(100, (rows * table_size * length,), dtype=getattr(torch, dtype))

    run_length = None if ragged else length * (1 if broadcast_indices else num_ads)
    module = Reorder(table_size, ads, ads * table_size * length, broadcast_indices, run_length)
    module.bytes_moved = indices.nbytes + module.size * indices.itemsize  # As FBGEMM does, without offsets.
    return module, (_offsets(lengths, kind), indices, _offsets(reordered, kind), batches)
