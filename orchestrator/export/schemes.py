"""What each `--quant` name does to a linear layer. The exporter and the estimates share this."""

from __future__ import annotations

from dataclasses import dataclass

GROUP_SIZE = 32
"""This many 4-bit weights share a scale. XNNPACK takes no smaller group, and a larger one loses more."""


@dataclass(frozen=True, kw_only=True)
class FourBits:
    mixed: bool = False
    """The layers that lose most at 4 bits get 8."""
    calibrated: bool = False
    """The weights are rounded by GPTQ, which runs the model on a text."""


FOUR_BITS = {
    "8da4w": FourBits(),
    "8da4w-gptq": FourBits(calibrated=True),
    "8da4w-mixed": FourBits(mixed=True),
    "8da4w-mixed-gptq": FourBits(mixed=True, calibrated=True),
}


def is_mixed(scheme: str) -> bool:
    return scheme in FOUR_BITS and FOUR_BITS[scheme].mixed


def reads_text(scheme: str) -> bool:
    return scheme in FOUR_BITS and FOUR_BITS[scheme].calibrated


def bits(scheme: str, outputs: int, inputs: int, gives_logits: bool = False) -> int:
    """For each weight of a layer of this shape. 32 means that the layer stays in float.

    The layers that lose most are the last, and those with fewer outputs than inputs: the keys and values that
    several heads share, and the way down from a feed-forward part. A shape tells them in any family.
    """
    if scheme not in FOUR_BITS:
        return 32 if scheme == "none" else 8
    if is_mixed(scheme) and (gives_logits or outputs < inputs or inputs % GROUP_SIZE):
        return 8
    return 32 if inputs % GROUP_SIZE else 4
