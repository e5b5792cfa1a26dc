"""Checks of generation from an image or a sound, on models that skip as many letters as their input says."""

from __future__ import annotations

from typing import Literal

import numpy as np

from orchestrator.base.protocol import Job, LlmJob, Media
from orchestrator.devices import ModelKind
from orchestrator.runners.conformance import expected
from orchestrator.runners.conformance.context import Bench, require, same
from orchestrator.runners.conformance.llms import says

SKIP = 2


def _generate(bench: Bench, kind: Literal["image", "audio"], dtype: str, before: str) -> None:
    bench.needs(ModelKind(is_llm=True), **{kind: expected.MODELS})
    if kind == "image":
        array, spot, tokens = (
            np.zeros(expected.IMAGE_SHAPE, dtype),
            expected.IMAGE_SPOT,
            expected.IMAGE_TOKENS,
        )
    else:  # It has fewer chunks than the most that the model takes.
        array, spot = np.zeros((2, *expected.SOUND_SHAPE[1:]), dtype), expected.SOUND_SPOT
        tokens = len(array) * expected.TOKENS_IN_A_CHUNK
    array[spot] = SKIP
    bos = 1 if before else 0
    settings = LlmJob(
        tokenizer=bench.file("tokenizer.json", expected.tokenizer_json().encode()),
        prompt="cba",
        max_new_tokens=4,
        num_bos=bos,
        context_length=expected.SENSES_CONTEXT,
        prompt_tokens=bos + len(before) + tokens + len("cba"),
    )
    model = bench.model("senses_uint8.pte" if dtype == "uint8" else "senses.pte")
    media = Media(kind=kind, tensor=bench.tensor(array), text_before=before)
    reply = bench.ok(Job(kind="llm", model=model, llm=settings, media=media, iterations=2))
    require("media" in reply.honoured and reply.load_ns, "the reply lacks load_ns, or media as honoured")
    same("generations", len(reply.generations), 2)
    for generation in reply.generations:
        says(generation, "dgjm")
        require(generation.multimodal, "a generation is not marked as multimodal")
        require(generation.stats_start_ns <= generation.callbacks_ns[0], "the timer began after the prefill")
        if generation.prompt_tokens is not None:
            same("prompt tokens", generation.prompt_tokens, settings.prompt_tokens)


def llm_image(bench: Bench) -> str:
    _generate(bench, "image", "float32", "xy")
    _generate(bench, "image", "uint8", "")
    return "an image of floats or of bytes arrives in its layout, and its tokens count in the prompt"


def llm_audio(bench: Bench) -> str:
    _generate(bench, "audio", "float32", "")
    _generate(bench, "audio", "uint8", "xy")
    return "a sound of floats or of bytes arrives in its layout, and its tokens count in the prompt"


CHECKS = (llm_image, llm_audio)
