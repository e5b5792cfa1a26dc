from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.protocol import Caller, Generation, Reply

durations = st.integers(1, 10**12)


def reply(**fields):
    return Reply(**{"version": 1, "job_id": "j", "build_id": "b", "status": "ok"} | fields)


@pytest.mark.parametrize(
    ("label", "unit", "metric", "value"),
    [
        ("model_load_time(ns)", None, "model_load_time(ms)", 0.002048),
        ("Model Load Time [s]", "seconds", "model_load_time(ms)", 2_048_000),
        ("avg_inference_latency", "µs", "inference_latency(ms)", 2.048),
        ("generate_time_us", None, "generate_time(ms)", 2.048),
        ("token_per_sec", None, "tokens/s", 2048),
        ("peak_memory(kB)", None, "peak_memory(mb)", 2),
        ("gpu_wait(us)", None, "gpu_wait(ms)", 2.048),
        ("model_load_time", None, "model_load_time", 2048),
        ("inference_latency(gpu)", "ms", "inference_latency(gpu)(ms)", 2048),
        ("cache(kb)", None, "cache(kb)", 2048),
        ("tokens_per_ms", None, "tokens_per_ms", 2048),
        ("items", None, "items", 2048),
    ],
)
def test_labels(label, unit, metric, value):
    conversion = parse.normalize(label, unit)
    assert (conversion.metric, conversion(2048)) == (metric, value)


def test_our_own_labels_stay():
    for name, metric in metrics.ALL.items():
        assert (
            parse.normalize(name) == parse.normalize(name, metric.unit) == parse.Conversion(name, metric.unit)
        )


pieces = [
    "a",
    "tokens/s",
    "generate_time",
    "peak_memory",
    " ",
    "(ms)",
    "(NS)",
    "_us",
    "[s]",
    "(kb)",
    "(x)",
    "(",
]


@pytest.mark.parametrize("unit", [None, "ns", "ms", "kB", "MiB", "W", "tok/s"])
def test_normalizing_twice_changes_nothing(unit):
    for label in map("".join, product(pieces, ["", *pieces], ["", *pieces])):
        try:
            once = parse.normalize(label, unit)
        except ValueError:
            continue
        assert parse.normalize(once.metric, once.unit) == parse.Conversion(once.metric, once.unit)


@given(durations)
def test_each_unit_gives_the_same_time(nanoseconds):
    assert parse.normalize("t(ns)")(nanoseconds) == parse.ms(nanoseconds)
    assert parse.normalize("t(s)")(parse.seconds(nanoseconds)) == pytest.approx(parse.ms(nanoseconds))
    assert parse.ns(parse.seconds(nanoseconds)) == nanoseconds


@given(st.lists(durations, min_size=1), st.integers(1, 1000))
def test_a_sample_covers_its_batch_and_zero_is_none(samples, batch):
    found = parse.reply_samples(reply(samples_ns=[0, *samples], batch=batch, load_ns=0))
    assert found == {"inference_latency(ms)": pytest.approx([sample / batch / 1e6 for sample in samples])}
    assert parse.reply_samples(reply(samples_ns=samples, status="error")) == {}


def test_throughput_spans_all_callers():
    callers = [Caller(samples_ns=[1] * 5, start_ns=start, end_ns=start + 10**9) for start in (0, 10**9)]
    assert parse.reply_samples(reply(callers=callers))["inferences/s"] == [5]


@given(durations, durations, st.integers(1, 200))
def test_the_decode_rate_leaves_out_prefill(first, step, tokens):
    times = [first + step * token for token in range(tokens)]
    found = parse.generation_values(Generation(callbacks_ns=times, end_ns=times[-1] + 5, prompt_tokens=7))
    assert found.get("tokens/s") == (pytest.approx(1e9 / step) if tokens > 1 else None)
    assert found["prefill_tokens/s"] == pytest.approx(7e9 / first)
    assert found["generate_time(ms)"] == times[-1] / 1e6


@pytest.mark.parametrize(("end_ms", "rate"), [(1300, 50), (99_000, None)])
def test_held_back_callbacks_defer_to_the_stats_unless_the_clock_jumped(end_ms, rate):
    stats = {"inference_start_ms": 1000, "first_token_ms": 1100, "inference_end_ms": end_ms}
    generation = Generation(callbacks_ns=[250_000_000], end_ns=300_000_000, generated_tokens=11, stats=stats)
    assert parse.generation_values(generation).get("tokens/s") == rate
