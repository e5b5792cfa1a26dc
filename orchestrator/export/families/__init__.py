"""From a config.json to the model's route: tuned for the families here, and general for any other. No torch.

To add a family, write a file whose `read` says how it differs from a Llama, and name it in `TUNED`.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from orchestrator.export.families import gemma3, general, lfm2, llama, mistral, phi3, qwen, qwen3_5, smollm3
from orchestrator.export.families.architecture import Outline
from orchestrator.export.families.config import Config, NotTuned, damaged

TUNED = {
    "gemma3_text": gemma3.read,
    "lfm2": lfm2.read,
    "llama": llama.read,
    "mistral": mistral.read,
    "phi3": phi3.read,
    "qwen2": qwen.read_2,
    "qwen3": qwen.read_3,
    "qwen3_5_text": qwen3_5.read,
    "smollm3": smollm3.read,
}
MULTIMODAL = ("gemma3", "gemma4", "qwen3_5")
"""Of these checkpoints, the text model alone is exported."""
ROPE_TYPES = ("default", "linear", "dynamic", "yarn", "longrope", "su", "llama3", "proportional")
"""Those that transformers has for text. The rotary tables are its own, on both routes."""


def read(config: Config) -> Outline:
    """Refuses what the config shows that neither route can export."""
    if config.get("quantization_config"):
        raise config.unsupported(
            "quantization_config", "so its weights are quantized already", "Give the unquantized model."
        )
    if config.get("model_type") in MULTIMODAL:
        config = _text_model(config)
    if config.get("use_bidirectional_attention") in (True, "all"):
        raise config.unsupported(
            "use_bidirectional_attention", "so it is an encoder, and writes no text", "Give a causal LM."
        )
    if config.get("rope_interleaved"):
        raise config.unsupported("rope_interleaved", "which transformers would ignore")
    # transformers 5 moved rope_theta and rope_scaling into rope_parameters.
    for key in ("rope_scaling", "rope_parameters"):
        if not isinstance(rope := config.get(key) or {}, dict):
            raise damaged(config.path, f"{key} must be an object")
        if (rope.get("rope_type") or rope.get("type") or "default") not in ROPE_TYPES:
            raise config.unsupported(key, "a kind of scaling that transformers lacks")
    if family := TUNED.get(str(config.get("model_type"))):
        with suppress(NotTuned):
            return family(config)
    return general.read(config)


def _text_model(config: Config) -> Config:
    text = config.get("text_config") or {}
    if not isinstance(text, dict):
        raise damaged(config.path, "text_config must be an object")
    text = text | {"model_type": f"{config.get('model_type')}_text"}
    if config.get("tie_word_embeddings"):
        text["tie_word_embeddings"] = True
    return replace(config, values=text)
