"""What the 4-bit recipes do to random weights. Like `random_llms`, this runs in another process."""

import json
from pathlib import Path

from orchestrator.export import recipes, schemes, sources
from orchestrator.options import ExportOptions

TOKENS = 48


def errors(folder):
    """Each recipe's error in the logits of unseen texts, and how far the calibration's own logits were."""
    import torch

    from orchestrator.export.child import llm_calibration, llm_weights, llms, reference, session

    session._load_kernels(llm=True)
    found, seen = {}, []
    for scheme in schemes.FOUR_BITS:
        loaded = llms.from_folder(Path(folder), {}, print)
        recipe = recipes.resolve(sources.LlmFolder("random", str(folder)), ExportOptions(quant="8da4w-gptq"))
        every = [passage[:TOKENS] for passage in loaded.passages(recipe)]
        fitted, unseen = every[:-4], [passage[at : at + 8] for passage in every[-4:] for at in (0, 16, 32)]
        wanted = reference.logits(loaded.source, torch.tensor(unseen))[:, -1]
        module = loaded.module(64)
        if schemes.reads_text(scheme):
            hook = loaded.source.register_forward_hook(
                lambda _, __, output: seen.append(output.logits[:, -1])
            )
            llm_calibration.quantize(module, loaded.source, scheme, fitted, print)
            hook.remove()
        llm_weights.load(module, scheme, print)
        found[scheme] = _error(module, unseen, wanted)
        if scheme == "8da4w-gptq":
            unlike = _error(module, fitted[:2], seen[-1][:2])
    return found, unlike


def _error(module, passages, wanted):
    import torch

    got = []
    for passage in passages:
        for start in range(0, len(passage), module.longest_call):
            logits = module(
                torch.tensor([passage[start : start + module.longest_call]]), torch.tensor([start])
            )
        got.append(logits)
    return float((torch.cat(got) - wanted).norm() / wanted.norm())


def one_layer():
    import torch

    from orchestrator.export.child import gptq, llm_weights

    torch.manual_seed(0)
    inputs = torch.randn(2048, 16) @ torch.randn(16, 160) + torch.randn(2048, 160) / 4
    inputs[:, 5], inputs[0] = 0, inputs[0] * 1000
    weight = torch.randn(40, 160)
    weight[3] = 0
    rounder = gptq.Rounder(inputs[:1024])
    integers, scales = rounder.round(weight)
    rounded, plain = llm_weights.four_bits(integers, scales), llm_weights.quantized(weight, 4)
    ours, theirs = ((inputs[1024:] @ (each.dequantize() - weight).T).norm() for each in (rounded, plain))
    return {
        "error over plain rounding's": float(ours / theirs),
        "the integers have 4 bits": (int(integers.min()), int(integers.max())) == (-8, 7),
        "the scales are positive bfloat16": bool((scales > 0).all())
        and scales.equal(scales.bfloat16().float()),
        "zeros stay zeros": not integers[3].any(),
        "inputs of zeros are harmless": bool(gptq.Rounder(inputs * 0).round(weight)[1].isfinite().all()),
    }


def with_odd_feed_forward(folder):
    """Cuts a Phi checkpoint's feed-forward part from 96 channels to 80, which no group divides."""
    from safetensors.torch import load_file, save_file

    config, file = Path(folder, "config.json"), Path(folder, "model.safetensors")
    config.write_text(
        json.dumps(json.loads(config.read_bytes()) | {"intermediate_size": 80}), encoding="utf-8"
    )
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    for name, weight in weights.items():
        if "mlp" in name:
            weights[name] = weight[:160] if "gate_up" in name else weight[:, :80].contiguous()
    save_file(weights, file, {"format": "pt"})


def table_bytes(folder):
    from safetensors.torch import load_file

    from orchestrator.export.child import llm_weights

    table = load_file(Path(folder, "model.safetensors"))["model.embed_tokens.weight"]
    return llm_weights.quantized(table, 8).qdata.numpy().tobytes()
