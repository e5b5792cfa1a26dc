"""Which jobs an AAR cannot do, given the members of ExecuTorch's Java API that its build found missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.base.errors import UsageError

PROFILE, SEVERAL_WEIGHTS, LLM, TENSORS, EVERYTHING = "profile", "several weights", "llm", "tensors", "all"
MULTIMODAL = "multimodal"

# A pattern of members, and the one use of them: a constant above, or a dtype. The first match applies.
_USES = (
    (r"/Module\.etdump:", PROFILE),
    (r"/LlmModule\.<init>:\(I|\.MODEL_TYPE_TEXT:", SEVERAL_WEIGHTS),
    (r"/LlmModule\.prefill|\.modelType:|\.MODEL_TYPE_MULTIMODAL:", MULTIMODAL),
    (r"/extension/llm/", LLM),
    (r"\.fromBlobUnsigned:|\.getDataAsUnsignedByteArray:|/DType\.UINT8:", "uint8"),
    (r"\.fromBlob:\(Ljava/nio/ByteBuffer|\.getDataAsByteArray:|/DType\.INT8:", "int8"),
    (r"\.fromBlob:\(Ljava/nio/ShortBuffer|\.getDataAsShortArray:|/DType\.HALF:", "float16"),
    (r"\.fromBlob:\(Ljava/nio/IntBuffer|\.getDataAsIntArray:|/DType\.INT32:", "int32"),
    (r"\.fromBlob:\(Ljava/nio/LongBuffer|\.getDataAsLongArray:|/DType\.INT64:", "int64"),
    (r"\.fromBlob:\(Ljava/nio/FloatBuffer|\.getDataAsFloatArray:|/DType\.FLOAT:", "float32"),
    (r"\.fromBlob:\(Ljava/nio/DoubleBuffer|\.getDataAsDoubleArray:|/DType\.DOUBLE:", "float64"),
    (r"/DType\.BOOL:", "bool"),
    (r"/DType\.INT16:", "int16"),
    (r"/DType\.BFLOAT16:", "bfloat16"),
    (r"^org/pytorch/executorch/(EValue|Tensor|DType|Module\.(execute|loadMethod))\b", TENSORS),
    (r"", EVERYTHING),
)


def lacking(missing: Sequence[str]) -> dict[str, str]:
    """For each use that these members rule out, the name of one of them, as people write it."""
    found: dict[str, str] = {}
    for member in missing:
        use = next(use for pattern, use in _USES if re.search(pattern, member))
        name = member.partition(":")[0].rpartition("/")[2]
        found.setdefault(use, re.sub(r"(.*)\.<init>", r"a constructor of \1", name).replace("$", "."))
    return found


def refuse_if_useless(missing: Sequence[str], aar: Path) -> None:
    lacks = lacking(missing)
    if EVERYTHING in lacks or (LLM in lacks and TENSORS in lacks):
        needed = lacks.get(EVERYTHING) or f"{lacks[TENSORS]} and {lacks[LLM]}"
        raise UsageError(
            "bad-aar",
            f"{aar} lacks {needed}, which every model needs. Use an AAR of ExecuTorch 1.4 or later.",
        )
