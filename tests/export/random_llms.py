"""Small random checkpoints that transformers writes, and what transformers and our routes make of them.

The tests run this file's functions in one other process, so that their own never imports torch.
"""

import json
import re
import string
from pathlib import Path

from orchestrator.export import tiny_llama

VOCABULARY = [*string.ascii_letters, *(f"<{number}>" for number in range(76))]
"""Every token is whole ASCII, which the runner's callback needs."""
CONTEXT, WINDOW, NEW_TOKENS = 64, 8, 28
PROMPTS = ("pocket", "TheQuickBrownFoxJumpsOver", "x")
"""Inside the window, past it, and shorter than a convolution. They are generated in turn, with resets."""

NO_IDS = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": None}
SIZES = {"vocab_size": len(VOCABULARY), "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SIZES | {"intermediate_size": 96, "num_key_value_heads": 2, "max_position_embeddings": 128}
SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA = LLAMA | SLIDING | {"head_dim": 32, "query_pre_attn_scalar": 12}
QWEN3_5 = LLAMA | {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 16,
}
GEMMA4 = LLAMA | {
    "num_hidden_layers": 4,
    "layer_types": SLIDING["layer_types"] * 2,
    "sliding_window": WINDOW,
    "num_kv_shared_layers": 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "vocab_size_per_layer_input": len(VOCABULARY),
    "hidden_size_per_layer_input": 32,
    "final_logit_softcapping": 30.0,
}


def scaled(kind, **numbers):
    return {"rope_scaling": {"rope_type": kind, **numbers}}


def long_rope(trained):
    factors = {"short_factor": [1, 1.2, 1.5, 1.7, 2, 3], "long_factor": [1.5, 3, 5, 9, 14, 20]}
    return scaled("longrope", **factors) | {
        "original_max_position_embeddings": trained,
        "partial_rotary_factor": 0.75,
    }


TUNED = {
    "llama": (
        "llama",
        LLAMA
        | scaled(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=16,
        ),
    ),
    "mistral": ("mistral", LLAMA | {"sliding_window": WINDOW}),
    "qwen2": (
        "qwen2",
        LLAMA | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1},
    ),
    "qwen3": (
        "qwen3",
        LLAMA | {"head_dim": 32} | scaled("yarn", factor=8.0, original_max_position_embeddings=16),
    ),
    "gemma3": ("gemma3_text", GEMMA | scaled("linear", factor=8.0) | {"rope_local_base_freq": 50.0}),
    "gemma3-multimodal": (
        "gemma3",
        {
            "text_config": GEMMA,
            "vision_config": {
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_hidden_layers": 1,
                "num_attention_heads": 1,
            },
        },
    ),
    "lfm2": ("lfm2", LLAMA | {"full_attn_idxs": [1], "block_multiple_of": 32, "intermediate_size": 130}),
    "phi3": ("phi3", LLAMA | {"sliding_window": WINDOW}),
    "phi4-mini": ("phi3", LLAMA | long_rope(CONTEXT) | {"tie_word_embeddings": True}),
    "phi4-mini-long": ("phi3", LLAMA | long_rope(20)),
    "smollm3": (
        "smollm3",
        LLAMA | {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": WINDOW},
    ),
    "qwen3.5": ("qwen3_5_text", QWEN3_5),
    "qwen3.5-multimodal": (
        "qwen3_5",
        {
            "text_config": QWEN3_5,
            "tie_word_embeddings": True,
            "vision_config": {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1},
        },
    ),
}
GENERAL = {
    "gpt2": ("gpt2", SIZES),
    "gemma4": ("gemma4_text", GEMMA4),
    "gemma4-multimodal": ("gemma4", {"text_config": GEMMA4}),
    "gemma2": ("gemma2", GEMMA | {"attn_logit_softcapping": 2.0}),
    "granite": (
        "granite",
        LLAMA | {"attention_multiplier": 0.2, "residual_multiplier": 0.7, "embedding_multiplier": 3.0},
    ),
    "gpt-neox": ("gpt_neox", SIZES | {"intermediate_size": 96}),
    "bloom": ("bloom", SIZES),
    "opt": ("opt", SIZES | {"ffn_dim": 96, "word_embed_proj_dim": 64}),
    "falcon": ("falcon", SIZES),
    "llama-with-biases": ("llama", LLAMA | {"mlp_bias": True} | scaled("dynamic", factor=2.0)),
    "lfm2-with-biases": ("lfm2", TUNED["lfm2"][1] | {"conv_bias": True}),
    "mamba": ("mamba", {key: SIZES[key] for key in ("vocab_size", "hidden_size", "num_hidden_layers")}),
    "mixtral": ("mixtral", LLAMA | {"num_local_experts": 4}),
}
MODELS = TUNED | GENERAL
REFUSED = {
    "gpt-neo": ("gpt_neo", SIZES | {"attention_types": [[["global", "local"], 1]], "window_size": WINDOW}),
    "rwkv": ("rwkv", SIZES),
    "mpt": ("mpt", SIZES),
}


def write(name, folder):
    """Writes the checkpoint, and returns transformers' greedy text for each prompt."""
    import torch
    import transformers

    kind, settings = (MODELS | REFUSED)[name]
    config = transformers.AutoConfig.for_model(kind, **json.loads(json.dumps(settings)), **NO_IDS)
    auto = (
        transformers.AutoModelForImageTextToText
        if "text_config" in settings
        else transformers.AutoModelForCausalLM
    )
    model = auto.from_config(config, attn_implementation="eager").eval()
    torch.manual_seed(0)
    # transformers' own start has norms of 1 and tiny matrices, under which most faults change no token.
    for key, weight in model.named_parameters():
        noise = torch.randn(weight.shape)
        if weight.dim() > 1:
            weight.data = noise * (0.3 if "embed" in key or "wte" in key else 1.5) / weight.shape[-1] ** 0.5
        else:
            weight.data = (
                noise - 3 if "A_log" in key else weight.data + noise * (0.02 if key.endswith("bias") else 0.3)
            )
    # With random signs in the last norm, a tied model does not just repeat its input.
    last_norm = [
        weight for key, weight in model.named_parameters() if re.search(r"(norm|ln)(_f)?.weight", key)
    ][-1]
    last_norm.data = 2 * torch.randn(last_norm.shape)
    model.save_pretrained(folder)
    tokenizer = tiny_llama.byte_level_bpe(())
    tokenizer["model"]["vocab"] = {token: id for id, token in enumerate(VOCABULARY)}
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    if name == "phi4-mini-long":
        # `generate` computes its whole cache again where a text outgrows LongRoPE's short frequencies.
        return [_greedy(_with_cache(model, transformers.DynamicCache()), prompt) for prompt in PROMPTS]
    texts = []
    for prompt in PROMPTS:
        made = model.generate(torch.tensor([_encode(prompt)]), do_sample=False, max_new_tokens=NEW_TOKENS)
        texts.append(_decode(made[0, len(prompt) :]))
    return texts


def lengthen(folder, context, prompt):
    """Lets the checkpoint take this context, and returns what transformers writes after the prompt."""
    import torch
    import transformers

    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"max_position_embeddings": context}), "utf-8")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    made = model.generate(torch.tensor([_encode(prompt)]), do_sample=False, max_new_tokens=NEW_TOKENS)
    return _decode(made[0, len(prompt) :])


def planned_bytes(pte):
    from executorch.exir._serialize._program import deserialize_pte_binary

    plans = deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan
    return sum(next(plan for plan in plans if plan.name == "forward").non_const_buffer_sizes)


def write_older_config(name, folder):
    """The settings above are spelled as transformers 4 had them, and leave out every default."""
    kind, settings = MODELS[name]
    Path(folder, "config.json").write_text(
        json.dumps({"model_type": kind} | settings | NO_IDS), encoding="utf-8"
    )


def before_export(folder):
    """The route, and its texts in eager PyTorch with the prompts in chunks."""
    from orchestrator.export.child import llm_weights, llms

    loaded = llms.from_folder(Path(folder), {}, print)
    module = loaded.module(CONTEXT)
    llm_weights.load(module, "none", print)
    for name, buffer in module.named_buffers():
        if name.endswith((".keys", ".values")):
            buffer.fill_(float("nan"))  # On a device, a cache starts as whatever was in memory.
    chunk = _chunk(loaded.architecture.config, module.longest_call)
    return loaded.architecture.route, [_greedy(module, prompt, chunk) for prompt in PROMPTS]


def in_the_runner(pte, tokenizer, prompts=PROMPTS):
    _load_kernels()
    from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

    runner, texts = TextLLMRunner(pte, tokenizer), []
    for prompt in prompts:
        pieces = []
        runner.generate(
            prompt, GenerationConfig(temperature=0, echo=False, max_new_tokens=NEW_TOKENS), pieces.append
        )
        runner.reset()
        texts.append("".join(pieces))
    return texts


def in_chunks(pte, folder):
    """The texts of the .pte itself, since the runner never splits a prompt that fits the context."""
    _load_kernels()
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(Path(pte).read_bytes())
    method = program.load_method("forward")
    config = json.loads(Path(folder, "config.json").read_bytes())
    chunk = _chunk(config, method.metadata.input_tensor_meta(0).sizes()[1])
    return [_greedy(lambda *inputs: method.execute(inputs)[0], prompt, chunk) for prompt in PROMPTS]


def published_texts(repository, prompts):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype="float32", use_kernels=False)
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(repository), []
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt")
        made = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
        texts.append(tokenizer.decode(made[0, inputs["input_ids"].shape[1] :]))
    return texts


def _chunk(config, longest):
    """Longer than the window. Under LongRoPE, a prompt's frequencies depend on its whole length."""
    return longest if "longrope" in json.dumps(config) else min(longest, WINDOW + 3)


def _greedy(forward, prompt, chunk=CONTEXT):
    import torch

    tokens, done = _encode(prompt), 0
    while len(tokens) < len(prompt) + NEW_TOKENS:
        given = tokens[done : done + chunk]
        logits = forward(torch.tensor([given]), torch.tensor([done]))
        done += len(given)
        if done == len(tokens):
            tokens.append(int(logits.argmax()))
    return _decode(tokens[len(prompt) :])


def _with_cache(model, cache):
    return lambda tokens, _position: model(tokens, cache=cache).logits[:, -1]


def _encode(text):
    return [VOCABULARY.index(letter) for letter in text]


def _decode(tokens):
    return "".join(VOCABULARY[token] for token in tokens)


def _load_kernels():
    from orchestrator.export.child import session

    session._load_kernels(llm=True)
