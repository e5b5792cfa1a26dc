"""The operator in eager PyTorch, against plain lists and the real kernel. test_op.py runs its exports."""

import itertools
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.microbench import fbgemm

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def reorder(torch):
    return import_module("orchestrator.commands.microbench.operators.reorder_batched_ad_indices")


@pytest.fixture(scope="module")
def real_kernel(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(fbgemm.folder())
        import_module("fbgemm_gpu")
    return torch.ops.fbgemm


@st.composite
def requests(draw):
    """Lists as `[batch][table][ad]`. Lists, and whole batches, may be empty."""
    tables, broadcast = draw(st.integers(1, 4)), draw(st.booleans())
    counts = draw(st.lists(st.integers(0, 4), min_size=1, max_size=5).filter(any))
    numbers = itertools.count(1)

    def one_list():
        return list(itertools.islice(numbers, draw(st.integers(0, 4))))

    nested = [[[one_list() for _ in range(1 if broadcast else n)] for _ in range(tables)] for n in counts]
    types = draw(st.sampled_from(["float32", "int64"])), draw(st.sampled_from(["int32", "int64"]))
    return nested, counts, broadcast, *types


def call(torch, reorder, nested, counts, broadcast, dtype="int64", itype="int32"):
    """The module, its inputs, and the right result."""
    tables = len(nested[0])
    before = [each for batch in nested for table in batch for each in table]
    after = [
        batch[table][0 if broadcast else ad]
        for table in range(tables)
        for batch, count in zip(nested, counts, strict=True)
        for ad in range(count)
    ]

    def offsets(lengths, kind):
        return torch.tensor([0, *itertools.accumulate(lengths)], dtype=getattr(torch, kind))

    indices = torch.tensor(list(itertools.chain(*before)), dtype=getattr(torch, dtype))
    inputs = (
        offsets(map(len, before), itype),
        indices,
        offsets(map(len, after), itype),
        offsets(counts, "int32"),
    )
    expected = list(itertools.chain(*after))
    return reorder.Reorder(tables, sum(counts), len(expected), broadcast), inputs, expected


def test_worked_examples(torch, reorder):
    module, inputs, _ = call(torch, reorder, [[[[1]], [[2]]], [[[3]], [[4]]]], [2, 2], True)
    assert module(*inputs).tolist() == [1, 1, 3, 3, 2, 2, 4, 4]
    module, inputs, _ = call(
        torch, reorder, [[[[1], [2]], [[3], [4]]], [[[5], [6]], [[7], [8]]]], [2, 2], False
    )
    assert module(*inputs).tolist() == [1, 2, 5, 6, 3, 4, 7, 8]


@given(requests())
def test_ragged_lists_match_plain_python(torch, reorder, asked):
    module, inputs, expected = call(torch, reorder, *asked)
    result = module(*inputs)
    assert result.tolist() == module.reference(*inputs).tolist() == expected
    assert result.dtype == inputs[1].dtype


@given(requests())
def test_ragged_lists_match_fbgemm(torch, reorder, real_kernel, asked):
    module, inputs, _ = call(torch, reorder, *asked)
    if module.size:
        assert torch.equal(module(*inputs), module.rival(*inputs)())


@given(
    sizes=st.tuples(*[st.integers(1, 5)] * 4),
    dtype=st.sampled_from(["float", "long"]),
    itype=st.sampled_from(["int", "long"]),
    broadcast=st.booleans(),
    ragged=st.booleans(),
)
def test_generated_inputs_are_fbgemms(torch, reorder, real_kernel, sizes, dtype, itype, broadcast, ragged):
    torch.manual_seed(0)
    module, inputs = reorder.reorder_batched_ad_indices(*sizes, dtype, itype, broadcast, ragged)
    offsets, indices, reordered, batches = inputs
    lengths = real_kernel.reorder_batched_ad_lengths(offsets.diff(), batches, module.ads, broadcast)
    assert torch.equal(reordered.diff(), lengths)
    result = module(*inputs).flatten()
    assert torch.equal(result, module.reference(*inputs)) and torch.equal(result, module.rival(*inputs)())
    batch, tables, length, ads = sizes
    assert (
        module.bytes_moved == batch * tables * length * (ads + (1 if broadcast else ads)) * indices.itemsize
    )
