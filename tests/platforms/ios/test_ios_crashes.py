from pathlib import Path

import pytest

from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios import crashes
from orchestrator.platforms.ios.link import Ending

SAMPLES = Path(__file__).parent / "samples"
PHONE = DeviceInfo(id="1", platform="ios", name="iPhone 15", identity="1")
CONSOLE = (SAMPLES / "ios-lookahead-console.txt").read_text(encoding="utf-8")
RE2_COMPLAINT = CONSOLE.splitlines()[0]


@pytest.mark.parametrize(
    "console",
    [CONSOLE, f"{RE2_COMPLAINT}\nE tokenizers:regex.cpp:66] RE2 doesn't support lookahead patterns."],
)
def test_a_lookahead_is_named_with_a_step_other_than_the_host(console):
    error = crashes.refused_tokenizer(Ending(console, signal=6), PHONE)
    assert error.id == "tokenizer-lookahead"
    assert r"delete \\s+(?!\\S)| " in error.message
    assert "-d host" not in error.message


def test_a_lookahead_that_the_second_engine_took_is_not_blamed_for_a_later_crash():
    ending = Ending(f"{RE2_COMPLAINT}\nassert failed: tensor is too small", signal=6)
    assert crashes.refused_tokenizer(ending, PHONE) is None
    assert crashes.explain(ending, PHONE).id == "app-crashed"


def test_a_full_disk_is_not_a_crash():
    ending = Ending("pocketbench: The volume is out of space.\n", exit_code=1)
    assert crashes.explain(ending, PHONE).id == "device-full"


@pytest.mark.slow
def test_the_advised_edit_lets_re2_alone_read_the_tokenizer_and_keeps_the_tokens_of_prose(tmp_path, capfd):
    runtime = pytest.importorskip("pytorch_tokenizers")

    def encode(path):
        tokenizer = runtime.CppHFTokenizer()
        tokenizer.load(str(path))
        tokens = tokenizer.encode("Once upon a time, there was a lighthouse.\nThe end.", 0, 0)
        return tokens, "invalid perl operator" in capfd.readouterr().err

    original, edited = SAMPLES / "tokenizer-lookahead.json", tmp_path / "tokenizer.json"
    edited.write_bytes(original.read_bytes().replace(crashes.USUAL_LOOKAHEAD.encode(), b""))
    tokens, re2_refused = encode(original)
    assert tokens and re2_refused
    assert encode(edited) == (tokens, False)
