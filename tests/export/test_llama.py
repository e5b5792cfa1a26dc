import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import llama
from tests.export import handmade


def architecture(folder, **changes):
    (folder / "config.json").write_text(json.dumps(handmade.CONFIG | changes), encoding="utf-8")
    return llama.architecture(folder)


def test_both_spellings_of_the_rope_settings_map_alike(tmp_path):
    old = architecture(tmp_path, rope_theta=500_000, rope_scaling={"type": "linear", "factor": 4.0})
    new = architecture(tmp_path, rope_parameters={"rope_type": "linear", "factor": 4.0, "rope_theta": 5e5})
    assert old == new
    assert (new.rope_theta, new.rope_scaling, new.head_dim) == (5e5, {"factor": 4.0}, 8)


def test_a_sliding_window_bounds_the_context(tmp_path):
    assert architecture(tmp_path, model_type="mistral", sliding_window=64).max_context == 64
    assert architecture(tmp_path, model_type="qwen2", sliding_window=64).max_context == 256


@pytest.mark.parametrize(
    "change",
    [
        {"model_type": "gemma2"},
        {"hidden_act": "gelu"},
        {"mlp_bias": True},
        {"rope_scaling": {"rope_type": "yarn"}},
        {"quantization_config": {"bits": 4}},
        {"num_hidden_layers": 10**9},
        {"hidden_size": "32"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_cannot_be_mapped_is_refused_by_name(tmp_path, change):
    with pytest.raises(UsageError, match=next(iter(change))):
        architecture(tmp_path, **change)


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


KEYS = [*handmade.CONFIG, *llama.FIXED, "rope_scaling", "rope_theta", "head_dim", "bos_token_id"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["llama3", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "factor"]), inner),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_config_is_mapped_or_refused(tmp_path, changes):
    with suppress(UsageError):
        assert architecture(tmp_path, **changes).head_dim > 0
