"""Whisper as two programs. A transcript takes one call of the encoder, and one of the decoder for each token.

The caches are inputs and outputs, one tensor for each layer, with the batch and the heads on their first
axis. Keys are [batch * heads, length, width] and values are [batch * heads, width, length]. Each is then the
left side of its product, which XNNPACK reads in place, whereas it repacks the right side on every call.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orchestrator.export.pretrained import Pretrained

EARLIER_TOKENS = 8
"""The example's cache holds this many. A step costs the same at any position."""


class Encoder(nn.Module):  # type: ignore[misc]
    """Returns the hidden states, and then each decoder layer's keys and values of them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.encoder
        self.keys = nn.ModuleList(layer.encoder_attn.k_proj for layer in model.decoder.layers)
        self.values = nn.ModuleList(layer.encoder_attn.v_proj for layer in model.decoder.layers)
        self.heads = model.config.decoder_attention_heads

    def forward(self, input_features: Tensor) -> tuple[Tensor, ...]:
        hidden = self.encoder(input_features).last_hidden_state
        caches = []
        for keys, values in zip(self.keys, self.values, strict=True):
            caches += [
                _by_head(keys(hidden), self.heads),
                _by_head(values(hidden), self.heads).transpose(1, 2),
            ]
        return hidden, *(cache.contiguous() for cache in caches)


class DecoderStep(nn.Module):  # type: ignore[misc]
    """Returns the logits, and then each layer's new key and value, for `position` of its cache."""

    def __init__(self, decoder: Any, head: nn.Module) -> None:
        super().__init__()
        self.decoder, self.head = decoder, head

    def forward(
        self, input_ids: Tensor, position: Tensor, text_cache: list[Tensor], sound_cache: list[Tensor]
    ) -> tuple[Tensor, ...]:
        decoder, new = self.decoder, list[Tensor]()
        hidden = decoder.embed_tokens(input_ids) + nn.functional.embedding(
            position, decoder.embed_positions.weight
        )
        length = text_cache[0].shape[1]
        places = torch.arange(length + 1)  # The last is the new token's.
        unwritten = (places >= position) & (places < length)
        mask = torch.where(unwritten, torch.finfo(hidden.dtype).min, 0.0)
        for index, layer in enumerate(decoder.layers):
            own = slice(2 * index, 2 * index + 2)
            seen, *entries = _attend_to_text(
                layer.self_attn, layer.self_attn_layer_norm(hidden), mask, *text_cache[own]
            )
            hidden, new = hidden + seen, new + entries
            hidden = hidden + _attend_to_sound(
                layer.encoder_attn, layer.encoder_attn_layer_norm(hidden), *sound_cache[own]
            )
            hidden = hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
        return self.head(decoder.layer_norm(hidden)), *new


def _attend_to_text(layer: Any, hidden: Tensor, mask: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
    """The new token is scored beside the cache, since putting it in would copy the whole of it."""
    query = layer.q_proj(hidden).view(-1, layer.head_dim, 1)
    key = layer.k_proj(hidden).view(-1, 1, layer.head_dim)
    value = layer.v_proj(hidden).view(-1, layer.head_dim, 1)
    scores = torch.cat([keys.bmm(query).flatten(1), key.bmm(query).flatten(1)], 1) * layer.scaling + mask
    shares = scores.softmax(1).view(len(keys), -1, 1)
    seen = values.bmm(shares[:, :-1]) + value.bmm(shares[:, -1:])
    return [layer.out_proj(seen.view(hidden.shape)), key, value]


def _attend_to_sound(layer: Any, hidden: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = keys.bmm(layer.q_proj(hidden).view(-1, layer.head_dim, 1)).flatten(1) * layer.scaling
    return layer.out_proj(values.bmm(scores.softmax(1).view(len(keys), -1, 1)).view(hidden.shape))


def _by_head(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(-1, (heads, -1)).transpose(1, 2).flatten(0, 1)


def part(source: Pretrained, model: Any) -> tuple[nn.Module, tuple[Any, ...]]:
    """The part that the source names, and its example inputs."""
    config, body = model.config, model.base_model
    batch, _, frames = source.shape() or (1, config.num_mel_bins, 2 * config.max_source_positions)
    features = _spectrogram(source, config.num_mel_bins, batch, frames)
    # transformers takes only a whole window. A shorter sound uses the first of its positions.
    positions = body.encoder.embed_positions.weight[: frames // 2]
    body.encoder.embed_positions = nn.Embedding.from_pretrained(positions.detach().clone())
    body.encoder.config.max_source_positions = frames // 2
    encoder = Encoder(body).eval()
    if source.part == "encoder":
        return encoder, (features,)

    head = nn.Linear(config.d_model, config.vocab_size, bias=False)
    head.weight = (model.get_output_embeddings() or body.decoder.embed_tokens).weight
    step = DecoderStep(body.decoder, head).eval()
    rows, length = batch * config.decoder_attention_heads, config.max_target_positions
    width = config.d_model // config.decoder_attention_heads
    shapes = [(rows, length, width), (rows, width, length)] * config.decoder_layers
    text_cache = [torch.zeros(shape) for shape in shapes]
    token, earlier = torch.full((batch, 1), config.decoder_start_token_id), min(EARLIER_TOKENS, length - 1)
    with torch.no_grad():
        _, *sound_cache = encoder(features)
        for position in range(earlier):
            logits, *new = step(token, torch.tensor([position]), text_cache, sound_cache)
            write(text_cache, new, position)
            token = logits.argmax(-1)
    return step, (token, torch.tensor([earlier]), text_cache, sound_cache)


def write(text_cache: list[Tensor], new: list[Tensor], position: int) -> None:
    """What the caller of a step does with the keys and values that it returns."""
    for index, (cache, entry) in enumerate(zip(text_cache, new, strict=True)):
        cache.narrow(2 if index % 2 else 1, position, 1).copy_(entry)


def _spectrogram(source: Pretrained, bins: int, batch: int, frames: int) -> Tensor:
    """Of seeded noise that swells and fades, by the model's own feature extractor."""
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor.from_dict(
        (source.description.preprocessor or {}) | {"feature_size": bins}
    )
    samples = frames * extractor.hop_length
    loudness = 0.1 * np.sin(np.arange(samples) * 6 / extractor.sampling_rate) ** 2
    sound = np.random.default_rng(0).normal(size=(batch, samples)) * loudness
    made = extractor(
        list(sound), sampling_rate=extractor.sampling_rate, max_length=samples, return_tensors="pt"
    )
    return made["input_features"].float().contiguous()
