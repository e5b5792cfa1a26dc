"""Users' own modules export, check and run, or are refused with the cause. They share one child process."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from orchestrator import cli, export
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.report import export as export_report
from orchestrator.runners import inputs

pytestmark = pytest.mark.slow
MODULES = Path(__file__).with_name("users_modules.py")


@pytest.fixture(scope="module", autouse=True)
def shared_child():
    with export.one_process():
        yield


def obtain(function, arguments=None, **values):
    return export.obtain(Options(model=f"{MODULES}:{function}", **values), Progress(), arguments)


def error(model):
    return float(model.provenance["export_error"])


def test_an_audio_front_end_that_returns_a_named_tuple():
    model = obtain("front_end")
    assert (len(model.program.methods["forward"].own_outputs), model.problems) == (3, ())
    assert error(model) < 1e-4


@pytest.mark.parametrize(("kind", "earlier_calls"), [("in_containers", 0), ("made_on_first_call", 1)])
def test_a_stream_goes_on_as_in_pytorch(kind, earlier_calls):
    import torch
    from executorch.runtime import Runtime

    from tests.export import users_modules

    program = Runtime.get().load_program(obtain("stream", {"kind": kind}, backend="portable").path)
    method = program.load_method("forward")
    torch.manual_seed(0)
    module, given = users_modules.stream(kind)
    expected = [module(*given).clone() for _ in range(earlier_calls + 3)][earlier_calls:]
    torch.testing.assert_close([method.execute(given)[0].clone() for _ in expected], expected)


@pytest.mark.parametrize(("kind", "words"), [("growing", "past changes its size"), ("through_data", "copy_")])
def test_state_that_a_program_cannot_keep_is_refused(kind, words):
    from orchestrator.export import recipes, sources
    from orchestrator.export.child.tensor_models import LoadedModule
    from tests.export import users_modules

    recipe = recipes.resolve(sources.parse("mv2"), Options())
    with pytest.raises(UsageError, match=words):
        LoadedModule(*users_modules.stream(kind)).trace(recipe, lambda stage: None)


@pytest.mark.parametrize(("step", "least", "low"), [(8, 2, 16), (1, 2, 2), (1, None, 1), (4, None, 4)])
def test_a_declared_minimum_holds_even_where_pytorch_would_assume_it(step, least, low):
    import torch

    from orchestrator.export.child import input_ranges

    size = torch.export.Dim("size", min=least, max=8)
    shapes = ({0: size if step == 1 else step * size},)
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(4 * step),), dynamic_shapes=shapes)
    assert input_ranges.declared(program, shapes)[0][0].low == low


def test_a_pruning_mask_is_not_stored():
    assert obtain("pruned").path.stat().st_size < 1.2 * 4 * 128 * 128


def test_computed_weights_give_the_program_of_their_stored_twin():
    model, twin = obtain("normalized"), obtain("normalized", {"folded": True})
    method = model.program.methods["forward"]
    assert (method.delegates, method.operators) == (("XnnpackBackend",), ())
    assert method == twin.program.methods["forward"]
    assert [each.provenance["weight_rewrites"] for each in (model, twin)] == ["folded", "none"]
    assert error(model) < 1e-5


@pytest.mark.parametrize(
    ("quant", "bytes_a_weight", "limit"), [("none", 4, 1e-5), ("int8", 1, 0.3), ("8da4w", 1.6, 0.6)]
)
def test_a_tied_table_is_delegated_quantized_and_stored_once(quant, bytes_a_weight, limit):
    """The model also adds to its indices and to a mask, which int8 must leave alone."""
    model = obtain("tied", quant=quant)
    assert [value.name for value in model.program.methods["forward"].inputs] == [
        "attention_mask",
        "input_ids",
    ]
    assert model.problems == ()
    assert error(model) < limit
    assert model.path.stat().st_size < bytes_a_weight * 1064 * 64 + 25_000
    assert model.provenance.get("float_weights") == (None if quant == "none" else "0%")


def test_the_share_that_stays_in_float_is_shown():
    model = obtain("mostly_convolutions", quant="8da4w")
    assert [problem.id for problem in model.problems] == ["mostly-float"]
    assert "  in float    98% of the weights" in export_report.to_lines(model)


def test_declared_ranges_travel_with_the_file():
    model = obtain("clips", backend="portable")

    def shapes(dims):
        made = inputs.make(Options(model="m", input_dims=dims), model, model.program.methods["forward"])
        return [tensor.shape for tensor in made.tensors]

    assert shapes("1,16,6;1,16,1") == [(1, 16, 6), (1, 16, 1)]
    for dims, words in {
        "1,8,6;1,8,1": "dimension 1 was exported for 16 to 64, in multiples of 4",
        "1,18,6;1,18,1": "in multiples of 4",
        "1,16,3;1,16,1": "dimension 2 was exported for 6 only",
        "1,16,6;1,20,1": "to follow dimension 1 of input 0 and so must be 16",
    }.items():
        with pytest.raises(UsageError, match=words):
            shapes(dims)


def test_streams_changed_inputs_and_quantized_modules_are_measured_and_a_kernel_is_blamed(tmp_path):
    names = ("streaming", "input_changed", "quantized", "video")
    flags = "-d host --check-outputs --output 0 --rounds 2 --iter 2 --warmup 1 --threads 1 --format json"
    models = [f"{MODULES}:{name}" for name in names]
    result = CliRunner().invoke(cli.build(), ["run", *models, *flags.split(), "--output-folder", tmp_path])
    printed = json.loads(result.stdout)
    series = {row["model"]: row["series"].split("|")[2] for row in printed["rows"] if row["value"]}
    assert series == {
        "users_modules.streaming": "none",
        "users_modules.input_changed": "none",
        "users_modules.quantized": "int8",
    }
    assert np.load(tmp_path / "case-2" / "output0.npy").tolist() == [[24, 24, 24]]
    (failure,) = [problem for problem in printed["problems"] if problem["severity"] == "error"]
    assert "aten::convolution.out refused its arguments: Expect input tensor to be 3-D" in failure["message"]
    of_video = {p["id"]: p["message"] for p in printed["problems"] if p["model"] == "users_modules.video"}
    assert "type id" not in str(of_video)


def test_a_program_that_was_saved_in_training_mode_is_refused(tmp_path):
    obtain("save_in_both_modes", {"folder": str(tmp_path)}, backend="portable")

    def exported(name):
        return export.obtain(Options(model=str(tmp_path / f"{name}.pt2"), backend="portable"), Progress())

    assert error(exported("norm-eval")) < 1e-5
    assert error(exported("idle-train")) == 0
    for name, operator in (("dropout", "aten::dropout"), ("norm", "aten::batch_norm")):
        with pytest.raises(UsageError, match=rf"training mode, so its {operator} .* model\.eval\(\)"):
            exported(f"{name}-train")


@pytest.mark.skipif(
    not os.environ.get("POCKETBENCH_LONG_TESTS"),
    reason="a failure ends the child; set POCKETBENCH_LONG_TESTS=1",
)
def test_failures_name_their_cause():
    with pytest.raises(PocketbenchError, match=r"in studio::twice at users_modules\.py:\d+"):
        obtain("own_operator")
    with pytest.raises(UsageError, match="quantized as int8 already"):
        obtain("quantized", quant="8da4w")
    assert obtain("quantized", quant="int8").problems == ()
