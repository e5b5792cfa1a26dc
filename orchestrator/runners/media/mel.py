"""Whisper's log-mel spectrogram, which ExecuTorch's own audio preprocessor computes too."""

from __future__ import annotations

import numpy as np

from orchestrator.export.arrays import Array

RATE, WINDOW, HOP = 16_000, 400, 160
_BLOCK = 4096
"""Frames that are transformed at once, so that a long sound takes little memory."""


def spectrogram(samples: Array, bins: int) -> Array:
    """Of a sound at `RATE`. Its shape is (bins, one frame for each `HOP` samples)."""
    padded = np.pad(samples, WINDOW // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][: len(samples) // HOP]
    window, filters = np.hanning(WINDOW + 1)[:-1], _filters(bins)
    blocks = (frames[start : start + _BLOCK] for start in range(0, len(frames), _BLOCK))
    power = np.hstack([filters @ np.abs(np.fft.rfft(block * window)).T ** 2 for block in blocks])
    decades = np.log10(np.maximum(power, 1e-10))
    return np.asarray((np.maximum(decades, decades.max() - 8) + 4) / 4, np.float32)


def _filters(bins: int) -> Array:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels), then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bins + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = (corners[index : index + 3] for index in range(bins))
    return np.array([np.interp(hertz, each, (0, 2 / (each[2] - each[0]), 0)) for each in triangles])
