"""Encoders, embedders, vision models and Whisper against their own libraries, with small random weights."""

import os

import numpy as np
import pytest

from orchestrator import export
from orchestrator.base.errors import UsageError
from orchestrator.export import sources
from orchestrator.options import Options
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import stand_in_hub

pytestmark = pytest.mark.slow
long = pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="`make soak` runs it")
CLS_AND_MEAN = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}


@pytest.fixture(scope="module")
def made():
    """Imported late, so that collecting the quick tests does not import torch."""
    from tests.export import random_checkpoints

    with random_checkpoints.torch.no_grad():
        yield random_checkpoints


def loaded(model, **values):
    """What the exporter would trace."""
    from orchestrator.export.child import pretrained

    options = Options(model=str(model), **values)
    export.check(options)
    return pretrained.load(sources.parse(options.model).identified(options), lambda stage: None)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("class_name", "tokens", "fields"),
    [
        ("BertModel", 34, ["last_hidden_state", "pooler_output"]),
        ("RobertaForMaskedLM", 32, ["last_hidden_state"]),
        ("BertForSequenceClassification", 34, ["logits"]),
    ],
)
def test_a_text_model_gets_valid_ids_and_keeps_only_a_head_that_does_a_task(
    made, tmp_path, class_name, tokens, fields
):
    original = made.saved(tmp_path, class_name, made.TEXT)
    model = loaded(tmp_path)
    ids, mask = model.inputs
    assert ids.shape == (1, tokens) and mask.eq(1).all()
    assert ids.max() < 50 and original.config.pad_token_id not in ids and len(ids.unique()) > 10
    expected = (original.base_model if "MaskedLM" in class_name else original)(ids, mask)
    for actual, field in zip(model.run(model.inputs), fields, strict=True):
        assert_close(actual, expected[field])
    assert loaded(tmp_path, input_dims="3,5;3,5").inputs[1].shape == (3, 5)
    with pytest.raises(UsageError, match=f"at most {tokens} tokens"):
        loaded(tmp_path, input_dims=f"1,{tokens + 1}")


def test_an_embedder_pools_in_its_own_order_then_projects_and_normalizes(made, tmp_path):
    encoder, dense = made.embedder(tmp_path, CLS_AND_MEAN)
    model = loaded(tmp_path)
    ids, mask = model.inputs
    assert ids.shape == (1, 12)
    mask[:, 7:] = 0
    tokens = encoder(ids[:, :7]).last_hidden_state
    expected = dense(made.torch.cat([tokens[:, 0], tokens.mean(1)], 1)).tanh()
    assert_close(model.run([ids, mask])[0], expected / expected.norm())


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("cls", 2),
        ("lasttoken", 3),
        ("max", 7),
        ("mean", 4),
        ("mean_sqrt_len_tokens", 12 / 3**0.5),
        ("weightedmean", 25 / 6),
    ],
)
def test_each_pooling_leaves_out_padding_on_both_sides(made, mode, expected):
    from orchestrator.export.child.embedders import _pooled

    tokens, mask = (made.torch.tensor(row).view(1, 5, 1) for row in ([9.0, 2, 7, 3, 9], [0, 1, 1, 1, 0]))
    assert_close(_pooled(mode, tokens, mask), [[expected]])


def test_a_vision_model_takes_the_size_and_range_of_its_preprocessor(made, tmp_path):
    original = made.saved(tmp_path, "ViTForImageClassification", made.IMAGE)
    assert loaded(tmp_path).inputs[0].shape == (1, 3, 32, 32)
    settings = {"size": 48, "image_mean": [2, 2, 2], "image_std": [0.5, 0.5, 0.5]}
    made.write(tmp_path, "preprocessor_config.json", settings)
    for dims, shape in ((None, (1, 3, 48, 48)), ("2,3,16,40", (2, 3, 16, 40))):
        model = loaded(tmp_path, input_dims=dims)
        (pixels,) = model.inputs
        assert pixels.shape == shape and -4 <= pixels.min() < pixels.max() <= -2
        assert_close(model.run([pixels])[0], original(pixels, interpolate_pos_encoding=True).logits)
    with pytest.raises(UsageError, match="--input-dims 1,3,4,4 does not fit"):
        loaded(tmp_path, input_dims="1,3,4,4")


def test_a_vision_models_positions_are_stretched_once_at_export(made, tmp_path):
    made.saved(tmp_path, "Dinov2Model", made.IMAGE)
    model = loaded(tmp_path, input_dims="1,3,96,96")
    program = model.export()
    assert "upsample" not in program.graph_module.code
    assert_close(program.module()(*model.args)[0], model.run(model.inputs)[0])


def test_a_model_of_timm_is_its_own_and_can_take_another_size(made, tmp_path):
    original = made.of_timm(tmp_path, "test_vit", depth=1)
    model = loaded(tmp_path)
    assert model.inputs[0].shape == (1, *original.pretrained_cfg["input_size"])
    assert_close(model.run(model.inputs)[0], original(*model.inputs))
    model = loaded(tmp_path, input_dims="2,3,64,96")
    assert model.run(model.inputs)[0].shape == (2, 7)
    made.edit(tmp_path, model_args={"depth": 1, "num_classes": 9})
    with pytest.raises(UsageError, match=r"such as head\.bias. They would be random"):
        loaded(tmp_path)


@pytest.mark.parametrize("batch", [1, 2])
def test_whispers_two_programs_give_the_logits_of_transformers_at_every_position(made, tmp_path, batch):
    from orchestrator.export.child import whisper

    original = made.saved(tmp_path, "WhisperForConditionalGeneration", made.WHISPER)
    dims = None if batch == 1 else f"{batch},8,40"
    encoder, decoder = (loaded(f"{tmp_path}:{part}", input_dims=dims) for part in ("encoder", "decoder"))
    hidden, *sound_cache = encoder.run(encoder.inputs)
    ids = made.torch.randint(60, (batch, 12))
    expected = original(*encoder.inputs, decoder_input_ids=ids)
    assert_close(hidden, expected.encoder_last_hidden_state)
    text_cache = decoder.args[2]  # What an earlier text left there must not count.
    for position in range(12):
        token = ids[:, position, None]
        logits, *new = decoder.run([token, made.torch.tensor([position]), *text_cache, *sound_cache])
        whisper.write(text_cache, new, position)
        assert_close(logits[:, 0], expected.logits[:, position])


@pytest.mark.parametrize(
    "change",
    [{"num_hidden_layers": 2}, {"intermediate_size": 48}, {"architectures": ["BertForTokenClassification"]}],
    ids=str,
)
def test_no_weight_is_left_random(made, tmp_path, change):
    made.saved(tmp_path, "BertModel", made.TEXT)
    made.edit(tmp_path, **change)
    with pytest.raises(UsageError, match="They would be random"):
        loaded(tmp_path)


def test_a_pooler_with_no_weights_is_left_out(made, tmp_path):
    made.saved(tmp_path, "BertForMaskedLM", made.TEXT)
    made.edit(tmp_path, architectures=["BertModel"])
    model = loaded(tmp_path)
    assert len(model.run(model.inputs)) == 1


def test_a_file_that_is_cut_short_is_named(made, tmp_path):
    made.saved(tmp_path, "BertModel", made.TEXT)
    (file := tmp_path / "model.safetensors").write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UsageError, match="the weights cannot be read"):
        loaded(tmp_path)


@pytest.mark.parametrize("library", ["transformers", "timm"])
def test_a_pickle_gives_its_tensors_and_never_runs_code(made, tmp_path, library):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    if library == "timm":
        original = made.of_timm(tmp_path, "test_resnet")
    else:
        original = made.saved(tmp_path, "BertModel", made.TEXT)
    (tmp_path / "model.safetensors").unlink()
    made.torch.save(original.state_dict(), tmp_path / "pytorch_model.bin")
    model = loaded(tmp_path)
    assert_close(model.run(model.inputs)[0].flatten(), original(*model.inputs)[0].flatten())
    made.torch.save({**original.state_dict(), "extra": MakesAFolder()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UsageError, match="holds more than tensors"):
        loaded(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def server(tmp_path, monkeypatch):
    with stand_in_hub.serving(tmp_path / "served") as running:
        stand_in_hub.point_at(running, tmp_path / "hf", monkeypatch)
        yield running


def test_a_kernel_that_the_config_names_is_not_fetched(made, server):
    made.saved(server.folder, "BertModel", made.TEXT)
    kernel = "owner/kernel"
    made.edit(server.folder, attn_implementation=kernel, _attn_implementation=kernel)
    assert loaded("hf:owner/net").module.model.config._attn_implementation == "eager"
    assert {request.file for request in server.requests} == {
        "config.json",
        "modules.json",
        "model.safetensors",
    }


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "bert", "architectures": ["BertModel"], "hidden_size": 33, "num_attention_heads": 2},
        {"architecture": "no_such_net", "pretrained_cfg": {}},
    ],
    ids=["transformers", "timm"],
)
def test_a_model_that_its_library_cannot_build_costs_no_weights(made, server, config):
    made.write(server.folder, "config.json", config)
    made.write(server.folder, "model.safetensors", "weights")
    with pytest.raises(UsageError, match="cannot build owner/net from its config"):
        loaded("hf:owner/net")
    assert not server.weights_sent


@pytest.mark.lab
def test_each_kind_runs_on_a_phone_and_matches_pytorch(made, phone, server, tmp_path):
    made.embedder(server.folder, CLS_AND_MEAN)
    made.saved(tmp_path / "vit", "ViTForImageClassification", made.IMAGE)
    made.saved(tmp_path / "whisper", "WhisperForConditionalGeneration", made.WHISPER | {"decoder_layers": 1})
    tables = {"hf:owner/net": "2,9", "vit": "1,3,16,24", "whisper": "1,8,30"}
    suite = "".join(
        f"[[benchmark]]\nmodel = '{model}'\ninput_dims = '{dims}'\nquant = 'int8'\n"
        for model, dims in tables.items()
    )
    (tmp_path / "suite.toml").write_text(suite, encoding="utf-8")
    ran = pocketbench("run", "--suite", tmp_path / "suite.toml", "-d", phone.serial, *ONE_SHORT_ROUND)
    assert ran.code == 0, ran.problems
    assert not {"output-unchecked", "export-unchecked", "heavy-operator-undelegated"} & ran.problems.keys()
    cases = {case.model: case for case in ran.record.cases}
    assert {name: case.settings["input_dims"][:17] for name, case in cases.items()} == {
        "owner/net": "2,9;2,9",
        "vit": "1,3,16,24",
        "whisper:encoder": "1,8,30",
        "whisper:decoder": "1,1;1;4,12,8;4,8,",
    }
    assert cases["whisper:decoder"].settings["input_dims"].endswith("4,15,8;4,8,15")
    for case in cases.values():
        assert 1e-4 < float(case.provenance["export_error"]) < 0.1
    assert cases["owner/net"].provenance["revision"] == stand_in_hub.COMMIT
    again = export.describe(Options(model="hf:owner/net", input_dims="2,9", quant="int8"))
    assert again.action == "cached"


@long
def test_exporting_whisper_writes_both_programs(made, tmp_path):
    made.saved(tmp_path / "whisper", "WhisperForConditionalGeneration", made.WHISPER)
    ran = pocketbench("export", tmp_path / "whisper", "--input-dims", "1,8,30", "-o", tmp_path / "w.pte")
    paths = [each["path"] for each in ran.json["exports"]]
    assert paths == [str(tmp_path / f"w.{part}.pte") for part in ("encoder", "decoder")]
    assert all(float(each["provenance"]["export_error"]) < 1e-4 for each in ran.json["exports"])
    assert pocketbench("run", *paths, "-d", "host", "--input-dims", "1,8,30", *ONE_SHORT_ROUND).code == 0


REAL = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "timm/resnet18.a1_in1k",
    "openai/whisper-tiny",
]


@long
@pytest.mark.lab
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("quant", ["none", "int8"])
@pytest.mark.parametrize("name", REAL)
def test_real_models_run_from_their_names(phone, monkeypatch, name, quant):
    from huggingface_hub import constants

    from tests.lab import network

    def download():
        options = Options(model=f"hf:{name}")
        sources.parse(options.model).identified(options).download_weights()

    network.outside(download)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # The lab has no network.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    how = ("--quant", quant, "-d", phone.serial, "--threads", 1, "--check-outputs", *ONE_SHORT_ROUND)
    ran = pocketbench("run", f"hf:{name}", *how)
    assert ran.code == 0, ran.problems
    assert not {"output-unchecked", "heavy-operator-undelegated", "mostly-float"} & ran.problems.keys()
    errors = {
        row["model"]: row["value"] for row in ran.json["rows"] if row["metric"] == "output_error(ratio)"
    }
    print(quant, errors)
    assert list(errors) == ([f"{name}:encoder", f"{name}:decoder"] if "whisper" in name else [name])
    assert max(errors.values()) < (1e-3 if quant == "none" else 0.25)
