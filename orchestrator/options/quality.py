"""Whether a case's quality is to be measured."""

from __future__ import annotations

from orchestrator.base import metrics
from orchestrator.options import Options, QualityOptions, limits, only

OF_LLMS = (metrics.KL_DIVERGENCE.name, metrics.TOP1_AGREEMENT.name, metrics.PERPLEXITY.name)
OF_TENSOR_MODELS = (metrics.COSINE_SIMILARITY.name, metrics.TOP1_AGREEMENT.name)


def wanted(options: Options, llm: bool | None = None) -> bool:
    """Any of its options turns it on, and so does a limit on a metric that this kind of model has."""
    possible = {True: OF_LLMS, False: OF_TENSOR_MODELS, None: metrics.QUALITY}[llm]
    limited = any(limits.parse(text).metric in possible for text in options.require)
    return limited or only(QualityOptions, options) != QualityOptions()
