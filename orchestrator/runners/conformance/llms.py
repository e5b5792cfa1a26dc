"""Checks of generation, on a model that continues the alphabet."""

from __future__ import annotations

from typing import Any

import numpy as np

from orchestrator import parse
from orchestrator.base.protocol import Generation, Job, LlmJob, ScoreJob
from orchestrator.devices import ModelKind
from orchestrator.runners import outputs
from orchestrator.runners.conformance import expected
from orchestrator.runners.conformance.context import Bench, require, same


def job(bench: Bench, prompt: str, tokens: int, *, counted: bool = True, bos: int = 0, **fields: Any) -> Job:
    settings = LlmJob(
        tokenizer=bench.file("tokenizer.json", expected.tokenizer_json().encode()),
        prompt=prompt,
        max_new_tokens=tokens,
        num_bos=bos,
        context_length=expected.CONTEXT,
        prompt_tokens=bos + len(prompt.encode()) if counted else None,
    )
    return Job(kind="llm", model=bench.model("letters.pte"), llm=settings, **fields)


def generate(bench: Bench, made: Job) -> list[Generation]:
    reply = bench.ok(made, refusable=bool(made.data_files))
    same("generations", len(reply.generations), made.iterations)
    same("warm-up generations", len(reply.warmup_ns), made.warmup)
    same("first_ns and samples_ns", (reply.first_ns, reply.samples_ns), (None, []))
    require(reply.load_ns, "load_ns is missing or zero")
    for generation in reply.generations:
        times = [*generation.callbacks_ns, generation.end_ns]
        require(times == sorted(times) and times[0] > 0, f"the callbacks' times are out of order: {times}")
        if made.llm and generation.prompt_tokens is not None:
            same("prompt tokens", generation.prompt_tokens, made.llm.num_bos + len(made.llm.prompt.encode()))
    return reply.generations


def says(generation: Generation, text: str) -> None:
    same("the text", generation.text, text)
    same("tokens generated", parse.token_count(generation), len(text.encode()))


def llm_tokens(bench: Bench) -> str:
    [generation] = generate(bench, job(bench, "abc", 8))
    says(generation, "defghijk")
    same("callbacks", len(generation.callbacks_ns), 8)
    return "greedy, without echo, and max_new_tokens counts the first token"


def llm_first_round(bench: Bench) -> str:
    [generation] = generate(bench, job(bench, "abc", 8, counted=False))
    require(generation.text.startswith("defghijk"), f"the text is {generation.text!r}")
    count = parse.token_count(generation)
    require(8 <= count <= 9, f"{count} tokens were generated, not 8 or 9")
    return "generation is bounded before the prompt's length is known"


def llm_reset(bench: Bench) -> str:
    # Two of these do not fit into the context.
    for generation in generate(bench, job(bench, "a", 24, warmup=1, iterations=2)):
        says(generation, "bcdefghijklmnopqrstuvwxy")
    return "each generation starts from an empty context, and repeats the last"


def llm_eos(bench: Bench) -> str:
    says(generate(bench, job(bench, "u", 20))[0], "vwxyz")
    return "an early end gives the real count"


def llm_bos(bench: Bench) -> str:
    [generation] = generate(bench, job(bench, "abc", 3, bos=1))
    says(generation, "def")
    return "the runner cannot count a prompt" if generation.prompt_tokens is None else "num_bos is added"


def llm_unicode(bench: Bench) -> str:
    says(generate(bench, job(bench, "-\"$(é)'\n\\模😀a", 3))[0], "bcd")
    return "a prompt of quotes, a newline and other scripts arrives as it is"


def llm_split_character(bench: Bench) -> str:
    [generation] = generate(bench, job(bench, "hi!", 5))
    same("tokens generated", parse.token_count(generation), 5)
    require(generation.text.endswith("abc"), f"the text is {generation.text!r}")
    return "a character of two tokens counts as two" + ("" if generation.text == "éabc" else ", but is lost")


def llm_external_weights(bench: Bench) -> str:
    bench.needs(ModelKind(is_llm=True), weights=(expected.MODELS / "external_letters.ptd",))
    made = job(bench, "abc", 3, data_files=[bench.model("external_letters.ptd")])
    made.model = bench.model("external_letters.pte")
    says(generate(bench, made)[0], "def")
    return "an LLM's weights are read from a .ptd"


def llm_score(bench: Bench) -> str:
    tokens = np.array([*b"xabc"], np.int64)
    ids = np.array([[0, token + 1, 200] for token in tokens], np.int32)
    inputs = [
        bench.tensor(tokens.reshape(-1, 1, 1)),
        bench.tensor(np.arange(-1, 3, dtype=np.int64).reshape(-1, 1)),
    ]
    score = ScoreJob(first=1, calls=3, logit_ids=bench.tensor(ids))
    reply = bench.ok(Job(kind="score", model=bench.model("letters.pte"), inputs=inputs, score=score))
    same(
        "the outputs",
        [(o.dtype, o.shape) for o in reply.last_outputs],
        [("float64", [3, 2]), ("float32", [3, 3])],
    )
    summaries, values = (outputs.read(output, bench.folder / reply.job_id) for output in reply.last_outputs)
    logits = -0.001 * np.abs(np.arange(expected.VOCABULARY) - (tokens[1:, None] + 1))
    same("the argmax of each call", summaries[:, 1].tolist(), [*b"bcd"])
    exact = np.log(np.exp(logits).sum(axis=1))
    require(
        np.allclose(summaries[:, 0], exact, 0, 1e-6), f"the log-sum-exps are {summaries[:, 0]}, not {exact}"
    )
    require(np.allclose(values, np.take_along_axis(logits, ids[1:], 1)), f"the listed logits are {values}")
    return "a score job gives each call's log-sum-exp, argmax and listed logits"


CHECKS = (
    llm_tokens,
    llm_first_round,
    llm_reset,
    llm_eos,
    llm_bos,
    llm_unicode,
    llm_split_character,
    llm_external_weights,
    llm_score,
)
