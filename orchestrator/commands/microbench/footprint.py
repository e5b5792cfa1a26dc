"""How much memory an operator takes, and the refusal of a size that cannot fit."""

from __future__ import annotations

from dataclasses import dataclass

from orchestrator.base.errors import UsageError
from orchestrator.export.arrays import MAX_BYTES

EXPORT_COPIES = 5
"""The exporter holds the inputs and weights several times over: as given, traced, serialized and loaded."""
CHECK_BYTES_PER_ELEMENT = 40
"""Outputs are compared in double precision, which takes five arrays."""


@dataclass
class Footprint:
    """In bytes. Where a rehearsal could not finish, what it did not reach is zero."""

    inputs: int = 0
    weights: int = 0
    outputs: int = 0
    output_elements: int = 0
    build_peak: int = 0
    call_peak: int = 0
    """Of all live tensors, inputs and weights included."""
    bytes_moved: int = 0

    @property
    def to_export(self) -> int:
        held = EXPORT_COPIES * (self.inputs + self.weights) + CHECK_BYTES_PER_ELEMENT * self.output_elements
        return max(self.build_peak, held + max(self.call_peak, self.outputs))

    @property
    def to_run(self) -> int:
        """A runner keeps its own copy of the inputs and outputs, beside the runtime's."""
        passed = self.inputs + self.outputs
        return max(self.call_peak, passed + self.weights) + passed


def refuse_export(size: Footprint, free_bytes: int | None) -> None:
    if free_bytes is not None and size.to_export > free_bytes:
        raise _too_large(
            size,
            f"Exporting and checking it takes about {amount(size.to_export)}, and this machine has "
            f"{amount(free_bytes)} free",
        )
    if max(size.inputs, size.outputs) > MAX_BYTES or size.build_peak >= 2**63:
        raise _too_large(size, f"A runner passes at most {amount(MAX_BYTES)} each way")


def refuse_run(size: Footprint, device: str, free_bytes: int | None) -> None:
    if free_bytes is not None and size.to_run > free_bytes:
        raise _too_large(
            size, f"Running it takes about {amount(size.to_run)}, and {device} has {amount(free_bytes)} free"
        )


def amount(count: int) -> str:
    """In powers of ten, as bandwidth is."""
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / 1e6:.3g} MB"


def _too_large(size: Footprint, fact: str) -> UsageError:
    parts = {"inputs": size.inputs, "weights": size.weights, "outputs": size.outputs}
    listed = ", ".join(f"{name} {amount(count)}" for name, count in parts.items() if count)
    return UsageError(
        "operator-too-large",
        f"This size does not fit in memory{f' ({listed})' if listed else ''}. {fact}. Choose smaller sizes.",
    )
