"""An operator of your own.

pocketbench op examples/custom_operator.py:rms_norm --help
pocketbench op examples/custom_operator.py:rms_norm --tokens 256 --width 2048
"""

from typing import Annotated

import torch
from torch import nn


class RmsNorm(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.rand(width)), eps

    def forward(self, x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + self.eps) * self.weight

    def reference(self, x):
        """Optional: the same result by other means. Nothing is timed unless the two agree."""
        return nn.functional.rms_norm(x, x.shape[-1:], self.weight, self.eps)


def rms_norm(tokens=64, width: Annotated[int, "Channels of each token."] = 1024, eps=1e-6):
    """Each parameter is a flag. Return the module and a tuple of inputs."""
    return RmsNorm(width, eps), (torch.randn(tokens, width),)
