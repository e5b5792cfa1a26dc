import struct
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import pte
from orchestrator.export.model import ExportInfo, LlmConstants, Value
from tests import models
from tests.export import handmade

LLM = handmade.program(
    delegate="XnnpackBackend",
    constants={"get_max_seq_len": 128, ExportInfo.METHOD: '{"backend": "xnnpack", "quantization": "int8"}'},
)
EDITS = st.lists(
    st.tuples(
        st.integers(8, 1 << 16),
        st.sampled_from([b"\0", b"\xff", b"\xff\xff\xff\x7f"]) | st.binary(max_size=4),
    ),
    max_size=6,
)


@pytest.fixture
def file(tmp_path):
    def write(data, name="model.pte"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def edited(data, edits):
    data = bytearray(data)
    for at, value in edits:
        data[at % len(data) : at % len(data) + len(value)] = value
    return bytes(data)


def test_an_llm_without_optional_constants_gets_the_runners_defaults(file):
    program = pte.read(file(LLM))
    assert program.llm == LlmConstants(max_context_len=128, vocab_size=512)
    assert list(program.methods) == ["forward"]
    assert (program.backends, program.export_info.quantization) == (("xnnpack",), "int8")


def test_an_unknown_delegate_keeps_its_id(file):
    assert pte.read(file(handmade.program(delegate="QnnBackend"))).backends == ("QnnBackend",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "not an ExecuTorch .pte"),
        (b"\0\0\0\0FT01" + bytes(64), "--weights"),
        (b"\0\0\0\0ET13" + bytes(64), "format ET13"),
        (handmade.program(value=handmade.tensor(2, -1)), "impossible shape"),
        (handmade.program(value=handmade.tensor(2, 2, order=(0, 0))), "impossible shape"),
        (handmade.program(value=handmade.tensor(*[1] * 17)), "impossible shape"),
        (handmade.program(constants={"get_max_seq_len": -1}), "not positive"),
        (handmade.program(constants={ExportInfo.METHOD: "[" * 5000}), "unreadable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(file, data, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        pte.read(file(data))
    assert refusal.value.id == "bad-pte"


def test_a_file_cut_anywhere_is_refused_even_within_its_last_segment(file):
    for length in [*range(8, len(LLM), 13), len(LLM) - 1]:
        with pytest.raises(UsageError, match="cut short"):
            pte.read(file(LLM[:length]))


def test_many_references_to_one_long_name_run_out_of_budget(file):
    count = 3000
    data = bytearray(handmade.flatbuffer({1: [{}] * count + [{0: "x" * 60_000}]}, b"ET12"))
    start = data.index(struct.pack("<I", count + 1)) + 4
    last = start + 4 * count + struct.unpack_from("<I", data, start + 4 * count)[0]
    for at in range(start, start + 4 * count, 4):
        struct.pack_into("<I", data, at, last - at)
    with pytest.raises(UsageError, match="more items than it can hold"):
        pte.read(file(data))


@settings(max_examples=300)
@given(EDITS)
@example([(0, b"\xff\xff\xff\xff")])
def test_damage_is_read_or_refused_and_raises_nothing_else(file, edits):
    with suppress(UsageError):
        assert pte.read(file(edited(LLM, edits))).backends is not None


@pytest.mark.slow
class TestRealFiles:
    def test_inputs_and_outputs_of_every_kind(self, multi_pte):
        method = pte.read(multi_pte).methods["forward"]
        assert method.inputs[0] == Value(dtype="float32", shape=(2, 3), dim_order=(0, 1))
        assert [value.dtype for value in method.inputs] == ["float32", "int64", "bool", None, "uint8"]
        assert method.inputs[3] == Value(kind="int", value=3)
        assert [value.dtype for value in method.outputs] == ["float32", "int64", "bool", "int32"]

    @pytest.mark.parametrize(
        ("name", "expected"),
        [
            ("dynamic", Value(dtype="float32", shape=(8, 4), dim_order=(0, 1), dynamic=True)),
            ("bfloat16", Value(dtype="bfloat16", shape=(4,), dim_order=(0,))),
            ("channels_last", Value(dtype="float32", shape=(1, 3, 4, 5), dim_order=(0, 2, 3, 1))),
        ],
    )
    def test_unusual_inputs(self, name, expected):
        assert pte.read(models.pte(name)).methods["forward"].inputs == (expected,)

    def test_delegates(self):
        found = [pte.read(models.pte(name)).backends for name in ("add", "linear", "vulkan", "coreml")]
        assert found == [(), ("xnnpack",), ("vulkan",), ("coreml",)]

    def test_only_state_and_randomness_count_as_stateful(self):
        files = models.folder().glob("*.pte")
        forwards = {file.stem: pte.read(file).methods.get("forward") for file in files}
        assert {name for name, method in forwards.items() if method and method.stateful} == {
            "stateful",
            "random",
        }

    def test_llm_constants(self, eos_llm):
        expected = LlmConstants(max_context_len=1024, vocab_size=258, eos_ids=(257,))
        assert pte.read(eos_llm.pte).llm == expected

    @pytest.mark.parametrize(
        ("name", "other"), [("external", "external_portable"), ("external_portable", "external")]
    )
    def test_external_weights_must_be_its_own_and_whole(self, name, other, file):
        path = models.pte(name)
        own, program = path.with_suffix(".ptd"), pte.read(path)
        pte.check_weights(path, program, [own])
        for weights, problem in [
            ([], "weights-missing"),
            ([own.with_stem(other)], "weights-mismatch"),
            ([own, own], "weights-mismatch"),
            ([path], "bad-ptd"),
            ([file(own.read_bytes()[:-20], "cut.ptd")], "bad-ptd"),
        ]:
            with pytest.raises(UsageError) as refusal:
                pte.check_weights(path, program, weights)
            assert refusal.value.id == problem

    @settings(max_examples=500)
    @given(st.sampled_from(["multi.pte", "external.pte", "external_portable.pte", "external.ptd"]), EDITS)
    def test_damage_raises_only_a_refusal(self, file, external_pte, name, edits):
        damaged = file(edited((models.folder() / name).read_bytes(), edits), name)
        with suppress(UsageError):
            if damaged.suffix == ".ptd":
                pte.check_weights(external_pte, pte.read(external_pte), [damaged])
            else:
                assert pte.read(damaged).backends is not None
