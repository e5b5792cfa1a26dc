import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import families, llama
from orchestrator.export.families.architecture import Attention, DeltaRule, ShortConvolution
from tests.export import handmade


def architecture(folder, **changes):
    (folder / "config.json").write_text(json.dumps(handmade.CONFIG | changes), encoding="utf-8")
    return llama.architecture(folder)


def windows(found):
    return [mixer.window for mixer in found.mixers]


def test_each_family_has_its_own_rule_for_the_sliding_window(tmp_path):
    sliding = {"num_hidden_layers": 4, "sliding_window": 64}
    assert windows(architecture(tmp_path, model_type="mistral", **sliding)) == [64] * 4
    assert windows(architecture(tmp_path, model_type="phi3", **sliding)) == [64] * 4
    assert windows(architecture(tmp_path, model_type="qwen2", max_window_layers=1, **sliding)) == [None] * 4
    qwen = architecture(tmp_path, model_type="qwen2", use_sliding_window=True, max_window_layers=1, **sliding)
    assert (windows(qwen), qwen.max_context) == ([None, 64, 64, 64], 256)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (
            "gemma3_text",
            {"sliding_window_pattern": 2},
            {"layer_types": ["sliding_attention", "full_attention"]},
        ),
        ("lfm2", {"full_attn_idxs": [1], "block_ff_dim": 64}, {"layer_types": ["conv", "full_attention"]}),
        ("smollm3", {"no_rope_layer_interval": 2}, {"no_rope_layers": [1, 0]}),
        (
            "qwen3_5_text",
            {"full_attention_interval": 2},
            {"layer_types": ["linear_attention", "full_attention"]},
        ),
    ],
)
def test_older_and_newer_spellings_map_alike(tmp_path, kind, old, new):
    first, second = (
        architecture(tmp_path, model_type=kind, num_hidden_layers=2, **each) for each in (old, new)
    )
    assert first == second
    assert first.mixers[0] != first.mixers[1]
    assert isinstance(
        first.mixers[0], {"lfm2": ShortConvolution, "qwen3_5_text": DeltaRule}.get(kind, Attention)
    )


GEMMA_4B = {
    "model_type": "gemma3",
    "text_config": {
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
    },
}


def test_a_multimodal_config_that_leaves_out_its_defaults_gives_the_text_model(tmp_path):
    found = architecture(tmp_path, **GEMMA_4B)
    assert (found.route, windows(found).count(1024), round(found.parameters() / 1e7)) == ("tuned", 29, 388)


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_only_the_text_weights_of_a_multimodal_checkpoint_are_read(prefix):
    stored = [f"{prefix}norm.weight", "model.visual.norm.weight", "vision_tower.head.weight", "mtp.fc.weight"]
    assert llama.text_names(stored) == {"model.norm.weight": stored[0]}


@pytest.mark.parametrize(
    "change",
    [{"model_type": "gemma2"}, {"hidden_act": "gelu"}, {"mlp_bias": True}],
    ids=lambda change: next(iter(change)),
)
def test_what_the_tuned_route_lacks_takes_the_general_one(tmp_path, change):
    assert architecture(tmp_path, **change).route == "general"


@pytest.mark.parametrize(
    "change",
    [
        {"rope_scaling": {"rope_type": "unheard-of"}},
        {"quantization_config": {"bits": 4}},
        {"use_bidirectional_attention": True},
        {"num_hidden_layers": 10**9},
        {"hidden_size": "32"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_no_route_takes_is_refused_by_name(tmp_path, change):
    with pytest.raises(UsageError, match=next(iter(change))):
        architecture(tmp_path, **change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "unheard_of"}, "no causal LM"),
        ({"model_type": "mixtral", "num_local_experts": 4}, "--quant none"),
        ({"model_type": "ernie4_5_moe", "moe_num_experts": 4}, "--quant none"),
    ],
)
def test_the_general_route_refuses_from_the_config_alone(tmp_path, change, cause):
    pytest.importorskip("safetensors")
    with pytest.raises(UsageError, match=cause):
        llama.check_route("model", architecture(tmp_path, **change), "8da4w")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("lm_head.weight"), "lm_head.weight is missing"),
        (lambda weights: weights.update({"model.norm.weight": weights["lm_head.weight"]}), "has the shape"),
        (lambda weights: weights.update({"model.norm.bias": weights["model.norm.weight"]}), "no place for"),
    ],
)
def test_weights_must_match_the_config(tmp_path, change, cause):
    pytest.importorskip("safetensors")
    handmade.checkpoint(tmp_path, change)
    with pytest.raises(UsageError, match=cause):
        llama.weight_files(tmp_path, llama.architecture(tmp_path))


def test_shards_must_be_whole_and_in_the_folder(tmp_path):
    pytest.importorskip("safetensors")
    expected = llama.architecture(handmade.checkpoint(tmp_path))
    first, _ = llama.weight_files(tmp_path, expected)
    first.write_bytes(first.read_bytes()[:-1])
    with pytest.raises(UsageError, match="cut short"):
        llama.weight_files(tmp_path, expected)
    first.write_text("version https://git-lfs.github.com/spec/v1\n", encoding="utf-8")
    with pytest.raises(UsageError, match="git lfs pull"):
        llama.weight_files(tmp_path, expected)
    (tmp_path / llama.INDEX).write_text('{"weight_map": {"a": "../x"}}', encoding="utf-8")
    with pytest.raises(UsageError, match="same folder"):
        llama.weight_files(tmp_path, expected)


KEYS = [*handmade.CONFIG, "rope_scaling", "head_dim", "bos_token_id", "layer_types", "sliding_window"]
KEYS += ["text_config", "full_attn_idxs", "no_rope_layers", "block_ffn_dim_multiplier", "max_window_layers"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["llama3", "conv", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "factor"]), inner),
    max_leaves=3,
)


@given(
    st.sampled_from([*families.TUNED, *families.MULTIMODAL, "gpt2"]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2),
)
def test_any_config_is_mapped_or_refused(tmp_path, kind, changes):
    with suppress(UsageError):
        assert architecture(tmp_path, **{"model_type": kind} | changes).parameters() > 0
