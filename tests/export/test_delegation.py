"""What a file's operators and the runtime's log say of a slow or a failed model."""

import random

import pytest

from orchestrator import export
from orchestrator.base import runtime_log
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Failure
from orchestrator.export import delegation
from orchestrator.export.model import Method, Program
from orchestrator.options import Options
from orchestrator.runners.app import explained
from tests.export import handmade

FAILED_KERNEL = """\
[kernel_ops_util.cpp:394] Check failed (in.dim() == 3 || in.dim() == 4): Expect input tensor to be 3-D or 4-D.
[op_convolution.cpp:363] Check failed (check_convolution_args( in, weight, out)):
[method.cpp:1483] KernelCall failed at instruction 0:0 in operator aten::convolution.out: 0x12
[method.cpp:1493] arg 0 with type id 1
[method.cpp:1493] arg 1 with type id 1
[method.cpp:1493] arg 2 with type id 1
"""


@pytest.mark.parametrize(
    ("delegate", "backend", "expected"),
    [(None, None, ["nothing-delegated"]), (None, "portable", []), ("XnnpackBackend", None, [])],
)
def test_a_ready_file_with_no_backend_is_reported(tmp_path, delegate, backend, expected):
    (path := tmp_path / "model.pte").write_bytes(handmade.program(delegate=delegate))
    model = export.obtain(Options(model=str(path), backend=backend), Progress())
    assert [problem.id for problem in model.problems] == expected


def test_heavy_operators_outside_the_backend_are_named():
    operators = ("aten::mm.out", "aten::add.out", "aten::convolution.out")
    program = Program(
        methods={"forward": Method(inputs=(), outputs=(), operators=operators)}, backends=("xnnpack",)
    )
    (problem,) = delegation.problems(program, None, None)
    assert problem.id == "heavy-operator-undelegated"
    assert "every aten::convolution and aten::mm," in problem.message


def test_a_phones_failure_gives_the_kernels_reason_and_does_not_blame_the_inputs():
    message = explained(Failure(stage="run", message=f"Execution failed\n{FAILED_KERNEL}", code=0x12)).message
    assert "aten::convolution.out refused its arguments: Expect input tensor to be 3-D or 4-D." in message
    assert "type id" not in message
    assert "The inputs" not in message


def test_missing_kernels_are_listed_once():
    log = "[method.cpp:822] Missing operator: [0] aten::angle.out\n" * 2
    assert runtime_log.reason(log) == "the runtime has no kernel for aten::angle.out"


def test_any_piece_of_a_log_gives_a_short_reason_or_none():
    seeded = random.Random(0)
    for _ in range(300):
        log = "".join(FAILED_KERNEL[seeded.randrange(300) :][: seeded.randrange(400)] for _ in range(4))
        reason = runtime_log.reason(log)
        assert reason is None or ("KernelCall failed" in log and len(reason) < 2000)
