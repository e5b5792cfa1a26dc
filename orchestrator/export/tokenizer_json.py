"""Which tokenizer.json files ExecuTorch can use. It implements only some of the format's parts.

tests/export/test_tokenizer.py holds these rules against the runtime's own tokenizer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

STAGES = {
    "normalizer": ("normalizers", ("Replace", "Prepend", "NFC")),
    "pre_tokenizer": ("pretokenizers", ("Split", "Digits", "ByteLevel")),
    "post_processor": ("processors", ("TemplateProcessing", "ByteLevel")),
    "decoder": ("decoders", ("ByteLevel", "Replace", "ByteFallback", "Fuse", "Strip")),
}
"""For each stage, the key under which a Sequence lists its steps, and the steps that the runtime has."""
SPLIT_BEHAVIORS = ("Removed", "Isolated", "MergedWithPrevious")
SAMPLE = "It's 2,048 km (or SO)...\n\n  to Zürich_東京\t& back! "
"""Text with every kind of character that a Split's pattern tells apart."""
MAX_STEPS = 64
MAX_PATTERN_CHARACTERS = 100_000
PATTERN_TIMEOUT_S = 1.0


def obstacle(document: dict[str, Any]) -> str | None:
    """The part that the runtime would reject or get wrong, in words that can follow "has"."""
    return next(_obstacles(document), None)


def _obstacles(document: dict[str, Any]) -> Iterator[str]:
    model = document["model"]
    if (kind := model.get("type") or "BPE") != "BPE":
        yield f"a {kind!s:.40} model (only BPE is read from JSON)"
    for key, table in (("added_tokens", document), ("merges", model)):
        if not isinstance(table.get(key), list):
            yield f"no list of {key}"
    for key in ("continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(key):
            yield f"a model with {key}"
    added = {token["id"] for token in document["added_tokens"]}
    ordinary = [id for id in model["vocab"].values() if id not in added]
    if any(type(id) is not int for id in (*added, *ordinary)):
        yield "a token whose id is not a whole number"
    if len(added) < len(document["added_tokens"]) or len(set(ordinary)) < len(ordinary):
        yield "two tokens with one id"
    for stage, (members, known) in STAGES.items():
        steps = [document[stage]] if document.get(stage) is not None else []
        for step in steps:  # The list grows by the members of each Sequence.
            if len(steps) > MAX_STEPS:
                yield f"over {MAX_STEPS} steps in its {stage}"
            elif step["type"] == "Sequence":
                steps += step[members]
                if not step[members] and stage in ("normalizer", "pre_tokenizer"):
                    yield f"an empty Sequence as its {stage} (null means the same, and works)"
            elif step["type"] not in known:
                yield f"the {stage} {step['type']!s:.40}"
            elif step["type"] == "Split":
                yield from _split_obstacles(step)


def _split_obstacles(step: dict[str, Any]) -> Iterator[str]:
    behavior, inverted = step.get("behavior", "Removed"), step.get("invert")
    pattern = step["pattern"].get("Regex")
    if behavior not in SPLIT_BEHAVIORS:
        yield f"a Split with the behavior {behavior!s:.40}"
    elif pattern is None:
        if inverted:
            yield "an inverted Split on a String"
    elif _written_out_length(pattern) > MAX_PATTERN_CHARACTERS:
        yield f"a Split whose pattern, with its repeats, is over {MAX_PATTERN_CHARACTERS:,} characters long"
    elif (behavior, bool(inverted)) != ("Removed", True):
        # Whatever the behavior, the runtime keeps a pattern's matches and drops the text between them.
        if behavior != "Isolated":
            yield f"a Split on a Regex with the behavior {behavior}"
        elif fault := _pattern_fault(pattern):
            yield f"a Split whose pattern {fault}"


def _written_out_length(pattern: str) -> int:
    """An upper bound. Compiling a pattern writes out each repeat such as {9}, and repeats may be nested."""
    repeats = re.findall(r"(?<!\\x)\{([0-9]+)[,}]", pattern[:MAX_PATTERN_CHARACTERS])
    return len(pattern) * math.prod(int(count) or 1 for count in repeats)


def _pattern_fault(pattern: str) -> str | None:
    import regex  # Unlike `re`, it has the Unicode classes that these patterns use.

    try:
        matches = [match[0] for match in regex.finditer(pattern, SAMPLE, timeout=PATTERN_TIMEOUT_S)]
    except (regex.error, TimeoutError):
        return "is malformed or too slow"
    return None if "".join(matches) == SAMPLE else "matches only part of a text (the rest would be dropped)"
