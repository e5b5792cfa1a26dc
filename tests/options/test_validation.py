from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.measure import case_options
from orchestrator.options import Options, declared, validation
from orchestrator.results.rows import case_key


def expand(**values):
    return validation.expand(validation.split(values)[0])


def test_lists_make_a_matrix_without_repeats():
    cases = expand(model=["a", "b"], threads=["1,2", "2"], backend="xnnpack")
    assert [(case.model, case.threads) for case in cases] == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]


def test_commas_in_names_and_prompts_stay():
    (case,) = expand(model="a,b.pte", prompt="x, y", init_net="w,1.ptd", input_file="a.npy,b.npy")
    assert (case.model, case.prompt, case.weights) == ("a,b.pte", "x, y", (Path("w,1.ptd"),))
    assert case.input_file == (Path("a.npy"), Path("b.npy"))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"thread": 1}, "Did you mean 'threads'"),
        ({"threads": "0"}, "between 1 and 1024"),
        ({"threads": 10**400}, "too large"),
        ({"threads": "1,,2"}, "valid integer"),
        ({"threads": True}, "not true or false"),
        ({"max_time": "nan"}, "between"),
        ({"rounds": [1, 2]}, "one value"),
        ({"backend": "xnpack"}, "Did you mean 'xnnpack'"),
        ({"backend": "nnpack"}, "Caffe2 backend; the nearest here is 'xnnpack'"),
        ({"prompt": ""}, "must not be empty"),
        ({"prompt": "a", "prompt_file": "b"}, "cannot go with"),
        ({"text_output": True}, "without --output"),
    ],
)
def test_bad_values_name_the_flag_and_the_cause(values, words):
    with pytest.raises(UsageError, match=words):
        expand(**values)


@given(
    st.sampled_from(list(declared(Options))), st.text() | st.integers() | st.floats() | st.lists(st.text())
)
def test_any_value_is_taken_or_refused_cleanly(name, value):
    try:
        assert all(isinstance(case, Options) for case in expand(**{name: value}))
    except UsageError as error:
        assert error.id == "bad-option"


def test_series_holds_only_set_options_that_change_the_work(tmp_path):
    file = tmp_path / "prompt.txt"
    file.write_text("Hello\r\nyou", encoding="utf-16", newline="")
    assert case_options.work(Options(rounds=3, iter=4, strict=True)) == {}
    assert case_options.work(Options(threads=2, cold=True)) == {"threads": 2, "cold": True}
    assert case_options.work(Options(prompt_file=file)) == case_options.work(Options(prompt="Hello\nyou"))
    assert "Hello" not in str(case_options.work(Options(prompt="Hello")))


@given(st.lists(st.text("a|%7C", min_size=1), min_size=4, max_size=4))
def test_different_names_are_different_series(names):
    same = case_key(names[0], names[1], None, None, None) == case_key(names[2], names[3], None, None, None)
    assert same == (names[:2] == names[2:])


def test_both_spellings_of_an_accent_are_one_series():
    assert case_key("cafe\u0301", None, None, None, None) == case_key("caf\u00e9", None, None, None, None)


def test_secrets_in_a_url_are_not_stored():
    stored = case_options.stored(Options(model="https://me:secret@example.com/m.pte?token=secret#sha256=00"))
    assert stored == {"model": "https://example.com/m.pte#sha256=00"}
