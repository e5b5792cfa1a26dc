"""Small tokenizer.json documents with the parts that real models' files have."""

from orchestrator.export import tiny_llama

BYTES = tiny_llama.tokenizer()
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}


def added(id, text, **flags):
    return BYTES["added_tokens"][0] | {"id": id, "content": text} | flags


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def then_bytes(*steps):
    return BYTES | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, BYTE_LEVEL]}}


def adding_bos(id):
    bos, a, b = (
        {kind: {"id": name, "type_id": 0}}
        for kind, name in (("SpecialToken", "<bos>"), ("Sequence", "A"), ("Sequence", "B"))
    )
    tokens = {"<bos>": {"id": "<bos>", "ids": [id], "tokens": ["<bos>"]}}
    return {"type": "TemplateProcessing", "single": [bos, a], "pair": [bos, a, b], "special_tokens": tokens}


def pieces(*more_decoders, **parts):
    """SentencePiece's kind of vocabulary, which falls back to bytes."""
    special = ["<unk>", "<bos>", "<eos>"]
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *letters]
    tokens += [f"▁{letter}" for letter in letters]
    spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    decoders = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, *more_decoders]
    return {
        "added_tokens": [added(id, text) for id, text in enumerate(special)],
        "post_processor": adding_bos(1),
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "byte_fallback": True,
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": [["▁", letter] for letter in letters],
        },
    } | parts


def with_model(**keys):
    return BYTES | {"model": BYTES["model"] | keys}


USABLE = {
    "gpt2": with_model(type=None, continuing_subword_prefix="", end_of_word_suffix="")
    | {"post_processor": BYTE_LEVEL},
    "gpt-neox": BYTES
    | {
        "normalizer": {"type": "NFC"},
        "added_tokens": [*BYTES["added_tokens"], added(512, "  ", special=False, normalized=True)],
    },
    "smollm2": then_bytes({"type": "Digits", "individual_digits": True}),
    "qwen": then_bytes(split(WORDS)) | {"normalizer": {"type": "NFC"}, "post_processor": BYTE_LEVEL},
    "llama3, lfm2, smollm3": then_bytes(split(WORDS))
    | {"post_processor": {"type": "Sequence", "processors": [BYTE_LEVEL, adding_bos(510)]}},
    "phi-4-mini": then_bytes(split(WORDS, "Removed", invert=True)),
    "phi-3": pieces(
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        normalizer={"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, SPACES]},
        pre_tokenizer=None,
    ),
    "gemma3": pieces(normalizer=SPACES, pre_tokenizer=split(" ", "MergedWithPrevious", kind="String")),
}
del USABLE["gpt2"]["model"]["type"]

UNUSABLE = {
    "pre_tokenizer Metaspace": pieces(pre_tokenizer=METASPACE),
    "decoder Metaspace": pieces(normalizer=SPACES, decoder=METASPACE),
    "normalizer NFKC": BYTES | {"normalizer": {"type": "NFKC"}},
    "normalizer Lowercase": BYTES
    | {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]}},
    "empty Sequence": BYTES | {"normalizer": {"type": "Sequence", "normalizers": []}},
    "pre_tokenizer Punctuation": then_bytes({"type": "Punctuation", "behavior": "Contiguous"}),
    "post_processor RobertaProcessing": BYTES
    | {"post_processor": {"type": "RobertaProcessing", "sep": ["<eos>", 511], "cls": ["<bos>", 510]}},
    "behavior MergedWithNext": then_bytes(split(" ", "MergedWithNext", kind="String")),
    "inverted Split": then_bytes(split(" ", invert=True, kind="String")),
    "Regex with the behavior Removed": then_bytes(split(r"\s+", "Removed")),
    "matches only part": then_bytes(split(r"\p{N}{1,3}"), split(WORDS)),
    "malformed": then_bytes(split("(")),
    "with its repeats": then_bytes(split("((a{1000}){1000}){1000}")),
    "end_of_word_suffix": with_model(end_of_word_suffix="</w>"),
    "two tokens with one id": with_model(vocab=BYTES["model"]["vocab"] | {"zzz": 5}),
    "not a whole number": with_model(vocab=BYTES["model"]["vocab"] | {"zzz": "600"}),
    "no list of merges": with_model(merges=None),
    "no list of added_tokens": {key: value for key, value in BYTES.items() if key != "added_tokens"},
}
"""By the words that the refusal must hold."""
