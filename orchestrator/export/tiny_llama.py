"""The built-in `tiny-llama`: its shape, and a tokenizer made here so that nothing is downloaded."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.export.families import llama
from orchestrator.export.families.config import Config

WORDS = """
    the of and to in is it that was for on are as with his they at be this from have or by one had not but
    what all were when we there can an your which their said if do will each about how up out them then she
    many some so these would other into has more her two like him see time could no make than first been
    its who now people my made over did down only way find use may water long little very after words
    called just where most know once upon quick brown fox jumps lazy dog cat house tree day a
""".split()  # noqa: SIM905
"""After a space, each of these is one token. Any other text is spelled out, byte by byte."""
PROMPT = "once upon a time there was a little house by the water"

SPACE = "\u0120"
VOCAB_SIZE = 512
CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCAB_SIZE,
    "max_position_embeddings": 1 << 20,
    "rms_norm_eps": 1e-5,
    "bos_token_id": VOCAB_SIZE - 2,
}
ARCHITECTURE = llama.read(Config(Path("tiny-llama"), CONFIG))


def tokenizer() -> dict[str, Any]:
    prefixes = sorted({SPACE + word[: end + 1] for word in WORDS for end in range(len(word))})
    unused = [f"<unused{id}>" for id in range(256 + len(prefixes), VOCAB_SIZE - 2)]
    merges = [f"{prefix[:-1]} {prefix[-1]}" for prefix in prefixes]
    return byte_level_bpe(("<bos>", "<eos>"), prefixes + unused, merges)


def byte_level_bpe(
    special: Sequence[str], words: Sequence[str] = (), merges: Sequence[str] = ()
) -> dict[str, Any]:
    """A Hugging Face tokenizer that encodes any text. Its ids go to the bytes, `words` and `special`."""
    # The format writes printable bytes as themselves, and the rest as the characters from U+0100 on.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    tokens = [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]
    tokens += words
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": text, **flags} for id, text in enumerate(special, len(tokens))
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": [*merges],
        },
    }


def speakable() -> list[int]:
    """The tokens that the model may predict: whole ASCII words, which every runner's callback can carry."""
    vocabulary = tokenizer()["model"]["vocab"]
    return [vocabulary[SPACE + word] for word in WORDS]
