import codecs
from pathlib import Path

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export.sources import BUILT_IN
from orchestrator.options import RunOptions, given, suite

ROOT = Path(__file__).parents[2]
ONE = '[[benchmark]]\nmodel = "mv2"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        path = tmp_path / "suite.toml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return suite.load(path, overrides, BUILT_IN)

    return load


@pytest.fixture
def fault(load):
    def fault(text, **overrides):
        with pytest.raises(UsageError) as caught:
            load(text, **overrides)
        return caught.value.message

    return fault


def test_the_first_release_s_suite_still_gives_the_same_cases():
    here = ROOT / "tests" / "fixtures"
    loaded = suite.load(here / "suite-1.toml", {})
    assert loaded.whole == RunOptions(
        shard=True, deadline=3600, junit=here / "reports/junit.xml", tag=("nightly", "rack a")
    )
    cases = [given(options) for options in loaded.requests]
    assert [(c["model"], c["quant"], c["threads"]) for c in cases[:8]] == [
        (model, quant, threads)
        for model in ("mv2", f"{here / 'models/net.py'}:build")
        for quant in ("none", "int8")
        for threads in (1, 4)
    ]
    assert cases[9] == {
        "model": str(here / "models/new.pte"),
        "name": "detector",
        "baseline": str(here / "models/released.pte"),
        "weights": (here / "models/new.ptd",),
        "input_file": (here / "inputs/a.npy", here / "inputs/b.npy"),
        "device": "ios",
        "cold": True,
        "iter": 20,
        "warmup": 3,
        "rounds": 6,
        "cool_temperature": 36.5,
    }
    assert [(c["model"][:3], c["prompt_tokens"]) for c in cases[10:12]] == [("hf:", 16), ("hf:", 128)]
    [last] = cases[12:]
    assert last["model"].startswith("https://example.com/llm.pte#sha256=")
    assert (last["tokenizer"], last["prompt_file"]) == (str(here / "tokenizer.json"), here / "prompt.txt")
    assert (last["sustained"], last.get("rounds")) == (300, None)


def test_a_fault_names_its_line(fault):
    text = f"# x = 1\r\n[defaults]\r\nround = 1\n{ONE}iter = 1\n\n{ONE}  'iter' = 0\n"
    assert "line 3, [defaults]: 'round'" in fault(text) and "line 10, benchmark 2: 'iter'" in fault(text)
    assert "line" not in fault(f"{ONE}prompt = '''\niter = 1\n'''\niter = 0").partition(".toml")[2]


def test_the_example_loads():
    assert len(suite.load(ROOT / "examples" / "suite.toml", {}).requests) == 9


def test_flags_beat_a_benchmark_which_beats_the_defaults(load):
    text = f"[defaults]\nrounds = 2\niter = 3\nwarmup = 4\ndeadline = 9\n{ONE}iter = 5\nwarmup = 6\n"
    loaded = load(text, warmup="7", deadline="10")
    assert [(o.rounds, o.iter, o.warmup) for o in loaded.requests] == [(2, 5, 7)]
    assert loaded.whole.deadline == 10


def test_a_flag_replaces_another_way_to_give_the_prompt(load):
    [options] = load(ONE + 'prompt_file = "p.txt"', prompt="hello").requests
    assert (options.prompt, options.prompt_file) == ("hello", None)


def test_a_flag_s_path_stays_relative_to_the_working_folder(load):
    assert load(ONE, tokenizer="t.json").requests[0].tokenizer == "t.json"


def test_cases_that_a_flag_makes_equal_are_measured_once(load):
    assert len(load(f"{ONE}threads = 1\n{ONE}threads = 2\n", threads=["4"]).requests) == 1


def test_a_folder_beside_the_suite_is_a_path_but_a_built_in_s_name_is_not(load, tmp_path):
    (tmp_path / "my-llm").mkdir()
    (tmp_path / "mv2").mkdir()
    loaded = load('[[benchmark]]\nmodel = ["my-llm", "mv2", "qwen2.5-0.5b"]')
    assert [o.model for o in loaded.requests] == [str(tmp_path / "my-llm"), "mv2", "qwen2.5-0.5b"]


def test_every_fault_is_given_with_its_table_and_the_nearest_name(fault):
    message = fault(
        '[defaults]\nround = 3\nprompt = """\n[[benchmark]]\nthread = 1"""\n'
        f'{ONE}thread = [\n  1,\n]\nshard = true\n{ONE}backend = "xnpack"  # [ "\n'
    )
    assert "has 4 faults" in message
    assert "[defaults]: 'round' is not an option. Did you mean 'rounds'?" in message
    assert "benchmark 1: 'thread' is not an option. Did you mean 'threads'?" in message
    assert "benchmark 1: 'shard' applies to the whole run" in message
    assert "benchmark 2: 'backend' cannot be 'xnpack'" in message


def test_a_fault_is_found_even_where_a_flag_hides_it(fault):
    assert "benchmark 1: 'rounds' cannot be 0" in fault(ONE + "rounds = 0", rounds="2")


def test_a_bad_flag_is_blamed_on_the_flag(fault):
    assert fault(ONE, rounds="many").startswith("--rounds cannot be 'many'")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no [[benchmark]] table"),
        ('[benchmark]\nmodel = "mv2"', "Write [[benchmark]]"),
        ('[[benchmarks]]\nmodel = "mv2"', "Did you mean 'benchmark'?"),
        ("[[defaults]]\n" + ONE, "single brackets"),
        ("rounds = 2\n" + ONE, "the top level: 'rounds' does not belong there"),
        ("[[benchmark]]\nrounds = 2", "benchmark 1 names no model"),
        ("[[benchmark]]\nmodel = []", "at least one value"),
        (ONE + "rounds = [1, 2]", "not a list"),
        (ONE + "rounds = true", "not true or false"),
        (ONE + "threads = [[1]]", "cannot be [1]"),
        (ONE + "max_time = nan", "cannot be nan"),
        (ONE + "name = 2026-01-01", "valid string"),
        (ONE + "backend.name = 1", "benchmark 1: 'backend' cannot be"),
        (ONE + 'net = "a.pte"', "a second time"),
        (ONE + 'format = "json"', "Pass --format instead"),
        (ONE + 'prompt = "a"\nprompt_tokens = 3', "benchmark 1: 'prompt' cannot go with"),
        (ONE + 'weights = "C:\\models\\a.ptd"', "'single quotes'"),
        (ONE + 'weights = "a\\u0000"', "NUL"),
        (ONE + "rounds =\u00a02", "a no-break space"),
        ("```toml\n" + ONE + "```", "Markdown fences"),
        (ONE + "rounds = " + "9" * 5000, "not valid TOML"),
        (ONE + "threads = " + "[" * 100_000, "nests over"),
        (ONE + "a." * 100_000 + "a = 1", "nests over"),
        (ONE + "x = {" + """'a' . "b".""" * 50_000 + "a = 1}", "nests over"),
        (ONE + "threads = " + ("{" + "a." * 60 + "a = ") * 200 + "1" + "}" * 200, "nests over"),
        (ONE + "threads = " + "[" * 9 + "1" + "]" * 9, "benchmark 1: 'threads' cannot be"),
        (ONE + "#" * suite.MAX_BYTES, "over 1 MB"),
        (ONE + f"threads = {list(range(1, 200))}\nprompt_tokens = {list(range(1, 200))}", "over 10000"),
        (ONE.encode() + b'name = "caf\xe9"', "not UTF-8 text at line 3"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_suite_names_its_cause(fault, text, expected):
    assert expected in fault(text)


def test_a_prompt_of_many_short_sentences_is_no_deep_key(load):
    assert load(ONE + f'prompt = "{"Go. " * 500}"').requests[0].prompt == "Go. " * 500


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(UsageError, match="pocketbench init"):
        suite.load(tmp_path / "none.toml", {})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(load, encoding, newline):
    text = ONE + 'prompt = """größer\n日本"""\n'
    assert load(codecs.encode(text.replace("\n", newline), encoding)) == load(text)


PIECES = [
    "[[benchmark]]\n",
    "[defaults]\n",
    'model = "a"\n',
    "threads",
    "weights",
    " = ",
    "1",
    "\n",
    *"[]{}\"'\\#.,",
]


@for_all(st.lists(st.sampled_from([*PIECES, '"""', "'''"]), max_size=30).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text(text, encoding="utf-8")
    try:
        assert suite.load(path, {}).requests
    except UsageError as error:
        assert error.id == "bad-suite"
