"""The chip that an NPU program was compiled for, and whether a phone's chip can run it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

QNN = "qnn"
QUALCOMM, MEDIATEK, SAMSUNG = "Qualcomm", "MediaTek", "Samsung"
NPU, GPU = "npu", "gpu"
SERIES = ("chip", "power_mode", "processor")
"""The settings that a program's file gives to its series."""

QUALCOMM_CHIPS = {
    30: ("SM8350", 68), 36: ("SM8450", 69), 39: ("SA8295", 68), 42: ("SM8475", 69), 43: ("SM8550", 73),
    45: ("SXR1230P", 73), 46: ("SSG2115P", 73), 52: ("SA8255", 73), 53: ("SXR2230P", 69), 57: ("SM8650", 75),
    58: ("SSG2125P", 73), 60: ("SC8380XP", 73), 69: ("SM8750", 79), 72: ("SA8797", 81), 75: ("SXR2330P", 79),
    77: ("QCS9100", 73), 87: ("SM8850", 81), 93: ("QCM6490", 68), 95: ("SAR2230P", 81), 96: ("SW6100", 81),
    97: ("SM8845", 81),
}  # fmt: skip
"""By their numbers in ExecuTorch's qc_schema.py: each chip's name, and the architecture of its NPU."""

# The other makers publish no architecture, so the number of each chip that ExecuTorch knows orders them.
_GENERATIONS = dict(QUALCOMM_CHIPS.values()) | {
    name: int(name[-4:]) for name in ("MT6989", "MT6991", "MT6993", "S5E9955", "S5E9965")
}
_MAKERS = {
    QUALCOMM: r"(SM|SDM|MSM|QCM|QCS|SA|SAR|SXR|SSG|SW)\d{3}",
    MEDIATEK: r"MT\d{4}",
    SAMSUNG: r"S5E\d{4}|EXYNOS",
    "Google": r"TENSOR|GS\d{3}",
}

Fit = Literal["same", "older", "newer", "other maker", "unknown"]
"""How a program's chip stands to a phone's."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """What a program's compile specs ask for. What they do not say is None."""

    maker: str
    chip: str | None = None
    generation: int | None = None
    """For Qualcomm the NPU's architecture, such as 75. A larger number is a newer chip of the same maker."""
    processor: str = NPU
    """Parts of one file that differ in this or in the power mode give each value, with + between them."""
    power_mode: str | None = None
    quantized: bool = False
    profiles: bool = False
    """Whether the delegate was told to time its operators in every call."""
    compiles_on_load: bool = False

    @property
    def settings(self) -> dict[str, str]:
        return {name: value for name in SERIES if (value := getattr(self, name))}

    def fit(self, phone_chip: str | None) -> Fit:
        """`phone_chip` is as the phone names it."""
        made_by = maker(phone_chip)
        if made_by not in (None, self.maker):
            return "other maker"
        # A graph that the phone compiles for itself is tied to no chip.
        if self.compiles_on_load or not self.generation or not (own := generation(phone_chip)):
            return "unknown"
        return "same" if self.generation == own else "newer" if self.generation > own else "older"


def maker(chip: str | None) -> str | None:
    return next((name for name, start in _MAKERS.items() if re.match(start, (chip or "").upper())), None)


def generation(chip: str | None) -> int | None:
    """A phone may add a suffix to its chip's name, as in SM8750P or SM8650-AB."""
    known = (
        number for name, number in _GENERATIONS.items() if re.match(rf"{name}(?!\d)", (chip or "").upper())
    )
    return next(known, None)
