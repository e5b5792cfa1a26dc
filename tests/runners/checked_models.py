"""Tiny modules whose outputs are hard to check. All but `skipping` are sound."""

import torch
from torch import nn


class Module(nn.Module):
    def __init__(self, function, width=4):
        super().__init__()
        self.function, self.head = function, nn.Linear(8, width)
        self.register_buffer("level", torch.full((1, 8), 3.0))

    def forward(self, x):
        return self.function(self, x)


def made(function, width=4):
    return Module(function, width), (torch.rand(1, 8),)


def skipping():
    return made(lambda self, x: x if torch.compiler.is_exporting() else self.head(x), width=8)


def ranking():
    def best(self, x):
        scores, places = self.head(x).topk(20)
        return scores, places, torch.arange(1000.0)[places]

    return made(best, width=1000)


def with_state():
    return made(lambda self, x: self.head(self.level.mul_(0.9).add_(0.1 * x)))


def changing_its_input():
    return made(lambda self, x: (None, {"scores": self.head(x.sub_(0.5).mul_(2.0))}))
