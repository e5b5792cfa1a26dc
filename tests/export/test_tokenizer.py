import base64
import json
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import tiny_llama, tokenizer
from tests.export.tokenizer_shapes import UNUSABLE, USABLE

FILES = {
    "tokenizer.json": json.dumps(
        {"added_tokens": [], "model": {"vocab": {f"t{i}": i for i in range(300)}, "merges": []}}
    ).encode(),
    "tekken.json": b'{"config": {"default_vocab_size": 300}}',
    "tiktoken.model": b"".join(base64.b64encode(b"%d" % i) + b" %d\r\n" % i for i in range(300)),
    "sentencepiece.model": b"\x0a\x03\x0a\x01a" * 300 + b"\x12\x80\x01" + bytes(128),
    "tokenizer.bin": struct.pack("<4I", 300, 1, 2, 1) + struct.pack("<fIc", 0, 1, b"a") * 300,
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_counted_and_refused_when_cut(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(FILES[name])
    assert tokenizer.count(path) == 300
    path.write_bytes(FILES[name][:-7])
    with pytest.raises(UsageError, match="cut short"):
        tokenizer.count(path)


def test_a_larger_vocabulary_is_refused_and_a_much_smaller_one_warned_of(tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_bytes(FILES[path.name])
    assert tokenizer.check(path, 310) == ()
    assert [problem.severity for problem in tokenizer.check(path, 1000)] == ["warning"]
    with pytest.raises(UsageError, match="300 tokens, but the model has 299"):
        tokenizer.check(path, 299)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model": {"type": "Unigram", "vocab": []}}', "only BPE"),
        ('{"bos_token": "<s>"}', "not a tokenizer"),
        ('{"a":' * 100_000, "not a tokenizer"),
    ],
    ids=["unigram", "config", "deep"],
)
def test_other_json_is_refused(tmp_path, text, cause):
    (tmp_path / "t.json").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=cause):
        tokenizer.count(tmp_path / "t.json")


def test_a_folder_gives_its_best_tokenizer(tmp_path):
    with pytest.raises(UsageError, match="holds none"):
        tokenizer.locate(tmp_path)
    for name in ("tokenizer.model", "tokenizer.json"):
        (tmp_path / name).touch()
        assert tokenizer.locate(tmp_path).name == name


def written(folder, document):
    (folder / "tokenizer.json").write_text(json.dumps(document), encoding="utf-8")
    return folder / "tokenizer.json"


@pytest.mark.parametrize("family", USABLE)
def test_the_families_tokenizers_are_accepted(tmp_path, family):
    assert tokenizer.count(written(tmp_path, USABLE[family])) > 256


@pytest.mark.parametrize("part", UNUSABLE)
def test_a_part_that_the_runtime_lacks_is_named(tmp_path, part):
    with pytest.raises(UsageError, match=part) as refusal:
        tokenizer.count(written(tmp_path, UNUSABLE[part]))
    assert refusal.value.id == "tokenizer-unsupported"


def test_a_folder_s_tokenizer_model_is_taken_where_its_json_would_not_work(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(FILES["sentencepiece.model"])
    assert tokenizer.locate(written(tmp_path, USABLE["phi-3"]).parent).name == "tokenizer.json"
    named = written(tmp_path, UNUSABLE["pre_tokenizer Metaspace"])
    assert tokenizer.locate(tmp_path).name == "tokenizer.model"
    with pytest.raises(UsageError, match=r"Give --tokenizer .*tokenizer\.model"):
        tokenizer.check(tokenizer.locate(named), None)


def runtime_agrees_with_hugging_face(path):
    runtime = pytest.importorskip("pytorch_tokenizers").CppHFTokenizer()
    try:
        runtime.load(str(path))
    except RuntimeError:
        return False
    try:
        reference = pytest.importorskip("tokenizers").Tokenizer.from_file(str(path))
    except Exception:  # noqa: BLE001  It raises no narrower kind.
        return False
    texts = ("once upon a time, It's 12345!", "<bos>user\nhello  world\n\n<eos>\n a", " 日本語 😀 the  end ")
    return all(
        runtime.encode(text, bos, 0) == reference.encode(text, add_special_tokens=bool(bos)).ids
        for text in texts
        for bos in (0, 1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in USABLE | UNUSABLE if name != "with its repeats"])
def test_exactly_what_the_runtime_tokenizes_rightly_is_accepted(tmp_path, name):
    path = written(tmp_path, (USABLE | UNUSABLE)[name])
    assert tokenizer.works(path) == runtime_agrees_with_hugging_face(path)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["Sequence", "Split", "ByteLevel", "("]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "pattern", "Regex", "pretokenizers", "id"]), inner)
    ),
)


@given(st.sampled_from(["normalizer", "pre_tokenizer", "decoder", "added_tokens", "model"]), JSON_VALUES)
def test_any_part_is_taken_or_refused(tmp_path, key, value):
    with suppress(UsageError):
        assert tokenizer.count(written(tmp_path, USABLE["qwen"] | {key: value})) == 510


@given(st.sampled_from(list(FILES)), st.integers(0, 40), st.binary(max_size=8))
def test_damage_is_counted_or_refused(tmp_path, name, at, noise):
    (tmp_path / name).write_bytes(FILES[name][:at] + noise + FILES[name][at + len(noise) :])
    with suppress(UsageError):
        assert tokenizer.count(tmp_path / name) > 0


def test_tiny_llama_has_every_byte_and_speaks_only_ascii_words():
    document = tiny_llama.tokenizer()
    tokens = {id: token for token, id in document["model"]["vocab"].items()}
    added = [token["id"] for token in document["added_tokens"]]
    assert [*tokens, *added] == list(range(tiny_llama.VOCAB_SIZE))
    assert all(len(tokens[byte]) == 1 for byte in range(256))
    assert all(tokens[id][1:].isascii() for id in tiny_llama.speakable())
