"""What is found of an LLM on Hugging Face before its weights or its export."""

import json

import pytest

from orchestrator.base.errors import UsageError
from orchestrator.export import hub, preview
from orchestrator.options import ExportOptions
from tests.export import chat_templates, handmade
from tests.export.test_hub import server  # noqa: F401
from tests.export.test_tokenizer import FILES
from tests.export.tokenizer_shapes import UNUSABLE

pytestmark = pytest.mark.slow


@pytest.fixture
def served(server, monkeypatch):  # noqa: F811
    monkeypatch.setattr(hub, "_answers", {})
    return server.folder


def test_the_context_the_tokenizer_and_the_template_cost_no_weights(served):
    chat_templates.folder(served, chat_templates.TURNS, "list")
    options = ExportOptions(model="hf:owner/net")
    found = preview.before_export(options)
    assert (found.context, found.tokenizer.name) == (256, "tokenizer.json")
    assert preview.required_template(options).text == chat_templates.TURNS
    assert not list(found.tokenizer.parent.glob("*.safetensors"))


@pytest.mark.parametrize("has_another", [True, False])
def test_a_tokenizer_json_of_no_use_gives_way_or_is_refused(served, has_another):
    (served / "tokenizer.json").write_text(json.dumps(UNUSABLE["normalizer NFKC"]), encoding="utf-8")
    options = ExportOptions(model="hf:owner/net")
    if has_another:
        (served / "tokenizer.model").write_bytes(FILES["sentencepiece.model"])
        assert preview.before_export(options).tokenizer.name == "tokenizer.model"
    else:
        with pytest.raises(UsageError, match="has the normalizer NFKC"):
            preview.before_export(options)


def test_a_ready_program_takes_the_template_of_its_repository(served):
    (served / "llm.pte").write_bytes(handmade.program(constants={"get_max_seq_len": 128}))
    chat_templates.folder(served, chat_templates.TURNS)
    assert preview.required_template(ExportOptions(model="hf:owner/net/llm.pte")).text == chat_templates.TURNS
