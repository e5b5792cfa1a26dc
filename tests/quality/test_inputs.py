"""The texts and samples of --quality, as users save them, and what is refused before any export."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import passages, samples, tiny_llama
from orchestrator.export.model import Value
from orchestrator.options import QualityOptions
from tests.command import pocketbench

IMAGE = Value(dtype="float32", shape=(1, 3, 4, 4))
IDS, MASK = (Value(dtype="int64", shape=(2, 8), name=name) for name in ("input_ids", "attention_mask"))


@given(
    st.lists(st.integers(1, 3), max_size=3), st.integers(1, 5), st.booleans(), st.sampled_from(["<f4", ">f8"])
)
def test_samples_may_be_joined_or_stacked(tmp_path_factory, shape, count, joined, dtype):
    calls = np.random.default_rng(0).random((count, *shape), np.float32)
    path = tmp_path_factory.getbasetemp() / "samples.npy"
    np.save(path, np.asfortranarray(np.concatenate(calls) if joined and shape else calls, dtype))
    (found,) = samples.stacked(path, [Value(dtype="float32", shape=tuple(shape))])
    assert (found.dtype, found.tobytes("A")) == (np.float32, calls.tobytes())


def test_named_arrays_are_taken_by_name(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        labels=np.zeros(4),
        attention_mask=np.ones((4, 8), bool),
        input_ids=np.full((4, 8), 7),
    )
    ids, mask = samples.stacked(tmp_path / "a.npz", [IDS, MASK])
    assert (ids.shape, ids.max(), mask.max(), mask.dtype) == ((2, 2, 8), 7, 1, np.int64)
    np.savez(tmp_path / "b.npz", x=ids, y=mask)
    np.savez(tmp_path / "swapped.npz", y=ids, x=mask)
    assert samples.digest(tmp_path / "b.npz") != samples.digest(tmp_path / "swapped.npz")


@pytest.mark.parametrize(
    ("given", "specs", "cause"),
    [
        (
            [np.zeros((5, 4, 4, 3))],
            [IMAGE],
            r"has the shape \[5, 4, 4, 3\].* Save N samples with the shape \[N, 3, 4, 4\]",
        ),
        ([np.zeros((3, 4, 4))], [IMAGE], "has the shape"),
        ([np.zeros((5, 3, 4, 4), np.uint8)], [IMAGE], "holds uint8, and the model takes float32"),
        ([np.zeros((0, 3, 4, 4))], [IMAGE], "is empty"),
        ([np.full((1, 3, 4, 4), np.nan)], [IMAGE], "holds NaN"),
        ([np.zeros((2001, 3, 4, 4))], [IMAGE], "limits are 2,000"),
        ([np.ones((2, 8), int)], [IDS, MASK], "holds 1 arrays, and the model takes 2"),
        ([np.ones((2, 8), int), np.ones((4, 8), int)], [IDS, MASK], "unequal numbers"),
        ([np.full((1, 2), 300)], [Value(dtype="uint8", shape=(1, 2))], "do not fit in uint8"),
    ],
)
def test_samples_that_do_not_fit_are_refused_by_name(tmp_path, given, specs, cause):
    np.savez(tmp_path / "a.npz", *given)
    with pytest.raises(UsageError, match=cause):
        samples.stacked(tmp_path / "a.npz", specs)


def test_a_folder_s_samples_are_its_visible_images_and_texts(tmp_path):
    for name in ("cats/A.JPG", "cats/._A.JPG", ".git/b.txt", "dogs/b.png", "labels.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert [file.name for file in samples.files(tmp_path)] == ["A.JPG", "b.png"]


def test_a_text_has_one_series_however_it_was_saved(tmp_path):
    path, text = tmp_path / "text.txt", passages.default_text()
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(f"\n{text}\n\n", encoding, newline="\r\n")
        # Any change to the default text would start a new series for every user.
        assert passages.text_hash(QualityOptions(quality_text=path)) == "cc320b09e518"


@pytest.mark.slow
def test_each_passage_begins_as_the_tokenizer_begins_a_text(tmp_path):
    tokenizer, bos = tiny_llama.tokenizer(), tiny_llama.VOCAB_SIZE - 2
    pieces = [{"SpecialToken": {"id": "<bos>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    special = {"<bos>": {"id": "<bos>", "ids": [bos], "tokens": ["<bos>"]}}
    adding = {"type": "TemplateProcessing", "single": pieces, "pair": pieces, "special_tokens": special}
    (tmp_path / "plain.json").write_text(json.dumps(tokenizer))
    (tmp_path / "bos.json").write_text(json.dumps(tokenizer | {"post_processor": adding}))
    plain = passages.cut(QualityOptions(), tmp_path / "plain.json", 1024)
    begun = passages.cut(QualityOptions(quality_tokens=300), tmp_path / "bos.json", 128)
    assert ([*map(len, plain)], bos in plain[0]) == ([256] * 8, False)
    assert begun == [
        [bos, *plain[0][:127]],
        [bos, *plain[0][127:254]],
        [bos, *(plain[0] + plain[1])[254:297]],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("dry", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("tiny-llama --quality-text empty.txt", "it holds no text"),
        ("tiny-llama --quality-text short.txt", "at least 64 are needed"),
        ("tiny-llama --quality-inputs wrong.npy", "is for tensor models"),
        ("tiny-llama --require kl<=0.1", "Did you mean 'kl_divergence'?"),
        ("tiny-llama --require cosine_similarity>=0.9", "could never pass"),
        ("tiny-llama --quality-reference mv2", "only one is an LLM"),
        ("tiny-llama --quality-reference wrong.npz", "does not hold a model's answers"),
        ("mv2 --quality-inputs wrong.npy", "Save N samples with the shape [N, 3, 224, 224]"),
        ("mv2 --quality-inputs folder", "holds no images"),
    ],
)
def test_bad_input_is_refused_before_any_export(tmp_path, monkeypatch, words, cause, dry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "orchestrator.export.process.Child.ask", lambda *_, **__: pytest.fail("torch was started")
    )
    (tmp_path / "empty.txt").write_text(" \n")
    (tmp_path / "short.txt").write_text("once upon a time")
    (tmp_path / "folder").mkdir()
    np.save("wrong.npy", np.zeros((2, 224, 224, 3), np.float32))
    np.savez("wrong.npz", np.zeros(3))
    ran = pocketbench("run", *words.split(), "-d", "host", *dry)
    assert ran.code in ((1, 2) if dry else (2,))
    assert any(cause in problem["message"] for problem in ran.json["problems"]), ran.json["problems"]
