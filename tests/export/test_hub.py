"""The real huggingface_hub against a hub on the loopback interface. Nothing here needs torch."""

import hashlib
import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from huggingface_hub import constants

from orchestrator import export
from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import hub, llama, sources, tiny_llama
from orchestrator.export.model import ExportInfo
from orchestrator.measure import case_options
from orchestrator.options import Options
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import handmade, stand_in_hub
from tests.export.stand_in_hub import COMMIT

SOURCE = sources.parse(f"hf:owner/net@{COMMIT}")
TOKEN = "hf_" + "madeUpForThisTest" * 2
TOKENIZER = json.dumps(tiny_llama.tokenizer()).encode()
LLM = handmade.program(delegate="XnnpackBackend", constants={"get_max_seq_len": 128})
BERT = {"model_type": "bert", "architectures": ["BertModel"], "max_position_embeddings": 64}
needs_exporter = pytest.mark.skipif(not find_spec("executorch"), reason="needs the 'export' extra")


@pytest.fixture
def server(tmp_path, monkeypatch):
    with stand_in_hub.serving(handmade.checkpoint(tmp_path / "served")) as running:
        stand_in_hub.point_at(running, tmp_path / "hf", monkeypatch)
        yield running


def put(server, files):
    for name, content in files.items():
        (path := server.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def as_a_new_process(monkeypatch, offline=False):
    monkeypatch.setattr(hub, "_answers", {})
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)


def dry_run(*words):
    return pocketbench("run", *words, "--dry-run", "-d", "host")


@pytest.mark.parametrize("marks", [True, False], ids=["our cache", "the cache of hf download"])
def test_a_cached_sharded_checkpoint_works_offline(server, tmp_path, monkeypatch, marks):
    (server.folder / "tokenizer.json").rename(server.folder / "tokenizer.model")
    folder = hub.download(SOURCE)
    assert {path.name for path in folder.iterdir()} == {path.name for path in server.folder.iterdir()}
    if not marks:
        shutil.rmtree(next(tmp_path.rglob(".no_exist")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hub.download(SOURCE) == folder


@pytest.mark.parametrize("lost", ["model-1.safetensors", llama.INDEX, "tokenizer.json"])
def test_a_file_that_is_not_cached_fails_offline(server, monkeypatch, lost):
    (hub.download(SOURCE) / lost).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(PocketbenchError, match="Check the network"):
        hub.download(SOURCE)


def test_a_refusal_is_not_blamed_on_the_network(server):
    server.refusal = 403
    for step, source in ((hub.download, SOURCE), (hub.revision, sources.parse("hf:owner/net"))):
        with pytest.raises(PocketbenchError, match=r"HTTP 403.*HF_TOKEN") as failure:
            step(source)
        assert "network" not in failure.value.message


@needs_exporter
@pytest.mark.parametrize("plain_404", [False, True], ids=["the hub", "a mirror"])
def test_a_dry_run_plans_each_kind_from_small_files_and_asks_once_for_all_its_cases(server, plain_404):
    server.plain_404 = plain_404
    (case,) = dry_run("hf:owner/llm").json["cases"]
    assert (case["model"], case["quantization"], case["source"]) == ("owner/llm", "8da4w", "export")
    put(
        server,
        {"config.json": {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}},
    )
    server.requests.clear()
    cases = dry_run("hf:owner/ears", "--threads", "1,2,3,4", "--quant", "none,int8").json["cases"]
    assert {case["model"] for case in cases} == {"owner/ears:encoder", "owner/ears:decoder"}
    assert len({case["case"] for case in cases}) == 16
    assert len(server.requests) == len(set(server.requests)) and not server.weights_sent


@needs_exporter
@pytest.mark.parametrize(
    ("config", "words", "problem"),
    [
        ({"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}, [], "model-unsupported"),
        (BERT | {"quantization_config": {"bits": 4}}, [], "model-unsupported"),
        ({"model_type": "new", "auto_map": {"AutoModel": "code.Net"}}, [], "remote-code"),
        (BERT, ["--input-dims", "1,65"], "input-mismatch"),
        (handmade.CONFIG, ["--context-length", "512"], "option-conflict"),
    ],
)
def test_what_the_config_shows_is_refused_before_any_weights(server, config, words, problem):
    put(server, {"config.json": config, "model.safetensors": b"weights", "code.py": b"raise SystemExit"})
    assert dry_run("hf:owner/net", *words).errors == [problem]
    ran = pocketbench("run", "hf:owner/net", *words, "-d", "host")
    assert (ran.code, ran.errors) == (2, [problem])
    assert {request.file for request in server.requests} <= {"config.json", "modules.json"}


@needs_exporter
def test_a_branch_that_moves_is_followed_and_the_last_commit_serves_offline(server, monkeypatch):
    def commit():
        return sources.parse("hf:owner/net").identified(Options()).member

    put(server, {"config.json": BERT})
    assert commit() == COMMIT
    server.commit = "d" * 40
    as_a_new_process(monkeypatch)
    assert commit() == server.commit
    as_a_new_process(monkeypatch, offline=True)
    assert commit() == server.commit


@needs_exporter
def test_a_partly_filled_cache_is_not_taken_for_the_whole_model(server, monkeypatch):
    put(server, {"config.json": BERT})
    hub.revision(sources.parse("hf:owner/net"))
    as_a_new_process(monkeypatch, offline=True)
    assert "has a modules.json" in dry_run("hf:owner/net").problems["download-failed"]["message"]


def test_a_cached_llm_is_still_an_llm_while_the_hub_refuses(server, monkeypatch):
    config = json.loads((server.folder / "config.json").read_text("utf-8"))
    put(server, {"config.json": config | {"architectures": ["LlamaForCausalLM"]}})
    hub.revision(sources.parse("hf:owner/net"))
    as_a_new_process(monkeypatch)
    server.refusal = 403
    assert sources.parse("hf:owner/net").identified(Options()).llm


@needs_exporter
def test_a_repository_with_no_weights_of_pytorch_is_refused_by_a_dry_run(server):
    put(server, {"config.json": BERT, "onnx/model.onnx": b"graph"})
    (server.folder / llama.INDEX).unlink()
    assert "give the original" in dry_run("hf:owner/net").problems["checkpoint-invalid"]["message"]


@needs_exporter
def test_an_llm_with_no_safetensors_or_too_short_a_context_is_refused_by_a_dry_run(server, monkeypatch):
    config = json.loads((server.folder / "config.json").read_text("utf-8"))
    put(server, {"config.json": config | {"max_position_embeddings": 512}})
    assert dry_run("hf:owner/net", "--context-length", 1024).errors == ["option-conflict"]
    (server.folder / llama.INDEX).unlink()
    as_a_new_process(monkeypatch)
    assert dry_run("hf:owner/net").errors == ["checkpoint-invalid"]


def test_a_repository_with_no_config_says_what_else_to_give(server):
    (server.folder / "config.json").unlink()
    with pytest.raises(UsageError, match=r"no config\.json.*hf:OWNER/NAME/PATH\.pte.*GGUF"):
        export.check(Options(model="hf:owner/net"))


@pytest.mark.parametrize("model", ["hf:owner/net", "hf:owner/net/model.pte"])
@pytest.mark.parametrize(
    ("token", "advice"), [("", "hf auth login"), ("hf_another", "wait until it is granted")]
)
def test_a_gated_model_says_how_to_get_access(server, monkeypatch, model, token, advice):
    server.gate = TOKEN
    monkeypatch.setenv("HF_TOKEN", token)
    ran = pocketbench("run", model, "-d", "host")
    message = ran.problems["model-gated"]["message"]
    assert ran.code == 2 and f"{server.url}/owner/net" in message and advice in message


def test_a_ready_llm_comes_with_the_nearest_tokenizer_and_then_works_offline(server, monkeypatch):
    put(server, {"xnnpack/4bit/model.pte": LLM, "xnnpack/tokenizer.json": TOKENIZER + b" "})
    options = Options(model="hf:owner/net/xnnpack/4bit/model.pte@main")
    planned = export.describe(options)
    assert (planned.action, planned.size_bytes, planned.llm) == ("download", len(LLM), True)
    assert ("GET", "xnnpack/4bit/model.pte", None) not in server.requests
    model = export.obtain(options, Progress())
    assert (model.name, model.backend) == ("owner/net/xnnpack/4bit/model", "xnnpack")
    assert (model.path.read_bytes(), model.tokenizer.read_bytes()) == (LLM, TOKENIZER + b" ")
    assert model.provenance["program_revision"] == COMMIT
    as_a_new_process(monkeypatch, offline=True)
    assert export.describe(options).action == "ready"
    assert export.obtain(options, Progress()) == model


def test_our_own_export_brings_the_files_that_it_lists(server):
    files = {"inputs.npz": b"inputs", "outputs.npz": b"outputs"}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    stamp = json.dumps({"backend": "xnnpack", "quantization": "int8", "companions": hashes})
    put(server, {f"net.{name}": content for name, content in files.items()})
    put(
        server, {"net.pte": handmade.program(delegate="XnnpackBackend", constants={ExportInfo.METHOD: stamp})}
    )
    model = export.obtain(Options(model="hf:owner/net/net.pte"), Progress())
    assert (model.quantization, model.example_outputs.read_bytes(), model.tokenizer) == (
        "int8",
        b"outputs",
        None,
    )


@pytest.mark.parametrize(
    ("model", "problem", "advice"),
    [
        ("hf:owner/net/absent.pte", "unknown-model", "has no absent.pte at main"),
        ("hf:owner/net/model.pte@v9", "unknown-model", "owner/net/model.pte at v9"),
        ("hf:owner/net/../other.pte", "unknown-model", "PATH.pte"),
        ("hf:owner/net/onnx/model.onnx", "model-format", "hf:OWNER/NAME"),
        ("hf:owner/net/noise.pte", "bad-pte", "noise.pte"),
        ("hf:owner/net/model.pte", "tokenizer-missing", "add --tokenizer"),
        ("hf:owner/net/senses.pte", "method-missing", "--method; it has: text_decoder"),
    ],
)
def test_a_program_that_cannot_run_is_refused_with_the_next_step(server, model, problem, advice):
    senses = handmade.program(method="text_decoder", constants={"get_max_seq_len": 128})
    put(server, {"model.pte": LLM, "noise.pte": bytes(99), "senses.pte": senses})
    (server.folder / "tokenizer.json").unlink()
    ran = pocketbench("run", model, "-d", "host")
    assert ran.code == 2 and advice in ran.problems[problem]["message"]


def test_a_ready_baseline_keeps_its_own_quantization():
    options = Options(model="mv2", quant="int8", baseline="hf:owner/net/net.pte@v1")
    assert case_options.baseline_of(options).quant is None


def test_a_token_that_cannot_be_sent_is_not_printed(server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\x0b{TOKEN}")
    ran = pocketbench("run", "hf:owner/net/model.pte", "-d", "host", "--verbose")
    assert "Check HF_TOKEN" in ran.stdout and TOKEN not in ran.stdout + ran.stderr


BASE_INSTALL = """
import sys
sys.modules.update(dict.fromkeys("torch executorch transformers timm safetensors tokenizers".split()))
from orchestrator.cli import main
main()
"""


@pytest.mark.lab
def test_a_ready_llm_runs_on_a_phone_with_no_torch_and_the_token_goes_only_to_the_hub(
    phone, server, tmp_path, monkeypatch
):
    phone.set(call_ms=1)
    put(server, {"model.pte": LLM})
    server.gate = TOKEN
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    words = ["run", "hf:owner/net/model.pte", "-d", phone.serial, "--max-new-tokens", 4, *ONE_SHORT_ROUND]
    with stand_in_hub.serving(server.folder) as server.storage:
        argv = [sys.executable, "-c", BASE_INSTALL, *map(str, words), "--verbose", "--format", "json"]
        done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = {row["metric"]: row for row in json.loads(done.stdout)["rows"]}
    assert (rows["tokens/s"]["model"], rows["tokens/s"]["backend"]) == ("owner/net/model", "xnnpack")
    assert server.storage.requests == [("GET", "model.pte", None)]
    kept = [file for root in (storage.home(), storage.cache(), tmp_path) for file in root.rglob("*")]
    written = (
        b"".join(file.read_bytes() for file in kept if file.is_file()) + (done.stdout + done.stderr).encode()
    )
    assert TOKEN.encode() not in written and stand_in_hub.SIGNATURE.encode() not in written
