import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.options import limits, validation
from orchestrator.options.limits import Limit

METRICS = st.sampled_from(list(metrics.ALL.values()))
SIGNS = st.sampled_from([">=", "<="])
BOUNDS = st.floats(min_value=0, allow_infinity=False)
SPACES = st.sampled_from(["", " ", "  ", "\t", "\u00a0"])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tokens/s>=20", "tokens/s>=20"),
        ("tokens/s >= 20", "tokens/s>=20"),
        ("tokens/s>20", "tokens/s>=20"),
        ("tokens/s => 20.0 tok/s", "tokens/s>=20"),
        ("'tokens/s\u226520'", "tokens/s>=20"),
        ("Peak_Memory<=900MB", "peak_memory(mb)<=900"),
        ("peak memory (MiB) < 9e2", "peak_memory(mb)<=900"),
        ("inference-latency\u2264.5ms", "inference_latency(ms)<=0.5"),
        ("speed_vs_baseline>=0.95x", "speed_vs_baseline(ratio)>=0.95"),
    ],
)
def test_a_limit_is_read_as_people_type_it(typed, meant):
    assert validation.single({"require": typed}).require == (meant,)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("tokens/s", "Without quotes, a shell takes > and < for files"),
        ("tokens/s=20", "it has no >= or <=. Write"),
        ("token/s>=20", "Did you mean 'tokens/s'?"),
        ("memory<=900", "Did you mean 'peak_memory'?"),
        ("latency<=5", "Did you mean 'inference_latency'?"),
        ("fps>=30", "Use one of first_load_time,"),
        ("20<=tokens/s", "it must begin with a metric"),
        ("tokens/s>=20,peak_memory<=900", "it has 2 comparisons"),
        ("peak_memory<=1GB", "the unit of peak_memory is mb, not 'gb'"),
        ("inference_latency(s)<=1", "the unit of inference_latency is ms, not 's'"),
        ("speed_vs_baseline>=95%", "is ratio, not '%'"),
        *(
            (f"peak_memory<={bad}", "must end in a number")
            for bad in ("", "1,000", "-1", "nan", "inf", "1e999")
        ),
        ("tokens/s>=" + "1" * 10**6, "over 200 characters"),
        (20, "a limit is text"),
        (["tokens/s>=20"] * 101, "at most 100 limits"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_limit_is_refused_with_its_cause(typed, cause):
    with pytest.raises(UsageError) as refused:
        validation.single({"require": typed})
    assert cause in refused.value.message


@given(METRICS, SIGNS, BOUNDS)
def test_the_stored_spelling_reads_back_exactly(metric, sign, bound):
    limit = Limit(metric.name, sign, bound)
    assert limits.parse(str(limit)) == limit and limit.allows(bound)


@given(METRICS, SIGNS, BOUNDS, SPACES, st.booleans(), st.sampled_from([str.upper, str.title, str]))
def test_spaces_capitals_and_the_place_of_the_unit_change_nothing(metric, sign, bound, space, after, cased):
    parts = (metric.stem, sign, repr(bound), metric.unit) if after else (metric.name, sign, repr(bound))
    assert limits.parse(cased(space.join(("", *parts, "")))) == Limit(metric.name, sign, bound)


@given(st.lists(st.sampled_from(["tokens/s", "model_size", *"<>=()'.e-1 \n", "mb"]) | st.text(max_size=3)))
def test_any_text_is_a_limit_or_a_refusal(pieces):
    try:
        limit = limits.parse("".join(pieces))
    except ValueError as refusal:
        assert any(advice in str(refusal) for advice in ("as in", "Did you mean", "Use one", "Give the"))
    else:
        assert limit.metric in metrics.ALL and limit.bound >= 0
