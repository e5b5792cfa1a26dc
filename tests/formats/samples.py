"""Small files in each format, shaped like real ones, and ways to read them."""

import io
import json

from orchestrator.formats import detect
from orchestrator.formats.hints import Hints

CSV = """time,model,device,metric,value
2026-03-04T02:00:00Z,mv2,Pixel 8,inference_latency(ms),9.25
2026-03-14T02:00:00Z,modèle,Pixel 8,model_load_time(ms),1234.5
"""

STATS = {
    "prompt_tokens": 10,
    "generated_tokens": 40,
    "model_load_start_ms": 1772600000000,
    "model_load_end_ms": 1772600000800,
    "inference_start_ms": 1772600001000,
    "prompt_eval_end_ms": 1772600001500,
    "first_token_ms": 1772600001510,
    "inference_end_ms": 1772600003500,
    "SCALING_FACTOR_UNITS_PER_SECOND": 1000,
}

REPLY = {
    "version": 1,
    "job_id": "j1",
    "build_id": "b1",
    "status": "ok",
    "load_ns": 1_500_000_000,
    "batch": 2,
    "samples_ns": [2_000_000, 4_000_000, 90_000_000],
}

RESULT = {
    "format_version": 1,
    "run_id": "r1",
    "time": "2026-03-04T02:00:00Z",
    "cases": [
        {
            "key": "m|||d|app",
            "model": "m",
            "device": "d",
            "state": "measured",
            "rounds": [{"time": "2026-03-04T02:00:00Z", "turn": turn, "reply": REPLY} for turn in range(3)],
        }
    ],
}

LLAMA_BENCH = {
    "build_commit": "abc123",
    "cpu_info": "CPU",
    "backends": "CPU",
    "model_filename": "C:\\models\\tiny.gguf",
    "model_type": "llama 1B Q4_0",
    "n_threads": 4,
    "type_k": "f16",
    "use_mmap": True,
    "n_prompt": 0,
    "n_gen": 128,
    "test_time": "2026-03-04T02:00:00Z",
    "avg_ns": 4_000_000_000,
    "avg_ts": 32.0,
    "stddev_ts": 0.5,
}

LLAMA_TABLE = """| model         |       size | backend | threads | fa |           test |          t/s |
| ------------- | ---------: | ------- | ------: | -: | -------------: | -----------: |
| llama 1B Q4_0 | 727.75 MiB | CPU     |       4 |  1 |          pp512 | 80.25 ± 0.31 |
| llama 1B Q4_0 | 727.75 MiB | CPU     |       4 |  1 |  tg128 @ d1024 | 20.50 ± 0.10 |
| llama 1B Q4_0 | 727.75 MiB | CPU     |       4 |  1 |     pp64+tg128 | 30.00 ± 0.10 |
"""
LLAMA_BUILD = "\nbuild: 1a2b3c4d (47)\n"

LITERT = """INFO: STARTING!
INFO: Num threads: [4]
INFO: Graph: [/data/local/tmp/mv2.tflite]
INFO: The input model file size (MB): 2.097152
INFO: Inference timings in us: Init: 1.5e+06, First inference: 9000, Warmup (avg): 8000, Inference (avg): 7500
INFO: Memory footprint delta from the start of the tool (MB): init=5.5 overall=20.25
"""

LITERT_BANNER = """INFO: ========== BENCHMARK RESULTS ==========
INFO: Model initialization: 12.50 ms
INFO: Warmup (first):       9.00 ms
INFO: Warmup (avg):         8.00 ms (60 runs)
INFO: Inference (avg):      7.25 ms (130 runs)
INFO: Inference (min):      7.00 ms
INFO: Peak memory:          88.00 MB
"""

ANDROIDX = {
    "context": {"build": {"model": "Pixel 8", "version": {"sdk": 34}}},
    "benchmarks": [
        {
            "name": "forward",
            "className": "com.example.Bench",
            "params": {"size": "224"},
            "metrics": {"timeNs": {"median": 2.5e6, "runs": [2.5e6]}, "allocationCount": {"runs": [3, 4, 9]}},
            "sampledMetrics": {"frameOverrunMs": {"P50": -4.0, "P90": 2.0, "runs": [[1.0]]}},
        }
    ],
}


def observer(payload, marker="PyTorchObserver"):
    return f"03-04 02:00:00.123  4242  4260 I ExecuTorch: {marker} {json.dumps(payload)}\n"


def pep(value, **changes):
    return observer(
        {"type": "NET", "metric": "latency", "unit": "us", "value": value} | changes, "Caffe2Observer"
    )


def xctest(method, metric, values):
    return (
        f"Test Case '-[Bench.Tests test_{method}_llama_xnnpack+custom_q8_pte_iOS_17_2_1_iPhone15_4]' "
        "measured "
        f'[{metric}] average: 0.004, relative standard deviation: 3.1%, values: {values}, baselineName: ""\n'
    )


def minibench(*figures, model="mv2"):
    return [
        {
            "benchmarkModel": {"name": model, "backend": "xnnpack", "quantization": "q8"},
            "metric": metric,
            "actualValue": value,
            "deviceInfo": {"device": "samsung", "arch": "SM-S926U1", "os": "Android 14"},
        }
        for metric, value in figures
    ]


def v3(metric, *values, app="ANDROID_APP", job=7):
    return {
        "timestamp": 1772600000,
        "head_sha": "abc123",
        "job_id": job,
        "benchmark": {"name": "ExecuTorch", "dtype": "q8", "extra_info": {"app_type": app}},
        "model": {"name": "llama", "backend": "xnnpack"},
        "metric": {"name": metric, "benchmark_values": list(values)},
        "runners": [{"name": "A phone", "type": "OS 1"}],
    }


def encoded(data):
    text = data if isinstance(data, str | bytes) else json.dumps(data)
    return text if isinstance(text, bytes) else text.encode()


def read(data, **hints):
    return Hints(**hints).fill(detect.read(io.BytesIO(encoded(data)), "in", Hints(**hints)))


def values(data, **hints):
    return [(row.metric, row.value) for row in read(data, **hints).rows]


def ids(results):
    return [problem.id for problem in results.problems]


EVERY = {
    "csv": CSV,
    "stats": observer(STATS),
    "pep": pep("1500") + pep(2500) + observer({"NET": {"latency": {"value": 1.2, "unit": "ms"}}}),
    "reply": REPLY,
    "result": RESULT,
    "llama": [LLAMA_BENCH],
    "llama log": "loading\n" + json.dumps([LLAMA_BENCH], indent=2),
    "llama table": LLAMA_TABLE,
    "litert": LITERT,
    "banner": LITERT_BANNER,
    "androidx": ANDROIDX,
    "xctest": xctest("forward", "Clock Monotonic Time, s", [0.004112, 0.004114]),
    "minibench": minibench(("model_load_time(ns)", 1.5e9), ("load_status", 0)),
    "early": {"latency": [1.0, 2.0], "errorCode": 0, "loadStart": 5, "loadEnd": 9},
    "v3": [v3("token_per_sec", 10, 12), v3("FAILURE_REPORT", 0, job=8)],
}
