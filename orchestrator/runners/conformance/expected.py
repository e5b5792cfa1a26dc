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


def successor(token: int) -> int:
    """The next byte; but after `!` comes `é`, which takes two tokens, and then `a`."""
    if token in _DETOUR[:-1]:
        return _DETOUR[_DETOUR.index(token) + 1]
    return (token + 1) % 256


def tokenizer_json() -> str:
    """A byte-level BPE tokenizer with no merges, in which each byte's id is its value."""
    # The format writes printable bytes as themselves, and the rest as the characters from U+0100 on.
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(b if b in printable else 256 + others.index(b)): b for b in range(256)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    # With this format, the runtime adds a BOS token only by applying the file's template.
    bos = SPECIAL_TOKENS[0]
    parts = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    template = {
        "type": "TemplateProcessing",
        "single": parts,
        "pair": [*parts, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {bos: {"id": bos, "ids": [256], "tokens": [bos]}},
    }
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [{"id": 256 + i, "content": t} | flags for i, t in enumerate(SPECIAL_TOKENS)],
            "normalizer": None,
            "pre_tokenizer": byte_level,
            "post_processor": template,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        }
    )
