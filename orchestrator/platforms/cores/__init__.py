"""A CPU's clusters and its performant cores, by rules and never by a phone's or a chip's name."""

from orchestrator.platforms.cores.layout import Cluster, Layout, analyze
from orchestrator.platforms.cores.snapshot import SNAPSHOT_GLOBS, load_snapshot, local_snapshot

__all__ = ["SNAPSHOT_GLOBS", "Cluster", "Layout", "analyze", "load_snapshot", "local_snapshot"]
