"""The manual against the product: its commands parse, its links lead somewhere, and its recipes work."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import typer

from orchestrator import cli, export
from orchestrator.base import storage
from orchestrator.runners import elf
from tests import models
from tests.command import pocketbench
from tests.lab import npu, tools

ROOT = Path(__file__).parents[1]
RECIPES = ROOT / "docs/recipes"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMAND = r"^(?:python -m tests\.lab .*-- |adb .*\| )?pocketbench (.*)"
LATENCY = "inference_latency(ms)"
SHORT = "--iter 2 --warmup 1"
PAIRS = f"--rounds 6 {SHORT}"
"""The fewest that give a verdict."""

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def text_of(page):
    return page.read_text(encoding="utf-8").replace("\\\n", "")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def commands(page, language="sh"):
    return re.findall(COMMAND, "".join(blocks(page, language)), re.MULTILINE)


@pytest.fixture(scope="module")
def command_line():
    return typer.main.get_command(cli.build())


@each_page
def test_each_command_and_its_flags_exist(page, command_line):
    for line in commands(page, r"\w+"):
        command, words = command_line, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@each_page
def test_each_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((path, anchor))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_index_lists_each_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / path).resolve() for path in re.findall(r"\]\(([^)]*)\)", text_of(index))}
    assert {page.resolve() for page in PAGES} - listed == {ROOT.resolve() / "README.md", index.resolve()}


def test_each_recipe_has_a_test():
    assert [
        page.name
        for page in RECIPES.iterdir()
        if f"test_recipe_{page.stem.replace('-', '_')}" not in globals()
    ] == []


def follow(page, small=None, **flags):
    """Run each command in the page's `sh` blocks, in order, and return their results.

    `small` gives the text that takes the place of a large model. `flags` gives, by command, the flags that
    cut its work short.
    """
    results = []
    for line in commands(page):
        for large, replacement in (small or {}).items():
            line = line.replace(large, replacement)
        words = shlex.split(line, comments=True)
        as_json = words[0] not in ("init", "report")
        ran = pocketbench(*words, *shlex.split(flags.get(words[0], "")), format="json" if as_json else None)
        assert ran.code == 0, f"{line}\n{ran.stdout}{ran.stderr}"
        results.append(ran)
    return results


@pytest.fixture
def folder(lab, tmp_path, monkeypatch):
    """The reader's working folder, on a machine that has built the app before."""
    lab.cache_app()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def one_exporter():
    """PyTorch is imported once for all the recipes that export."""
    with export.one_process():
        yield


@pytest.fixture
def small_llm(counting_llm):
    words = [counting_llm.pte, "--tokenizer", counting_llm.tokenizer, "--max-new-tokens", 5]
    return {"smollm2-135m": shlex.join(map(str, words))}


def set_speeds(phone, call_ms):
    """Before each launch, give the phone the time for a call that `call_ms` finds from the job."""

    def before_launch():
        [job] = phone.path("/data/local/tmp/pocketbench/jobs").glob("*.json")
        phone.set(call_ms=call_ms(json.loads(job.read_bytes())))

    phone.at("launch", before_launch, times=sys.maxsize)


def headline(ran):
    [found] = [each for each in ran.json["comparisons"] if each["headline"]]
    return found


def git(*words):
    settings = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *settings, *words], encoding="utf-8").strip()


@pytest.mark.lab
def test_the_readme(folder, phone, small_llm):
    phone.set(call_ms=20)
    [ran] = follow(ROOT / "README.md", small_llm, run=f"--rounds 1 {SHORT}")
    assert ran.rows["tokens/s"]["value"] == pytest.approx(50, rel=0.3)


@pytest.mark.lab
def test_recipe_speed(folder, phone, one_exporter):
    phone.set(call_ms=20)
    _, ran = follow(RECIPES / "speed.md", run=f"--rounds 2 {SHORT}")
    assert ran.rows[LATENCY]["device"] == phone.hardware_serial
    assert ran.rows[LATENCY]["value"] == pytest.approx(20, rel=0.3)


@pytest.mark.lab
def test_recipe_change(folder, phone, one_exporter):
    set_speeds(phone, lambda job: 2 if job["model"].endswith("new.pte") else 20)
    small = {"mv2": "examples/custom_model.py:keyword_spotter"}
    old, new, compared = follow(RECIPES / "change.md", small, compare=PAIRS)
    assert new.json["exports"][0]["size_bytes"] < old.json["exports"][0]["size_bytes"] / 2
    assert headline(compared)["verdict"] == "better"


@pytest.mark.lab
def test_recipe_ship(folder, one_exporter):
    """With no phone, the host is tuned. The limit is one that tiny-llama's 4-bit export breaks."""
    small = {"smollm2-135m": "tiny-llama", "<=0.1": "<=0.005"}
    less = "-d host --quant none,8da4w --threads 1 --quality-tokens 128 --max-new-tokens 4"
    [ran] = follow(RECIPES / "ship.md", small, tune=f"{less} --rounds 2 {SHORT}")
    statuses = {choice["quantization"]: choice["status"] for choice in ran.json["choices"]}
    assert statuses == {"none": "best", "8da4w": "over-limit"}


@pytest.mark.lab
def test_recipe_llama_cpp(folder, phone, small_llm):
    from tests import gguf_models

    binary = tools.conda("llama.cpp=*=cpu*") / "llama-bench"
    Path("llama").mkdir()
    for path in (binary, *elf.left_behind(binary, [])):
        Path("llama", path.name).symlink_to(path)
    gguf_models.random("smollm2-Q4_0.gguf")
    phone.set(call_ms=20)  # This slows only our own runner.
    [ran] = follow(
        RECIPES / "llama-cpp.md", small_llm, compare="--rounds 6 --iter 1 --prompt-tokens 8 --threads 1"
    )
    found = headline(ran)
    assert (found["metric"], found["runner_b"], found["verdict"]) == ("tokens/s", "llama-bench", "better")


@pytest.mark.lab
def test_recipe_commit(folder, phone):
    git("init", "-q", "-b", "main")
    commits = []
    for name in ("linear", "linear", "altered_linear", "altered_linear"):
        shutil.copy(models.pte(name), "net.pte")
        git("add", "net.pte")
        git("commit", "-q", "--allow-empty", "-m", name)
        commits.append(git("rev-parse", "HEAD"))
    git("tag", "v1.2", commits[0])
    slow = models.pte("altered_linear").read_bytes()
    set_speeds(phone, lambda job: 20 if job["model"] and phone.path(job["model"]).read_bytes() == slow else 2)
    [ran] = follow(RECIPES / "commit.md", {"models/net.py:build": "net.pte"}, bisect=PAIRS)
    assert (ran.json["culprit"]["last_good"], ran.json["culprit"]["first_bad"]) == (commits[1], commits[2])


@pytest.mark.lab
def test_recipe_npu(folder, lab):
    shutil.copy(lab.qnn_apk, storage.cache() / "apps")
    lab.add_phone(call_ms=20, npu_call_ms=2, **npu.soc("SM8650"))
    Path("cpu.pte").write_bytes(npu.program(npu.delegate("XnnpackBackend")))
    Path("qnn.pte").write_bytes(npu.program())
    listed, compared = follow(RECIPES / "npu.md", compare=PAIRS)
    assert listed.json["devices"][0]["chip"] == "SM8650"
    assert (headline(compared)["backend_b"], headline(compared)["verdict"]) == ("qnn", "better")


@pytest.mark.lab
def test_recipe_battery(folder, phone, small_llm):
    phone.set(call_ms=30, power="rails")
    [ran] = follow(RECIPES / "battery.md", small_llm, run=f"--rounds 1 {SHORT}")
    assert ran.rows["energy_per_token(mj)"]["value"] == pytest.approx(90, rel=0.15)


@pytest.mark.lab
def test_recipe_nightly(folder, phone, linear_pte):
    page = RECIPES / "nightly.md"
    [suite] = blocks(page, "toml")
    Path("pocketbench.toml").write_text(
        suite.replace("models/net.py:build", str(linear_pte)), encoding="utf-8"
    )
    phone.set(call_ms=20)
    ran, checked, *_ = follow(page, run=f"--rounds 1 {SHORT}")
    assert "too-few-points" in checked.problems
    assert "pocketbench run --suite" in text_of(Path(".github/workflows/pocketbench-nightly.yml"))
    assert "linear" in text_of(Path("report.html"))

    # Earlier nights make tonight the third on which the model is twice as slow as it was.
    tonight, now = ran.rows[LATENCY], datetime.now(UTC)
    earlier = [
        tonight
        | {"run_id": f"night-{back}", "time": f"{now - timedelta(days=back):%Y-%m-%dT%H:%M:%SZ}"}
        | {"value": tonight["value"] * (1 if back < 3 else 0.5) * (1 + back % 3 / 100)}
        for back in range(1, 12)
    ]
    Path("earlier.json").write_text(json.dumps({"rows": earlier, "problems": []}), encoding="utf-8")
    assert pocketbench("history", "import", "earlier.json").code == 0
    checked = pocketbench("check")
    assert checked.code == 3
    assert [(each["metric"], each["verdict"]) for each in checked.json["changes"]] == [
        (LATENCY, "regression")
    ]


@pytest.mark.lab
def test_the_tour_of_the_python_api(folder, linear_pte, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["explore.py", str(linear_pte)])
    runpy.run_path("examples/explore.py")
    assert "verdict" in capsys.readouterr().out
