"""The suite's models, and what they are known to compute.

| File | What it does |
|---|---|
| affine.pte | `(X @ WEIGHT.T + BIAS, X flipped)`, the first through XNNPACK |
| external.pte | The same on portable kernels, with its weights in external.ptd |
| methods.pte | `forward` counts its calls; `copy_<dtype>` copies its input; `scalars` takes three scalars |
| large.pte | Fills LARGE_BYTES of working memory |
| letters.pte | An LLM over bytes that continues the alphabet, and ends at z |
| external_letters.pte | The same, with its weights in external_letters.ptd |
"""

from __future__ import annotations

import json
from pathlib import Path

from orchestrator.export.tiny_llama import byte_level_bpe

MODELS = Path(__file__).parent / "models"

# Small whole numbers, so that every kernel on every CPU gives the same bits.
X = [[1.0, -2.0, 3.0, 4.0], [5.0, 6.0, -7.0, 8.0]]
WEIGHT = [[1.0, 2.0, 3.0, 4.0], [-1.0, 1.0, -1.0, 1.0], [2.0, 1.0, -3.0, 5.0]]
BIAS = [1.0, -2.0, 3.0]

DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
SCALARS = (3, 2.5, True)
LARGE_BYTES = 64 << 20

SPECIAL_TOKENS = ("<s>", "</s>")
VOCABULARY = 256 + len(SPECIAL_TOKENS)
CONTEXT = 40
EOS = ord("z")
_DETOUR = list("!éa".encode())

SENSES_CONTEXT = 128
IMAGE_SHAPE, IMAGE_SPOT, IMAGE_TOKENS = (3, 4, 6), (2, 1, 4), 5
SOUND_SHAPE, SOUND_SPOT, TOKENS_IN_A_CHUNK = (3, 8, 100), (0, 1, 2), 2
"""The multimodal models go round the alphabet, and skip as many letters as their input has at that spot."""


def successor(token: int) -> int:
    """The next byte; but after `!` comes `é`, which takes two tokens, and then `a`."""
    if token in _DETOUR[:-1]:
        return _DETOUR[_DETOUR.index(token) + 1]
    return (token + 1) % 256


def tokenizer_json() -> str:
    """A byte-level BPE tokenizer with no merges, in which each byte's id is its value."""
    # With this format, the runtime adds a BOS token only by applying the file's template.
    bos = SPECIAL_TOKENS[0]
    parts = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    template = {
        "type": "TemplateProcessing",
        "single": parts,
        "pair": [*parts, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {bos: {"id": bos, "ids": [256], "tokens": [bos]}},
    }
    return json.dumps(byte_level_bpe(SPECIAL_TOKENS) | {"post_processor": template})
