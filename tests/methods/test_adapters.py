"""Models with several .ptd files, on the real runtime."""

import shutil

import pytest

from orchestrator.export import joined_weights, pte
from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.slow
HOST = ("-d", "host", *ONE_SHORT_ROUND)


def ptd(name):
    return models.folder() / f"{name}.ptd"


def side(*names):
    return ["--weights", ",".join(str(ptd(name)) for name in names)]


def each(*names):
    return [word for name in names for word in ("--weights", ptd(name))]


def checked_against(adapter):
    return "--input-file", models.inputs("linear"), "--reference", models.outputs(adapter)


def test_adapters_are_compared_with_each_other_and_with_their_base():
    sides = (*side("foundation"), *side("foundation", "french"), *side("german", "foundation"))
    ran = pocketbench(
        "compare", models.pte("lora"), "--method", "base_forward,forward,forward", *sides, *HOST
    )
    assert ran.code == 0 and {one["side"] for one in ran.json["comparisons"]} == {"B", "C"}
    assert [one["label"] for one in ran.json["commands"]] == [
        "lora (portable, method=base_forward)",
        "lora (portable, method=forward, weights=foundation+french)",
        "lora (portable, method=forward, weights=foundation+german)",
    ]


@pytest.mark.parametrize(
    ("model", "files", "reference", "errors"),
    [
        ("lora", ("german", "foundation"), "german", []),
        ("lora", ("foundation", "french"), "german", ["output-mismatch"]),
        ("delegated_lora", ("delegated_foundation", "delegated_french"), "french", []),
    ],
)
def test_the_adapter_that_was_given_is_the_one_that_runs(model, files, reference, errors):
    ran = pocketbench("run", models.pte(model), *each(*files), *checked_against(reference), *HOST)
    assert ran.errors == errors and bool(ran.code) == bool(errors)


def generated(*device):
    model = models.llm("adapted")
    ran = pocketbench(
        *("run", model.pte, "--tokenizer", model.tokenizer, *each("adapted_base", "adapted_lora")),
        *("--prompt", "abc", "--max-new-tokens", 4, *device, *ONE_SHORT_ROUND),
    )
    return [one["text"] for one in ran.json["generations"]] or ran.problems


def test_an_llm_generates_with_its_adapter_on_the_host():
    assert generated("-d", "host") == ["!!!!"]


@pytest.mark.lab
def test_an_llm_generates_with_its_adapter_on_android(phone):
    assert generated("-d", "android") == ["!!!!"]


def test_adapters_of_one_name_are_told_apart_by_their_folders(tmp_path):
    sides = []
    for name in ("french", "german"):
        (tmp_path / name).mkdir()
        sides += ["--weights", f"{ptd('foundation')},{shutil.copy(ptd(name), tmp_path / name / 'lora.ptd')}"]
    one = pocketbench("compare", models.pte("lora"), *sides, *HOST).json["comparisons"][0]
    assert (one["model_a"], one["model_b"]) == ("lora (french/lora.ptd)", "lora (german/lora.ptd)")


def test_one_set_given_as_two_sides_is_refused_with_the_way_to_write_it():
    ran = pocketbench("compare", models.pte("lora"), *each("foundation", "french"), *HOST)
    assert ran.code == 2 and "commas" in ran.problems["weights-missing"]["message"]


def test_joining_keeps_each_tensors_bytes_layout_and_alignment():
    files = [ptd("foundation"), ptd("delegated_french"), ptd("french")]

    def contents(path):
        index, data = pte.weights_index(path), path.read_bytes()
        spans = {key: (*index.segments[segment], layout) for key, (segment, layout) in index.tensors.items()}
        return {key: (data[at : at + size], at % 4096, layout) for key, (at, size, layout) in spans.items()}

    expected = {key: value for file in files for key, value in contents(file).items()}
    assert len(expected) == 8 and contents(joined_weights.joined(files)) == expected
