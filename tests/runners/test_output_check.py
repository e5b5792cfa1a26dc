"""The check of a device's outputs, against a runner that returns whatever a test says."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, Output, Reply
from orchestrator.devices import Support
from orchestrator.export.model import Method, Model, Program, Value
from orchestrator.options import Options
from orchestrator.runners.base import Findings
from orchestrator.runners.tensor_work import TensorWork

SUPPORT = Support(delegates=frozenset(), dtypes=frozenset({"float32", "int64"}))
FLOATS = Value(dtype="float32", shape=(4,), dim_order=(0,))
RIGHT = np.array([1, 2, 3, 4], "float32")
WRONG = RIGHT[::-1].copy()
SOME_NAN, ALL_NAN = np.array([1, np.nan, 3, 4], "float32"), np.full(4, np.nan, "float32")


def summary(array, path=None):
    if array is None:
        return Output(dtype="none", shape=[], crc32=0)
    if path:
        path.write_bytes(array.tobytes())
    return Output(
        dtype=array.dtype.name,
        shape=array.shape,
        crc32=zlib.crc32(array.tobytes()),
        nan=np.isnan(array).sum(),
        abs_sum=np.nansum(np.abs(array)),
        file=path and path.name,
    )


@pytest.fixture
def measure(tmp_path):
    """`call(n)` gives the outputs of a process's call n. `reference` is what the export saved."""

    def measure(call, reference=(RIGHT,), method=None, model=None, **options):
        method = Method(**{"inputs": (FLOATS,), "outputs": (FLOATS,)} | (method or {}))
        program = Program(methods={"forward": method})
        facts = {"backend": "xnnpack", "quantization": "none"} | (model or {})
        made = Model(name="m", path=tmp_path, program=program, **facts)
        if reference:
            np.savez(tmp_path / "in.npz", RIGHT)
            np.savez(tmp_path / "out.npz", *reference)
            made = replace(made, example_inputs=tmp_path / "in.npz", example_outputs=tmp_path / "out.npz")
        work = TensorWork(Options(**options), made, SUPPORT)
        work.get_ready(Progress())
        job = work.push(Job(), str)

        def execute(into, **changes):
            asked = job.model_copy(update=changes)
            measure.jobs.append(asked)
            last = [summary(out, into / f"{n}.bin") for n, out in enumerate(call(asked.iterations + 1))]
            first = [summary(out) for out in call(1)]
            return Reply(
                version=1, job_id="", build_id="", status="ok", first_outputs=first, last_outputs=last
            )

        measure.jobs = []
        work.check_round(execute(tmp_path))
        findings = work.check_outputs(execute) or Findings()
        work.finish(execute, tmp_path, findings, Progress())
        return findings

    return measure


def ids(findings):
    return [problem.id for problem in findings.problems]


def test_the_exports_reference_is_used_unasked_at_the_exports_limit_and_adds_no_series(measure):
    assert measure(lambda _: [RIGHT * 1.005]) == Findings()
    assert ids(measure(lambda _: [WRONG])) == ["output-mismatch"]
    assert ids(measure(lambda _: [RIGHT * 1.4], model={"quantization": "int8"})) == []
    assert ids(measure(lambda _: [RIGHT * 1.005], check_outputs=True)) == ["output-mismatch"]


def test_without_a_reference_no_job_is_added(measure):
    assert (ids(measure(lambda _: [WRONG], reference=None)), len(measure.jobs)) == ([], 1)


def test_where_other_inputs_are_timed_the_exports_are_checked(measure, tmp_path):
    np.save(tmp_path / "mine.npy", WRONG)
    assert ids(measure(lambda _: [WRONG], input_file=(tmp_path / "mine.npy",))) == ["output-mismatch"]
    assert [np.fromfile(job.inputs[0].file, "float32")[0] for job in measure.jobs] == [WRONG[0], RIGHT[0]]


def test_integers_and_random_draws_are_named_as_unchecked(measure):
    indices = np.arange(4, dtype="int64")
    both = {"outputs": (FLOATS, replace(FLOATS, dtype="int64"))}
    swapped = (lambda _: [RIGHT, indices[::-1]], (RIGHT, indices), both)
    assert ids(measure(*swapped)) == ["output-unchecked"]
    assert ids(measure(*swapped, check_outputs=True)) == ["output-mismatch"]
    assert ids(measure(lambda _: [WRONG], method={"stateful": True, "random": True})) == ["output-unchecked"]


def test_a_model_with_state_is_judged_by_its_first_call(measure):
    state = {"method": {"stateful": True}, "check_outputs": True}
    assert ids(measure(lambda n: [RIGHT * n], **state)) == ["output-unchecked"]
    assert ids(measure(lambda n: [RIGHT * (n + 1)], **state)) == ["output-mismatch"]
    # The sum is right, but the second call repeats the first, which is therefore known in full.
    assert ids(measure(lambda _: [WRONG], **state)) == ["output-mismatch"]


def test_a_mismatch_at_export_stands_where_the_device_can_show_less(measure):
    failed = {"problems": (Problem("export-mismatch", "warning", "It differs."),)}
    assert ids(measure(lambda _: [RIGHT], reference=None, model=failed)) == ["output-mismatch"]
    same_sum = {"method": {"stateful": True}, "model": failed, "check_outputs": True}
    assert "output-mismatch" in ids(measure(lambda n: [WRONG * n], **same_sum))


@pytest.mark.parametrize("spoiled", [0, 1, 2, 3])
def test_every_fourth_call_spoiled_is_found(measure, spoiled):
    findings = measure(lambda n: [WRONG if n % 4 == spoiled else RIGHT], check_outputs=True)
    assert ids(findings) == ["output-mismatch"]


def test_a_tolerance_of_zero_passes_equal_outputs(measure):
    values = np.array([0.1, 1e-3, 7e4, 0.3], "float32")
    assert ids(measure(lambda _: [values], (values,), tolerance=0.0)) == []


def test_nan_fails_unless_pytorch_gives_it_or_it_is_part_of_the_answer_to_real_inputs(measure, tmp_path):
    np.save(tmp_path / "mine.npy", RIGHT)
    real = {"reference": None, "input_file": (tmp_path / "mine.npy",)}
    assert ids(measure(lambda _: [SOME_NAN], (SOME_NAN,))) == []
    assert ids(measure(lambda _: [SOME_NAN], **real)) == []
    for output, how, words in [
        (SOME_NAN, {"reference": None}, "give real ones with --input-file"),
        (SOME_NAN, {}, "reference has none"),
        (ALL_NAN, real, "real inputs"),
    ]:
        with pytest.raises(PocketbenchError, match=words) as failure:
            measure(lambda _, output=output: [output], **how)
        assert failure.value.id == "output-nan"


def test_none_and_a_changed_input_are_neither_saved_nor_compared(measure, tmp_path):
    method = {"outputs": (FLOATS, Value(kind="none"), FLOATS), "changed_inputs": 1}
    findings = measure(lambda _: [WRONG, None, RIGHT], (WRONG, RIGHT), method, check_outputs=True, output="*")
    assert (ids(findings), [path.name for path in tmp_path.glob("output*")]) == ([], ["output1.npy"])
    assert np.array_equal(np.load(tmp_path / "output1.npy"), RIGHT)
