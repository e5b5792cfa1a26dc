"""One result of each kind that has a page, all from simulated phones."""

from dataclasses import replace

import numpy as np

from orchestrator.base.problems import Problem
from orchestrator.report import bisect, compare, tune
from orchestrator.report import run as run_report
from orchestrator.results import comparison, conclusions, profile_changes
from orchestrator.results.conclusions import Conclusion
from orchestrator.results.record import CaseRecord, QualityRecord, RoundRecord, RunRecord
from orchestrator.results.rows import Results, case_key, series_key
from orchestrator.results.summary import summarize
from tests.bisecting import simulation as bisecting
from tests.history.synthetic import commit, failure, night, noisy, row, stored_run
from tests.results.test_profile_changes import operator, side, stack
from tests.tuning import simulation as tuning

LATENCY, KL, MEMORY = "inference_latency(ms)", "kl_divergence(nats)", "peak_memory(mb)"
ENERGY = "energy_per_token(mj)"


def case(model, speed, quantization="8da4w", device="demo phone", *, rounds=12, memory=400, kl=None, **work):
    """An LLM that decodes at about this speed."""
    random = np.random.default_rng(round(speed * 100))
    timed = [
        RoundRecord(
            time=night(0),
            turn=turn,
            samples={
                "tokens/s": (speed * random.lognormal(0, 0.008) * random.lognormal(0, 0.02, 8)).tolist(),
                "model_load_time(ms)": [memory * random.lognormal(0, 0.1)],
                MEMORY: [memory * random.lognormal(0, 0.002)],
            },
        )
        for turn in range(rounds)
    ]
    quality = kl and QualityRecord(
        samples={KL: [kl * share for share in (0.9, 1.1, 0.95, 1.05)]}, passages=[255] * 4, reference=model,
        origin="default text", inputs_hash="text",
    )  # fmt: skip
    return CaseRecord(
        key=case_key(model, "xnnpack", quantization, device, "app", work), model=model, backend="xnnpack",
        quantization=quantization, device=device, runner="app", state="measured", rounds=timed, options=work,
        settings={"threads": 4, "prompt_tokens": 64, "generated_tokens": 128} | work, quality=quality,
    )  # fmt: skip


def run_of(*cases, run_id="20260101-020000-abcdef"):
    return RunRecord(run_id=run_id, time=night(0), commit=commit(0), finished=True, cases=list(cases))


def sweep(model="demo-llm"):
    speeds = {1: 21, 2: 39, 4: 58, 6: 58.2}
    cases = [case(model, speed, memory=400 + 9 * n, kl=0.08, threads=n) for n, speed in speeds.items()]
    cases[0].options["require"] = ["tokens/s>=30"]
    return run_of(*cases)


def profiled(model="demo-vision"):
    """With a sustained case and a failed one."""
    run = stored_run(model)
    measured = side([*stack("a", "b"), operator("aten::flip.out", "head")], 1).profile
    run.cases[0].profile = measured | {"not_delegated": ["aten::flip.out"]}
    return run


def compared(model="demo-llm", rounds=12):
    a, b = case("old", 58, rounds=rounds, kl=0.08), case(model, 52, rounds=rounds, memory=460, kl=0.03)
    profiles = [side(stack("a", "b"), 1), side([*stack("a", "b"), operator("aten::flip.out", "head")], 2)]
    run = run_of(a, b)
    found = Conclusion(
        pairs=[comparison.compare(a, b, 1.5, interleaved=True)],
        profile_changes=profile_changes.against_first(profiles),
        problems=[Problem("too-few-pairs", "warning", "Allow more rounds.")] if rounds < 6 else [],
    )
    conclusions.keep(found, run, None)
    summary = replace(summarize(run), pairs=found.pairs, profile_changes=found.profile_changes)
    return run, replace(summary, problems=found.problems)


def tuned():
    phone = tuning.Phone(noise=0.005)
    kinds = ((1.0, 0.05, 90), (1.003, 0.06, 95), (1.4, 0.01, 160), (0.7, 0.4, 60))
    candidates = [tuning.Candidate(phone, level, size, kl) for level, kl, size in kinds]
    search = tuning.Search(phone, candidates, require=["kl_divergence<=0.1"], rounds=6)
    for each, name in zip(search.cases, ("int8", "8da4w", "float", "int4"), strict=True):
        each.record.model = f"demo-{name}"
    result, run = search.run(), search.context.folder.run
    conclusions.keep(Conclusion(decisions=result.decisions, problems=result.problems), run, None)
    return run, result


def bisected():
    phone = tuning.Phone(noise=0.01)
    search = bisecting.Simulation(
        8, lambda place: tuning.Candidate(phone, 1.12 if place >= 5 else 1), phone.clock, phone.device
    )
    result, run = search.run(), search.context.folder.run
    conclusions.keep(Conclusion(bisection=result), run, None)
    return run, result


def of_each_kind(model="demo-llm"):
    """By name: the saved run, the module that reports it, and what the command gave that module."""
    runs = {"one-case": run_of(case(model, 58)), "sweep": sweep(model), "profile": profiled(model)}
    return {name: (run, run_report, summarize(run)) for name, run in runs.items()} | {
        name: (run, module, result)
        for name, module, (run, result) in (
            ("comparison", compare, compared(model)),
            ("short-comparison", compare, compared(model, rounds=3)),
            ("tune", tune, tuned()),
            ("bisect", bisect, bisected()),
        )
    }


def fleet():
    """Sixty nights of one LLM in several versions on two phones, with one event of each kind."""
    versions = [
        ("xnnpack", "8da4w", 58, 0.081, 410, 52),
        ("xnnpack", "int8", 41, 0.012, 690, 71),
        ("vulkan", "8da4w", 58.3, 0.083, 560, 66),
        ("xnnpack", "none", 17, 0.0001, 2300, 190),
    ]
    found, work = Results(), {"prompt_tokens": 64, "generated_tokens": 128}
    for place, (backend, quantization, speed, kl, memory, energy) in enumerate(versions):
        for phone, factor in (("demo phone A", 1), ("demo phone B", 0.55)):
            labels = {"model": "demo-llm", "device": phone, "backend": backend, "quantization": quantization}
            levels = [speed * factor * (1.14 if quantization == "int8" and n < 44 else 1) for n in range(60)]
            for n, value in enumerate(noisy(levels, 0.015, seed=place + round(10 * factor))):
                if n == 59 and phone.endswith("B"):
                    found.problems.append(failure(n, **labels))
                    continue
                hot = n in (14 + place, 59) and place == 0
                value *= 0.52 if hot else 1
                figures = {KL: kl, MEMORY: memory, ENERGY: energy / factor**0.5}
                bounds = {"low": value * 0.98, "high": value * 1.02, "throttled": hot, "settings": work}
                found.rows += [] if n in (30, 31) else [row(n, value, **labels, **bounds)]
                found.rows += [
                    row(n, each, metric=name, **labels) for name, each in figures.items() if n > 49
                ]
    found.rows = [
        replace(r, series=series_key(r.series.rpartition("|")[0] + "|energy_source=rails", ENERGY))
        if r.metric == ENERGY
        else r
        for r in found.rows
    ]
    return found
