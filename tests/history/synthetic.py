"""Made-up histories and runs for the tests."""

import hashlib
from datetime import UTC, datetime, timedelta

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.conditions import Conditions
from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Reply
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.rows import Results, Row, case_key, series_key, timestamp

START = datetime(2026, 1, 1, 2, tzinfo=UTC)


def night(number):
    return timestamp(START + timedelta(days=number))


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


def noisy(levels, cv=0.02, seed=0):
    return (np.array(levels) * (1 + cv * np.random.default_rng(seed).normal(size=len(levels)))).tolist()


def row(number, value, model="llama", device="phone", metric="tokens/s", **more):
    case = case_key(model, more.get("backend"), more.get("quantization"), device, "app")
    labels = {"time": night(number), "run_id": f"run-{number}", "commit": commit(number)}
    return Row(
        series=series_key(case, metric),
        model=model,
        device=device,
        runner="app",
        metric=metric,
        value=float(value),
        **labels | more,
    )


def failure(number, model="llama", device="phone", message="The app crashed.", **more):
    case = case_key(model, more.get("backend"), more.get("quantization"), device, "app")
    return Problem(
        "app-crashed", "error", message, model, device, time=night(number), run_id=f"run-{number}", case=case
    )


def series(values, **labels):
    """A night for each value. None is a night that failed."""
    found = Results()
    for number, value in enumerate(values):
        if value is None:
            found.problems.append(failure(number, **labels))
        else:
            found.rows.append(row(number, value, **labels))
    return found


def showcase():
    """Sixty nights of six cases, with one of everything that a report shows."""
    cases = [
        ("demo-llm-600m", "8da4w", "A", "tokens/s", 0.018, [62] * 41 + [55] * 19),
        ("demo-vision", "int8", "B", "inference_latency(ms)", 0.02, [2.7] * 52 + [3.1] * 8),
        ("demo-llm-600m", "8da4w", "B", "tokens/s", 0.025, [23] * 24 + [26.5] * 36),
        ("demo-vision", "int8", "A", "inference_latency(ms)", 0.02, [4.1] * 18 + [4.7] * 12 + [4.1] * 30),
        ("demo-speech", "none", "A", "inference_latency(ms)", 0.04, [118] * 60),
        ("demo-speech", "none", "B", "inference_latency(ms)", 0.015, [140] * 59 + [163]),
    ]
    found = Results()
    for seed, (model, quantization, phone, metric, cv, levels) in enumerate(cases):
        labels = {"backend": "xnnpack", "quantization": quantization}
        device = f"demo phone {phone}"
        for number, value in enumerate(noisy(levels, cv, seed)):
            if number in (12 + 5 * seed, 33 + seed) and seed % 2 == 0:
                found.problems.append(failure(number, model, device, **labels))
                continue
            hot = number == 8 + 7 * seed
            value *= (0.84 if metrics.direction(metric) == "higher" else 1.2) if hot else 1
            runtime = "1.5.1" if number >= 41 else "1.5.0"
            found.rows.append(
                row(
                    number, value, model, device, metric, low=value * (1 - cv), high=value * (1 + cv),
                    throttled=hot, provenance={"runtime_version": runtime}, **labels,
                )
            )  # fmt: skip
    return found


def stored_run(model="demo-vision"):
    """A run whose phone warms until it throttles, with a sustained case and one that failed."""
    random = np.random.default_rng(0)

    def timed(level_ms, celsius, **more):
        samples = (np.array(level_ms) * random.lognormal(0, 0.04, len(level_ms)) * 1e6).astype(int).tolist()
        reply = Reply(
            version=1, job_id="j", build_id="b", status="ok", threads=4, samples_ns=samples,
            load_ns=int(random.normal(80e6, 4e6)), first_ns=int(random.normal(15e6, 1e6)),
        )  # fmt: skip
        before, after = (Conditions(temperatures={"skin": degrees}) for degrees in celsius)
        return RoundRecord(time=night(0), reply=reply, before=before, after=after, **more)

    def case(name, work=None, **more):
        key = case_key(name, "xnnpack", None, "demo phone", "app", work)
        return CaseRecord(key=key, model=name, backend="xnnpack", device="demo phone", runner="app", **more)

    warming = [
        timed([level * (1.3 if n in (6, 7) else 1)] * 50, (degrees, degrees + 1.5), throttled=n in (6, 7))
        for n, (level, degrees) in enumerate(
            zip(noisy([10] * 12), (30, 31, 32, 34, 35, 37, 40, 41, 34, 34, 35, 35), strict=True)
        )
    ]
    during = [(s, Conditions(temperatures={"skin": 30 + s / 2}, thermal_status=s // 18)) for s in range(26)]
    long = timed([100] * 180 + [140] * 50, (30, 43), duration_s=25, during=during)
    cases = [
        case(model, state="measured", rounds=warming, provenance={"os": "Android 15"}),
        case(model, {"sustained": 25}, state="measured", rounds=[long], options={"sustained": 25}),
        case("demo-llm", state="failed", problems=[Problem("load-failed", "error", "It is not a program.")]),
    ]
    return RunRecord(
        run_id="20260101-020000-abcdef",
        time=night(0),
        commit=commit(0),
        branch="main",
        finished=True,
        cases=cases,
    )
