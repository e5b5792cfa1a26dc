"""Modules as their users write them, each in a way that an exporter can get wrong."""

from collections import UserDict

import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune


class Module(nn.Module):
    """Its `forward` is the function. Plain tensors among the keywords become buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.register_buffer if type(part) is torch.Tensor else self.__setattr__)(name, part)

    def forward(self, x):
        return self.function(self, x)


def input_changed():
    head = nn.Linear(8, 3)
    nn.init.ones_(head.weight), nn.init.zeros_(head.bias)
    return Module(lambda self, x: self.head(x.sub_(0.5).mul_(2)), head=head), (torch.full((1, 8), 2.0),)


def streaming():
    """State that is changed in place from a layer, that is assigned, and that is not even a buffer."""

    def step(self, frame):
        self.level.mul_(0.9).add_(0.1 * self.mix(frame))
        self.last = self.last * 0.5 + frame
        self.total = self.total + frame
        return nn.functional.linear(self.last + self.total, self.level.expand(4, 4) * 2)

    module = Module(step, mix=nn.Linear(4, 4), level=torch.full((1, 4), 3.0), last=torch.rand(1, 4))
    module.total = torch.rand(1, 4)
    return module, (torch.rand(1, 4),)


def stream(kind):
    """Each counts its calls in a way of its own."""

    def in_containers(self, x):
        self.pair = (self.pair[1] + x, self.pair[0] + 1)
        self.listed[0].add_(x)
        self.named["last"] = self.named["last"] * 2 + self.pair[0]
        return self.named["last"] + self.listed[0]

    def made_on_first_call(self, x):
        both = x if self.past is None else torch.cat([self.past, x])
        self.past = x + 1
        return both * 2

    def growing(self, x):
        self.past = x if self.past is None else torch.cat([self.past, x])
        return self.past.sum(0)

    def through_data(self, x):
        self.level.data = result = self.level + x
        return result

    one, two, three, four = torch.rand(4, 2).clone().unbind()
    parts = {"pair": (one.clone(), two.clone()), "listed": [three.clone()], "named": {"last": four.clone()}}
    return Module(locals()[kind], past=None, level=torch.ones(2), **parts), (torch.ones(2),)


def pruned():
    return prune.l1_unstructured(nn.Linear(128, 128), "weight", 0.5), (torch.randn(1, 128),)


def front_end():
    def features(self, wave):
        bins = torch.stft(wave, 32, 16, window=torch.hamming_window(32), center=False, return_complex=True)
        return self.head(bins.abs().transpose(1, 2)).topk(2), bins[:, 1:-1].angle()

    return Module(features, head=nn.Linear(17, 4)), (torch.randn(1, 80),)


def normalized(folded=False):
    layers = [parametrizations.weight_norm(nn.Conv1d(4, 4, 3)), nn.LeakyReLU(), nn.Conv1d(4, 4, 3)]
    prune.l1_unstructured(layers[2], "weight", 0.5)
    if folded:
        parametrize.remove_parametrizations(layers[0], "weight")
        prune.remove(layers[2], "weight")
    return nn.Sequential(*layers), (torch.randn(1, 4, 20),)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(1000, 64), nn.Parameter(torch.randn(64, 64) / 8)

    def forward(self, input_ids=None, attention_mask=None):
        hidden = torch.einsum("btd,de->bte", self.table(input_ids + 1), self.mix)
        scores = hidden @ self.table.weight.T
        return (scores / 8 + (1.0 - attention_mask[:, None]) * -1e9).softmax(-1)


def tied():
    """Its inputs come as a tokenizer gives them, and not in the order of `forward`."""
    mask = (torch.arange(1000) % 2).float()[None]
    return Tied(), UserDict(attention_mask=mask, input_ids=torch.randint(999, (1, 4)))


def mostly_convolutions():
    return nn.Sequential(nn.Conv1d(32, 64, 3), nn.Linear(32, 4)), (torch.randn(1, 32, 34),)


def quantized():
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    from orchestrator.export.child.xnnpack_int8 import Quantizer

    inputs = (torch.randn(2, 32),)
    module = torch.export.export(nn.Linear(32, 8), inputs).module(check_guards=False)
    module = prepare_pt2e(module, Quantizer(module, inputs))
    module(*inputs)
    return convert_pt2e(module), inputs


def clips():
    class Pooled(nn.Module):
        def forward(self, frames, weights):
            return frames * weights if frames.shape[1] >= 16 else frames

    frames = 4 * torch.export.Dim("groups", min=4, max=16)
    return Pooled(), (torch.rand(1, 32, 6), torch.rand(1, 32, 1)), ({1: frames}, {1: frames})


def save_in_both_modes(folder):
    layers = {"dropout": nn.Dropout(0.3), "norm": nn.BatchNorm1d(4), "idle": nn.Dropout(0)}
    for name, layer in layers.items():
        for mode in ("train", "eval"):
            program = torch.export.export(layer.train(mode == "train"), (torch.randn(2, 4),))
            torch.export.save(program, f"{folder}/{name}-{mode}.pt2")
    return nn.ReLU(), (torch.ones(1),)


def video():
    return nn.Sequential(nn.Conv3d(2, 2, 3), nn.ReLU()), (torch.randn(1, 2, 4, 4, 4),)


def own_operator():
    @torch.library.custom_op("studio::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    return Module(lambda self, x: twice(x) + 1), (torch.ones(2),)
