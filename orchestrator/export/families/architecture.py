"""What a config.json says of an LLM: an `Outline` of any, and the whole `Architecture` of a tuned one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from orchestrator.export.families.config import MAX_POSITIONS, Config, damaged

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Outline:
    route: ClassVar[str] = "general"

    config: dict[str, Any] = field(compare=False)
    """The text model's settings, for transformers."""
    dim: int
    layers: int
    vocab_size: int
    max_context: int
    bos_id: int = 0
    tied: bool = False
    """The output layer has the embedding's weights."""
    experts: bool = False
    extra_embeddings: int = 0
    """The parameters in further tables of the vocabulary, such as Gemma 4's for each layer."""
    rough_parameters: int = 0
    rough_cache_width: int = 0

    def parameters(self) -> int:
        return self.rough_parameters

    def cache_width(self) -> int:
        """The floats that each token takes in the KV caches of all layers."""
        return self.rough_cache_width


@dataclass(frozen=True)
class Attention:
    window: int | None = None
    """A token sees this many tokens, itself included."""
    rotated: bool = True
    rotary_kind: str | None = None
    """transformers' name for the layer's rotary embedding, in a model that has more than one."""


@dataclass(frozen=True)
class ShortConvolution:
    """LFM2's gated convolution over the last few tokens."""

    taps: int


@dataclass(frozen=True)
class DeltaRule:
    """Qwen3.5's linear attention: a short convolution, then a matrix of state for each head."""

    taps: int
    key_heads: int
    key_dim: int
    value_heads: int
    value_dim: int


Mixer = Attention | ShortConvolution | DeltaRule
"""The part of a layer through which a token sees the earlier ones."""


@dataclass(frozen=True, kw_only=True)
class Architecture(Outline):
    """The defaults are a Llama's."""

    route: ClassVar[str] = "tuned"

    mixers: tuple[Mixer, ...]
    hidden_dim: int
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    qkv_bias: bool = False
    qk_norm: bool = False
    gelu: bool = False
    norm_offset: float = 0
    """What is added to each norm's stored weights."""
    output_norms: bool = False
    """The mixer and the feed-forward part have a norm after them, as well as one before."""
    embedding_scale: float = 1
    attention_scale: float | None = None
    attention_gate: bool = False
    """Each head's query is followed by a gate on that head's output."""
    fused: bool = False
    """The query, key and value are stored as one matrix, and so are the feed-forward part's two inputs."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The checkpoint's words for parts of a Llama's names."""

    def stored_name(self, name: str) -> str:
        for ours, theirs in self.renamed.items():
            name = name.replace(ours, theirs)
        return name

    def shapes(self) -> Shapes:
        """Every weight, by its name in the checkpoint."""
        dim, hidden = self.dim, self.hidden_dim
        norms = ["input", "post_attention"] + ["pre_feedforward", "post_feedforward"] * self.output_norms
        common: Shapes = {f"{norm}_layernorm.weight": (dim,) for norm in norms}
        inputs = {"gate_up": 2 * hidden} if self.fused else {"gate": hidden, "up": hidden}
        common |= {f"mlp.{part}_proj.weight": (rows, dim) for part, rows in inputs.items()}
        common["mlp.down_proj.weight"] = (dim, hidden)
        shapes = {
            f"model.layers.{index}.{name}": shape
            for index, mixer in enumerate(self.mixers)
            for name, shape in (common | self._mixer_shapes(mixer)).items()
        }
        shapes |= {"model.embed_tokens.weight": (self.vocab_size, dim), "model.norm.weight": (dim,)}
        if not self.tied:
            shapes["lm_head.weight"] = (self.vocab_size, dim)
        return {self.stored_name(name): shape for name, shape in shapes.items()}

    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    def cache_width(self) -> int:
        return 2 * self.kv_heads * self.head_dim * sum(isinstance(each, Attention) for each in self.mixers)

    def _mixer_shapes(self, mixer: Mixer) -> Shapes:
        dim = self.dim
        if isinstance(mixer, ShortConvolution):
            return {
                "conv.in_proj.weight": (3 * dim, dim),
                "conv.conv.weight": (dim, 1, mixer.taps),
                "conv.out_proj.weight": (dim, dim),
            }
        if isinstance(mixer, DeltaRule):
            values = mixer.value_heads * mixer.value_dim
            channels = 2 * mixer.key_heads * mixer.key_dim + values
            inputs = {"qkv": channels, "z": values, "a": mixer.value_heads, "b": mixer.value_heads}
            return {f"linear_attn.in_proj_{part}.weight": (rows, dim) for part, rows in inputs.items()} | {
                "linear_attn.conv1d.weight": (channels, 1, mixer.taps),
                "linear_attn.dt_bias": (mixer.value_heads,),
                "linear_attn.A_log": (mixer.value_heads,),
                "linear_attn.norm.weight": (mixer.value_dim,),
                "linear_attn.out_proj.weight": (dim, values),
            }
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        inputs = {"q": queries * (1 + self.attention_gate), "k": keys, "v": keys}
        shapes: Shapes = {"self_attn.o_proj.weight": (dim, queries)}
        for part, rows in ({"qkv": sum(inputs.values())} if self.fused else inputs).items():
            shapes[f"self_attn.{part}_proj.weight"] = (rows, dim)
            if self.qkv_bias:
                shapes[f"self_attn.{part}_proj.bias"] = (rows,)
            if self.qk_norm and part != "v":
                shapes[f"self_attn.{part}_norm.weight"] = (self.head_dim,)
        return shapes


def like_llama(config: Config, mixers: list[Mixer], **differences: Any) -> Architecture:
    """Reads the keys that every family has."""
    config.require(hidden_act="silu", mlp_bias=False, attention_bias=False)
    dim, heads = config.count("hidden_size"), config.count("num_attention_heads")
    common: dict[str, Any] = {
        "config": config.values,
        "dim": dim,
        "hidden_dim": config.count("intermediate_size"),
        "layers": config.layers,
        "heads": heads,
        "kv_heads": config.count("num_key_value_heads", heads),
        "head_dim": config.count("head_dim", dim // heads),
        "vocab_size": config.count("vocab_size"),
        "max_context": config.count("max_position_embeddings", 2048, MAX_POSITIONS),
        "norm_eps": config.number("rms_norm_eps", 1e-6),
        "tied": config.get("tie_word_embeddings") is True,
        "bos_id": config.token("bos_token_id"),
    }
    found = Architecture(mixers=tuple(mixers), **(common | differences))
    if found.heads % found.kv_heads or found.head_dim % 2:
        raise damaged(config.path, "the heads must be a multiple of the key-value heads, and of even size")
    return found


def window(config: Config) -> int | None:
    return config.count("sliding_window", most=MAX_POSITIONS) if config.get("sliding_window") else None


def sliding_layers(config: Config, default: list[bool]) -> list[bool]:
    """Whether each layer has the sliding window. Configs that list no `layer_types` get `default`."""
    kinds = ("full_attention", "sliding_attention")
    listed = config.per_layer("layer_types", [kinds[slides] for slides in default], kinds)
    return [kind == "sliding_attention" for kind in listed]
