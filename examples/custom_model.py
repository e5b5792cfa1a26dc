"""A model of your own.

pocketbench run examples/custom_model.py:keyword_spotter
pocketbench export examples/custom_model.py:keyword_spotter --quant int8 -o spotter.pte
pocketbench run examples/custom_model.py:any_length --input-dims 1,40,50
"""

import torch
from torch import nn


class KeywordSpotter(nn.Module):
    """Scores twelve words from a spectrogram of 40 bands."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(40, 64, 3, padding=1), nn.ReLU(), nn.Conv1d(64, 64, 3, padding=1), nn.ReLU()
        )
        self.classifier = nn.Linear(64, 12)

    def forward(self, spectrogram):
        return self.classifier(self.features(spectrogram).mean(-1))


def keyword_spotter():
    """The module, and a tuple of example inputs. Load trained weights here."""
    return KeywordSpotter(), (torch.randn(1, 40, 100),)


def any_length():
    """A third value is passed to torch.export as its dynamic_shapes."""
    frames = torch.export.Dim("frames", min=10, max=100)
    return *keyword_spotter(), {"spectrogram": {2: frames}}
