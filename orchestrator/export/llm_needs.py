"""The memory and disk that an LLM takes, estimated from its config.json before anything is downloaded."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil
from rich.filesize import decimal

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.export.families.architecture import Outline

LINEAR_BYTES = {"none": 4, "int8": 1, "8da4w": 0.5625}
"""For each weight in the file. Every 32 weights of 4 bits share a scale of 16."""
EXPORTER_BYTES = 1_500_000_000
"""PyTorch, ExecuTorch and the graph. benchmarks/export_memory.py prints the estimate beside the peak."""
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
    # The output layer is stored apart from the embedding, even where the two are tied.
    linear = parameters - outline.extra_embeddings - (0 if outline.tied else table)
    packed = linear * LINEAR_BYTES[quantization]
    embeddings = (table + outline.extra_embeddings) * (4 if quantization == "none" else 1)
    cache = 4 * outline.cache_width() * context
    # Lowering holds 4-bit weights as whole bytes, and two more copies of a table as it is written.
    lowering = linear * {"none": 4, "int8": 1, "8da4w": 1.16}[quantization] + 3 * embeddings
    running = packed + embeddings + cache
    return Needs(
        file=int(packed + embeddings),
        export_memory=int(EXPORTER_BYTES + max(lowering, running)),
        device_memory=int(running),
        download=parameters * DOWNLOADED_BYTES if download_folder else 0,
        download_folder=download_folder,
    )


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
