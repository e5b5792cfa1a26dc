"""Functions for the tests to export."""

import os
import time
from pathlib import Path

import torch
from filelock import FileLock
from torch import nn


def mlp(width=32, scale=1.0):
    print("noise that must not reach the conversation")
    module = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 4))
    module[0].weight.data *= scale
    return module, (torch.randn(2, width),)


def loud():
    """Its real inputs are twenty times its example."""
    return nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)), (torch.randn(1, 32) / 20,)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 4)
        self.register_buffer("calls", torch.full((1,), 5.0))

    def forward(self, ids, image, times):
        return self.table(ids) * times + self.calls.add_(1), image + 1

    def plain(self, ids, image, times):
        return self.table(ids)


def lookup():
    image = torch.arange(24.0).reshape(1, 2, 3, 4).to(memory_format=torch.channels_last)
    return Lookup(), (torch.tensor([9, 0, 3]), image, 2)


def untraceable():
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    return Branching(), (torch.ones(2),)


def no_inputs():
    return nn.ReLU()


def aborting():
    os.abort()


def hanging(folder):
    with FileLock(Path(folder) / "alive"):
        (Path(folder) / "started").touch()
        time.sleep(600)


def saving(path):
    """Also writes a .pt2 with a keyword input and a dynamic batch."""
    module, (x,) = mlp()
    shapes = {"input": {0: torch.export.Dim("batch", max=8)}}
    torch.export.save(torch.export.export(module.eval(), (), {"input": x}, dynamic_shapes=shapes), path)
    return module, (x,)
