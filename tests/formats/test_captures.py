"""Real programs' output against the values that were worked out from its raw numbers."""

import json

import pytest

from orchestrator.formats import files

# The expectations' names are descriptive. Each is one of our metrics, perhaps in another unit.
OURS = {
    "model_load_time(ms)": ("model_load_time", "init", "load: clock time, mean of values"),
    "generate_time(ms)": ("generate_time", "generate_time (inference end - start)"),
    "inference_latency(ms)": (
        "avg_inference_latency",
        "inference avg",
        "forward: clock time, mean of values",
    ),
    "first_inference_latency(ms)": ("first inference",),
    "warmup_latency(ms)": ("warmup avg",),
    "time_to_first_token(ms)": ("time_to_first_token",),
    "tokens/s": ("token_per_sec", "decode rate", "tg128"),
    "prefill_tokens/s": ("prefill rate", "pp512"),
    "overall_tokens/s": ("overall rate",),
    "prefill_time(ms)": ("pp512 time",),
    "decode_time(ms)": ("tg128 time",),
    "peak_inference_mem_usage(mb)": ("forward: peak physical memory",),
    "inference_mem_change(mb)": ("forward: physical memory change",),
}
METRICS = {name: metric for metric, names in OURS.items() for name in names}
# A status is no measurement, and the printed average is the mean of the values, rounded.
NOT_ROWS = ("load_status", "forward: clock time, printed average")


def test_every_capture_gives_its_expected_values(shared_data):
    folder = shared_data / "results"
    expectations = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert len(expectations) >= 22
    for name, expected in expectations.items():
        results = files.read([folder / name])
        if "must refuse the file or" in expected.get("note", ""):
            assert (results.rows, files.exit_code(results)) == ([], 2)
            assert "line 2: the row has 41 cells and the header 42" in results.problems[0].message
            continue
        assert bool(results.rows) == bool(expected["values"]) != bool(results.problems), name
        for figure in (f for f in expected["values"] if f["metric"] not in NOT_ROWS):
            model, _, label = figure["metric"].rpartition(": ")
            metric = METRICS.get(figure["metric"], label)
            rows = [
                r for r in results.rows if r.metric == metric and (metric != label or model in ("", r.model))
            ]
            scale = 2**20 / 1000 if figure["unit"] == "kB" else 1
            wanted = [] if figure["value"] is None else [figure["value"]]
            assert [row.value * scale for row in rows] == pytest.approx(wanted, rel=1e-4), (name, figure)
