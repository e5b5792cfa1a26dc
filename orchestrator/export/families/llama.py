"""Llama, and the models that call themselves one, such as SmolLM2."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    like_llama,
)
from orchestrator.export.families.config import Config


def read(config: Config) -> Architecture:
    return like_llama(config, [Attention()] * config.layers)
