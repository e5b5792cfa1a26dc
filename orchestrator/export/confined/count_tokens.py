"""Counts a prompt's tokens with ExecuTorch's own tokenizer, which needs no torch."""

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


def count(path: str, format: str, prompt: str, num_bos: int) -> int:
    from pytorch_tokenizers import pytorch_tokenizers_cpp

    tokenizer = getattr(pytorch_tokenizers_cpp, CLASSES[format])()
    tokenizer.load(path)
    return len(tokenizer.encode(prompt, num_bos, 0))


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(json.dumps({"tokens": count(**json.loads(file.read_bytes()))}), encoding="utf-8")
