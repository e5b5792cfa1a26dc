"""What kind of model a checkpoint in Hugging Face's layout holds, from its configuration alone. No torch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from orchestrator.base.errors import PocketbenchError, UsageError, require_extra
from orchestrator.export import embedders, file_checks, transformers_tables
from orchestrator.export.embedders import OWN_CODE, FindFile, Step
from orchestrator.export.transformers_tables import BASE

Kind = Literal["text", "embedder", "vision", "timm", "whisper"]

WHISPER_PARTS = ("encoder", "decoder")
PREPROCESSOR = "preprocessor_config.json"
MAX_LAYERS = 1024
LLM_ENDINGS = ("ForCausalLM", "LMHeadModel")
LLM_TASKS = {"CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM"}
TRAINING_TASKS = {"MASKED_LM", "PRETRAINING"}
"""Their heads serve only to train the encoder, so the encoder is measured without them."""
TEXT_TASKS = {
    "MASKED_LM", "TEXT_ENCODING", "SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING",
}  # fmt: skip
VISION_TASKS = {
    "IMAGE", "IMAGE_CLASSIFICATION", "IMAGE_SEGMENTATION", "SEMANTIC_SEGMENTATION", "UNIVERSAL_SEGMENTATION",
    "OBJECT_DETECTION", "DEPTH_ESTIMATION", "IMAGE_TO_IMAGE", "BACKBONE",
}  # fmt: skip
SUPPORTED = "causal LLMs, text encoders, sentence embedders, vision models and Whisper"


@dataclass(frozen=True, kw_only=True)
class Description:
    """A model that is no LLM."""

    kind: Kind
    folder: Path
    config: dict[str, Any]
    model_class: str
    """The class in transformers, or the architecture in timm."""
    headless: bool = False
    """Only its encoder is measured."""
    steps: tuple[Step, ...] = ()
    """What an embedder does after its encoder."""
    usual_tokens: int | None = None
    """The length at which an embedder cuts its texts."""
    preprocessor: dict[str, Any] | None = None

    @property
    def parts(self) -> tuple[str, ...]:
        return WHISPER_PARTS if self.kind == "whisper" else ()


def describe(name: str, folder: Path, find: FindFile) -> Description | None:
    """None for a causal LLM, which `llama` reads. A model of no known kind is refused."""
    if not (path := find("config.json")):
        raise UsageError(
            "checkpoint-invalid",
            f"{name} has no config.json. A model's folder needs that and its weights, as Hugging Face "
            "publishes them.",
        )
    config = file_checks.json_file(path, dict)
    model_type, classes = config.get("model_type"), config.get("architectures")
    declared = str(classes[0]) if isinstance(classes, list) and classes else ""
    if "architecture" in config and model_type in (None, "timm_wrapper"):
        return Description(kind="timm", folder=folder, config=config, model_class=str(config["architecture"]))
    if not isinstance(model_type, str):
        raise _unsupported(name, "has no model_type in its config.json, so it is not one of transformers'")
    looks_like_llm = declared.endswith(LLM_ENDINGS)
    steps = embedders.steps(name, partial(_if_known, find) if looks_like_llm else find)
    if declared.endswith(LLM_ENDINGS) and not steps and not config.get("auto_map"):
        return None

    require_extra("export", "transformers", f"Exporting {name}")
    by_task = transformers_tables.tasks(model_type)
    _refuse_remote_code(name, config, declared, by_task)
    if not by_task:
        raise UsageError(
            "model-unsupported",
            f"{name} is of the type {model_type[:80]!r}, which the installed transformers does not have. "
            "Upgrade transformers, or give FILE.py:FUNCTION.",
        )
    if steps:
        # sentence-transformers loads the bare encoder, whatever head the checkpoint was saved with.
        declared = (by_task.get("TEXT_ENCODING") or by_task.get(BASE) or ("",))[0]
    elif not declared and "CAUSAL_LM" in by_task and "MASKED_LM" not in by_task and model_type != "whisper":
        return None
    model_class = declared or by_task.get(BASE, ("",))[0]
    tasks = {task for task, names in by_task.items() if model_class in names}
    if model_class.removesuffix("WithProjection") in by_task.get(BASE, ()):  # One tower of CLIP.
        tasks.add(BASE)
    kind = _kind(model_type, config, tasks, set(by_task))
    writes_text = tasks & LLM_TASKS or declared.endswith(LLM_ENDINGS)
    if writes_text and kind is None and not config.get("is_encoder_decoder"):
        return None
    if kind is None or (steps and kind != "text"):
        raise _unsupported(name, f"is a {model_class[:80] or model_type}")
    _check_config(name, path, config)
    preprocessor = find(PREPROCESSOR) if kind in ("vision", "whisper") else None
    return Description(
        kind="embedder" if steps else kind,
        folder=folder,
        config=config,
        model_class=model_class,
        headless=kind == "text" and bool(tasks & TRAINING_TASKS) and "TEXT_ENCODING" not in tasks,
        steps=steps,
        usual_tokens=embedders.usual_tokens(find) if steps else None,
        preprocessor=file_checks.json_file(preprocessor, dict) if preprocessor else None,
    )


def _if_known(find: FindFile, name: str) -> Path | None:
    """A cached LLM runs while the hub is down. An embedder has other metrics, so no series is mixed."""
    try:
        return find(name)
    except PocketbenchError:
        return None


def _kind(model_type: str, config: dict[str, Any], tasks: set[str], of_type: set[str]) -> Kind | None:
    """`tasks` are those of the checkpoint's class, and `of_type` those of all the classes of its type."""
    if model_type == "whisper":
        return "whisper" if tasks & {BASE, "SPEECH_SEQ_2_SEQ"} else None
    if tasks & VISION_TASKS or (BASE in tasks and model_type.endswith("_vision_model")):
        return "vision"
    if "TEXT_ENCODING" in tasks:
        return "text"
    if tasks & LLM_TASKS or "SEQ_TO_SEQ_CAUSAL_LM" in of_type or config.get("is_encoder_decoder"):
        return None
    of_text = bool(of_type & TEXT_TASKS) and "vision_config" not in config
    return "text" if of_text and tasks & {BASE, *TEXT_TASKS, *TRAINING_TASKS} else None


def _refuse_remote_code(
    name: str, config: dict[str, Any], declared: str, by_task: dict[str, tuple[str, ...]]
) -> None:
    """Code may come with a model that transformers has since taken in. Its own class is then used."""
    taken_in = any(declared in names for names in by_task.values())
    if config.get("auto_map") and not taken_in:
        raise UsageError(
            "remote-code", f"{name} needs Python code of its own (auto_map in its config.json). {OWN_CODE}"
        )


def _check_config(name: str, path: Path, config: dict[str, Any]) -> None:
    for key, fact in (
        ("quantization_config", "quantized already"),
        ("transformers_weights", "in another file"),
    ):
        if config.get(key):
            raise UsageError(
                "model-unsupported",
                f"The weights of {name} are {fact} ({key} in its config.json). Give the original model.",
            )
    for key in ("num_hidden_layers", "num_layers", "n_layers", "encoder_layers", "decoder_layers"):
        if type(layers := config.get(key)) is int and layers > MAX_LAYERS:
            raise file_checks.damaged(path, f"{key} can be at most {MAX_LAYERS}")


def _unsupported(name: str, fact: str) -> UsageError:
    return UsageError(
        "model-unsupported",
        f"{name} {fact}. A name or a folder is enough only for {SUPPORTED}. Give FILE.py:FUNCTION, a "
        "function that loads the model and returns it with a tuple of example inputs.",
    )
