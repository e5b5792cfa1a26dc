"""The memory and disk that an LLM takes, estimated from its config.json before anything is downloaded."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from rich.filesize import decimal

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.export import calibration, schemes
from orchestrator.export.families.architecture import Architecture, Outline

LINEAR_BYTES = {32: 4, 8: 1, 4: 0.5625}
"""For a weight of so many bits in the file. Every 32 weights of 4 bits share a scale of 16."""
UNPACKED_BYTES = {32: 4, 8: 1, 4: 1.16}
"""The same during the export, which holds 4-bit weights as whole bytes."""
EXPORTER_BYTES = 1_500_000_000
"""PyTorch, ExecuTorch and the graph. benchmarks/export_memory.py prints the estimate beside the peak."""
GPTQ_BYTES = 500_000_000
"""The copies of the block of weights that is being rounded, and attention's scores."""
WORTH_SAYING = 10_000_000
"""The estimate is shown for a file of more bytes than this."""
DOWNLOADED_BYTES = 2
"""For each weight. Nearly every LLM is published in 16 bits."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """All in bytes."""

    file: int
    export_memory: int
    device_memory: int
    download: int = 0
    download_folder: Path | None = None


def estimate(outline: Outline, quantization: str, context: int, download_folder: Path | None = None) -> Needs:
    parameters, table = outline.parameters(), outline.vocab_size * outline.dim
    # In memory, the output layer is apart from the embedding, even where the two are tied.
    linear = parameters - outline.extra_embeddings - (0 if outline.tied else table)
    weights = _by_bits(outline, quantization, linear)
    packed = sum(count * LINEAR_BYTES[bits] for bits, count in weights.items())
    embeddings = (table + outline.extra_embeddings) * (4 if quantization == "none" else 1)
    stored_once = table if outline.tied and schemes.is_mixed(quantization) else 0
    cache = 4 * outline.cache_width() * context
    unpacked = sum(count * UNPACKED_BYTES[bits] for bits, count in weights.items())
    # Lowering holds two more copies of a table as it is written.
    lowering = unpacked + 3 * embeddings
    calibrating = unpacked + _calibration_bytes(outline, quantization)
    running = packed + embeddings + cache
    return Needs(
        file=int(packed + embeddings - stored_once),
        export_memory=int(EXPORTER_BYTES + max(lowering, calibrating, running)),
        device_memory=int(running),
        download=parameters * DOWNLOADED_BYTES if download_folder else 0,
        download_folder=download_folder,
    )


def _by_bits(outline: Outline, quantization: str, linear: int) -> dict[int, int]:
    """How many of the linear layers' weights have each width."""
    if not schemes.is_mixed(quantization):
        return {schemes.bits(quantization, schemes.GROUP_SIZE, schemes.GROUP_SIZE): linear}
    table = (outline.vocab_size, outline.dim)
    if isinstance(outline, Architecture):
        matrices = [each for each in replace(outline, fused=False).shapes().values() if len(each) == 2]
        kept = sum(a * b for a, b in matrices if (a, b) != table and schemes.bits(quantization, a, b) == 8)
    else:
        kept = (linear - math.prod(table)) // 3  # So it is in GPT-2, and nearly so in a Llama.
    kept += math.prod(table)
    return {8: kept, 4: linear - kept}


def _calibration_bytes(outline: Outline, quantization: str) -> int:
    """Five arrays of a feed-forward part's activations, and two of the products of a layer's inputs."""
    if not schemes.reads_text(quantization):
        return 0
    hidden = outline.hidden_dim if isinstance(outline, Architecture) else 4 * outline.dim
    widest = outline.dim if schemes.is_mixed(quantization) else hidden
    return GPTQ_BYTES + 4 * (5 * calibration.PASSAGES * calibration.PASSAGE_TOKENS * hidden + 2 * widest**2)


def check_host(name: str, needs: Needs) -> tuple[Problem, ...]:
    """Refuses an export that this machine cannot hold, and warns of one that it cannot hold just now."""
    _check_disks(name, needs)
    memory = psutil.virtual_memory()
    fact = f"Exporting {name} takes about {decimal(needs.export_memory)} of memory, and this machine has"
    if needs.export_memory > memory.total + psutil.swap_memory().total:
        raise UsageError(
            "export-too-large",
            f"{fact} {decimal(memory.total)}. Use a smaller --quant or --context-length, or run "
            "`pocketbench export` on a larger machine and bring the .pte.",
        )
    if needs.export_memory > memory.available:
        message = (
            f"{fact} {decimal(memory.available)} free, so it may be slow or be killed. Close other programs."
        )
        return (Problem("export-memory-low", "warning", message),)
    return ()


def summary(name: str, needs: Needs) -> str:
    download = f", after a download of {decimal(needs.download)}" if needs.download else ""
    return (
        f"Exporting {name} takes about {decimal(needs.export_memory)} of memory, and gives a file of "
        f"about {decimal(needs.file)}{download}."
    )


def _check_disks(name: str, needs: Needs) -> None:
    # The backend's weights wait in temporary files until the .pte is written.
    wanted = [(storage.cache(), needs.file), (Path(tempfile.gettempdir()), needs.file)]
    if needs.download_folder:
        wanted.append((needs.download_folder, needs.download))
    totals = Counter[int]()
    for folder, size in wanted:
        existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
        totals[disk := existing.stat().st_dev] += size
        if totals[disk] > (free := shutil.disk_usage(existing).free):
            raise UsageError(
                "export-too-large",
                f"Exporting {name} takes at least {decimal(totals[disk])} on the disk of {folder}, which has "
                f"{decimal(free)} free. Make room, or move POCKETBENCH_CACHE, TMPDIR or HF_HOME.",
            )
