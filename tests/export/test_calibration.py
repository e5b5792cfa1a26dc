"""The recipes and --calibration, as far as they go without torch."""

import json
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from orchestrator import export
from orchestrator.base.errors import UsageError
from orchestrator.export import accuracy, calibration, llama, llm_needs, passages, recipes, schemes, sources
from orchestrator.export.model import ExportInfo
from orchestrator.measure import case_options, planning
from orchestrator.options import Options, Quantization, RunOptions
from tests.export import handmade

SMOLLM2 = {
    "model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
    "num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152, "tie_word_embeddings": True,
}  # fmt: skip
IMAGE = np.zeros((1, 3, 224, 224), np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("long.txt").write_text("Some words. " * 400, encoding="utf-8")
    np.save("image.npy", IMAGE)


def options(model, quant, path=None, **values):
    return Options(model=model, quant=quant, calibration=path and Path(path), device="host", **values)


def key(*arguments):
    given = options(*arguments)
    return recipes.resolve(sources.parse(given.model), given).key("")


def test_every_name_is_offered_somewhere_and_has_a_limit():
    offered = {name for names in recipes.LLM_QUANTIZATIONS.values() for name in names}
    assert offered == set(get_args(Quantization)) == set(accuracy.MAX_ERROR)


@pytest.mark.parametrize(
    ("shape", "plain", "mixed"),
    [((576, 576), 4, 4), ((1536, 576), 4, 4), ((192, 576), 4, 8), ((64, 48), 32, 8), ((999, 64, True), 4, 8)],
)
def test_a_layers_shape_decides_its_bits(shape, plain, mixed):
    assert [schemes.bits(name, *shape) for name in schemes.FOUR_BITS] == [plain, plain, mixed, mixed]


@pytest.mark.parametrize(("quant", "exported"), [("8da4w-gptq", 105.2e6), ("8da4w-mixed", 104.2e6)])
def test_the_estimate_is_close_to_smollm2s_real_file(quant, exported):
    Path("config.json").write_text(json.dumps(SMOLLM2), encoding="utf-8")
    needs = llm_needs.estimate(llama.architecture(Path()), quant, 4)
    assert needs.file == pytest.approx(exported, rel=0.02)
    # The backend makes its own copy of a table that the file holds once.
    assert (needs.device_memory - needs.file > 28e6) == schemes.is_mixed(quant)


@pytest.mark.parametrize("count", [256, 257, 1000, 4096, 100_000])
@pytest.mark.parametrize(("start", "longest"), [([], 8192), ([-1], 8192), ([-1], 100)])
def test_passages_are_equally_long_and_reach_both_ends_of_the_text(count, start, longest):
    cut = calibration.passages(start, list(range(count)), longest)
    assert {len(passage) for passage in cut} == {min(256, longest)}
    assert len(cut) <= 16
    assert all(passage[: len(start)] == start for passage in cut)
    assert (cut[0][len(start)], cut[-1][-1]) == (0, count - 1)


def test_the_default_texts_share_no_six_words():
    def runs(text):
        words = text.lower().split()
        return {tuple(words[at : at + 6]) for at in range(len(words) - 5)}

    assert not runs(calibration.read_text(calibration.DEFAULT_TEXT)) & runs(passages.default_text())


def test_the_content_and_not_the_place_is_in_the_key_and_the_series():
    np.save("same.npy", IMAGE)
    np.save("other.npy", IMAGE + 1)
    names = (None, "image.npy", "same.npy", "other.npy")
    keys = [key("mv2", "int8", name) for name in names]
    work = [case_options.work(options("mv2", "int8", name)).get("calibration") for name in names]
    for found in (keys, work):
        assert (found[1], len(set(found))) == (found[2], 3)
    assert work[0] is None
    assert key("tiny-llama", "8da4w-gptq") != key("tiny-llama", "8da4w-gptq", "long.txt")


@pytest.mark.parametrize(
    ("model", "quant", "content", "message"),
    [
        ("mv2", "none", IMAGE, "no effect on mv2 as none for xnnpack. Leave it out, or use --quant int8"),
        ("tiny-llama", "int8", b"x" * 5000, "use --quant 8da4w-gptq or 8da4w-mixed-gptq"),
        ("mv2", "int8", None, "no such file"),
        ("mv2", "int8", b"", "not a .npy"),
        ("mv2", "int8", IMAGE[:0], "is empty"),
        ("mv2", "int8", IMAGE[:, :, :100], r"has the shape \[1, 3, 100, 224\]"),
        ("mv2", "int8", IMAGE + np.nan, "holds NaN"),
        ("mv2", "int8", IMAGE + np.inf, "holds an infinity"),
        ("tiny-llama", "8da4w-gptq", b"", "0 characters"),
        ("tiny-llama", "8da4w-gptq", b"Too short.", "10 characters, and 4,000 are needed"),
        ("tiny-llama", "8da4w-gptq", IMAGE, "give a UTF-8 text"),
        ("tiny-llama", "8da4w-gptq", 9 << 20, "over 8 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_useless_or_bad_file_is_refused_before_the_export(model, quant, content, message):
    if isinstance(content, np.ndarray):
        np.save("given.npy", content)
    elif content is not None:
        Path("given.npy").write_bytes(bytes(content))
    with pytest.raises(UsageError, match=message):
        export.check(options(model, quant, "given.npy"))


def test_in_a_sweep_only_the_cases_that_use_it_keep_it():
    sweep = [options("mv2", quant, "image.npy") for quant in ("none", "int8")]
    cases = planning.plan(sweep, RunOptions()).cases
    assert [(case.pending, "calibration" in case.record.settings) for case in cases] == [
        (True, False),
        (True, True),
    ]
    (alone,) = planning.plan(sweep[:1], RunOptions()).cases
    assert not alone.pending


def test_quality_is_not_measured_on_the_calibration_data():
    np.save("copy.npy", IMAGE)
    same = options("mv2", "int8", "image.npy", quality_inputs=Path("copy.npy"))
    (case,) = planning.plan([same], RunOptions()).cases
    assert [problem.id for problem in case.record.problems] == ["bad-calibration"]


def test_a_ready_file_takes_only_the_calibration_that_it_was_made_with():
    stamp = {"backend": "xnnpack", "quantization": "int8"}
    stamp["provenance"] = {"calibration": calibration.given(Path("image.npy")).label}
    Path("net.pte").write_bytes(handmade.program(constants={ExportInfo.METHOD: json.dumps(stamp)}))
    export.check(ready := options("net.pte", None, "image.npy"))
    with pytest.raises(UsageError, match=r"was exported without long\.txt"):
        export.check(replace(ready, calibration=Path("long.txt")))
