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
