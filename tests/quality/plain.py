"""An LLM's three figures from whole logits, with none of the product's code."""

import numpy as np
from scipy.special import log_softmax


def logits_of_pte(path, passages):
    """For each passage, the logits after each of its tokens but the last."""
    import executorch.extension.pybindings.portable_lib  # isort: skip
    import executorch.extension.llm.custom_ops.custom_ops
    import executorch.kernels.quantized  # noqa: F401
    import torch
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(path)
    forward = program.load_method("forward")
    for passage in passages:
        calls = ([torch.tensor([[token]]), torch.tensor([place])] for place, token in enumerate(passage[:-1]))
        yield np.concatenate([forward.execute(call)[0].numpy() for call in calls])


def figures(passages, reference, measured):
    kl, agrees, surprise = [], [], []
    for passage, first, second in zip(passages, reference, measured, strict=True):
        p, q = (log_softmax(logits.astype(np.float64), 1) for logits in (first, second))
        kl += (np.exp(p) * (p - q)).sum(1).tolist()
        agrees += (p.argmax(1) == q.argmax(1)).tolist()
        surprise += (p - q)[np.arange(len(p)), passage[1:]].tolist()
    return {
        "kl_divergence(nats)": np.mean(kl),
        "top1_agreement(ratio)": np.mean(agrees),
        "perplexity_vs_reference(ratio)": np.exp(np.mean(surprise)),
    }
