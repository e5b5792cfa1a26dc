"""What `farm package` writes, and the parts of its spec that need no phone."""

import json
import os
import signal
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from orchestrator import platforms
from orchestrator.commands.farm import manifest, package
from orchestrator.export import preview
from orchestrator.measure import planning
from orchestrator.options import RunOptions, suite
from tests import checkouts, models
from tests.export import chat_templates, stand_in_hub
from tests.farm import host
from tests.quality import saved

pytestmark = pytest.mark.slow
posix = pytest.mark.skipif(os.name == "nt", reason="runs the farm's shell commands")
URL = "https://models.example/big.pte?X-Amz-Signature=5ecre7#sha256=" + "0" * 64


@pytest.fixture
def build(pocketbench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(text, *flags):
        (tmp_path / "suite.toml").write_text(text, "utf-8")
        code, printed = pocketbench.json("farm", "package", "--suite", "suite.toml", *flags)
        if printed["files"]:
            with zipfile.ZipFile(printed["files"][0]) as tests:
                tests.extractall(tmp_path / "job")
        return code, [(p["severity"], p["id"], p["model"]) for p in printed["problems"]]

    return build


def benchmark(model, **keys):
    lines = [
        f"{key} = {json.dumps(value, default=str)}\n" for key, value in ({"model": model} | keys).items()
    ]
    return "[[benchmark]]\n" + "".join(lines)


def series_of(path):
    requests = [replace(options, device="host") for options in suite.load(path, {}).requests]
    return sorted(case.record.key for case in planning.plan(requests, RunOptions()).cases)


def test_the_job_s_suite_needs_no_file_of_this_machine_and_gives_the_same_series(build, tmp_path, apk):
    for folder, name in (("a", "linear"), ("b", "altered_linear")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.pte").write_bytes(models.pte(name).read_bytes())
    (tmp_path / "prompt.txt").write_text("abc", "utf-8")
    llm = models.llm("counting")
    text = "".join(
        [
            benchmark(["a/net.pte", "b/net.pte"], threads=[1, 2], quant="int8"),
            benchmark(
                "a/net.pte",
                name='$(x) "q"\n\x7f日本',
                baseline="b/net.pte",
                input_file=models.inputs("linear"),
            ),
            benchmark(models.pte("linear"), reference=models.outputs("linear"), trace="out/t.json"),
            benchmark(models.pte("external"), weights=models.folder() / "external.ptd"),
            benchmark(llm.pte, tokenizer=llm.tokenizer.parent, prompt_file="prompt.txt", max_new_tokens=4),
            benchmark(URL),
        ]
    ).replace("\x7f", "\\u007f")
    assert build(text, "--apk", apk) == (0, [])
    job = tmp_path / "job" / "suite.toml"
    assert series_of(job) == series_of(tmp_path / "suite.toml")
    assert not [
        place for place in (tmp_path, models.folder(), apk.parent) if str(place) in job.read_text("utf-8")
    ]
    assert len(list(job.parent.glob("files/*/*.apk"))) == 1
    for name in ("testspec.yml", "pocketbench-package.json"):
        assert "5ecre7" not in (tmp_path / "farm-package" / name).read_text("utf-8")


def test_the_job_gets_each_case_s_limits_and_no_device_label(build, tmp_path, apk):
    llm = models.llm("counting")
    text = "[defaults]\ndevice_label = 'ci'\nrequire = ['tokens/s>=20', 'model_size<=9']\n"
    text += benchmark(models.pte("add")) + benchmark(llm.pte, tokenizer=llm.tokenizer)
    assert build(text + benchmark("mv3", device="ios"), "--apk", apk)[0] == 0
    assert [
        (o.require, o.device_label) for o in suite.load(tmp_path / "job" / "suite.toml", {}).requests
    ] == [
        (("model_size(mb)<=9",), None),
        (("tokens/s>=20", "model_size(mb)<=9"), None),
    ]


def test_what_cannot_be_packaged_is_named_and_the_rest_is_kept(build, tmp_path, apk):
    text = '[defaults]\ndb = "postgresql://me:pw@db/x"\n' + benchmark([models.pte("add"), "gone.pte"])
    text += benchmark("mv2", backend="coreml") + benchmark("mv3", device="ios")
    code, problems = build(text, "--apk", apk)
    assert code == 1
    assert sorted(problems) == [
        ("error", "file-missing", "gone"),
        ("skipped", "backend-unsupported", "mv2"),
        ("skipped", "option-unsupported", "mv3"),
    ]
    job = tomllib.loads((tmp_path / "job" / "suite.toml").read_text("utf-8"))
    assert (job["defaults"]["name"], job["benchmark"], "db" in job["defaults"]) == ("add", [{}], False)


@pytest.mark.parametrize(
    ("text", "flags", "problem"),
    [
        (benchmark("gone.pte"), [], "file-missing"),
        (benchmark(URL.partition("#")[0]), [], "checksum-missing"),
        (benchmark(URL), ["--job-timeout", "151"], "bad-option"),
        (benchmark(URL), ["--test-host", "a\nb"], "bad-option"),
        (benchmark(URL, device="ios"), [], "bad-option"),
    ],
)
def test_bad_input_writes_no_package(build, tmp_path, text, flags, problem):
    assert build(text, *flags) == (2, [("error", problem, None)])
    assert not list(tmp_path.glob("farm-package/*"))


def test_a_package_over_the_farm_s_limit_points_to_urls(build, apk, monkeypatch):
    monkeypatch.setattr(package, "MAX_UPLOAD_BYTES", apk.stat().st_size + 1)
    assert build(benchmark(URL), "--apk", apk) == (2, [("error", "farm-too-large", None)])


def run_spec(tmp_path, install):
    """The arguments that reach pocketbench, with `install` in place of the real installation."""
    (tmp_path / "job" / "install.sh").write_text(install, "utf-8")
    spec = yaml.safe_load((tmp_path / "farm-package" / "testspec.yml").read_bytes())
    variables = {
        "TEST_PACKAGE_PATH": tmp_path / "job",
        "LOG_DIR": tmp_path / "logs",
        "APP_PATH": "/farm/app.ipa",
    }
    variables = {f"DEVICEFARM_{name}": str(value) for name, value in variables.items()}
    done = subprocess.run(["bash", "-c", host.script(spec)], env=os.environ | variables, capture_output=True)
    called = tmp_path / "job" / "called"
    return done.returncode, called.read_text("utf-8").split() if called.exists() else None


RECORDING = """mkdir -p venv/bin; touch venv/ready
echo 'echo "$@" > called' > venv/bin/python; chmod +x venv/bin/python"""


@posix
@pytest.mark.parametrize(
    ("flags", "minutes", "deadline"),
    [
        ([], 60, 3240),
        (["--deadline", "600"], 17, 600),
        (["--deadline", "1e6"], 150, 8100),
        (["--job-timeout", "5"], 5, 180),
    ],
)
def test_an_ios_job_takes_the_farm_s_signed_app_and_ends_before_its_timeout(
    build, tmp_path, flags, minutes, deadline
):
    (tmp_path / "signed.ipa").write_bytes(b"ipa")
    assert build(benchmark(URL), "--ipa", "signed.ipa", *flags) == (
        0,
        [("warning", "farm-experimental", None)],
    )
    assert package.load(tmp_path / "farm-package").manifest.timeout_minutes == minutes
    code, words = run_spec(tmp_path, RECORDING)
    assert (code, words[-2:]) == (0, ["--ipa", "/farm/app.ipa"])
    assert deadline - 60 < int(words[words.index("--deadline") + 1]) <= deadline


@posix
def test_large_outputs_make_way_for_the_results(build, tmp_path, apk, monkeypatch):
    build(benchmark(URL), "--apk", apk)
    (du := tmp_path / "bin" / "du").parent.mkdir()
    du.write_text("#!/bin/sh\necho 950000\n", "utf-8")
    du.chmod(0o755)
    monkeypatch.setenv("PATH", str(du.parent), prepend=os.pathsep)
    run_spec(tmp_path, f"{RECORDING}\ntouch results/result.json results/output0.npy")
    kept = {path.name for path in (tmp_path / "logs" / "pocketbench").iterdir()}
    assert kept == {"result.json", "pocketbench-package.json"}


@posix
def test_a_failed_installation_fails_the_job(build, tmp_path, apk):
    build(benchmark(URL), "--apk", apk)
    assert run_spec(tmp_path, "exit 1") == (1, None)


@posix
def test_a_host_with_only_an_old_python_gets_one_from_uv(build, tmp_path, apk):
    build(benchmark(URL), "--apk", apk)
    old = tmp_path / "old"
    old.mkdir()
    (old / "uv").write_text(f"#!/bin/sh\n{RECORDING}\n", "utf-8")
    (old / "uv").chmod(0o755)
    python = f'[ "$2" = pip ] && mkdir -p bootstrap/bin && cp "{old}/uv" bootstrap/bin'
    for name in ("python", "python3", *(f"python3.{minor}" for minor in range(11, 15))):
        (old / name).write_text(f"#!/bin/sh\n{python}\n", "utf-8")
        (old / name).chmod(0o755)
    path = {"PATH": f"{old}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", tmp_path / "job" / "install.sh"], env=os.environ | path, check=True)
    assert "./tool/pocketbench-" in (tmp_path / "job" / "called").read_text("utf-8")


@posix
def test_a_job_that_is_stuck_is_ended_before_the_farm_would(build, tmp_path, apk):
    build(benchmark(URL), "--apk", apk)
    os.mkfifo(tmp_path / "stuck.toml")  # Nothing ever writes to it.
    command = [sys.executable, "job/bounded.py", "1", "run", "--suite", "stuck.toml", "-d", "host"]
    assert subprocess.run(command, timeout=120).returncode == -signal.SIGALRM


def test_a_program_from_hugging_face_goes_with_its_tokenizer_or_its_weights(
    build, tmp_path, apk, monkeypatch
):
    (served := tmp_path / "served").mkdir()
    llm = models.llm("counting")
    files = {"llm.pte": llm.pte, "tokenizer.json": llm.tokenizer, "net.pte": models.pte("external")}
    for name, file in (files | {"net.ptd": models.folder() / "external.ptd"}).items():
        (served / name).write_bytes(file.read_bytes())
    with stand_in_hub.serving(served) as hub:
        stand_in_hub.point_at(hub, tmp_path / "hf", monkeypatch)
        text = benchmark("hf:owner/name/llm.pte", max_new_tokens=4) + benchmark("hf:owner/name/net.pte")
        assert build(text, "--apk", apk)[0] == 0
        assert series_of(tmp_path / "job" / "suite.toml") == series_of(tmp_path / "suite.toml")
    requests = suite.load(tmp_path / "job" / "suite.toml", {}).requests
    assert [(bool(each.tokenizer), len(each.weights)) for each in requests] == [(True, 0), (False, 1)]


def test_an_outside_program_goes_with_its_libraries_and_its_own_kind_of_model(
    build, tmp_path, apk, monkeypatch
):
    monkeypatch.setattr(platforms.load("android"), "build_app", lambda *_: apk)
    (tmp_path / "lib").mkdir()
    for name in ("bench", "tiny.gguf", "lib/libggml.so.1", "lib/notes.txt"):
        (tmp_path / name).write_text(name, "utf-8")
    text = benchmark("tiny.gguf", runner="binary", binary="bench", args="-m {model}", library="lib")
    assert build(text) == (0, [])
    assert sorted(path.name for path in tmp_path.glob("job/files/*/*")) == [
        "bench",
        "libggml.so.1",
        "tiny.gguf",
    ]
    assert series_of(tmp_path / "job" / "suite.toml") == series_of(tmp_path / "suite.toml")


@posix
def test_only_the_user_can_read_a_package(build, tmp_path, apk):
    build(benchmark(URL), "--apk", apk)
    folder = tmp_path / "farm-package"
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0] * 5


def test_the_package_says_when_its_commit_was_made_and_that_the_tree_had_changes(
    build, tmp_path, monkeypatch, apk
):
    checkouts.isolate(monkeypatch, tmp_path)
    checkouts.git("init", "-q", "-b", "main")
    head = checkouts.commit({"net.pte": "an older model"}, date="2026-03-04T05:06:07Z")
    (tmp_path / "net.pte").write_bytes(models.pte("linear").read_bytes())
    assert build(benchmark("net.pte", apk=apk)) == (0, [])
    found = manifest.read(tmp_path / "job" / manifest.NAME).revision
    assert (found.commit, found.time, found.uncommitted) == (head, "2026-03-04T05:06:07Z", True)


def test_a_chat_template_goes_with_the_job_and_a_hopeless_prompt_does_not(build, tmp_path, apk):
    llm = models.llm("counting")
    tokenizer = json.loads(llm.tokenizer.read_bytes())
    for name in "ab":
        chat_templates.folder(tmp_path / name, name + "{{ messages[0].content }}", "string", {}, tokenizer)
    text = "".join(benchmark(llm.pte, name=name, tokenizer=name, chat=True, apk=apk) for name in "ab")
    (tmp_path / "own.pte").write_bytes(llm.pte.read_bytes())
    (tmp_path / "own.tokenizer_config.json").write_text(
        '{"chat_template": "c{{ messages[0].content }}"}', "utf-8"
    )
    text += benchmark("own.pte", name="c", tokenizer=llm.tokenizer, chat=True, apk=apk)
    text += benchmark(llm.pte, name="long", tokenizer="a", prompt_tokens=1024, apk=apk)
    assert [each for each in build(text)[1] if each[0] == "error"] == [("error", "context-exceeded", "long")]
    (staged,) = (tmp_path / "job").rglob("suite.toml")
    assert series_of(staged) == series_of(tmp_path / "suite.toml")[:3]
    found = [preview.required_template(options) for options in suite.load(staged, {}).requests]
    assert [template.text[0] for template in found] == ["a", "b", "c"]
    assert all(template.origin.is_relative_to(tmp_path / "job") for template in found)


def test_a_gguf_travels_with_its_program_and_is_refused_without_it(build, tmp_path, apk, monkeypatch):
    monkeypatch.setattr(type(platforms.load("android")), "build_app", lambda *_: apk)
    (tmp_path / "a.gguf").write_bytes(b"GGUF")
    (tmp_path / "bench").write_bytes(b"program")
    assert build(benchmark("a.gguf")) == (2, [("error", "binary-missing", None)])
    assert build(benchmark("a.gguf", binary="bench", env=["A=1"])) == (0, [])
    (job,) = suite.load(tmp_path / "job/suite.toml", {}).requests
    assert (job.runner, job.env, job.binary.read_bytes()) == ("llama-bench", ("A=1",), b"program")


def test_the_original_s_answers_go_with_the_package(build, tmp_path, apk):
    answers = saved.of_linear(tmp_path / "answers.npz")
    assert build(benchmark(models.pte("linear"), quality_reference=answers, apk=apk)) == (0, [])
    (options,) = suite.load(next((tmp_path / "job").rglob("suite.toml")), {}).requests
    packed = Path(options.quality_reference)
    assert (packed.is_relative_to(tmp_path / "job"), packed.read_bytes()) == (True, answers.read_bytes())
