"""--image and --audio from end to end: figures, series and refusals."""

import json
import re
import shlex
import struct
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from orchestrator import history, parse
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.protocol import Generation
from orchestrator.devices import ModelKind
from orchestrator.export import chat, load, preview
from orchestrator.history.bisect_command import bisect_command
from orchestrator.measure import case_options
from orchestrator.options import Options
from orchestrator.platforms.android import abilities, runtime_api
from orchestrator.platforms.android.app import AndroidApp
from orchestrator.platforms.ios import support as ios_support
from orchestrator.runners.conformance import expected
from orchestrator.runners.llm_request import LlmRequest
from orchestrator.runners.media import files
from tests.cli.test_launch_hold import watch_jobs
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import handmade

ENCODER, FIRST_TOKEN = "encoder_time(ms)", "time_to_first_token(ms)"


def assert_generates(ran, text, prompt_tokens):
    assert (ran.code, ran.errors) == (0, [])
    assert {ENCODER, FIRST_TOKEN, "tokens/s"} <= ran.rows.keys() and "prefill_tokens/s" not in ran.rows
    settings = ran.rows["tokens/s"]["settings"]
    assert (settings["prompt_tokens"], settings["generated_tokens"]) == (prompt_tokens, len(text))
    for generation in ran.record.cases[0].rounds[-1].reply.generations:
        own = (generation.stats["prompt_tokens"], generation.stats["generated_tokens"] + 1)
        assert (generation.text, own) == (text, (prompt_tokens, len(text)))


@pytest.mark.parametrize(
    "device", [pytest.param("host", marks=pytest.mark.slow), pytest.param("android", marks=pytest.mark.lab)]
)
def test_the_picture_reaches_the_model_and_the_counts_are_the_runtimes(request, device, senses, picture):
    phone = request.getfixturevalue("phone") if device == "android" else None
    asked = ("--image", picture, "--prompt", "xy<image>a", "--max-new-tokens", 5)
    ran = pocketbench("run", *senses, *asked, "-d", device, *ONE_SHORT_ROUND)
    assert_generates(ran, "cegik", 2 + expected.IMAGE_TOKENS + 1)
    assert "|image=64x48|" in ran.rows[ENCODER]["series"]
    if phone:  # The picture is private, so it does not stay there.
        assert not [path for path in phone.files() if str(path).endswith("image.bin")]


@pytest.mark.slow
def test_a_sounds_tokens_are_counted_and_its_commands_name_its_file(senses, sound, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    asked = ("--audio", sound.name, "--prompt-tokens", 9, "--max-new-tokens", 3)
    ran = pocketbench("run", *senses, *asked, "-d", "host", *ONE_SHORT_ROUND)
    assert_generates(ran, ran.json["generations"][0]["text"], 9)
    assert "|audio=1.5s|" in ran.rows[ENCODER]["series"]

    [result] = ran.json["commands"]
    again = pocketbench(*shlex.split(result["command"])[1:], "--dry-run")
    assert [case["case"] for case in again.json["cases"]] == [result["case"]]
    row = history.read().rows[0]
    assert "--audio tone.wav" in (command := bisect_command(row, "a1", "b2")) and "1.5s" not in command
    assert "--audio AUDIO" in bisect_command(replace(row, provenance={}), "a1", "b2")


@pytest.mark.lab
def test_the_encoders_time_has_no_decoder_in_it_and_the_first_tokens_has_both(phone, senses, sound):
    phone.set(call_ms=100)  # The prefill of a sound takes two calls, and that of the prompt one.
    asked = ("--audio", sound, "--max-new-tokens", 2)
    rows = pocketbench("run", *senses, *asked, *ONE_SHORT_ROUND).rows
    assert 100 <= rows[ENCODER]["value"] < 200 and rows[FIRST_TOKEN]["value"] >= 300


def test_times_from_androids_stats_include_the_prefill_that_came_before_them():
    stats = {"inference_start_ms": 1000, "first_token_ms": 1010, "inference_end_ms": 1030}
    held_back = Generation(
        callbacks_ns=[parse.ns(0.52), parse.ns(0.53)],
        end_ns=parse.ns(0.53),
        prompt_tokens=9,
        generated_tokens=3,
        stats=stats,
        stats_start_ns=parse.ns(0.5),
        multimodal=True,
    )
    assert parse.generation_values(held_back) == {"generate_time(ms)": 530, FIRST_TOKEN: 510, "tokens/s": 100}


def test_the_series_holds_the_size_and_not_the_name(picture, tmp_path):
    for name, size in (("same.jpg", (64, 48)), ("larger.png", (640, 480))):
        Image.new("RGB", size).save(tmp_path / name)
    works = [case_options.work(Options(image=tmp_path / n)) for n in (picture.name, "same.jpg", "larger.png")]
    assert works == [{"image": "64x48"}, {"image": "64x48"}, {"image": "640x480"}]


@pytest.mark.slow
def test_under_chat_the_picture_is_inside_the_users_turn(senses, picture, tmp_path):
    template = "{% for m in messages %}<s>[{{ m.content }}]{% endfor %}"
    (tmp_path / chat.CONFIG).write_text(json.dumps({"chat_template": template}), encoding="utf-8")
    options = Options(model=str(senses[0]), tokenizer=str(senses[2]), image=picture, chat=True, prompt="Who?")
    llm = preview.of_model(load.load(senses[0], "senses", options, senses[2]))
    request = LlmRequest(options, llm, preview.required_template(options))
    assert request.parts(request.prompt) == ("<s>[", "Who?]")


def planned(*arguments):
    return pocketbench("run", *arguments, "-d", "host", "--dry-run")


@pytest.mark.slow
def test_each_refusal_of_a_multimodal_program_asks_for_what_is_lacking(senses, picture, tmp_path):
    for tokenizer in ((), senses[1:3]):
        message = planned(senses[0], *tokenizer).problems["method-missing"]["message"]
        assert re.search(r"--image FILE or --audio FILE.*--method; it has: .*text_decoder", message)
    assert planned(senses[0], "--image", picture).errors == ["tokenizer-missing"]
    for constants, lacked in (({}, "get_max_seq_len"), ({"get_max_seq_len": 16}, "text_decoder")):
        (path := tmp_path / f"{lacked}.pte").write_bytes(
            handmade.program(method="vision_encoder", constants=constants)
        )
        message = planned(path, "--image", picture).problems["method-missing"]["message"]
        assert f"no method '{lacked}', which --image needs. Leave out --image." in message


@pytest.mark.slow
def test_a_case_without_a_file_does_not_take_its_neighbour_with_it(senses, picture, tmp_path):
    case = f"[[benchmark]]\nmodel = '{senses[0]}'\ntokenizer = '{senses[2]}'\n"
    (suite := tmp_path / "bench.toml").write_text(f"{case}{case}image = '{picture.name}'", encoding="utf-8")
    ran = planned("--suite", suite)
    states = [case["state"] for case in ran.json["cases"]]
    assert (ran.errors, states) == (["method-missing"], ["failed", "pending"])


def test_phones_give_a_multimodal_program_no_weights(picture):
    options = Options(image=picture, weights=(Path("lora.ptd"),))
    refused = abilities.support(options, ModelKind(frozenset(), True)).refused
    assert "gives a multimodal program no external weights" in refused["weights"]
    assert (
        "weights" not in abilities.support(replace(options, image=None), ModelKind(frozenset(), True)).refused
    )
    with pytest.raises(UnsupportedError, match="no setting for --weights"):
        ios_support.check_llm_options(options)


@pytest.mark.lab
def test_an_app_too_old_for_a_picture_is_refused_before_the_push(lab, senses, picture, monkeypatch):
    phone = lab.add_phone(call_ms=1)
    arguments = ("run", *senses, "--image", picture, "--max-new-tokens", 2, "--apk", lab.apk)
    watch_jobs(monkeypatch, AndroidApp, honoured=["kind", "launch_hold_ns"])
    refused = pocketbench(*arguments, *ONE_SHORT_ROUND)
    assert refused.code == 2 and "too old for --image" in refused.problems["option-unsupported"]["message"]
    assert not [path for path in phone.files() if path.endswith((".pte", "image.bin"))]


def test_an_aar_without_the_prefill_calls_still_runs_text():
    missing = ["org/pytorch/executorch/extension/llm/LlmModule.prefillAudio:([FIII)V"]
    assert runtime_api.lacking(missing) == {runtime_api.MULTIMODAL: "LlmModule.prefillAudio"}


def bad_files(folder, picture, sound):
    """Each is (flag, file, the problem's id, words of its message)."""

    def file(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    def wav(name, rate, samples):
        wavfile.write(folder / name, rate, samples)
        return folder / name

    png = picture.read_bytes()
    header = b"IHDR" + struct.pack(">II", 12_000, 11_000) + png[24:29]
    vast = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    with (heavy := folder / "heavy.png").open("wb") as sparse:
        sparse.write(png)
        sparse.truncate(files.MAX_BYTES + 1)
    bad = "bad-media"
    return [
        ("--image", folder / "absent.png", "file-missing", "does not exist"),
        ("--image", folder, "file-missing", "not a regular file"),
        ("--image", file("empty.png", b""), bad, "is empty"),
        ("--image", file("cut.png", png[:-30]), bad, "cut short or damaged"),
        ("--image", file("flipped.png", png[:50] + bytes([png[50] ^ 1]) + png[51:]), bad, "damaged"),
        ("--image", sound, bad, "not an image"),
        ("--image", file("vast.png", vast), bad, "128 megapixels"),
        ("--image", heavy, bad, "256 MB"),
        ("--audio", picture, bad, "not a WAV"),
        ("--audio", file("cut.wav", sound.read_bytes()[:9000]), bad, "cut short"),
        ("--audio", wav("none.wav", 16_000, np.zeros(0, "i2")), bad, "no samples"),
        ("--audio", wav("nan.wav", 16_000, np.full(99, np.nan, "f4")), bad, "NaN"),
        ("--audio", wav("slow.wav", 10, np.zeros(9, "i2")), bad, "10 samples a second"),
        ("--audio", wav("long.wav", 1000, np.zeros(1_801_000, "u1")), bad, "the limit is 1,800 s"),
        ("--audio", wav("four.wav", 1000, np.zeros(4000, "u1")), bad, "takes at most 3 s"),
    ]


@pytest.mark.lab
def test_a_bad_file_is_refused_before_any_push_and_by_a_dry_run(phone, senses, picture, sound, tmp_path):
    for flag, path, problem, words in bad_files(tmp_path, picture, sound):
        for how in ((), ("--dry-run",)):
            ran = pocketbench("run", *senses, flag, path, "-d", "android", *how)
            assert (ran.code, ran.errors) == (2, [problem]), path
            assert words in ran.problems[problem]["message"]
    assert phone.pushes == []


@pytest.mark.slow
def test_what_cannot_go_with_a_picture_is_refused_by_name(senses, picture, sound):
    for flags, words in [
        (("--audio", sound), "--image cannot go with --audio"),
        (("--method", "vision_encoder"), "--image cannot go with --method"),
        (("--quality",), "--quality cannot go with --image"),
        (("--profile",), "--profile and --trace cannot go with --image"),
        (("--load-mode", "mmap"), "--load-mode cannot be used"),
        (("--runner", "binary", "--binary", sys.executable, "--args", "{model}"), "--image"),
        (("--require", "prefill_tokens/s>=1"), "without --image"),
        (("--num-bos", 1), "BOS token right before <image>"),
        (("--prompt", "a<image>"), "ends in <image>"),
        (("--prompt", "<image>a<image>b"), "2 times"),
        (("--max-new-tokens", 123), "The 5 tokens of --image"),
        (("--prompt-tokens", 70, "--max-new-tokens", 2), "65 tokens of text in a row"),
        (("--prompt-tokens", 5), "counts the tokens of --image too"),
    ]:
        ran = pocketbench("run", *senses, "--image", picture, "-d", "host", "--dry-run", *flags)
        assert ran.code == 2 and words in json.dumps(ran.json["problems"]), flags
    for model, words in [(expected.MODELS / "letters.pte", "no method vision_encoder"), ("mv2", "for LLMs")]:
        ran = pocketbench(
            "run", model, *senses[1:3] * (model != "mv2"), "--image", picture, "-d", "host", "--dry-run"
        )
        assert ran.code == 2 and words in json.dumps(ran.json["problems"]), model
