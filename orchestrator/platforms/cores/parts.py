"""Arm core designs by MIDR. Part numbers collide across implementers, so the pair is the key."""

from __future__ import annotations

from typing import NamedTuple


class Design(NamedTuple):
    name: str
    efficiency: bool


def _designs(implementer: int, efficiency: bool, names: dict[int, str]) -> dict[tuple[int, int], Design]:
    return {(implementer, part): Design(name, efficiency) for part, name in names.items()}


# fmt: off
DESIGNS = {
    **_designs(0x41, True, {
        0xC05: "Cortex-A5", 0xC07: "Cortex-A7", 0xD01: "Cortex-A32", 0xD03: "Cortex-A53", 0xD04: "Cortex-A35",
        0xD05: "Cortex-A55", 0xD46: "Cortex-A510", 0xD80: "Cortex-A520", 0xD8F: "Cortex-A320",
        0xD8A: "C1-Nano",
    }),
    **_designs(0x41, False, {
        0xC09: "Cortex-A9", 0xC0D: "Cortex-A12", 0xC0E: "Cortex-A17", 0xC0F: "Cortex-A15",
        0xD07: "Cortex-A57", 0xD08: "Cortex-A72", 0xD09: "Cortex-A73", 0xD0A: "Cortex-A75",
        0xD0B: "Cortex-A76", 0xD0D: "Cortex-A77", 0xD0E: "Cortex-A76AE", 0xD41: "Cortex-A78",
        0xD4B: "Cortex-A78C", 0xD47: "Cortex-A710", 0xD4D: "Cortex-A715", 0xD81: "Cortex-A720",
        0xD87: "Cortex-A725", 0xD44: "Cortex-X1", 0xD4C: "Cortex-X1C", 0xD48: "Cortex-X2", 0xD4E: "Cortex-X3",
        0xD82: "Cortex-X4", 0xD85: "Cortex-X925", 0xD8B: "C1-Pro", 0xD90: "C1-Premium", 0xD8C: "C1-Ultra",
    }),
    **_designs(0x48, False, {0xD40: "Cortex-A76"}),
    **_designs(0x51, True, {
        0x201: "Kryo Silver", 0x211: "Kryo Silver", 0x801: "Kryo 2xx Silver", 0x803: "Kryo 3xx Silver",
        0x805: "Kryo 4xx Silver",
    }),
    **_designs(0x51, False, {
        0x205: "Kryo Gold", 0x800: "Kryo 2xx Gold", 0x802: "Kryo 3xx Gold", 0x804: "Kryo 4xx Gold",
        0x001: "Oryon", 0x002: "Oryon v3",
    }),
    **_designs(0x53, False, {
        0x001: "Exynos M1/M2", 0x002: "Exynos M3", 0x003: "Exynos M4", 0x004: "Exynos M5",
    }),
}
# fmt: on
DISPUTED = {(0x51, 0x201), (0x51, 0x211)}
"""The first Kryo's slower cores are its big design at a lower clock, so either kind can be defended."""


def design(implementer: int, part: int) -> Design | None:
    return DESIGNS.get((implementer, part))
