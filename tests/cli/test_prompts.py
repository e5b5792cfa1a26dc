"""--chat, lists of contexts and methods, and what is refused before an export."""

import json
import shutil

import pytest

import orchestrator
from orchestrator import export
from orchestrator.export import build, chat, confined, preview
from orchestrator.options import Options
from orchestrator.runners import prompts
from orchestrator.runners.llm_request import LlmRequest
from orchestrator.runners.llm_work import prompt_hash
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import chat_templates as templates
from tests.export import handmade
from tests.export.tokenizer_shapes import UNUSABLE

pytestmark = pytest.mark.slow

SHORT = "{{ bos_token }}Q: {{ messages[0].content }}\nA:"


@pytest.fixture(autouse=True)
def no_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(build, "export", lambda *_: pytest.fail("It began to export."))


@pytest.fixture
def chatting(counting_llm, tmp_path):
    """The arguments for a ready LLM whose tokenizer has a token for each byte, and a template."""
    tokenizer = json.loads(counting_llm.tokenizer.read_bytes())
    tokens = {"bos_token": tokenizer["added_tokens"][0]["content"]}
    folder = templates.folder(tmp_path / "chat", SHORT, tokens=tokens, tokenizer=tokenizer)
    return counting_llm.pte, "--tokenizer", folder / "tokenizer.json", "--max-new-tokens", 2


def run(*arguments, **how):
    return pocketbench("run", "-d", "host", *arguments, **how)


def refusal(*arguments):
    """The one error, which a dry run and the run agree on."""
    dry, real = run(*arguments, "--dry-run"), run(*arguments)
    assert (dry.code, real.code) == (2, 2)
    (problem,) = dry.problems.values()
    assert any(problem["message"] in each["message"] for each in real.problems.values())
    return f"[{problem['id']}] {problem['message']}"


def cases(*arguments):
    ran = run(*arguments, "--dry-run")
    assert ran.code == 0, ran.stdout
    return [case["case"].split("|app|")[1] for case in ran.json["cases"]]


def test_chat_wraps_each_kind_of_prompt_and_has_its_own_series(chatting, tmp_path):
    (tmp_path / "prompt.txt").write_text("hello", encoding="utf-8")
    model, _, tokenizer, *_ = chatting
    shared = f"[defaults]\nmodel = '{model}'\ntokenizer = '{tokenizer}'\nchat = true\nmax_new_tokens = 2\n"
    tables = ["", "prompt_tokens = 40", "prompt = 'hi'", "prompt_file = 'prompt.txt'"]
    tables.append("prompt = 'hi'\nchat = false")
    (tmp_path / "suite.toml").write_text(shared + "".join(f"[[benchmark]]\n{t}\n" for t in tables), "utf-8")
    rows = orchestrator.run(suite="suite.toml", device="host", rounds=1, iter=1, warmup=0)
    rows = rows[rows.metric == "tokens/s"]
    own = 1 + len("Q: \nA:")
    lengths = [own + len(prompts.DEFAULT_MESSAGE), 40, own + 2, own + 5, 2]
    assert [settings["prompt_tokens"] for settings in rows.settings] == lengths
    assert ["|chat=true|" in series for series in rows.series] == [True] * 4 + [False]
    assert f"|prompt={prompt_hash('hi')}|" in rows.series.iloc[2]


def test_a_default_prompt_that_is_templated_already_is_not_templated_again(tmp_path):
    template = chat.in_folder(templates.folder(tmp_path, templates.TURNS))
    llm = preview.Preview(context=999, tokenizer=None, default_prompt="<|start|>user")
    text = LlmRequest(Options(chat=True), llm, template).prompt.text
    assert text.count("<|start|>user") == 1 and prompts.DEFAULT_MESSAGE in text


def test_chat_is_refused_where_it_cannot_be_honoured(chatting, counting_llm, tmp_path):
    base = handmade.checkpoint(tmp_path / "base")
    for model in (["tiny-llama"], [base], [counting_llm.pte, "--tokenizer", counting_llm.tokenizer]):
        assert refusal(*model, "--chat").startswith("[chat-template-missing]")
    assert "--chat is for LLMs" in refusal("mv2", "--chat")
    assert "--chat cannot go with --num-bos" in refusal(*chatting, "--chat", "--num-bos", 1)
    assert "template has 8" in refusal(*chatting, "--chat", "--prompt-tokens", 7)
    assert "cannot honour --chat" in refusal("tiny-llama", "--chat", "--runner", "binary")


def test_an_exported_file_keeps_its_folder_s_template(counting_llm, tmp_path, monkeypatch):
    folder = templates.folder(handmade.checkpoint(tmp_path / "model"), templates.TURNS)
    ready = export.obtain(Options(model=str(counting_llm.pte), tokenizer=str(counting_llm.tokenizer)), None)
    monkeypatch.setattr(export, "obtain", lambda *_: ready)
    assert pocketbench("export", folder, "-o", "out/m.pte").code == 0
    shutil.rmtree(folder)
    assert preview.chat_template(Options(model="out/m.pte")).text == templates.TURNS
    assert preview.chat_template(Options(model="b.pte", tokenizer="out/m.tokenizer.json"))
    assert pocketbench("export", "tiny-llama", "-o", "out/m.pte").code == 0
    assert preview.chat_template(Options(model="out/m.pte")) is None


def test_a_request_beyond_the_context_is_refused_with_both_counts_before_the_export(tmp_path):
    (tmp_path / "long.txt").write_text(" the dog" * 100, encoding="utf-8")
    for model in ("tiny-llama", handmade.checkpoint(tmp_path / "model")):
        for flags, tokens in ((("--prompt-tokens", 96), 96), (("--prompt-file", "long.txt"), 200)):
            message = refusal(model, "--context-length", 96, *flags)
            assert (
                f"prompt's {tokens} tokens and 48 new tokens do not fit the model's context of 96" in message
            )
    assert "about 250,000 tokens" in refusal("tiny-llama", "--prompt", " the" * 250_000)
    assert "context of 256" in refusal(tmp_path / "model", "--prompt-tokens", 200)
    assert cases("tiny-llama", "--context-length", 264, "--prompt-file", "long.txt")
    assert "context of 263" in refusal("tiny-llama", "--context-length", 263, "--prompt-file", "long.txt")


def test_the_device_counts_a_long_prompt_where_this_computer_cannot(chatting, monkeypatch):
    monkeypatch.setattr(confined, "ask", lambda *_, **__: None)
    ran = run(*chatting, "--prompt", "a long prompt " * 150)
    assert "about 2,100 tokens and 2 new" in ran.problems["context-exceeded"]["message"]


def test_a_tokenizer_that_the_runtime_lacks_is_refused_before_the_export(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(UNUSABLE["pre_tokenizer Metaspace"]), encoding="utf-8")
    assert "has the pre_tokenizer Metaspace" in refusal("tiny-llama", "--tokenizer", "t.json")


def test_a_dry_run_refuses_what_the_runner_would(linear_pte):
    assert "is for tensor models" in refusal("tiny-llama", "--input-dims", "1,2")
    assert "input-mismatch" in refusal(linear_pte, "--input-dims", "9,9,9")
    assert "needs --binary and --args" in refusal(linear_pte, "--runner", "binary")


def test_each_context_of_a_list_has_the_series_that_it_has_alone():
    alone = [cases("tiny-llama", "--context-length", length)[0] for length in (128, 1024)]
    assert cases("tiny-llama", "--context-length", "128,1024") == alone
    assert alone == ["context_length=128", "context_length=1024"]
    assert "takes one value here" in pocketbench("export", "tiny-llama", "--context-length", "128,256").stdout


def test_methods_are_listed_and_compared(two_methods_pte):
    names = list(export.pte.read(two_methods_pte).methods)
    ran = run(two_methods_pte, "--method", ",".join(names), *ONE_SHORT_ROUND, format="table")
    assert ran.code == 0 and all(f"method {name}" in ran.stdout for name in names)
    compared = orchestrator.compare(two_methods_pte, method=names, device="host", rounds=1, iter=2)
    assert set(compared.differences) == {f"--method {names[0]} and {names[1]}, input dims 2 and 4"}
