from typing import Annotated, Literal

import torch
from pydantic import PositiveInt
from torch.nn import functional

BACKEND = "portable"


class Bags(torch.nn.Module):  # type: ignore[misc]
    """ExecuTorch has no kernel for `nn.EmbeddingBag`, so this looks the rows up and then pools them."""

    def __init__(self, rows: int, width: int, mode: str) -> None:
        super().__init__()
        self.table, self.mode = torch.nn.Embedding(rows, width), mode

    def forward(self, indices: torch.Tensor) -> torch.Tensor:
        pool = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[self.mode]
        return pool(self.table(indices), 1)

    def reference(self, indices: torch.Tensor) -> torch.Tensor:
        return functional.embedding_bag(indices, self.table.weight, mode=self.mode)


def embedding_bag(
    batch_size: Annotated[PositiveInt, "Bags."] = 64,
    bag_size: Annotated[PositiveInt, "Indices in each bag."] = 32,
    num_embeddings: Annotated[PositiveInt, "Rows of the table."] = 50_000,
    embedding_dim: Annotated[PositiveInt, "Columns of the table."] = 64,
    mode: Annotated[Literal["sum", "mean", "max"], "How a bag is pooled."] = "sum",
) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    """Looks up bags of rows in a table, and pools each bag."""
    bags = Bags(num_embeddings, embedding_dim, mode)
    indices = torch.randint(num_embeddings, (batch_size, bag_size))
    # A call reads the rows that it is asked for, not the whole table.
    bags.bytes_moved = indices.nbytes + batch_size * (bag_size + 1) * bags.table.weight[0].nbytes
    return bags, (indices,)
