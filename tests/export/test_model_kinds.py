"""What a folder's configuration decides, before any weights are read. Nothing here imports torch."""

import json
from importlib import metadata
from importlib.util import find_spec

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import export
from orchestrator.base.errors import UsageError
from orchestrator.export import recipes, sources
from orchestrator.measure import case_options
from orchestrator.options import Options
from tests.command import pocketbench
from tests.export import handmade

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs the 'export' extra")
TIMM = {"architecture": "resnet18", "pretrained_cfg": {}}


def config(model_type, model_class=None, **more):
    return {"model_type": model_type, "architectures": model_class and [model_class], **more}


def modules(*kinds, library="sentence_transformers.models"):
    return [
        {"path": f"{index}_{kind}" if index else "", "type": f"{library}.{kind}"}
        for index, kind in enumerate(kinds)
    ]


BERT = config("bert", "BertModel")
VIT = config("vit", "ViTModel", num_channels=3)
WHISPER = config("whisper", "WhisperForConditionalGeneration")
EMBEDDER = {"modules.json": modules("Transformer", "Pooling"), "1_Pooling/config.json": {}}
DENSE = {"modules.json": modules("Transformer", "Pooling", "Dense"), "2_Dense/config.json": {}}


def folder(path, settings, files=()):
    for name, content in {"config.json": settings, "model.safetensors": "weights", **dict(files)}.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(json.dumps(content), encoding="utf-8")
    return str(path)


def identified(model, **values):
    return sources.parse(model).identified(Options(**values))


@pytest.mark.parametrize(
    ("settings", "files", "expected"),
    [
        (config("bert"), {}, ("text", "BertModel", False)),
        (config("bert", "BertForPreTraining"), {}, ("text", "BertForPreTraining", True)),
        (config("bert", "BertForQuestionAnswering"), {}, ("text", "BertForQuestionAnswering", False)),
        (BERT | {"auto_map": {"AutoModel": "old.Bert"}}, {}, ("text", "BertModel", False)),
        (BERT, {"modules.json": modules("Transformer")}, ("text", "BertModel", False)),
        (config("mpnet", "MPNetForMaskedLM"), EMBEDDER, ("embedder", "MPNetModel", False)),
        (config("qwen3", "Qwen3ForCausalLM"), EMBEDDER, ("embedder", "Qwen3Model", False)),
        (config("t5", "T5EncoderModel"), EMBEDDER, ("embedder", "T5EncoderModel", False)),
        (config("dinov2", "Dinov2Model"), {}, ("vision", "Dinov2Model", False)),
        (config("detr", "DetrForObjectDetection"), {}, ("vision", "DetrForObjectDetection", False)),
        (config("clip_vision_model", "CLIPVisionModelWithProjection"), {}, ("vision",)),
        (TIMM, {}, ("timm", "resnet18", False)),
        (WHISPER, {}, ("whisper",)),
    ],
)
def test_the_kind_and_the_class(tmp_path, settings, files, expected):
    found = identified(folder(tmp_path, settings, files)).description
    assert (found.kind, found.model_class, found.headless)[: len(expected)] == expected


@pytest.mark.parametrize(
    "settings",
    [
        config("llama"),
        config("gpt2", "GPT2LMHeadModel"),
        config("gemma3", "Gemma3ForConditionalGeneration"),
        config("phi3", "Phi3ForCausalLM", auto_map={"AutoModelForCausalLM": "old.Phi3ForCausalLM"}),
    ],
    ids=lambda settings: settings["model_type"],
)
def test_a_causal_lm_is_an_llm(tmp_path, settings):
    assert identified(folder(tmp_path, settings)).llm


@pytest.mark.parametrize(
    ("settings", "files", "problem", "advice"),
    [
        ([], {}, "checkpoint-invalid", "a JSON object"),
        ({}, {}, "model-unsupported", "no model_type"),
        (config("from_the_future"), {}, "model-unsupported", "Upgrade transformers"),
        (config("clip", "CLIPModel"), {}, "model-unsupported", "is a CLIPModel.*FILE.py:FUNCTION"),
        (config("wav2vec2", "Wav2Vec2ForCTC"), {}, "model-unsupported", "is a Wav2Vec2ForCTC"),
        (config("bert", "JinaBert", auto_map={"AutoModel": "a.B"}), {}, "remote-code", "trust_remote_code"),
        (config("new", "NewForCausalLM", auto_map={"AutoConfig": "a.B"}), {}, "remote-code", "auto_map"),
        (BERT | {"transformers_weights": "other.bin"}, {}, "model-unsupported", "in another file"),
        (BERT | {"num_hidden_layers": 10**9}, {}, "checkpoint-invalid", "at most 1024"),
        (BERT, {"modules.json": modules("Transformer", library="own")}, "remote-code", "own.Transformer"),
        (BERT, {"modules.json": modules("Transformer", "CNN")}, "model-unsupported", "Transformer, CNN"),
        (BERT, {"modules.json": [{"path": "../up", "type": "x"}]}, "checkpoint-invalid", "modules"),
        (BERT, {"modules.json": EMBEDDER["modules.json"]}, "checkpoint-invalid", "its Pooling module"),
        (BERT, EMBEDDER | {"1_Pooling/config.json": {"pooling_mode": "sum"}}, "model-unsupported", "sum"),
        (BERT, EMBEDDER | DENSE, "checkpoint-invalid", "2_Dense has no weights"),
        (
            BERT,
            EMBEDDER | DENSE | {"2_Dense/config.json": {"activation_function": "own.Tanh"}},
            "model-unsupported",
            "own.Tanh",
        ),
        (WHISPER, {}, "option-conflict", ":encoder or :decoder"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, settings, files, problem, advice):
    with pytest.raises(UsageError, match=advice) as refusal:
        export.check(Options(model=folder(tmp_path, settings, files)))
    assert refusal.value.id == problem


@pytest.mark.parametrize(
    ("settings", "part", "dims", "advice"),
    [
        (BERT, "", "128", "BATCH,TOKENS"),
        (BERT, "", "1,8;1,9", "one shape"),
        (BERT, "", "0,8", "one shape"),
        (BERT, "", "999,999", "at most 32,768 values"),
        (VIT, "", "1,224,224,3", "3 channels"),
        (TIMM, "", "1,3,99999,99999", "at most 67,108,864 values"),
        (WHISPER, ":decoder", "1,80,3002", "at most 3000"),
        (WHISPER, ":encoder", "1,128,3000", "80 mel bins"),
        (BERT, ":encoder", None, "one program"),
    ],
)
def test_a_shape_or_a_part_that_the_model_lacks_is_refused(tmp_path, settings, part, dims, advice):
    with pytest.raises(UsageError, match=advice):
        export.check(Options(model=folder(tmp_path, settings) + part, input_dims=dims))


def test_export_refuses_a_shape_that_it_would_ignore():
    assert pocketbench("export", "mv2", "--input-dims", "1,3,64,64").errors == ["option-conflict"]


def test_whispers_parts_take_its_name_and_the_same_part_of_its_baseline(tmp_path):
    large, small = (folder(tmp_path / name, WHISPER) for name in ("large", "small"))
    cases = case_options.fitted([Options(model=large, baseline=small, name="ears")])
    assert [(case.model, case.baseline, case.name) for case in cases] == [
        (f"{large}:{part}", f"{small}:{part}", f"ears:{part}") for part in ("encoder", "decoder")
    ]
    assert case_options.fitted(cases) == cases


def key(model, **values):
    recipe = recipes.resolve(sources.parse(model), Options(**values))
    return recipe.key(recipe.source.cache_key())


def test_the_key_follows_the_shape_the_pooling_and_the_weights(tmp_path):
    model = folder(tmp_path, BERT, EMBEDDER)
    keys = [key(model), key(model, input_dims="1,8")]
    for files in ({"1_Pooling/config.json": {"pooling_mode": "cls"}}, {"model.safetensors": "new weights"}):
        keys.append(key(folder(tmp_path, BERT, EMBEDDER | files)))
    assert len(set(keys)) == 4


@pytest.mark.parametrize("library", ["transformers", "timm"])
def test_a_library_counts_only_for_the_models_that_use_it(tmp_path, monkeypatch, library):
    users = {"transformers": folder(tmp_path / "bert", BERT), "timm": folder(tmp_path / "resnet", TIMM)}
    models = [*users.values(), "mv2"]
    before, version = [key(model) for model in models], metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == library else version(name))
    assert [model for model, old in zip(models, before, strict=True) if key(model) != old] == [users[library]]

    monkeypatch.setattr("orchestrator.base.errors.find_spec", lambda name: None if name == library else name)
    with pytest.raises(UsageError, match=r"pip install .*\[export\]"):
        export.check(Options(model=users[library]))
    for model in set(models) - {users[library]}:
        export.check(Options(model=model))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.gguf", "--binary llama-bench"),
        ("a.onnx", "--runner binary"),
        ("a.tflite", "--binary benchmark_model"),
    ],
)
def test_another_runtimes_file_is_shown_both_ways_that_work(name, words):
    with pytest.raises(UsageError, match=f"hf:OWNER/NAME.*{words}"):
        export.check(Options(model=name))


WORDS = st.sampled_from(
    ["bert", "whisper", "vit", "llama", "BertModel", "sentence_transformers.models.Pooling"]
)
KEYS = st.sampled_from(
    [
        *handmade.CONFIG,
        "architectures",
        "architecture",
        "auto_map",
        "type",
        "path",
        "pooling_mode",
        "num_channels",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.slow
@given(
    st.sampled_from([BERT, VIT, WHISPER, TIMM]),
    st.dictionaries(KEYS, JSON, max_size=3),
    st.dictionaries(st.sampled_from([*EMBEDDER, "sentence_bert_config.json"]), JSON, max_size=1),
    st.none() | st.text("0123456789,; ²", max_size=12),
)
def test_any_configuration_is_planned_or_refused(tmp_path_factory, settings, changes, files, dims):
    model = folder(tmp_path_factory.mktemp("any"), settings | changes, files and EMBEDDER | files)
    try:
        export.check(options := Options(model=model, input_dims=dims))
    except UsageError as refusal:
        assert len(refusal.message) < 1000
    else:
        assert export.describe(options).action == "export"
