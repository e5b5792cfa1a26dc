"""The names of modules in a profile, and `compare --profile` on real exports."""

import itertools
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import export
from orchestrator.base.progress import Progress
from orchestrator.commands import compare, outcome
from orchestrator.export import operator_names
from orchestrator.export.operator_names import MethodNames
from orchestrator.measure import profile_turns
from orchestrator.options import Options
from orchestrator.report import compare as report
from orchestrator.report import run as run_report
from orchestrator.runners import profiles
from orchestrator.runners.profiles import xnnpack
from tests.runners.test_profiles import AFFINE, call, dump

ADD, LINEAR, SIGMOID, TRANSPOSE, CLAMP, PAD = (xnnpack.KINDS[number] for number in (1, 2, 4, 5, 6, 10))


def handles(events, kinds):
    found = xnnpack.candidates(events, [xnnpack.Node(kind, number) for number, kind in enumerate(kinds)])
    return found and [[node.handle for node in nodes] for nodes in found]


def test_an_event_is_known_only_as_far_as_every_fit_agrees():
    linear, clamp = "Fully Connected (NC, F32) GEMM #1", "Clamp (NC) #1"
    assert handles([linear, linear], [PAD, LINEAR, CLAMP, LINEAR]) == [[1], [3]]
    assert handles([linear, clamp, linear], [LINEAR, CLAMP, CLAMP, LINEAR, CLAMP]) == [[0], [1, 2], [3]]
    assert handles(["Invalid Unary Op #1"], [SIGMOID, ADD]) == [[0, 1]]
    assert handles([linear], [LINEAR, LINEAR]) is None
    assert handles(["Pack LH (X32) #1", linear], [LINEAR]) is None


@given(
    st.lists(st.sampled_from([ADD, LINEAR, TRANSPOSE]), max_size=7),
    st.lists(st.sampled_from(["Add", "Fully Connected", "Transpose"]), min_size=1, max_size=4),
)
def test_the_candidates_are_those_of_trying_every_fit(kinds, events):
    must = {number for number, kind in enumerate(kinds) if kind.always_runs}
    fits = [
        chosen
        for chosen in itertools.combinations(range(len(kinds)), len(events))
        if must <= set(chosen) and all(e in kinds[n].events for e, n in zip(events, chosen, strict=True))
    ]
    assert handles(events, kinds) == ([sorted(set(each)) for each in zip(*fits, strict=True)] or None)


@pytest.mark.parametrize("fault", [None, "another export", "cut short", "no object", "a folder"])
def test_names_count_only_beside_the_file_that_they_were_written_for(tmp_path, fault):
    model, etdump = tmp_path / "net.pte", tmp_path / "etdump"
    shutil.copy(AFFINE, model)
    etdump.write_bytes(dump(call()))
    operator_names.write(model, {"forward": MethodNames(kernels={0: "stem.mirror"})})
    names = operator_names.beside(model)
    if fault == "another export":
        model.write_bytes(model.read_bytes() + bytes(16))
    elif fault == "a folder":
        names.unlink()
        names.mkdir()
    elif fault:
        names.write_bytes(names.read_bytes()[:-9] if fault == "cut short" else b"[1]")
    flip, linear = profiles.read(etdump, model, [1_000_000])["operators"]
    assert (flip["module"], linear["module"]) == (None if fault else "stem.mirror", None)
    assert linear["shape"]


MODELS = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.act, self.point = nn.Conv2d(8, 8, 3, padding=1), nn.Hardswish(), nn.Conv2d(8, 8, 1)

    def forward(self, x):
        return x + self.point(self.act(self.conv(x)))

class Mirror(nn.Module):
    def forward(self, x):
        return x.flip(3)

def net(*added):
    model = nn.Sequential()
    model.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), *added, Block())
    return model, (torch.randn(1, 3, 64, 64),)

def inside():
    return net(nn.Conv2d(8, 8, 7, padding=3))

def outside():
    return net(Mirror())

def linear():
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8)), (torch.randn(4, 32),)
"""
QUICK = {"device": "host", "threads": 1, "rounds": 1, "iter": 3, "warmup": 1, "no_history": True}


def modules(profile, *types):
    return [each["module"] for each in profile["operators"] if each["type"].startswith(types)]


@pytest.mark.slow
def test_profiles_of_real_exports(tmp_path, monkeypatch):
    """One test, so that all the exports share one process."""
    monkeypatch.setattr(profile_turns, "TURNS", profile_turns.FEWEST_TURNS)
    (script := tmp_path / "models.py").write_text(MODELS)
    sources = {name: Options(model=f"{script}:{name}") for name in ("net", "inside", "outside")}
    sources["int8"] = Options(model=f"{script}:net", quant="int8")
    sources["linear"] = Options(model=f"{script}:linear", quant="8da4w")
    sources["llm"] = Options(model="tiny-llama")
    files = {name: tmp_path / f"{name}.pte" for name in sources}
    with export.one_process():
        for name, options in sources.items():
            export.to_file(options, files[name], Progress())
        an_entry_with_no_names_is_made_again_only_for_a_profile(sources["linear"], files)
    an_added_operator_is_the_first_line_under_its_modules_name(files)
    quantized_layers_keep_their_names(files)
    an_llm_has_a_profile_of_its_prefill_and_of_a_decode_step(files, tmp_path)


def an_entry_with_no_names_is_made_again_only_for_a_profile(options, files):
    old = export.obtain(options, Progress()).path
    record = json.loads((old.parent / "entry.json").read_bytes())
    del record["sha256"][operator_names.beside(old).name]
    (old.parent / "entry.json").write_text(json.dumps(record))
    operator_names.beside(old).unlink()
    assert not operator_names.read(export.obtain(options, Progress()).path)
    assert operator_names.read(export.obtain(replace(options, profile=True), Progress()).path)
    assert old.read_bytes() == files["linear"].read_bytes()


def an_added_operator_is_the_first_line_under_its_modules_name(files):
    sides = [str(files[name]) for name in ("net", "inside", "outside")]
    summary = compare.compare(sides, QUICK | {"run_individual": True}, Progress())
    changes = json.loads(report.render(summary, "json"))["profile_changes"]
    firsts = [(each["side"], each["operators"][0]) for each in changes]
    assert [(side, one["module"], one["status"], one["delegated"]) for side, one in firsts] == [
        ("B", "features.2", "appeared", True),
        ("C", "features.2", "appeared", False),
    ]
    for change in changes:  # The block is now features.3, and is still the same block.
        assert {one["status"] for one in change["operators"][1:]} <= {"slower", "faster"}
    assert "| features.2: flip, 2 Transpose | appeared, not delegated |" in report.render(summary, "markdown")


def quantized_layers_keep_their_names(files):
    quantized = {"model": [str(files["int8"]), str(files["linear"])], "profile": True}
    int8, linear = (case.record.profile for case in outcome.run(QUICK | quantized, None, Progress()).cases)
    products = ("Convolution", "Fully Connected")
    assert modules(int8, *products) == ["features.0", "features.2.conv", "features.2.point"]
    assert set(modules(int8, "Convert", "Transpose")) == {None}
    assert modules(linear, *products, "GELU") == ["0", "1", "2"]


def an_llm_has_a_profile_of_its_prefill_and_of_a_decode_step(files, tmp_path):
    asked = {"model": files["llm"], "prompt_tokens": 200, "max_new_tokens": 22, "trace": tmp_path / "t.json"}
    summary = outcome.run(QUICK | asked, None, Progress())
    (case,) = summary.cases
    prefill, decode = case.record.profile["phases"]
    prompt = case.record.settings["prompt_tokens"]
    assert [(each["tokens"], each["position"]) for each in (prefill, decode)] == [
        (prompt, 0),
        (1, prompt + 10),
    ]
    names = modules(decode, "Fully Connected")
    assert (len(names), names[-1]) == (15, "lm_head")
    assert "model.layers.1.self_attn.q_proj" in names
    assert modules(prefill, "llama::custom_sdpa") == [f"model.layers.{n}.self_attn" for n in (0, 1)]
    assert "Decode, 1 token at position" in run_report.render(summary, "markdown")
    events = json.loads((tmp_path / "t.json").read_bytes())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "call"] == ["prefill", "decode"]
