"""Inputs, outputs and prompts, without a runtime."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import UsageError
from orchestrator.export import arrays
from orchestrator.export.model import Method, Model, Program, Value
from orchestrator.options import Options
from orchestrator.runners import inputs, outputs, prompts

IMAGE = Value(dtype="float32", shape=(2, 3), dim_order=(0, 1), name="image")
IDS = Value(dtype="int64", shape=(8,), dim_order=(0,), dynamic=True, name="ids")
SCALAR = Value(kind="int", value=3)


def make(specs=(IMAGE, SCALAR, IDS), **options):
    method = Method(inputs=specs, outputs=())
    model = Model(name="m", path=Path(), program=Program(methods={}), backend="xnnpack", quantization=None)
    return inputs.make(Options(**options), model, method)


def test_default_inputs_are_the_same_files_every_time():
    assert make().raw_files() == make().raw_files()
    assert [tensor.shape for tensor in make().tensors] == [(2, 3), (8,)]


def test_an_input_that_is_damaged_in_the_cache_is_written_again():
    file = make().raw_files()[0]
    sound = file.read_bytes()
    file.write_bytes(bytes(len(sound)))
    assert make().raw_files()[0].read_bytes() == sound


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_cached_inputs_are_the_users_alone():
    assert [folder.stat().st_mode & 0o777 for folder in make().raw_files()[0].parents[:2]] == [0o700] * 2


def test_names_put_dims_and_types_in_the_models_order():
    made = make(input="ids,image", input_dims="5;2,3", input_type="int64_t;float")
    assert [(tensor.shape, tensor.dtype.name) for tensor in made.tensors] == [
        ((2, 3), "float32"),
        ((5,), "int64"),
    ]


def test_any_memory_and_byte_order_is_sent_row_major_little_endian(tmp_path):
    image = np.arange(6, dtype="<f4").reshape(2, 3)
    np.savez(tmp_path / "in.npz", ids=np.arange(4), image=np.asfortranarray(image).astype(">f4"))
    first, second = make(input_file=(tmp_path / "in.npz",)).raw_files()
    assert (first.read_bytes(), second.read_bytes()) == (image.tobytes(), np.arange(4, dtype="<i8").tobytes())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input_dims": "2,3"}, "has 1 entries"),
        ({"input_dims": "2,4;8"}, r"takes \[2, 3\]"),
        ({"input_dims": "2,3;9"}, r"at most \[8\]"),
        ({"input_dims": "2x3;8"}, "not a list"),
        ({"input_type": "uint8_t;long"}, "takes float32"),
        ({"input": "image,mask"}, "no input 'mask'"),
    ],
)
def test_mismatch_names_both_sides(options, words):
    with pytest.raises(UsageError, match=words):
        make(**options)


def test_channels_last_model_is_refused():
    with pytest.raises(UsageError, match="channels-last"):
        make((Value(dtype="float32", shape=(1, 3, 4, 5), dim_order=(0, 2, 3, 1)),))


def test_file_of_another_dtype_is_not_converted_silently(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 3)))
    with pytest.raises(UsageError, match="holds float64"):
        make((IMAGE,), input_file=(tmp_path / "x.npy",))


def test_pickles_and_claimed_sizes_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}], dtype=object))
    with pytest.raises(UsageError, match="pickled"):
        arrays.load(tmp_path / "x.npy")
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(UsageError, match="larger than"):
        arrays.load(tmp_path / "x.npy")


@given(
    st.sampled_from([np.save, np.savez, np.savez_compressed]),
    st.integers(0, 300),
    st.binary(max_size=4),
    st.booleans(),
)
def test_damaged_file_is_read_or_refused_cleanly(tmp_path, save, place, junk, cut):
    save(buffer := io.BytesIO(), np.arange(6.0))
    data = buffer.getvalue()
    (tmp_path / "x").write_bytes(data[:place] + junk + (b"" if cut else data[place + len(junk) :]))
    try:
        assert all(isinstance(array, np.ndarray) for array in arrays.load(tmp_path / "x").values())
    except UsageError as error:
        assert error.id == "bad-tensor-file"


def test_bfloat16_rounds_to_nearest():
    values = np.array([1.0, -2.5, 1.01171875], dtype="float32")
    assert arrays.widened(arrays.narrowed(values, "bfloat16"), "bfloat16").tolist() == [1.0, -2.5, 1.015625]


@pytest.mark.parametrize(
    ("actual", "error"), [([1, 2, 4], 0), ([1, 2.2, 4], 0.05), ([1, np.nan, 4], np.inf), ([1, 2], np.inf)]
)
def test_output_error_is_relative_to_the_largest_reference(actual, error):
    verdict = outputs.compare([np.array(actual, dtype=float)], {0: np.array([1.0, 2, 4])}, ["float64"])
    assert verdict.error == pytest.approx(error)


def test_tiny_outputs_do_not_pass_by_being_tiny():
    assert outputs.compare([np.array([1e-9])], {0: np.array([3e-9])}, ["float64"]).error > 0.5


@given(st.integers(3, 4000), st.sampled_from([len, lambda text: len(text.split())]), st.integers(0, 1))
def test_prompt_reaches_its_length_in_a_few_tries_without_overshooting_much(target, tokenize, bos):
    counts = []

    def count(text):
        counts.append(tokenize(text) + bos)
        return counts[-1]

    prompt, tokens = prompts.of_length(target, count)
    assert tokens == tokenize(prompt) + bos == target
    assert max(counts) <= target + 1
