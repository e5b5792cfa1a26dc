"""Whether a case's energy is to be measured."""

from __future__ import annotations

from orchestrator.base import metrics
from orchestrator.options import OUR_RUNNERS, Options, limits


def wanted(options: Options) -> bool:
    """A limit on one of its metrics turns it on too. Only our runners can keep idle and working windows."""
    return options.runner in OUR_RUNNERS and (options.energy or limited(options))


def limited(options: Options) -> bool:
    return any(limits.parse(text).metric in metrics.ENERGY for text in options.require)
