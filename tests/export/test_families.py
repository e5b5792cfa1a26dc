"""Each family and the general route, against the greedy text that transformers itself generates."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from orchestrator import export
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from tests.export import random_llms, random_recipes

pytestmark = pytest.mark.slow
long = pytest.mark.skipif(
    not os.environ.get("POCKETBENCH_LONG_TESTS"),
    reason="each export takes 10 s; set POCKETBENCH_LONG_TESTS=1",
)
ALWAYS_EXPORTED = ("gemma3", "lfm2", "gpt2")
WITH_OWN_CONVOLUTION = ("mamba", "lfm2-with-biases")
"""On the general route, XNNPACK does not take transformers' causal convolution."""


@pytest.fixture(scope="module")
def with_torch():
    """Calls a function of `random_llms` in another process."""
    with export.one_process(), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def obtain(model, **values):
    return export.obtain(Options(model=str(model), context_length=random_llms.CONTEXT, **values), Progress())


def route(name):
    return "tuned" if name in random_llms.TUNED else "general"


@pytest.mark.parametrize("name", random_llms.MODELS)
def test_the_module_that_is_traced_writes_transformers_text(name, tmp_path, with_torch):
    texts = with_torch(random_llms.write, name, tmp_path)
    assert len(set("".join(texts))) > 12
    assert with_torch(random_llms.before_export, tmp_path) == (route(name), texts)
    if name in random_llms.TUNED:
        random_llms.write_older_config(name, tmp_path)
        assert with_torch(random_llms.before_export, tmp_path) == (route(name), texts)


@pytest.mark.parametrize(
    "name",
    [name if name in ALWAYS_EXPORTED else pytest.param(name, marks=long) for name in random_llms.MODELS],
)
def test_the_export_writes_transformers_text_in_the_runner(name, tmp_path, with_torch):
    texts = with_torch(random_llms.write, name, tmp_path)
    model = obtain(tmp_path, quant="none")
    warnings = ["heavy-operator-undelegated"] if name in WITH_OWN_CONVOLUTION else []
    assert (model.provenance["route"].split(",")[0], [p.id for p in model.problems]) == (
        route(name),
        warnings,
    )
    assert float(model.provenance["export_error"]) < 1e-3
    assert with_torch(random_llms.in_the_runner, str(model.path), str(model.tokenizer)) == texts
    assert with_torch(random_llms.in_chunks, model.path, tmp_path) == texts


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("phi4-mini", "gpt2") else pytest.param(name, marks=long)
        for name in random_llms.MODELS
        if name != "mixtral"
    ],
)
def test_each_recipe_loses_less_than_8da4w(name, tmp_path, with_torch):
    with_torch(random_llms.write, name, tmp_path)
    errors, unlike_the_calibration = with_torch(random_recipes.errors, tmp_path)
    assert errors["8da4w-mixed-gptq"] < min(errors["8da4w-mixed"], errors["8da4w-gptq"])
    assert max(errors["8da4w-mixed"], errors["8da4w-gptq"]) < errors["8da4w"]
    # Later layers were fitted to what the earlier ones really give, apart from the 8-bit activations.
    assert unlike_the_calibration < errors["8da4w-gptq"] / 2


def test_gptq_beats_plain_rounding_on_new_inputs_and_gives_what_xnnpack_stores(with_torch):
    found = with_torch(random_recipes.one_layer)
    assert found.pop("error over plain rounding's") < 0.6
    assert found == dict.fromkeys(found, True)


def test_a_mixed_export_holds_a_tied_table_once_and_leaves_no_layer_in_float(tmp_path, with_torch):
    with_torch(random_llms.write, "phi4-mini", tmp_path)
    with_torch(random_recipes.with_odd_feed_forward, tmp_path)
    model = obtain(tmp_path, quant="8da4w-mixed-gptq")
    assert (model.quantization, model.problems) == ("8da4w-mixed-gptq", ())
    assert model.program.export_info.provenance["calibration"] == "default text"
    assert (model.provenance["float_weights"], "float_layers" in model.provenance) == ("0%", False)
    assert 1e-3 < float(model.provenance["export_error"]) < 0.5
    assert model.path.read_bytes().count(with_torch(random_recipes.table_bytes, tmp_path)) == 1


@long
def test_the_layers_that_stay_in_float_are_named(tmp_path, with_torch):
    with_torch(random_llms.write, "phi4-mini", tmp_path)
    with_torch(random_recipes.with_odd_feed_forward, tmp_path)
    assert obtain(tmp_path, quant="8da4w-gptq").provenance["float_layers"] == "layers.*.down"


@long
@pytest.mark.parametrize(
    ("name", "quant"),
    [
        *((name, "8da4w-gptq") for name in ("qwen3.5", "gpt2")),
        *((name, "8da4w-mixed-gptq") for name in ("lfm2", "gemma4")),
        *((name, "8da4w") for name in ("gemma3", "lfm2", "phi4-mini", "qwen3.5", "gemma4", "bloom")),
        *((name, "int8") for name in ("gemma3", "lfm2", "smollm3", "gpt2")),
    ],
)
def test_quantization_reaches_every_matrix(name, quant, tmp_path, with_torch):
    with_torch(random_llms.write, name, tmp_path)
    model = obtain(tmp_path, quant=quant)
    operators = " ".join(model.program.methods["forward"].operators)
    assert "embedding_byte" in operators
    assert not any(word in operators for word in ("aten::mm", "addmm", "linear", "dequantize"))
    assert model.problems == ()
    assert 1e-3 < float(model.provenance["export_error"]) < (0.2 if quant == "int8" else 0.75)


@pytest.mark.parametrize(
    "name", ["gemma3", *(pytest.param(name, marks=long) for name in ("gemma4", "gemma2"))]
)
def test_a_mask_takes_no_memory_for_the_square_of_the_context(name, tmp_path, with_torch):
    with_torch(random_llms.write, name, tmp_path)
    context, prompt = 4096, "TheQuickBrownFoxJumpsOver" * 45
    text = with_torch(random_llms.lengthen, tmp_path, context, prompt)
    model = export.obtain(Options(model=str(tmp_path), context_length=context, quant="none"), Progress())
    assert with_torch(random_llms.in_the_runner, str(model.path), str(model.tokenizer), [prompt]) == [text]
    assert with_torch(random_llms.planned_bytes, model.path) < 3 * context**2


@long
def test_gpt2_with_its_real_weights_writes_transformers_text(with_torch):
    prompts = ("The lighthouse keeper climbed the stairs and", "In 1969, the first")
    texts = with_torch(random_llms.published_texts, "openai-community/gpt2", prompts)
    model = obtain("hf:openai-community/gpt2", quant="none")
    assert (model.provenance["route"], model.problems) == ("general", ())
    assert with_torch(random_llms.in_the_runner, str(model.path), str(model.tokenizer), prompts) == texts


def test_a_config_can_name_no_code_to_run_and_no_weight_is_made_up(tmp_path, with_torch):
    texts = with_torch(random_llms.write, "gpt2", tmp_path)
    (tmp_path / "own.py").write_text("raise SystemExit('remote code ran')", encoding="utf-8")
    config = json.loads((tmp_path / "config.json").read_bytes())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8")
    assert with_torch(random_llms.before_export, tmp_path) == ("general", texts)
    (tmp_path / "config.json").write_text(json.dumps(config | {"n_layer": 3}), encoding="utf-8")
    with pytest.raises(UsageError, match=r"h\.2\..* is missing"):
        with_torch(random_llms.before_export, tmp_path)


# These come last, since a failed export ends the process that the others share.
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gpt-neo", "differ from transformers'"),
        pytest.param("rwkv", "does not keep its state", marks=long),
        pytest.param("mpt", r"while tracing: .* at modeling_mpt\.py:\d+", marks=long),
    ],
)
def test_what_a_fixed_cache_cannot_run_is_refused_with_its_cause(name, cause, tmp_path, with_torch):
    with_torch(random_llms.write, name, tmp_path)
    with pytest.raises(PocketbenchError, match=cause):
        obtain(tmp_path)
