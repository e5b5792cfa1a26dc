"""The general route: transformers' own model, with a cache and inputs that suit ExecuTorch's runner."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn
from transformers import cache_utils, masking_utils

from orchestrator.base.errors import UsageError
from orchestrator.export.child import checkpoint, llm_state, llm_weights
from orchestrator.export.child.traced import CARRIED_STATE
from orchestrator.export.families.config import BRING_A_PTE

CUSTOM_ATTENTION = "executorch_custom"
PLAIN_LAYERS = ("DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer")
RECURRENT_LAYERS = (
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
)
ONLY_IN_EAGER = ("softcap", "s_aux", "position_bias")
"""Arguments of an attention function that ExecuTorch's operator has no place for."""
A_MASK = "one mask for all heads"


def check(model_class: Any, config: Any) -> None:
    """Refuse what the class and its config show, before there are any weights."""
    takes_cache = "cache" in inspect.signature(model_class.forward).parameters
    if not takes_cache or "recurrent" in getattr(config, "block_types", ()):
        raise _unsupported(model_class, "it does not keep its state in transformers' cache")
    for layer in transformers.DynamicCache(config=config).layers:
        if type(layer).__name__ not in PLAIN_LAYERS + RECURRENT_LAYERS:
            raise _unsupported(model_class, f"its cache has a {type(layer).__name__}")


class GeneralLlm(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, context: int, experts: bool) -> None:
        super().__init__()
        self.model, self.context = model, context
        self.accepted = set(inspect.signature(model.forward).parameters)
        _simplify(model)
        # One call shows what the model stores, and what it asks of attention.
        cache, needs = transformers.DynamicCache(config=model.config), set[str]()
        self.custom_attention = bool(model.is_backend_compatible())
        if self.custom_attention:
            _use_attention(model, lambda *args, **kwargs: _note_needs(needs, *args, **kwargs))
        model(input_ids=torch.zeros(1, 2, dtype=torch.int64), cache=cache, use_cache=True)
        self.custom_attention &= needs <= {A_MASK}
        if not self.custom_attention:
            model.set_attn_implementation("eager")
        self.states = nn.ModuleList(_State(layer, context) for layer in cache.layers)
        self.recurrent = any(state.carried for state in self.states)
        # transformers loops over a recurrent layer's tokens, and copies an expert's weights for each token.
        self.longest_call = 1 if self.recurrent or experts else context - 1
        if not self.custom_attention:
            self.longest_call = min(self.longest_call, llm_state.LONGEST_EAGER_CALL)
        elif A_MASK in needs:
            self.longest_call = min(self.longest_call, llm_state.LONGEST_MASKED_CALL)

    @property
    def output(self) -> Any:
        """The layer that gives the logits."""
        return self.model.get_output_embeddings()

    def forward(self, tokens: torch.Tensor, input_pos: torch.Tensor) -> torch.Tensor:
        call = _Call(input_pos, input_pos + tokens.shape[1], self.context, self.custom_attention)
        if self.custom_attention:
            _use_attention(self.model, call.attend)
        optional = {
            "position_ids": (torch.arange(tokens.shape[1]) + input_pos)[None],
            "logits_to_keep": 1,
        }
        if not self.recurrent:
            optional["attention_mask"] = torch.ones(1, self.context, dtype=torch.int64)
        logits: torch.Tensor = self.model(
            input_ids=tokens,
            cache=transformers.Cache(layers=[state.layer(call) for state in self.states]),
            use_cache=True,
            **{name: value for name, value in optional.items() if name in self.accepted},
        ).logits
        return logits[:, -1, :]


@dataclass
class _Call:
    start: torch.Tensor
    end: torch.Tensor
    context: int
    custom_attention: bool

    def attend(
        self,
        _layer: Any,
        query: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        mask: Any,
        scaling: float | None = None,
        **_: Any,
    ) -> tuple[torch.Tensor, None]:
        query, keys, values = (each.transpose(1, 2) for each in (query, keys, values))
        query = query.contiguous()
        if mask is None:
            # Some layers, such as Gemma 4's last, get only the last of the call's tokens.
            start = (self.end - query.shape[1])[0].item()
            return torch.ops.llama.custom_sdpa(query, keys, values, start, None, 0, True, scaling), None
        rows = torch.arange(llm_state.size_from(self.end[0], 1, self.context))
        return llm_state.attend_to(query, keys, values, rows, mask[0, 0].index_select(1, rows), scaling), None


class _State(nn.Module):  # type: ignore[misc]
    """The buffers for one layer, in the shapes that transformers' own cache took."""

    def __init__(self, seen: Any, context: int) -> None:
        super().__init__()
        self.cache = None
        if getattr(seen, "keys", None) is not None and seen.keys.numel():
            self.cache = llm_state.KeysAndValues(
                context, seen.keys.shape[1], seen.keys.shape[3], seen.values.shape[3]
            )
        self.carried: dict[str, tuple[str, int]] = {}
        self.number_of_states = getattr(seen, "number_of_states", 0)
        for kind in ("conv_states", "recurrent_states"):
            for index, state in getattr(seen, kind, {}).items():
                if state is not None:
                    self.carried[name := f"{CARRIED_STATE}_{kind}_{index}"] = (kind, index)
                    self.register_buffer(name, torch.zeros(state.shape))

    def layer(self, call: _Call) -> Any:
        if not self.carried:
            return _AttentionLayer(self.cache, call)
        layer = _RecurrentLayer(self.cache, call, self.number_of_states)
        for name, (kind, index) in self.carried.items():
            state = getattr(layer, kind)[index] = getattr(self, name).mul_((call.start != 0).float())
            getattr(layer, f"is_{kind}_initialized")[index] = layer.has_previous_state[index] = True
            if kind == "conv_states":
                layer.conv_kernel_size[index] = state.shape[-1]
        return layer


class _AttentionLayer(cache_utils.CacheLayerMixin):  # type: ignore[misc]
    """Holds the whole context even where the layer has a window, which the model's own mask then applies."""

    is_compileable, is_sliding = True, False

    def __init__(self, cache: llm_state.KeysAndValues | None, call: _Call) -> None:
        cache_utils.CacheLayerMixin.__init__(self)
        self.cache, self.call, self.is_initialized = cache, call, True

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        assert self.cache
        self.cache.write(
            keys.transpose(1, 2).contiguous(), values.transpose(1, 2).contiguous(), self.call.start
        )
        keys, values = self.cache.keys, self.cache.values
        if not self.call.custom_attention:
            # The model reads every row, and a mask cannot hide a NaN in one that was never written.
            written = torch.arange(self.call.context).minimum(self.call.end - 1)
            keys, values = keys.index_select(1, written), values.index_select(1, written)
        return keys.transpose(1, 2), values.transpose(1, 2)

    def lazy_initialization(self, *_: Any, **__: Any) -> None:
        """The buffers exist already."""

    def get_mask_sizes(self, *_: Any) -> tuple[int, int]:
        return self.call.context, 0

    def get_seq_length(self) -> Any:
        return self.call.start[0]

    def get_max_length(self) -> int:
        return self.call.context


class _RecurrentLayer(_AttentionLayer, cache_utils.LinearAttentionLayer):  # type: ignore[misc]
    def __init__(self, cache: llm_state.KeysAndValues | None, call: _Call, number_of_states: int) -> None:
        cache_utils.LinearAttentionLayer.__init__(self, number_of_states)
        _AttentionLayer.__init__(self, cache, call)


def _simplify(model: Any) -> None:
    """Replaces what cannot be quantized or traced by its plain equal, or marks it."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, transformers.Conv1D):
            model.set_submodule(name, llm_weights.linear(checkpoint.transposed(layer.weight), layer.bias))
        elif type(layer).__name__ == "FalconLinear":
            model.set_submodule(name, llm_weights.linear(layer.weight, layer.bias))
        elif name.endswith(".mixer.dt_proj"):
            layer.stays_in_float = True  # Mamba never calls this layer, and multiplies by its weight instead.
        elif getattr(layer, "rope_type", None) == "dynamic":
            layer.rope_type = "default"  # It scales only past max_position_embeddings, which no context is.


def _use_attention(model: Any, function: Any) -> None:
    transformers.AttentionInterface.register(CUSTOM_ATTENTION, function)
    transformers.AttentionMaskInterface.register(CUSTOM_ATTENTION, _mask)
    model.config._attn_implementation = CUSTOM_ATTENTION


def _mask(**arguments: Any) -> Any:
    """None for plain causal attention, which the operator does faster by itself."""
    if arguments["mask_function"] is masking_utils.causal_mask_function:
        return None
    return masking_utils.eager_mask(**arguments | {"attention_mask": None})


def _note_needs(
    needs: set[str],
    _layer: Any,
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: Any,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Stands in for attention, to find out whether ExecuTorch's operator can."""
    needs.update(name for name in ONLY_IN_EAGER if options.get(name) is not None)
    if keys.shape[-1] != values.shape[-1]:
        needs.add("values of another size than the keys")
    if mask is not None:
        needs.add("a mask for each head" if mask.shape[1] > 1 else A_MASK)
    return torch.zeros(1, query.shape[2], query.shape[1], values.shape[-1]), None


def _unsupported(model_class: Any, why: str) -> UsageError:
    return UsageError(
        "llm-unsupported", f"{model_class.__name__} cannot be exported, since {why}. {BRING_A_PTE}"
    )
