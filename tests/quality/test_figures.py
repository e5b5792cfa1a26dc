"""From stored samples to intervals, verdicts, limits and the history."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import history
from orchestrator.commands import compare_sides, outcome, saved_runs
from orchestrator.report import compare, html
from orchestrator.report import run as run_report
from orchestrator.results import quality
from orchestrator.results.quality import COSINE, KL, PERPLEXITY, TOP1
from orchestrator.results.record import CaseRecord, QualityRecord, RoundRecord, RunRecord
from orchestrator.results.rows import Results, case_key, case_of
from orchestrator.results.summary import summarize
from orchestrator.runners import similarity
from tests.history.synthetic import night, noisy, row


def scored(passages=None, **samples):
    named = {
        {"kl": KL, "top1": TOP1, "perplexity": PERPLEXITY, "cosine": COSINE}[k]: v for k, v in samples.items()
    }
    return QualityRecord(
        samples={metric: list(values) for metric, values in named.items()},
        passages=passages or [255] * len(samples.get("kl", ())),
        reference="llama",
        origin="default text",
        series={"quality_text": "abc"},
        inputs_hash="same",
    )


def run_of(record, speed=20.0, **fields):
    rounds = [RoundRecord(time="", turn=n, samples={"tokens/s": [speed + n / 100]}) for n in range(8)]
    labels = {"model": "llama", "quantization": "8da4w", "device": "phone", "runner": "app"}
    key = case_key("llama", None, "8da4w", "phone", "app")
    case = CaseRecord(key=key, state="measured", rounds=rounds, quality=record, **labels, **fields)
    return RunRecord(run_id="run", time=night(0), cases=[case])


def estimates(record):
    return quality.estimates(run_of(record).cases[0])


@given(
    st.lists(
        st.tuples(st.floats(0, 9), st.floats(0, 1), st.floats(0.1, 99), st.integers(15, 255)), min_size=1
    )
)
def test_each_figure_is_the_mean_over_positions_and_lies_in_its_interval(passages):
    kl, top1, perplexity, sizes = zip(*passages, strict=True)
    found = estimates(scored(sizes, kl=kl, top1=top1, perplexity=perplexity))
    assert found[KL].value == pytest.approx(np.repeat(kl, sizes).mean())
    assert found[PERPLEXITY].value == pytest.approx(np.exp(np.log(np.repeat(perplexity, sizes)).mean()))
    for metric, one in found.items():
        least, most = quality.RANGES[metric]
        assert one.low is None if len(sizes) == 1 else least <= one.low <= one.value <= one.high <= most


def test_the_interval_holds_the_true_value_in_about_95_of_100_texts():
    texts = np.random.default_rng(0).gamma(16, 0.3 / 16, (300, 8))
    held = [one.low <= 0.3 <= one.high for one in (estimates(scored(kl=kl))[KL] for kl in texts)]
    assert 0.91 <= np.mean(held) <= 0.98


def test_a_few_inputs_that_all_agree_do_not_prove_that_all_would():
    found = estimates(scored(cosine=[1] * 16, top1=[1] * 16))[TOP1]
    assert (found.value, found.low, found.high) == (1, pytest.approx(0.806, abs=1e-3), 1)


def test_cosine_is_that_of_the_worst_output_and_leaves_out_padding():
    good, turned = np.ones((2, 1, 3, 2)), np.ones((2, 1, 3, 2))
    turned[:, :, 2] = -1
    assert similarity.of_calls([(good, good), (turned, good)], None, False)[COSINE] == pytest.approx(
        [1 / 3] * 2
    )
    mask = np.array([[[1, 1, 0]]] * 2)
    assert similarity.of_calls([(turned, good)], mask, False)[COSINE] == pytest.approx([1, 1])
    assert np.isnan(similarity.of_calls([(good, good), (good * np.nan, good)], None, False)[COSINE]).all()


def test_a_model_that_gives_one_number_is_judged_across_its_calls():
    expected, measured = np.random.default_rng(0).random((2, 20, 1, 1))
    found = estimates(scored(cosine=similarity.of_calls([(measured, expected)], None, False)[COSINE]))[COSINE]
    exact = np.vdot(measured, expected) / np.linalg.norm(measured) / np.linalg.norm(expected)
    assert (found.value, found.low < exact < found.high < 1) == (pytest.approx(exact), True)


def test_one_passage_or_unlike_random_inputs_still_give_a_verdict():
    random = [scored(cosine=noisy([level] * 16, 0.002)) for level in (0.99, 0.9)]
    for number, record in enumerate(random):
        record.origin, record.inputs_hash = "random inputs", str(number)
    for records in (random, [scored(kl=[0.0]), scored(kl=[0.02])]):
        assert saved_runs.compare([*map(run_of, records)], 1.5, False).comparisons[-1].verdict == "worse"


def test_a_limit_on_quality_has_every_side_scored():
    ((a, b),) = compare_sides.options_of_sides(["mv2", "mv3"], {"require": ["cosine_similarity>=0.9"]})
    assert (a.quality, a.require, len(b.require)) == (True, (), 1)


def test_the_text_names_the_quality_series_alone_and_a_limit_binds():
    run = run_of(scored(kl=[0.3, 0.32, 0.34]), options={"require": ["kl_divergence(nats)<=0.1"]})
    summary = summarize(run)
    series = {each.metric: each.series for each in summary.rows}
    assert series == {
        "tokens/s": "llama||8da4w|phone|app|tokens/s",
        KL: "llama||8da4w|phone|app|quality_text=abc|kl_divergence(nats)",
    }
    assert set(map(case_of, series.values())) == {run.cases[0].key}
    assert outcome.exit_code(summary) == 3


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_every_output_says_what_was_scored_or_that_nothing_was(format, tmp_path):
    def shown(run):
        if format != "html":
            return " ".join(run_report.render(summarize(run), format, plain=True).replace("\\", "").split())
        html.write_run(tmp_path / "run.html", run)
        return (tmp_path / "run.html").read_text("utf-8")

    assert "What 8da4w costs in quality was not measured: add --quality." in shown(run_of(None))
    text = shown(run_of(scored(kl=[0.3, 0.32]).model_copy(update={"random_weights": True})))
    assert "510 positions on the default text, which is model-written. Its weights are random" in text
    assert "0.3100" in text


def test_a_side_that_is_faster_and_worse_is_a_regression():
    # Unless passages are paired, this hides the difference.
    hardness = np.array([0.1, 0.5, 0.2, 0.9, 0.3, 0.4])
    a, b = run_of(scored(kl=hardness)), run_of(scored(kl=hardness + noisy([0.03] * 6)), speed=30)
    summary = saved_runs.compare([a, b], 1.5, False)
    speed, kl = summary.comparisons
    assert (speed.verdict, kl.verdict, kl.ratio) == ("better", "worse", None)
    assert 0.028 < kl.difference_low < kl.difference < kl.difference_high < 0.032
    assert "B loses more quality: kl_divergence(nats) +0.030" in compare.render(summary, "table", plain=True)
    assert outcome.exit_code(summary, fail_on_regression=True) == 3

    b.cases[0].quality.inputs_hash = "other"
    summary = saved_runs.compare([a, b], 1.5, False)
    assert (len(summary.comparisons), summary.problems[-1].id) == (1, "not-compared")


def test_rounding_noise_between_unquantized_sides_is_no_difference():
    runs = [run_of(scored(kl=[level] * 4)) for level in (1e-9, 5e-9)]
    assert saved_runs.compare(runs, 1.5, False).comparisons[-1].verdict == "same"


@pytest.mark.parametrize(
    ("metric", "before", "after", "caught"),
    [(KL, 0.2, 0.26, True), (KL, 0, 0.02, True), (KL, 1e-9, 9e-9, False), (COSINE, 0.9995, 0.995, True)],
)
def test_a_night_that_is_faster_and_worse_is_caught_at_once(metric, before, after, caught):
    speeds = [row(n, value) for n, value in enumerate(noisy([50] * 12 + [70]))]
    scores = [row(n, before if n < 12 else after, metric=metric, settings={"threads": 4}) for n in range(13)]
    scores[-1] = replace(scores[-1], settings={"threads": 2})  # A change of method is no excuse.
    findings = history.check(results=Results(speeds + scores))
    assert [(c.metric, c.verdict) for c in findings.changes] == [(metric, "regression")] * caught
    assert findings.exit_code() == 3 * caught
