"""Reading and applying chat templates."""

import json
import os
import sys
from contextlib import suppress
from datetime import datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import chat
from orchestrator.export.confined import render_chat
from tests.export import chat_templates as templates
from tests.export.test_tokenizer import FILES

MESSAGE = " Why is {{ 2 + 2 }} <b>é</b>?\n"


def applied(folder, message="hi", tokenizer="tokenizer.json"):
    return chat.apply(chat.in_folder(folder), message, folder / tokenizer)


@pytest.mark.parametrize("form", ["jinja", "string", "list", "processor"])
def test_each_form_is_read_and_survives_being_saved(tmp_path, form):
    template = chat.in_folder(templates.folder(tmp_path, templates.TURNS, form))
    assert template.text == templates.TURNS
    assert dict(template.named_tokens) == {
        "bos_token": "<bos>",
        "eos_token": "<eos>",
        "turn_token": "<|end|>",
    }
    chat.save(template, tmp_path / "saved.json")
    assert vars(chat.saved(tmp_path / "saved.json")) == vars(template) | {"origin": tmp_path / "saved.json"}
    chat.save(None, tmp_path / "saved.json")
    assert chat.saved(tmp_path / "saved.json") is None


def test_the_jinja_file_beats_the_config_which_beats_the_processor_s(tmp_path):
    for form in ("processor", "jinja", "string"):
        templates.folder(tmp_path, form, form)
    assert chat.in_folder(tmp_path).text == "jinja"
    (tmp_path / chat.JINJA).unlink()
    assert chat.in_folder(tmp_path).text == "string"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (chat.CONFIG, b'{"chat_template": ', "not valid JSON"),
        (chat.CONFIG, b"[]", "no JSON object"),
        (
            chat.CONFIG,
            b'{"chat_template": [{"name": "rag", "template": "a"}]}',
            r"\(rag\) is named 'default'",
        ),
        (chat.CONFIG, b'{"chat_template": 5}', "not a text"),
        (chat.JINJA, b"", "empty"),
        (chat.JINJA, b"version https://git-lfs", "LFS pointer"),
        (chat.JINJA, b"caf\xe9 au lait", "not UTF-8"),
        pytest.param(chat.JINJA, b"a" * (chat.MAX_CHARACTERS + 1), "at most 1,000,000", id="long"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        chat.in_folder(tmp_path)


VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "default", "<s>"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "template", "content"]), inner)
    ),
)
KEYS = ["chat_template", "bos_token", "extra_special_tokens", "added_tokens_decoder"]


@given(st.dictionaries(st.sampled_from(KEYS), VALUES))
def test_any_config_is_read_or_refused(tmp_path, config):
    (tmp_path / chat.CONFIG).write_text(json.dumps({"chat_template": "a"} | config), encoding="utf-8")
    with suppress(UsageError):
        template = chat.in_folder(tmp_path)
        assert template is None or all(
            type(each) is str for each in (template.text, *template.special_tokens)
        )


@pytest.mark.slow
class TestApplying:
    """Each rendering starts a process."""

    def test_the_text_and_the_runtime_s_tokens_are_transformers_own(self, tmp_path, monkeypatch):
        from pytorch_tokenizers import CppHFTokenizer
        from transformers import PreTrainedTokenizerFast
        from transformers.utils import chat_template_utils

        monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda: render_chat.TODAY))
        forms = ("jinja", "string", "list", "jinja", "string")
        for (name, text), form in zip(templates.STYLES.items(), forms, strict=True):
            folder = templates.folder(tmp_path / name, text, form)
            theirs, runtime = PreTrainedTokenizerFast.from_pretrained(folder), CppHFTokenizer()
            runtime.load(str(folder / "tokenizer.json"))
            ask = {"conversation": [{"role": "user", "content": MESSAGE}], "add_generation_prompt": True}
            ours = applied(folder, MESSAGE)
            assert ours.text == theirs.apply_chat_template(**ask, tokenize=False), name
            tokens = runtime.encode(ours.text, ours.num_bos, 0)
            assert tokens == theirs.apply_chat_template(**ask)["input_ids"], name
            assert tokens.count(510) == ("bos_token" in text)
            theirs.save_pretrained(folder / "again")
            assert applied(folder / "again", MESSAGE) == ours

    @pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="downloads a real tokenizer")
    def test_a_real_template_gives_transformers_text(self):
        from transformers import AutoTokenizer

        from orchestrator.export import preview, sources
        from orchestrator.options import ExportOptions

        source = sources.BUILT_IN["smollm2-135m"]
        theirs = AutoTokenizer.from_pretrained(source.location, revision=source.member).apply_chat_template(
            [{"role": "user", "content": MESSAGE}], add_generation_prompt=True, tokenize=False
        )
        assert (
            chat.apply(preview.required_template(ExportOptions(model=source.name)), MESSAGE, None).text
            == theirs
        )

    def test_the_date_is_the_same_every_night(self, tmp_path):
        text = applied(templates.folder(tmp_path, templates.DATED)).text
        assert "01 January 2025" in text and str(datetime.now().year) not in text

    def test_a_template_for_parts_gets_the_message_as_a_part(self, tmp_path):
        folder = templates.folder(tmp_path, templates.PARTS_ONLY, "processor")
        assert applied(folder).text == "User: hi<|end|>Assistant:"

    def test_sentencepiece_gets_bos_as_a_count_and_no_other_special_token(self, tmp_path):
        (tmp_path / "tokenizer.model").write_bytes(FILES["sentencepiece.model"])
        prompt = applied(templates.folder(tmp_path, templates.INSTRUCTION), tokenizer="tokenizer.model")
        assert prompt == chat.Prompt("[INST] hi [/INST]", num_bos=1)
        with pytest.raises(UsageError, match=r"<\|end\|>, which ExecuTorch may read as plain text"):
            applied(templates.folder(tmp_path, templates.TURNS), tokenizer="tokenizer.model")

    @pytest.mark.parametrize("message", ["<|start|>user\nhi", " <bos>hi"])
    def test_a_prompt_is_not_templated_twice(self, tmp_path, message):
        with pytest.raises(UsageError, match="in the chat format already"):
            applied(templates.folder(tmp_path, templates.TURNS), message)

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("a\n{% if %}", "line 2 of it is not valid Jinja"),
            ("{{ raise_exception('Give a system message') }}", "Give a system message"),
            ("Hello", "leaves the user's message out"),
            ("{{ messages.__class__.__name__ }}", "unsafe"),
            ("{{ messages.pop().content }}", "unsafe"),
            ("{% include 'tokenizer.json' %}", "no loader"),
            ("{{ bos_token }}{{ messages[0].content }}", "needs bos_token"),
            ("{{ messages[0].content * 100000 }}", "adds over 1,000,000"),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
            pytest.param(
                "{{ 'a' * 2 ** 31 }}",
                "over 1,024 MB",
                marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory"),
            ),
        ],
    )
    def test_a_faulty_template_is_refused_with_its_cause(self, tmp_path, text, cause):
        with pytest.raises(UsageError, match=cause):
            applied(templates.folder(tmp_path, text, tokens={}))

    def test_an_endless_template_is_stopped(self, tmp_path, monkeypatch):
        monkeypatch.setattr(chat, "TIMEOUT_S", 0.5)
        loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
        with pytest.raises(UsageError, match=r"took over 0\.5 s"):
            applied(templates.folder(tmp_path, loops))
