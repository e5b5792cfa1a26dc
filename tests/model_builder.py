"""Builds the files of `tests/models.py` with ExecuTorch alone: `python model_builder.py DIR`.

| Name | Inputs -> outputs |
|---|---|
| add | f32[1], f32[1] -> their sum |
| linear, altered_linear | f32[1,16] -> f32[1,4]; an XNNPACK MLP, with two sets of weights |
| external, external_portable | linear, with its weights in NAME.ptd; the second is not delegated |
| conv | f32[1,16,48,48] -> f32[1,32]; XNNPACK, about a millisecond |
| multi | f32[2,3] x, i64[4] n, bool[2,3] mask, the int 3, u8[5] b -> 3x where mask, n+1, x>0, b as i32 |
| dynamic | f32[1..8,4] -> 2x+1 |
| nan | f32[4] -> all NaN |
| stateful | f32[4] -> x plus the number of calls so far |
| random | f32[4] -> x plus uniform noise |
| two_methods | forward: f32[4] -> x+1; double: f32[2] -> 2x |
| channels_last | f32[1,3,4,5], channels last -> 2x |
| vulkan, coreml | f32[1,16] -> f32[1,4], delegated; they cannot run on Linux |
| bfloat16 | bf16[4] -> x+x |
| lora | f32[1,16] -> f32[1,4]. base_forward needs foundation.ptd; forward also french.ptd or german.ptd |
| delegated_lora | lora's forward on XNNPACK, with delegated_foundation.ptd and delegated_french.ptd |
| parts | An LLM's constants, no forward: vision_encoder, token_embedding, and two decoders with a cache |

The LLMs have a context of 1024 and share a tokenizer: a token for each byte (its value), then BOS and EOS.

| Name | Generates |
|---|---|
| counting | the next printable character, round and round: "abc" -> "defg..."; never stops |
| eos | the same, but EOS follows "h": "abc" -> "defgh" and EOS, six tokens |
| adapted | "!!!...", but only with both adapted_base.ptd and adapted_lora.ptd |
| utf8 | "€€€...", one byte to a token, so that no token is whole UTF-8 |
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim, export

OUT = Path(sys.argv[1])
BOS, EOS, VOCABULARY, CONTEXT = 256, 257, 258, 1024


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *values):
        return self.function(*values)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return x + self.calls.add_(1)


class Table(nn.Module):
    """Predicts `following(token)`."""

    def __init__(self, following):
        super().__init__()
        self.logits = nn.Embedding.from_pretrained(
            torch.eye(VOCABULARY)[[following(token) for token in range(VOCABULARY)]]
        )

    def forward(self, tokens, position):
        return self.logits(tokens)[:, -1]


class AdaptedTable(Table):
    def __init__(self):
        super().__init__(count)
        self.lora = nn.Parameter(2 * torch.eye(VOCABULARY)[ord("!")])

    def forward(self, tokens, position):
        return super().forward(tokens, position) + self.lora


class Lora(nn.Module):
    def __init__(self, seed=None):
        super().__init__()
        self.base, self.lora = mlp(1), None
        if seed:
            torch.manual_seed(seed)
            self.lora = nn.Sequential(nn.Linear(16, 2, bias=False), nn.Linear(2, 4, bias=False))

    def forward(self, x):
        return self.base(x) + self.lora(x) if self.lora else self.base(x)


class Decoder(nn.Module):
    """Writes its input into a cache of 16 places, from a start or at a position for each token."""

    def __init__(self, from_start):
        super().__init__()
        self.from_start = from_start
        self.register_buffer("cache", torch.zeros(16, 4))

    def forward(self, x, positions):
        places = positions + torch.arange(x.shape[1]) if self.from_start else positions
        self.cache[places] = x[0]
        return self.cache.sum(0), places + 0


def mlp(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).eval()


def save_arrays(path, values):
    tensors = [v.detach().contiguous() for v in values if isinstance(v, torch.Tensor)]
    np.savez(path, *[(t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).numpy() for t in tensors])


def write(name, programs, partitioner=None, config=None, constants=None):
    edge = to_edge_transform_and_lower(
        programs, partitioner=partitioner and [partitioner], constant_methods=constants
    )
    program = edge.to_executorch(config)
    (OUT / f"{name}.pte").write_bytes(program.buffer)
    program.write_tensor_data_to_file(str(OUT))


def tensor_model(name, module, *inputs, shapes=None, **lowering):
    module = module if isinstance(module, nn.Module) else Function(module)
    write(name, export(module, inputs, dynamic_shapes=shapes), **lowering)
    results = module(*inputs)
    save_arrays(OUT / f"{name}.inputs.npz", inputs)
    save_arrays(OUT / f"{name}.outputs.npz", results if isinstance(results, tuple) else [results])


def external_models(row):
    tagged = export(mlp(1), (row,)).module()
    delegate_external_constants_pass_unlifted(tagged, lambda node: "external")
    write("external", export(tagged, (row,), strict=True), XnnpackPartitioner())
    config = ExecutorchBackendConfig(external_constants=lambda node: "external_portable")
    write("external_portable", export(mlp(1), (row,)), config=config)


def adapter_models(row):
    def tag(base, adapter):
        return lambda node: adapter if "lora" in node.name else base  # As upstream's export_llama does.

    french, german = Lora(2), Lora(3)
    methods = {"base_forward": export(Lora(), (row,)), "forward": export(french, (row,))}
    write("lora", methods, config=ExecutorchBackendConfig(external_constants=tag("foundation", "french")))
    adapter = (OUT / "french.ptd").read_bytes()
    for old, new in zip(french.lora.parameters(), german.lora.parameters(), strict=True):
        adapter = adapter.replace(old.detach().numpy().tobytes(), new.detach().numpy().tobytes())
    (OUT / "german.ptd").write_bytes(adapter)  # Another export would give the same, in seconds.
    for name, module in (("french", french), ("german", german)):
        save_arrays(OUT / f"{name}.outputs.npz", [module(row)])
    tagged = export(Lora(2), (row,)).module()
    delegate_external_constants_pass_unlifted(tagged, tag("delegated_foundation", "delegated_french"))
    write("delegated_lora", export(tagged, (row,), strict=True), XnnpackPartitioner())
    config = ExecutorchBackendConfig(external_constants=tag("adapted_base", "adapted_lora"))
    language_model("adapted", None, VOCABULARY, AdaptedTable(), config)


def parts_model():
    length, x = Dim("length", max=16), torch.ones(1, 3, 4)
    methods = {
        "vision_encoder": export(Function(torch.sin), (torch.ones(1, 3, 8, 8),)),
        "token_embedding": export(nn.Embedding(8, 4), (torch.ones(1, 3, dtype=torch.int64),)),
        "text_decoder": export(Decoder(True), (x, torch.tensor([0])), dynamic_shapes=({1: length}, None)),
        "by_position": export(
            Decoder(False), (x, torch.arange(3)), dynamic_shapes=({1: length}, {0: length})
        ),
    }
    write("parts", methods, constants={"get_max_seq_len": 16})


def language_model(name, following, eos, module=None, config=None):
    inputs = (torch.tensor([[1, 2, 3]]), torch.tensor([0]))
    program = export(
        module or Table(following), inputs, dynamic_shapes=({1: Dim("tokens", max=CONTEXT)}, None)
    )
    constants = {
        "get_max_seq_len": CONTEXT,
        "get_max_context_len": CONTEXT,
        "get_vocab_size": VOCABULARY,
        "get_bos_id": BOS,
        "get_eos_ids": [eos],
        "use_kv_cache": True,
        "enable_dynamic_shape": True,
    }
    write(name, program, config=config, constants=constants)


def byte_tokenizer():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in plain]
    vocabulary = {chr(byte) if byte in plain else chr(256 + moved.index(byte)): byte for byte in range(256)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": BOS, "content": "<bos>", **flags}, {"id": EOS, "content": "<eos>", **flags}],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def count(token):
    return token + 1 if 32 <= token < 126 else 32


def main():
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    torch.manual_seed(0)
    row, four = torch.randn(1, 16), torch.randn(4)
    tensor_model("add", torch.add, torch.ones(1), torch.full((1,), 2.0))
    tensor_model("linear", mlp(1), row, partitioner=XnnpackPartitioner())
    tensor_model("altered_linear", mlp(2), row, partitioner=XnnpackPartitioner())
    external_models(row)
    layers = [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)]
    conv = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    tensor_model("conv", conv, torch.randn(1, 16, 48, 48), partitioner=XnnpackPartitioner())
    tensor_model(
        "multi",
        lambda x, n, mask, k, b: (torch.where(mask, x * k, x), n + 1, x > 0, b.to(torch.int32)),
        torch.randn(2, 3),
        torch.arange(4),
        torch.randn(2, 3) > 0,
        3,
        torch.arange(5, dtype=torch.uint8),
    )
    tensor_model("dynamic", lambda x: 2 * x + 1, torch.randn(8, 4), shapes=(({0: Dim("n", min=1, max=8)},),))
    tensor_model("nan", lambda x: torch.sqrt(-1 - x * x), four)
    zeroed = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["calls"])])
    tensor_model("stateful", Counter(), four, config=zeroed)
    tensor_model("random", lambda x: x + torch.rand(4), four)
    methods = {"forward": (lambda x: x + 1, four), "double": (lambda x: 2 * x, torch.ones(2))}
    write("two_methods", {name: export(Function(f), (x,)) for name, (f, x) in methods.items()})
    image = torch.randn(1, 3, 4, 5).to(memory_format=torch.channels_last)
    tensor_model("channels_last", lambda x: 2 * x, image)
    tensor_model("bfloat16", lambda x: x + x, four.bfloat16())
    tensor_model("vulkan", mlp(1), row, partitioner=VulkanPartitioner())
    tensor_model("coreml", mlp(1), row, partitioner=CoreMLPartitioner())

    (OUT / "tokenizer.json").write_text(json.dumps(byte_tokenizer()), encoding="utf-8")
    language_model("counting", count, eos=VOCABULARY)
    language_model("eos", lambda token: EOS if token == ord("h") else count(token), eos=EOS)
    language_model("utf8", lambda token: {0xE2: 0x82, 0x82: 0xAC}.get(token, 0xE2), eos=VOCABULARY)
    adapter_models(row)
    parts_model()


if __name__ == "__main__":
    main()
