"""The kinds of `ModelSource`, and which of them a MODEL argument names."""

from __future__ import annotations

import difflib
import json
import os
import re
import symtable
import zipfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from orchestrator.base import digests, downloads
from orchestrator.base.errors import UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import file_checks, hub, llama, llm_needs, model_kinds, tiny_llama, tokenizer
from orchestrator.export.families.architecture import Outline
from orchestrator.export.hub_program import HubProgram
from orchestrator.export.model import Value
from orchestrator.export.pretrained import Pretrained, find_file
from orchestrator.export.recipes import (
    LoadedModel,
    ModelSource,
    Recipe,
    Stage,
    context_length,
    no_own_tokenizer,
)
from orchestrator.options import BuiltIn, ExportOptions

Loading = AbstractContextManager[LoadedModel]

MAX_PYTHON_BYTES = 8 << 20
KINDS_OF_MODEL = "a built-in name, a .pte, a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME or a model's folder"
AS_FUNCTION = (
    "Give FILE.py:FUNCTION, a function that returns the PyTorch module and a tuple of example inputs"
)
OTHER_FORMATS = {
    (".pb", ".pbtxt"): "a Caffe2 or TensorFlow graph",
    (".pt", ".pth", ".ptl", ".ckpt"): "a PyTorch checkpoint or TorchScript",
    (".mlmodel", ".mlpackage"): "a Core ML model",
}
ORIGINAL = "To measure the same model on ExecuTorch, give its original as hf:OWNER/NAME"
OWN_RUNTIME = "To measure this file, run its own runtime's benchmark: --runner binary --binary"
OTHER_RUNTIMES = {
    (".gguf",): (
        f"is a llama.cpp model, which ExecuTorch cannot run. {ORIGINAL}. {OWN_RUNTIME} llama-bench "
        "--args '-m {model} -o json'"
    ),
    (".tflite",): (
        f"is a LiteRT model, which ExecuTorch cannot run. {ORIGINAL} or FILE.py:FUNCTION. {OWN_RUNTIME} "
        "benchmark_model --args '--graph={model}'"
    ),
    (".onnx", ".ort"): (
        f"is an ONNX model, which ExecuTorch cannot run. {ORIGINAL} or FILE.py:FUNCTION. To measure this "
        "file, use --runner binary --binary PROGRAM --args '{model}', with a program that runs it and prints "
        "the CSV `metric,value`, with rows such as `inference_latency(ms),9.3`."
    ),
}
HUB_NAME = re.compile(
    r"hf:(?P<repository>\w[\w.-]{0,95}/\w[\w.-]{0,95})(?P<path>(?:/[\w+=-][\w.+=-]{0,199}){0,8})"
    r"(?:@(?P<revision>\w[\w./-]{0,199}))?(?::(?P<part>encoder|decoder))?",
    re.ASCII,
)


class Pte(ModelSource):
    exported = True


class Pt2(ModelSource):
    has_linear_layers = False  # Tracing has turned them into operators.
    may_come_quantized = True

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        if not downloads.is_url(self.location):
            _check_pt2(Path(self.location))

    def fetched(self, progress: Progress) -> Self:
        if not downloads.is_url(self.location):
            return self
        _check_pt2(path := downloads.local_path(self.location, progress))
        return replace(self, location=str(path))

    def cache_key(self) -> str:
        remote = downloads.is_url(self.location)
        return downloads.checksum(self.location) if remote else digests.digest(Path(self.location))

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import tensor_models

        return nullcontext(tensor_models.from_pt2(Path(self.location)))


class Function(ModelSource):
    """FILE.py:FUNCTION. It has no cache key, since only running it tells what it makes."""

    takes_arguments = True
    may_come_quantized = True

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        path = Path(self.location)
        code = file_checks.head(path, "bad-function", MAX_PYTHON_BYTES + 1)
        if len(code) > MAX_PYTHON_BYTES:
            raise UsageError(
                "bad-function", f"{path} is over {MAX_PYTHON_BYTES >> 20} MB. Load data from other files."
            )
        try:
            names = symtable.symtable(code, str(path), "exec").get_identifiers()  # type: ignore[arg-type,unused-ignore]
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UsageError("bad-function", f"{path} is not valid Python: {error}. Correct it.") from None
        # These three can bind a name that the source does not show.
        if self.member not in names and b"import *" not in code and not {"globals", "__getattr__"} & {*names}:
            raise UsageError("bad-function", f"{path} defines no '{self.member}'. {AS_FUNCTION}.")

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import tensor_models

        stage(f"running {Path(self.location).name}:{self.member}")
        return tensor_models.from_function(recipe)


class Torchvision(ModelSource):
    has_linear_layers = False  # A CNN has only its last.
    inputs = (Value(dtype="float32", shape=(1, 3, 224, 224)),)

    def cache_key(self) -> str:
        return "vision"

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import tensor_models

        return nullcontext(tensor_models.from_torchvision(self.location))


class Llm(ModelSource):
    llm = True

    def outline(self) -> Outline | None:
        """None while its config.json has yet to be downloaded."""
        raise NotImplementedError

    def libraries(self) -> tuple[str, ...]:
        return ("transformers",)

    def needs(self, recipe: Recipe) -> llm_needs.Needs | None:
        if not (outline := self.outline()):
            return None
        context = context_length(recipe, outline)
        return llm_needs.estimate(outline, recipe.quantization, context, self._download_folder())

    def _download_folder(self) -> Path | None:
        """Where its weights have yet to go."""
        return None


class TinyLlama(Llm):
    def outline(self) -> Outline:
        return tiny_llama.ARCHITECTURE

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        if given_tokenizer:
            tokenizer.check(tokenizer.locate(given_tokenizer), tiny_llama.VOCAB_SIZE)

    def cache_key(self) -> str:
        return "tiny-llama"

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import llms

        return nullcontext(llms.tiny())


class LlmFolder(Llm):
    default_quantization = "8da4w"

    def outline(self) -> Outline:
        return llama.architecture(Path(self.location))

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        folder = Path(self.location)
        architecture = llama.architecture(folder)
        llama.check_route(self.name, architecture, recipe.quantization)
        llama.weight_files(folder, architecture)
        context_length(recipe, architecture)
        if (
            recipe.calibration
            and given_tokenizer
            and not any((folder / n).is_file() for n in tokenizer.NAMES)
        ):
            raise no_own_tokenizer(recipe)
        tokenizer.check(tokenizer.locate(given_tokenizer or folder), architecture.vocab_size)

    def cache_key(self) -> str:
        folder = Path(self.location)
        files = {
            name: folder / name for name in ("config.json", *llama.shard_names(folder), *tokenizer.NAMES)
        }
        return json.dumps({name: digests.digest(file) for name, file in files.items() if file.is_file()})

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import llms

        return nullcontext(llms.from_folder(Path(self.location), {}, stage))


class HubLlm(Llm):
    default_quantization = "8da4w"

    def outline(self) -> Outline | None:
        config = hub.known_file(self, hub.CONFIG)
        return llama.architecture(config.parent) if config else None

    def _download_folder(self) -> Path | None:
        config = hub.known_file(self, hub.CONFIG)
        return config.parent if config and not any(config.parent.glob("*.safetensors")) else None

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        if given_tokenizer:
            tokenizer.check(tokenizer.locate(given_tokenizer), None)
        if outline := self.outline():
            llama.check_route(self.name, outline, recipe.quantization)
            context_length(recipe, outline)
        names = (llama.SINGLE_FILE, llama.INDEX)
        if self._download_folder() and not any(hub.may_have(self, name) for name in names):
            raise UsageError(
                "checkpoint-invalid",
                f"{self.location} has no {llama.SINGLE_FILE}, whole or sharded. Load it in transformers, "
                "write it with save_pretrained, and give that folder.",
            )

    def fetched(self, progress: Progress) -> Self:
        return replace(self, member=hub.revision(self))

    def cache_key(self) -> str | None:
        commit = hub.known_revision(self)
        return f"{self.location}@{commit}" if commit else None

    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import llms

        llms.check_config(hub.required(self, hub.CONFIG).parent)
        stage(f"downloading {self.location}")
        provenance = {"weights": self.location, "revision": self.member}
        return nullcontext(llms.from_folder(hub.download(self), provenance, stage))


class TensorCheckpoint(Pretrained):
    def load(self, recipe: Recipe, stage: Stage) -> Loading:
        from orchestrator.export.child import pretrained

        return nullcontext(pretrained.load(self, stage))


@dataclass(frozen=True)
class Checkpoint(ModelSource):
    """A folder or, with a revision, a repository on Hugging Face, before its config.json has been read."""

    part: str = ""

    def identified(self, options: ExportOptions) -> ModelSource:
        pinned, description = self._described()
        if self.part and not (description and description.parts):
            raise UsageError("unknown-model", f"{self.location} is one program. Leave :{self.part} out.")
        if description is None:
            return (HubLlm if self.member else LlmFolder)(self.name, self.location, self.member)
        return TensorCheckpoint(
            self.name,
            self.location,
            pinned.member,
            description=description,
            part=self.part,
            input_dims=options.input_dims,
        )

    def parts(self) -> tuple[str, ...]:
        _, description = self._described()
        return description.parts if description and not self.part else ()

    def _described(self) -> tuple[Self, model_kinds.Description | None]:
        folder = hub.snapshot(self) if self.member else Path(self.location)
        pinned = replace(self, member=self.member and folder.name)
        return pinned, model_kinds.describe(self.location, folder, partial(find_file, pinned))


BUILT_IN = {
    source.name: source
    for source in (
        Torchvision(BuiltIn.MV2.value, "mobilenet_v2"),
        Torchvision(BuiltIn.MV3.value, "mobilenet_v3_small"),
        Torchvision(BuiltIn.RESNET18.value, "resnet18"),
        TinyLlama(BuiltIn.TINY_LLAMA.value, prompt=tiny_llama.PROMPT),
        HubLlm(
            BuiltIn.SMOLLM2.value,
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            # Pinned, so that the name always means the same weights and a cached export needs no network.
            "12fd25f77366fa6b3b4b768ec3050bf629380bac",
            "<|im_start|>user\nTell me a long story about a lighthouse keeper.<|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
    )
}


def parse(text: str) -> ModelSource:
    if text in BUILT_IN:
        return BUILT_IN[text]
    if text.startswith("hf:"):
        return _on_hub(text)
    if downloads.is_url(text):
        return _remote(text)
    file, _, function = text.rpartition(":")
    if file.endswith(".py") and function.isidentifier():
        return Function(f"{Path(file).stem}.{function}", os.path.expanduser(file), function)  # noqa: PTH111
    return _local(text)


def _on_hub(text: str) -> ModelSource:
    found = HUB_NAME.fullmatch(text)
    if found and ".." not in text:
        repository, path, part = found["repository"], found["path"], found["part"] or ""
        revision = found["revision"] or "main"
        if not path:
            return Checkpoint(f"{repository}:{part}" if part else repository, repository, revision, part=part)
        if path.endswith(".pte") and not part:
            return HubProgram(repository + path.removesuffix(".pte"), repository, revision, path=path[1:])
        if PurePosixPath(path).suffix:
            raise UsageError(
                "model-format",
                f"{text} is not a .pte, the one kind of file that hf: fetches. Give the model that it was "
                "made from, as hf:OWNER/NAME. Or download the file, and give its path.",
            )
    raise UsageError(
        "unknown-model",
        f"{text[:200]} is not hf:OWNER/NAME or hf:OWNER/NAME/PATH.pte. Either may end in @REVISION.",
    )


def _remote(url: str) -> ModelSource:
    try:
        downloads.checksum(url)
        name = PurePosixPath(unquote(urlsplit(url).path))
    except ValueError:
        raise UsageError("unknown-model", "The model's URL is malformed. Check it.") from None
    _refuse_other_formats(name.name, name.suffix)
    return (Pt2 if name.suffix.lower() == ".pt2" else Pte)(name.stem or "model", url)


def _local(text: str) -> ModelSource:
    # os.path, unlike pathlib, does not raise on an unknown ~user or on a name that is too long.
    location = os.path.expanduser(text)  # noqa: PTH111
    path = Path(location)
    _refuse_other_formats(text, path.suffix)
    if text and os.path.isdir(location):  # noqa: PTH112
        return Checkpoint(Path(os.path.abspath(location)).name, location)  # noqa: PTH100
    folder, _, part = location.rpartition(":")
    if part in model_kinds.WHISPER_PARTS and os.path.isdir(folder):  # noqa: PTH112
        return Checkpoint(f"{Path(os.path.abspath(folder)).name}:{part}", folder, part=part)  # noqa: PTH100
    if path.suffix.lower() in (".pte", ".pt2") or (text and os.path.exists(location)):  # noqa: PTH110
        return (Pt2 if path.suffix.lower() == ".pt2" else Pte)(path.stem, location)
    aliases = {source.location: name for name, source in BUILT_IN.items() if isinstance(source, Torchvision)}
    aliases |= {name: name for name in BUILT_IN}
    if near := difflib.get_close_matches(text.lower()[:100], aliases, 1):
        advice = f"Did you mean '{aliases[near[0]]}'?"
    elif HUB_NAME.fullmatch(f"hf:{text}"):
        advice = f"For a model on Hugging Face, write hf:{text}."
    else:
        advice = f"Give {KINDS_OF_MODEL}."
    raise UsageError(
        "unknown-model", f"'{text[:200]}' is not a file or a built-in model ({', '.join(BUILT_IN)}). {advice}"
    )


def _check_pt2(path: Path) -> None:
    file_checks.head(path, "bad-pt2")
    if not zipfile.is_zipfile(path):
        raise UsageError(
            "bad-pt2", f"{path} is cut short, or is not a .pt2. Write it with torch.export.save."
        )


def _refuse_other_formats(text: str, suffix: str) -> None:
    suffix = suffix.lower()
    for suffixes, what in OTHER_FORMATS.items():
        if suffix in suffixes:
            raise UsageError(
                "model-format",
                f"{text} is {what}, which ExecuTorch cannot run. {AS_FUNCTION}; or a .pt2 from "
                "torch.export.save; or a .pte, with any external weights as --weights FILE.ptd.",
            )
    for suffixes, advice in OTHER_RUNTIMES.items():
        if suffix in suffixes:
            raise UsageError("model-format", f"{text} {advice}")
    if suffix == ".safetensors":
        raise UsageError(
            "model-format",
            f"{text} holds weights alone. Give the folder with config.json and the safetensors files, "
            "or hf:OWNER/NAME.",
        )
    if suffix.partition(":")[0] == ".py":
        raise UsageError("model-format", f"{text} names no function. {AS_FUNCTION}.")
