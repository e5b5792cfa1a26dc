"""Tokenizes a text, with no torch."""

import json
import sys
from pathlib import Path

CLASSES = {
    "json": "HFTokenizer",
    "tekken": "Tekken",
    "tiktoken": "Tiktoken",
    "sentencepiece": "SPTokenizer",
    "llama2c": "Llama2cTokenizer",
}


def as_the_runtime_does(path: str, format: str, text: str, num_bos: int) -> dict[str, list[int]]:
    from pytorch_tokenizers import pytorch_tokenizers_cpp

    tokenizer = getattr(pytorch_tokenizers_cpp, CLASSES[format])()
    tokenizer.load(path)
    return {"tokens": tokenizer.encode(text, num_bos, 0)}


def as_in_training(path: str, format: str, text: str) -> dict[str, list[int]]:
    """`start` is what the tokenizer puts before every text."""
    if format != "json":  # The models that come with any other format all begin with a BOS token.
        tokens = as_the_runtime_does(path, format, text, 1)["tokens"]
        return {"start": tokens[:1], "tokens": tokens[1:]}
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    letter = tokenizer.encode("a")
    start = letter.ids[: letter.special_tokens_mask.index(0)]
    return {"start": start, "tokens": tokenizer.encode(text, add_special_tokens=False).ids}


if __name__ == "__main__":
    file = Path(sys.argv[1])
    request = json.loads(file.read_bytes())
    answer = as_the_runtime_does(**request) if "num_bos" in request else as_in_training(**request)
    file.write_text(json.dumps(answer), encoding="utf-8")
