"""Checks of what goes into a model and what comes out, and of failures."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator import parse
from orchestrator.base import protocol
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.base.protocol import Input, Job, Output, ScoreJob
from orchestrator.runners.conformance import expected as expected_values
from orchestrator.runners.conformance.context import Bench, Nonconforming, NotApplicable, require, same
from orchestrator.runners.outputs import read

X = np.array(expected_values.X, np.float32)
AFFINE = [(X @ np.transpose(expected_values.WEIGHT) + expected_values.BIAS).astype(np.float32), X[:, ::-1]]
NOT_SUPPORTED, NOT_FOUND = 0x10, 0x20


def summary(array: NDArray[Any]) -> Output:
    sizes = np.abs(array.astype(np.float64))
    return Output(
        dtype=array.dtype.name,
        shape=list(array.shape),
        crc32=zlib.crc32(array.tobytes()),
        non_finite=int((~np.isfinite(sizes)).sum()),
        nan=int(np.isnan(sizes).sum()),
        abs_sum=float(sizes[np.isfinite(sizes)].sum()),
    )


def same_outputs(what: str, found: list[Output], expected: list[Output]) -> None:
    same(f"the number of {what}", len(found), len(expected))
    for index, (ours, right) in enumerate(zip(found, expected, strict=True)):
        for name, value in right.model_dump(exclude={"file"}).items():
            same(f"{name} of {what}[{index}]", getattr(ours, name), value)


def computes_affine(bench: Bench, **fields: Any) -> None:
    reply = bench.ok(bench.affine(**fields), refusable="data_files" in fields)
    same_outputs("last_outputs", reply.last_outputs, [summary(array) for array in AFFINE])


def outputs(bench: Bench) -> str:
    reply = bench.ok(bench.affine(iterations=3, save_outputs=True))
    same_outputs("first_outputs", reply.first_outputs, [summary(array) for array in AFFINE])
    same_outputs("last_outputs", reply.last_outputs, [summary(array) for array in AFFINE])
    for index, (output, array) in enumerate(zip(reply.last_outputs, AFFINE, strict=True)):
        same("an output's file", output.file, f"{reply.job_id}.output{index}.bin")
        same(f"saved output {index}", bench.received(reply, output.file).read_bytes(), array.tobytes())
    return "summaries and saved files hold the known values"


def copy(bench: Bench, array: NDArray[Any], dtype: str) -> list[Output]:
    job = Job(model=bench.model("methods.pte"), method=f"copy_{dtype}", inputs=[bench.tensor(array, dtype)])
    return bench.ok(job).last_outputs


def dtypes(bench: Bench) -> str:
    tried = [dtype for dtype in expected_values.DTYPES if dtype in bench.support.dtypes]
    for dtype in tried:
        # -100 is 156 as a uint8, so a wrong sign shows in the sum.
        array = np.array([[0, 1, -2], [3, -100, 64]]).astype("float32" if dtype == "bfloat16" else dtype)
        expected = summary(array)
        if dtype == "bfloat16":
            array = (array.view(np.uint32) >> 16).astype(np.uint16)
            expected.dtype, expected.crc32 = dtype, zlib.crc32(array.tobytes())
        same_outputs(f"{dtype} outputs", copy(bench, array, dtype), [expected])
    return ", ".join(tried)


def non_finite(bench: Bench) -> str:
    array = np.array([[np.nan, np.inf, -np.inf], [1.5, -2, 0]], np.float32)
    same_outputs("last_outputs", copy(bench, array, "float32"), [summary(array)])
    return "NaN and infinity are counted, and kept out of the sum"


def scalars(bench: Bench) -> str:
    whole, real, truth = expected_values.SCALARS
    inputs = [
        bench.tensor(np.ones(2, np.float32)),
        Input(kind="int", value=whole),
        Input(kind="double", value=real),
        Input(kind="bool", value=truth),
    ]
    reply = bench.ok(Job(model=bench.model("methods.pte"), method="scalars", inputs=inputs))
    expected = [summary(np.full(2, whole + real, np.float32)), summary(np.array(whole, np.int64))]
    same_outputs("last_outputs", reply.last_outputs, expected)
    return "int, double and bool go in, and an int comes out"


def load_modes(bench: Bench) -> str:
    modes = [mode for mode in ("file", "mmap", "mlock") if not bench.refusal(load_mode=mode)]
    if not modes:
        raise NotApplicable(bench.refusal(load_mode="file"))
    for mode in modes:
        computes_affine(bench, load_mode=mode)
    return ", ".join(modes)


def external_weights(bench: Bench) -> str:
    bench.needs(weights=(expected_values.MODELS / "external.ptd",))
    computes_affine(bench, model=bench.model("external.pte"), data_files=[bench.model("external.ptd")])
    return "weights are read from a .ptd"


def odd_names(bench: Bench) -> str:
    computes_affine(
        bench, model=bench.file("-it's $(a) 模型.pte", (expected_values.MODELS / "affine.pte").read_bytes())
    )
    return "a file's name stays text"


def wrong_version(bench: Bench) -> str:
    return bench.failure(bench.affine(version=protocol.VERSION + 1), "job").message


def missing_file(bench: Bench) -> str:
    bench.failure(bench.affine(model=bench.model("affine.pte") + ".absent"), "job", "load")
    return "is an error in the reply"


def missing_backend(bench: Bench) -> str:
    content = (
        (expected_values.MODELS / "affine.pte").read_bytes().replace(b"XnnpackBackend", b"MissingBackend")
    )
    bench.failure(bench.affine(model=bench.file("unlinked.pte", content)), "load", code=NOT_FOUND)
    return "is error 0x20, while loading"


def wrong_shape(bench: Bench) -> str:
    job = bench.affine(inputs=[bench.tensor(np.ones((3, 4), np.float32))])
    bench.failure(job, "run", code=NOT_SUPPORTED)
    return "is error 0x10, while running"


def damaged_model(bench: Bench) -> str:
    content = np.random.default_rng(0).bytes(4096)
    try:
        bench.failure(bench.affine(model=bench.file("noise.pte", content)), "load")
        ending = "is an error in the reply"
    except DeviceLostError:
        raise
    except DeviceError as error:  # The runtime may abort.
        ending = f"is reported as {error.id}"
    computes_affine(bench)
    return f"{ending}, and the next round works"


def hang(bench: Bench) -> str:
    try:
        bench.execute(bench.affine(sleep_before_run_ns=parse.ns(300)), timeout_s=2)
    except DeviceError as error:
        same("the problem", error.id, "app-hung")
    else:
        raise Nonconforming("a round that outlasted its deadline gave a reply")
    require(bench.ok(bench.affine()).samples_ns, "the next round gave no samples")
    return "is stopped at its deadline, and the next round works"


def score(bench: Bench) -> str:
    steps = np.array([[100], [1], [2], [4]], np.float32)
    job = Job(
        kind="score",
        model=bench.model("methods.pte"),
        inputs=[bench.tensor(steps)],
        score=ScoreJob(first=1, calls=3),
    )
    reply = bench.ok(job)
    same("calls that were timed", len(reply.samples_ns), 3)
    totals = [read(output, bench.folder / reply.job_id).tolist() for output in reply.last_outputs]
    same("the running totals", totals, [[[1], [3], [7]]])
    return "a score job gives each call its own input, and saves every output"


CHECKS = (
    outputs, dtypes, non_finite, scalars, load_modes, external_weights, odd_names, wrong_version,
    missing_file, missing_backend, wrong_shape, damaged_model, hang, score,
)  # fmt: skip
