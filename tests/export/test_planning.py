"""`check`, `describe`, and `obtain` of a ready .pte: all that happens without torch."""

import hashlib
import http.server
import json
import threading
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from orchestrator import cli, export
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import accuracy, recipes, sources, tiny_llama
from orchestrator.export.model import ExportInfo
from orchestrator.options import Options
from tests.export import handmade

TOKENIZER = json.dumps(tiny_llama.tokenizer()).encode()
STAMP = {
    "backend": "xnnpack",
    "quantization": "8da4w",
    "default_prompt": "Hello",
    "companions": {"tokenizer.json": hashlib.sha256(TOKENIZER).hexdigest()},
    "provenance": {"weights": "seeded random"},
    "from_a_later_release": 1,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    llm = {"get_max_seq_len": 128}
    for name, data in {
        "net.pte": handmade.program(delegate="XnnpackBackend"),
        "encoder.pte": handmade.program(method="encode"),
        "llm.pte": handmade.program(constants=llm),
        "ours.pte": handmade.program(constants=llm | {ExportInfo.METHOD: json.dumps(STAMP)}),
        "ours.tokenizer.json": TOKENIZER,
        "cut.pt2": b"PK\x03\x04 and no more",
        "model.py": b"def build(): pass",
        "broken.py": b"def build(:",
    }.items():
        (tmp_path / name).write_bytes(data)


@pytest.mark.parametrize(
    ("values", "problem", "advice"),
    [
        ({"model": "mobilenetv2"}, "unknown-model", "Did you mean 'mv2'"),
        ({"model": "Qwen/Qwen3-0.6B"}, "unknown-model", "write hf:Qwen/Qwen3-0.6B"),
        ({"model": "hf:nothing"}, "unknown-model", "hf:OWNER/NAME"),
        ({"model": "x" * 5000}, "unknown-model", "built-in"),
        ({"model": "~nobody-at-all/a.pte"}, "file-missing", "does not exist"),
        ({"model": "predict_net.pb"}, "model-format", "Caffe2.*FILE.py:FUNCTION"),
        ({"model": "model.py"}, "model-format", "names no function"),
        ({"model": "model.py:biuld"}, "bad-function", "defines no 'biuld'"),
        ({"model": "broken.py:build"}, "bad-function", "not valid Python"),
        ({"model": "cut.pt2"}, "bad-pt2", "cut short"),
        ({"model": "."}, "checkpoint-invalid", "config.json"),
        ({"model": "https://example.invalid/a.pte"}, "checksum-missing", "#sha256="),
        ({"model": "llm.pte"}, "tokenizer-missing", "--tokenizer"),
        ({"model": "llm.pte", "tokenizer": "absent.json"}, "file-missing", "absent.json"),
        ({"model": "llm.pte", "tokenizer": "model.py"}, "bad-tokenizer", "not a tokenizer"),
        ({"model": "encoder.pte"}, "method-missing", "it has: encode"),
        ({"model": "mv2", "method": "encode"}, "option-conflict", "only the method"),
        ({"model": "tiny-llama", "context_length": 1 << 20}, "option-conflict", "at most"),
    ],
)
def test_bad_input_is_refused_with_the_next_step(values, problem, advice):
    with pytest.raises(UsageError, match=advice) as refusal:
        export.check(Options(**values))
    assert refusal.value.id == problem


@pytest.mark.parametrize(
    "values",
    [
        {"model": "net.pte", "backend": "vulkan"},
        {"model": "net.pte", "compute_units": "all"},
        {"model": "ours.pte", "quant": "int8"},
        {"model": "ours.pte", "context_length": 64},
        {"model": "mv2", "quant": "8da4w"},
        {"model": "mv2", "backend": "portable", "quant": "int8"},
        {"model": "mv2", "compute_units": "cpu_only"},
        {"model": "tiny-llama", "backend": "coreml"},
    ],
    ids=str,
)
def test_a_combination_that_cannot_apply_can_be_skipped_in_a_matrix(values):
    with pytest.raises(UnsupportedError):
        export.check(Options(**values))


def test_a_missing_extra_gets_the_install_command_and_a_ready_pte_needs_none(monkeypatch):
    monkeypatch.setattr("orchestrator.base.errors.find_spec", lambda name: None)
    export.check(Options(model="net.pte"))
    with pytest.raises(UsageError, match=r"pip install .*\[export\]"):
        export.check(Options(model="mv2"))


@pytest.mark.skipif(not find_spec("executorch"), reason="needs the 'export' extra")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"model": "mv2"}, ("mv2", "xnnpack", "none", False)),
        ({"model": "tiny-llama"}, ("tiny-llama", "xnnpack", "none", True)),
        ({"model": "smollm2-135m"}, ("smollm2-135m", "xnnpack", "8da4w", True)),
        ({"model": "smollm2-135m", "backend": "portable"}, ("smollm2-135m", "portable", "none", True)),
        ({"model": "/some/where/model.py:build"}, ("model.build", "xnnpack", "none", False)),
        ({"model": "mv2", "name": "mine", "context_length": 64}, ("mine", "xnnpack", "none", False)),
    ],
)
def test_names_and_defaults(values, expected):
    planned = export.describe(Options(**values))
    assert (planned.name, planned.backend, planned.quantization, planned.llm) == expected
    assert planned.action == "export"


@pytest.mark.skipif(not find_spec("executorch"), reason="needs the 'export' extra")
def test_the_key_follows_what_changes_the_file_and_nothing_else():
    def key(content="", **values):
        options = Options(**{"model": "tiny-llama"} | values)
        return recipes.resolve(sources.parse(options.model), options).key(content)

    assert key() == key(backend="xnnpack", quant="none", context_length=1024, threads=2, name="x")
    assert len({key(), key("other"), key(quant="int8"), key(backend="vulkan"), key(context_length=64)}) == 5


def test_a_users_pte_takes_its_quantization_from_the_option():
    options = Options(model="net.pte", backend="xnnpack", quant="int8")
    model, planned = export.obtain(options, Progress()), export.describe(options)
    assert (model.name, model.backend, model.quantization) == ("net", "xnnpack", "int8")
    assert (planned.name, planned.backend, planned.quantization) == ("net", "xnnpack", "int8")
    assert export.obtain(replace(options, quant=None), Progress()).quantization is None


def test_our_pte_keeps_its_labels_and_its_tokenizer_when_saved_elsewhere(tmp_path):
    saved = export.save(
        export.obtain(Options(model="ours.pte"), Progress()), tmp_path / "far away" / "v1.2.pte"
    )
    model = export.obtain(Options(model=str(saved.path)), Progress())
    assert (model.quantization, model.default_prompt) == ("8da4w", "Hello")
    assert model.provenance == {"weights": "seeded random"}
    assert model.tokenizer == saved.tokenizer == tmp_path / "far away" / "v1.2.tokenizer.json"


def test_a_tokenizer_left_by_another_export_is_not_used(tmp_path):
    (tmp_path / "ours.tokenizer.json").write_bytes(TOKENIZER + b" ")
    with pytest.raises(UsageError, match="needs its tokenizer"):
        export.obtain(Options(model="ours.pte"), Progress())


def test_a_model_and_its_tokenizer_come_from_urls(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model, tokenizer = (
            f"http://127.0.0.1:{server.server_port}/{name}"
            f"#sha256={hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}"
            for name in ("llm.pte", "ours.tokenizer.json")
        )
        options = Options(model=model, tokenizer=tokenizer)
        export.check(options)
        assert export.describe(options).action == "download"
        assert export.obtain(options, Progress()).tokenizer.read_bytes() == TOKENIZER
        server.shutdown()
    assert export.describe(options).action == "ready"


def test_a_pte_has_no_eager_outputs(tmp_path):
    with pytest.raises(UsageError, match="--reference"):
        export.eager_outputs(Options(model="net.pte"), tmp_path / "inputs.npz", Progress())


@pytest.mark.parametrize(
    "arguments", [["net.pte"], ["mv2", "-o", "out.bin"], ["mv2", "--quant", "none,int8"]]
)
def test_the_command_refuses_before_exporting(arguments):
    result = CliRunner().invoke(cli.build(), ["export", *arguments, "--format", "json"])
    assert result.exit_code == 2
    assert json.loads(result.stdout)["exports"] == []


@pytest.mark.parametrize(
    ("backend", "error", "warned"),
    # With every operator in float16, MobileNetV2 is off by 0.019.
    [("coreml", 0.019, False), ("coreml", 0.1, True), ("xnnpack", 0.019, True)],
)
def test_core_ml_is_allowed_the_error_of_16_bits(backend, error, warned):
    assert (error > accuracy.limit("none", backend)) == warned
