"""The runners that a .gguf, .litertlm, .tflite or .onnx picks, and the executable that they all start."""

import json
import os
import random
import shlex
import struct
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from orchestrator import cli, runners
from orchestrator.base.errors import UsageError
from orchestrator.formats import detect
from orchestrator.history.bisect_command import bisect_command
from orchestrator.options import Options, declared
from orchestrator.platforms.host.device import HostDevice
from orchestrator.results import run_folder, summary
from orchestrator.runners import elf
from tests.lab import tools

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")

STAND_INS = Path(__file__).with_name("tools")
KINDS = {
    ".gguf": ("llama-bench", b"GGUF\3\0\0\0"),
    ".litertlm": ("litert_lm_advanced_main", b"LITERTLM"),
    ".tflite": ("benchmark_model", b"\x1c\0\0\0TFL3"),
    ".onnx": ("onnxruntime_perf_test", b"\x08\x0a"),
}
TOKENS = ("--prompt-tokens", 16, "--max-new-tokens", 8)
COUNTS = ("threads", "prompt_tokens", "generated_tokens", "depth")


@pytest.fixture(scope="module")
def app():
    return cli.build()


@pytest.fixture
def call(app):
    def call(*argv):
        done = CliRunner().invoke(app, [*map(str, argv), "--format", "json"], catch_exceptions=False)
        output = json.loads(done.stdout)
        errors = {p["id"]: p["message"] for p in output["problems"] if p["severity"] != "warning"}
        return done.exit_code, output, errors

    return call


@pytest.fixture
def given(tmp_path, monkeypatch):
    """A model with this ending, and its --binary. The stand-in notes its arguments in a file."""
    monkeypatch.setenv("ARGUMENTS", str(tmp_path / "arguments"))

    def given(ending):
        program, start = KINDS[ending]
        path = tmp_path / f"my model{ending}"
        path.write_bytes(start + bytes(1000))
        return [path, "--binary", STAND_INS / program]

    return given


@pytest.fixture
def run(call):
    def run(*argv, device="host"):
        code, output, errors = call("run", *argv, "-d", device, "--rounds", 1, "--no-history")
        return code, {row["metric"]: row for row in output["rows"]}, errors

    return run


def arguments(model):
    return model.with_name("arguments").read_text().replace(str(model), "MODEL").splitlines()


def values(rows):
    return {metric: round(row["value"], 3) for metric, row in rows.items() if metric != "model_size(mb)"}


def test_an_ending_picks_the_runner_unless_the_user_named_one():
    def runner(model, named="app"):
        return runners.for_model(Options(model=model, runner=named)).runner

    assert runner("a#1.GGUF") == runner("https://example.com/a.gguf?x=1.pte#sha256=0") == "llama-bench"
    assert runner("a.gguf", "binary") == "binary"
    assert runner("a.gguf/model.pte") == runner("mv2") == "app"
    for name in runners.KINDS:
        assert runners.kind(name).name == name and runners.kind(name).takes <= declared(Options).keys()


def test_llama_bench_decodes_after_the_prompt_and_leaves_the_first_token_to_the_prefill(run, given):
    argv = given(".gguf")
    code, rows, _ = run(*argv, *TOKENS, "--threads", 2, "--args", "-fa 1", "--require", "tokens/s>=84")
    assert (code, values(rows)) == (0, {"tokens/s": 84, "prefill_tokens/s": 400})
    assert arguments(argv[0]) == [
        "-m MODEL -t 2 -p 16 -n 0 -d 0 -r 1 -o json -fa 1",
        "-m MODEL -t 2 -p 0 -n 7 -d 16 -r 1 -o json -fa 1",
    ]
    row = rows["tokens/s"]
    assert [row["settings"][name] for name in COUNTS] == [2, 16, 8, 16]
    assert (row["runner"], row["backend"], row["quantization"]) == ("llama-bench", "CPU", "Q4_0")
    assert row["provenance"]["runtime_version"] == "3c585b3"
    assert row["provenance"]["backend"] == "CPU"
    # A failed case, which has no labels, is of this series too.
    assert row["series"].startswith("my model|||")
    assert [one.series for one in detect.read_text(json.dumps({"rows": [row]}), "in").rows] == [row["series"]]


def test_litert_lm_is_read_from_its_log_and_not_from_the_models_text(run, given):
    argv = given(".litertlm")
    code, rows, _ = run(*argv, *TOKENS, "--threads", 2, "--context-length", 24, "--args=--backend=gpu")
    assert code == 0
    assert values(rows) == {"model_load_time(ms)": 812.5, "tokens/s": 25, "prefill_tokens/s": 500}
    assert [rows["tokens/s"]["settings"][name] for name in COUNTS] == [2, 16, 8, 16]
    assert (rows["tokens/s"]["backend"], rows["tokens/s"]["quantization"]) == ("gpu", None)
    assert "--max_num_tokens=24" in arguments(argv[0])[0]
    assert [w for w in arguments(argv[0])[0].split() if "backend" in w] == ["--backend=cpu", "--backend=gpu"]


@pytest.mark.parametrize(("wording", "backend"), [("old", "xnnpack"), ("new", None)])
def test_benchmark_model(run, given, wording, backend):
    argv = given(".tflite")
    code, rows, _ = run(*argv, "--threads", 2, "--iter", 7, "--warmup", 2, "--env", f"WORDING={wording}")
    latency = rows["inference_latency(ms)"]
    assert (code, latency["value"], rows["model_load_time(ms)"]["value"]) == (0, pytest.approx(3.004), 12.5)
    assert (latency["runner"], latency["backend"]) == ("litert", backend)
    assert f"|env=WORDING={wording}|" in latency["series"]
    assert {"--num_runs=7", "--min_secs=0", "--warmup_runs=2"} <= set(arguments(argv[0])[0].split())
    row = summary.summarize(run_folder.load(run_folder.find("latest"))).rows[0]
    words = shlex.split(bisect_command(row, "a", "b"))
    assert f"--env=WORDING={wording}" in words and "--binary" in words and "--backend" not in words


def test_onnxruntime_follows_the_default_thread_count(run, given, monkeypatch):
    monkeypatch.setattr(HostDevice, "default_threads", lambda _: 4)
    argv = given(".onnx")
    code, rows, _ = run(*argv, "--args", "-f batch:2")
    assert code == 0
    assert values(rows) == {"model_load_time(ms)": 21.5, "inference_latency(ms)": 2, "peak_memory(mb)": 50}
    assert rows["inference_latency(ms)"]["settings"]["threads"] == 4
    assert arguments(argv[0]) == ["-I -S 1 -x 4 -m duration -t 1 -f batch:2 MODEL"]


@pytest.mark.parametrize(
    ("ending", "flags", "problem", "words"),
    [
        (".gguf", [*TOKENS, "--env", "DEPTH=0"], "work-differs", "16 tokens of context and reported none"),
        (".litertlm", [*TOKENS, "--env", "PLAIN=1"], "work-differs", "16 prompt tokens and reported 19"),
        (".litertlm", [*TOKENS, "--env", "CONTEXT=20"], "work-differs", "8 decoded tokens and reported 4"),
        (".tflite", ["--threads", 2, "--env", "THREADS=1"], "work-differs", "2 threads and reported 1"),
        (".onnx", ["--args=-Y"], "binary-failed", "code 255"),
    ],
)
def test_other_work_than_was_asked_gives_no_number(run, given, ending, flags, problem, words):
    code, rows, errors = run(*given(ending), *flags)
    assert (code, rows) == (1, {})
    assert words in errors[problem]


@pytest.mark.parametrize(
    ("ending", "flags", "words"),
    [
        (".gguf", ["--quality"], "cannot honour --quality"),
        (".gguf", ["--quant", "int8"], "cannot honour --quant"),
        (".gguf", ["--prompt", "Hello"], "--prompt-tokens"),
        (".gguf", ["--args=--n_depth 0"], "--n_depth, which"),
        (".gguf", ["--args", "-m {model}"], "add --runner binary"),
        (".gguf", ["--runner", "litert"], "a .tflite file"),
        (".gguf", ["--require", "peak_memory<=900"], "another runner than llama-bench"),
        (".litertlm", ["--context-length", 64], "do not fit"),
        (".tflite", ["--prompt-tokens", 8], "cannot honour --prompt-tokens"),
        (".tflite", ["--args=--num_threads=2"], "Use --threads"),
        (".onnx", ["--env", "A;B=1"], "NAME=VALUE"),
        (".onnx", ["--env", "A=1", "--env", "A=2"], "sets A twice"),
    ],
)
def test_a_dry_run_refuses_by_name(call, given, ending, flags, words):
    code, _, errors = call("run", *given(ending), "-d", "host", "--dry-run", *flags)
    assert code == 2
    assert words in "".join(errors.values())


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.gguf", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("a-00001-of-00002.gguf", b"GGUF", "llama-gguf-split --merge"),
        ("a.onnx", b"", "does not begin as an ONNX file"),
        ("a.onnx", b"\x08\x0a\x6a\x17\x0a\x08location\x12\x0ba.onnx.data", "weights in another file"),
    ],
)
def test_only_a_whole_model_is_taken(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    options = runners.for_model(Options(model=str(tmp_path / name), binary=Path(sys.executable)))
    with pytest.raises(UsageError, match=words):
        runners.kind(options.runner).check_options(options)


@pytest.mark.parametrize(
    ("ending", "place"),
    [(".gguf", "llama.cpp/releases"), (".litertlm", "gs://"), (".tflite", "gs://"), (".onnx", "microsoft")],
)
def test_without_a_binary_the_message_says_where_to_get_it(given, ending, place):
    options = runners.for_model(Options(model=str(given(ending)[0])))
    with pytest.raises(UsageError, match=f"{KINDS[ending][0]}.*{place}"):
        runners.kind(options.runner).check_options(options)


def test_two_frameworks_are_compared_at_equal_counts(call, given):
    first, second = given(".gguf"), given(".litertlm")
    argv = [first[0], second[0], *first[1:], *second[1:], *TOKENS, "-d", "host", "--rounds", 2]
    code, output, _ = call("compare", *argv, "--no-history")
    (decode,) = (each for each in output["comparisons"] if each["metric"] == "tokens/s")
    assert (code, decode["ratio"]) == (0, pytest.approx(25 / 84))
    assert list(decode["definitions"]) == ["sampling"]


def test_beside_a_pte_the_binary_is_for_the_gguf_and_quality_is_still_refused(call, given):
    argv = ["tiny-llama", *given(".gguf"), "-d", "host"]
    _, output, errors = call("run", *argv, "--dry-run")
    assert [(case["runner"], "binary" in case["settings"]) for case in output["cases"]] == [
        ("app", False),
        ("llama-bench", True),
    ]
    code, _, errors = call("compare", *argv, "--quality")
    assert code == 2
    assert "llama-bench cannot honour --quality" in errors["option-unsupported"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a parent's memory")
def test_a_programs_peak_memory_is_its_own(run, given, tmp_path):
    script = tmp_path / "peak.py"
    script.write_text(
        "import resource\nprint('metric,value\\npeak_memory(kb),%d' % resource.getrusage(0).ru_maxrss)"
    )
    template = f"-S {shlex.quote(str(script))} {{model}}"
    _, rows, _ = run(given(".onnx")[0], "--runner", "binary", "--binary", sys.executable, "--args", template)
    assert rows["peak_memory(mb)"]["value"] < 30  # This process has several times that.


def elf_header(machine):
    fields = struct.pack("<HHIQQQIHHHHHH", 3, machine, 1, 0, 0, 0, 0, 64, 56, 0, 64, 0, 0)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + fields


def test_a_binary_for_another_processor_is_named_in_a_dry_run(call, given, tmp_path):
    (tmp_path / "bench").write_bytes(elf_header(243))
    code, _, errors = call(
        "run", given(".gguf")[0], "--binary", tmp_path / "bench", "-d", "host", "--dry-run"
    )
    assert code == 2
    assert errors["binary-not-executable"].startswith("bench is built for riscv64, but host runs")


@pytest.mark.skipif(sys.platform != "linux", reason="it damages an ELF file of this machine")
def test_a_damaged_binary_gets_a_message(tmp_path):
    whole, generator, refused = Path("/bin/true").read_bytes(), random.Random(1), 0
    for _ in range(40):
        content = bytearray(whole[: generator.choice((20, 70, 900, len(whole)))])
        for _ in range(6):
            content[generator.randrange(4, min(len(content), 700))] = generator.randrange(256)
        (tmp_path / "bench").write_bytes(content)
        try:
            elf.check_processor(tmp_path / "bench", HostDevice())
            elf.left_behind(tmp_path / "bench", [])
        except UsageError:
            refused += 1
    assert refused >= 10


@pytest.mark.lab
def test_the_stand_ins_and_their_variables_on_a_phone(phone, run, given):
    text = "a 'b' $(touch c)"
    seen = f"/data/local/tmp/{text}"
    for ending in (".litertlm", ".tflite", ".onnx"):
        assert run(*given(ending), "--env", f"ARGUMENTS={seen}", device=phone.serial)[::2] == (0, {})
    assert len(phone.path(seen).read_text().splitlines()) == 3


@pytest.mark.lab
def test_the_real_llama_bench_on_a_phone(phone, run, tmp_path):
    from tests import gguf_models

    binary = tools.conda("llama.cpp=*=cpu*") / "llama-bench"
    argv = [gguf_models.random(tmp_path / "tiny.gguf"), "--binary", binary, "--threads", 1, *TOKENS]
    code, _, errors = run(*argv, device=phone.serial)
    assert code == 1
    assert not any(name.endswith(".gguf") for name in map(str, phone.files()))

    advised = shlex.split(errors["library-missing"].splitlines()[0].partition("of its own: ")[2])
    code, rows, errors = run(*argv, *advised, device=phone.serial)
    assert (code, errors) == (0, {})
    decode = rows["tokens/s"]
    assert (decode["runner"], decode["quantization"]) == ("llama-bench", "F16")
    assert [decode["settings"][name] for name in COUNTS] == [1, 16, 8, 16]
    assert decode["value"] == pytest.approx(7000 / rows["decode_time(ms)"]["value"], rel=1e-3)
    assert rows["prefill_tokens/s"]["value"] == pytest.approx(
        16_000 / rows["prefill_time(ms)"]["value"], rel=1e-3
    )

    # --runner binary reads whatever form the user asks it for.
    own = [*argv, *advised, "--runner", "binary", "--args"]
    template = "-m {model} -t {threads} -n {max_new_tokens} -r 2 -p {prompt_tokens}"
    for form in ("csv", "md"):
        code, rows, _ = run(*own, f"{template} -o {form}", device=phone.serial)
        assert (code, rows["tokens/s"]["settings"]["generated_tokens"]) == (0, 8)
    assert "several-tests" in run(*own, f"{template},8", device=phone.serial)[2]
