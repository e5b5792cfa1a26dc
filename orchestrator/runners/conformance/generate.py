"""Export the conformance suite's models: `python -m orchestrator.runners.conformance.generate`.

They are shipped ready-made, since the self-test runs without torch. Run this when the ExecuTorch pin moves.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.config.xnnpack_config import ConfigPrecisionType
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

from orchestrator.base.installation import executorch_version
from orchestrator.runners.conformance import expected


class Function(torch.nn.Module):  # type: ignore[misc]
    """A module that calls `function(self, *inputs)` and holds `buffers`."""

    def __init__(self, function: Any, **buffers: Any) -> None:
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs: Any) -> Any:
        return self.function(self, *inputs)


def affine() -> Any:
    """One operator that XNNPACK takes, and one that it does not."""
    module = Function(lambda self, x: (self.linear(x), x.flip(1)))
    module.linear = torch.nn.Linear(4, 3)
    module.linear.load_state_dict(
        {"weight": torch.tensor(expected.WEIGHT), "bias": torch.tensor(expected.BIAS)}
    )
    return torch.export.export(module, (torch.tensor(expected.X),))


def count(self: Any, step: Any) -> Any:
    self.calls.add_(step)
    return self.calls.clone()


def next_token(self: Any, token: Any, position: Any) -> Any:
    """Logits that favour the token's successor so slightly that only a greedy sampler follows them."""
    wanted = torch.nn.functional.embedding(token, self.successors)
    return (self.ids - wanted).abs() * -0.001 + position.float() * 0


def skipping(value: Any, tokens: Any) -> Any:
    """Embeddings hold a token and a count of letters to skip. An encoder's hold only the count."""
    return value.float().reshape(1, 1, 1).expand(1, tokens, 2) * torch.tensor([0.0, 1.0])


def next_letter(self: Any, embeddings: Any, position: Any) -> Any:
    """It remembers what an encoder saw until it starts again at position 0."""
    self.skip.copy_(torch.maximum(self.skip * (position > 0), embeddings[0, :, 1].amax(0, keepdim=True)))
    wanted = (embeddings[:, -1:, :1] - ord("a") + 1 + self.skip) % 26 + ord("a")
    return (self.ids - wanted).abs() * -0.001


def senses(dtype: Any, batched: bool) -> Any:
    """A multimodal program whose encoders take `dtype`. Its sounds have a dynamic number of chunks."""

    def dynamic(function: Any, axis: int, most: int, *inputs: Any, **buffers: Any) -> Any:
        shapes = ({axis: torch.export.Dim("size", min=1, max=most)}, *[None] * (len(inputs) - 1))
        return torch.export.export(Function(function, **buffers), inputs, dynamic_shapes=(shapes,))

    def see(_: Any, image: Any) -> Any:
        return skipping(image.reshape(expected.IMAGE_SHAPE)[expected.IMAGE_SPOT], expected.IMAGE_TOKENS)

    def hear(_: Any, sound: Any) -> Any:
        return skipping(sound[expected.SOUND_SPOT], expected.TOKENS_IN_A_CHUNK * sound.shape[0])

    def embed(_: Any, tokens: Any) -> Any:
        return tokens.float().unsqueeze(2) * torch.tensor([1.0, 0.0])

    longest, position = expected.SENSES_CONTEXT // 2, torch.zeros(1, dtype=torch.int64)
    state = {"skip": torch.zeros(1), "ids": torch.arange(expected.VOCABULARY).float()}
    sound = torch.zeros(expected.SOUND_SHAPE, dtype=dtype)
    methods = {
        "vision_encoder": traced(see, torch.zeros((1,) * batched + expected.IMAGE_SHAPE, dtype=dtype)),
        "audio_encoder": dynamic(hear, 0, len(sound), sound),
        "token_embedding": dynamic(embed, 1, longest, torch.zeros(1, 2, dtype=torch.int64)),
        "text_decoder": dynamic(next_letter, 1, longest, torch.zeros(1, 2, 2), position, **state),
    }
    constants = {"get_max_seq_len": expected.SENSES_CONTEXT, "get_vocab_size": expected.VOCABULARY}
    return program(methods, constants=constants, passes=[InitializedMutableBufferPass(["skip"])])


def program(graphs: Any, *, delegated: bool = False, constants: Any = None, **settings: Any) -> Any:
    return to_edge_transform_and_lower(
        graphs,
        partitioner=[XnnpackPartitioner(config_precisions=ConfigPrecisionType.FP32)] if delegated else None,
        constant_methods=constants,
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    ).to_executorch(ExecutorchBackendConfig(**settings))


def traced(function: Any, *inputs: Any, **buffers: Any) -> Any:
    return torch.export.export(Function(function, **buffers), inputs)


def programs() -> dict[str, Any]:
    methods = {
        f"copy_{dtype}": traced(lambda _, x: x.clone(), torch.zeros(2, 3, dtype=getattr(torch, dtype)))
        for dtype in expected.DTYPES
    }
    methods["forward"] = traced(count, torch.ones(1), calls=torch.zeros(1))
    methods["scalars"] = traced(lambda _, x, n, f, b: (x * n + f, n), torch.ones(2), *expected.SCALARS)
    successors = torch.tensor([[float(expected.successor(token))] for token in range(expected.VOCABULARY)])
    llm = traced(
        next_token,
        torch.zeros(1, 1, dtype=torch.int64),
        torch.zeros(1, dtype=torch.int64),
        successors=successors,
        ids=torch.arange(expected.VOCABULARY).float(),
    )
    constants = {
        "get_max_seq_len": expected.CONTEXT,
        "get_max_context_len": expected.CONTEXT,
        "get_vocab_size": expected.VOCABULARY,
        "get_eos_ids": [expected.EOS],
        "use_kv_cache": True,
        "enable_dynamic_shape": False,
    }
    large = traced(lambda _, x: x.repeat(expected.LARGE_BYTES // 4096, 1)[-1], torch.ones(1, 1024))
    return {
        "affine": program(affine(), delegated=True),
        "external": program(affine(), external_constants=True),
        "methods": program(methods, passes=[InitializedMutableBufferPass(["calls"])]),
        "large": program(large),
        "letters": program(llm, constants=constants),
        "external_letters": program(llm, constants=constants, external_constants=True),
        "senses": senses(torch.float32, batched=True),
        "senses_uint8": senses(torch.uint8, batched=False),
    }


def main(folder: Path) -> None:
    for name, made in programs().items():
        (folder / f"{name}.pte").write_bytes(made.buffer)
        made.write_tensor_data_to_file(str(folder))
        if name.startswith("external"):
            (folder / "_default_external_constant.ptd").replace(folder / f"{name}.ptd")
    files = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.glob("*.pt[de]"))
    }
    manifest = {"executorch": executorch_version(), "sha256": files}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(expected.MODELS)
