"""What a MODEL argument names."""

from __future__ import annotations

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

from orchestrator.base import downloads
from orchestrator.base.errors import UsageError
from orchestrator.export import tiny_llama

Kind = Literal["pte", "pt2", "function", "vision", "tiny-llama", "hub", "folder"]

KINDS_OF_MODEL = "a built-in name, a .pte, a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME or a model's folder"
AS_FUNCTION = (
    "Give FILE.py:FUNCTION, a function that returns the PyTorch module and a tuple of example inputs"
)
OTHER_FORMATS = {
    (".pb", ".pbtxt"): "a Caffe2 or TensorFlow graph",
    (".pt", ".pth", ".ptl", ".ckpt"): "a PyTorch checkpoint or TorchScript",
    (".onnx", ".ort"): "an ONNX model",
    (".tflite",): "a LiteRT model",
    (".mlmodel", ".mlpackage"): "a Core ML model",
}
HUB_NAME = re.compile(r"hf:(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:@(\w[\w./-]{0,199}))?", re.ASCII)


@dataclass(frozen=True)
class Source:
    kind: Kind
    name: str
    """The default name in results. It holds no folder, so a series survives a move."""
    location: str = ""
    """A path, a URL, a Hugging Face repository or a torchvision model."""
    member: str = ""
    """The function in the file, or the revision of the repository."""
    prompt: str | None = None

    @property
    def llm(self) -> bool:
        return self.kind in ("tiny-llama", "hub", "folder")


BUILT_IN = {
    source.name: source
    for source in (
        Source("vision", "mv2", "mobilenet_v2"),
        Source("vision", "mv3", "mobilenet_v3_small"),
        Source("vision", "resnet18", "resnet18"),
        Source("tiny-llama", "tiny-llama", prompt=tiny_llama.PROMPT),
        Source(
            "hub",
            "smollm2-135m",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            # Pinned, so that the name always means the same weights and a cached export needs no network.
            "12fd25f77366fa6b3b4b768ec3050bf629380bac",
            "<|im_start|>user\nTell me a long story about a lighthouse keeper.<|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
    )
}


def parse(text: str) -> Source:
    if text in BUILT_IN:
        return BUILT_IN[text]
    if text.startswith("hf:"):
        if not (found := HUB_NAME.fullmatch(text)) or ".." in text:
            raise UsageError("unknown-model", f"{text} is not hf:OWNER/NAME or hf:OWNER/NAME@REVISION.")
        return Source("hub", found[1], found[1], found[2] or "main")
    if downloads.is_url(text):
        return _remote(text)
    file, _, function = text.rpartition(":")
    if file.endswith(".py") and function.isidentifier():
        return Source("function", f"{Path(file).stem}.{function}", os.path.expanduser(file), function)  # noqa: PTH111
    return _local(text)


def _remote(url: str) -> Source:
    try:
        downloads.checksum(url)
        name = PurePosixPath(unquote(urlsplit(url).path))
    except ValueError:
        raise UsageError("unknown-model", "The model's URL is malformed. Check it.") from None
    _refuse_other_formats(name.name, name.suffix)
    return Source("pt2" if name.suffix.lower() == ".pt2" else "pte", name.stem or "model", url)


def _local(text: str) -> Source:
    # os.path, unlike pathlib, does not raise on an unknown ~user or on a name that is too long.
    location = os.path.expanduser(text)  # noqa: PTH111
    path = Path(location)
    _refuse_other_formats(text, path.suffix)
    if text and os.path.isdir(location):  # noqa: PTH112
        return Source("folder", Path(os.path.abspath(location)).name, location)  # noqa: PTH100
    if path.suffix.lower() in (".pte", ".pt2") or (text and os.path.exists(location)):  # noqa: PTH110
        return Source("pt2" if path.suffix.lower() == ".pt2" else "pte", path.stem, location)
    near = difflib.get_close_matches(text.lower()[:100], _aliases(), 1)
    if near:
        advice = f"Did you mean '{_aliases()[near[0]]}'?"
    elif HUB_NAME.fullmatch(f"hf:{text}"):
        advice = f"For a model on Hugging Face, write hf:{text}."
    else:
        advice = f"Give {KINDS_OF_MODEL}."
    raise UsageError(
        "unknown-model", f"'{text[:200]}' is not a file or a built-in model ({', '.join(BUILT_IN)}). {advice}"
    )


def _aliases() -> dict[str, str]:
    vision = {source.location: name for name, source in BUILT_IN.items() if source.kind == "vision"}
    return vision | {name: name for name in BUILT_IN}


def _refuse_other_formats(text: str, suffix: str) -> None:
    suffix = suffix.lower()
    for suffixes, what in OTHER_FORMATS.items():
        if suffix in suffixes:
            raise UsageError(
                "model-format",
                f"{text} is {what}, which ExecuTorch cannot run. {AS_FUNCTION}; or a .pt2 from "
                "torch.export.save; or a .pte, with any external weights as --weights FILE.ptd.",
            )
    if suffix in (".safetensors", ".gguf"):
        raise UsageError(
            "model-format",
            f"{text} holds weights alone. Give the folder with config.json and the safetensors files, "
            "or hf:OWNER/NAME.",
        )
    if suffix.partition(":")[0] == ".py":
        raise UsageError("model-format", f"{text} names no function. {AS_FUNCTION}.")
