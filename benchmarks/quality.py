"""--quality on SmolLM2: a virtual phone's figures against those of whole logits, and what they cost.

The targets are an error of 5% on each of two texts, a KL divergence of 0.001 without quantization (it rounds
to 0), 1.3x the time of the bare calls (1.11x on the host), and 20 MB of traffic for a new text (4.1 MB).
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import orchestrator
from benchmarks import virtual
from orchestrator import export
from orchestrator.base import metrics
from orchestrator.base.progress import Progress
from orchestrator.export import passages
from orchestrator.options import ExportOptions
from orchestrator.platforms.android.app import AndroidApp
from orchestrator.platforms.host.app import HostApp
from tests.quality import plain

MODEL = "smollm2-135m"
TEXTS = {"default": None, "other": Path(__file__).parents[1] / "docs" / "reference" / "models.md"}
SHORT = {"rounds": 1, "iter": 1, "warmup": 0, "max_new_tokens": 2, "threads": 1, "no_history": True}


def plain_figures(pte, text):
    import torch
    import transformers

    source = export.BUILT_IN[MODEL]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, revision=source.member)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        source.location, revision=source.member, dtype=torch.float32
    )
    tokens = tokenizer((text.read_text("utf-8") if text else passages.default_text()).strip()).input_ids
    cut = [tokens[start : start + 256] for start in range(0, 2048, 256)]
    with torch.no_grad():
        reference = (model(torch.tensor([passage[:-1]])).logits[0].numpy() for passage in cut)
        return plain.figures(cut, reference, plain.logits_of_pte(pte, cut))


@contextmanager
def watching_score_jobs():
    """Yields a list that gets the seconds of each job's bare calls, and the bytes of its reply."""
    jobs = []

    def watched(execute):
        def watch(app, job, timeout_s, folder):
            reply = execute(app, job, timeout_s, folder)
            if job.kind == "score":
                files = sum((folder / name).stat().st_size for name in reply.files())
                jobs.append((sum(reply.samples_ns) / 1e9, files + len(reply.model_dump_json())))
            return reply

        return watch

    with (
        mock.patch.object(AndroidApp, "execute", watched(AndroidApp.execute)),
        mock.patch.object(HostApp, "execute", watched(HostApp.execute)),
    ):
        yield jobs


def run(pte, device, **options):
    """The quality figures, and the seconds that the whole command took."""
    passages._tokens.cache_clear()  # As in a new process.
    start = time.monotonic()
    rows = orchestrator.run(pte, device=device, **SHORT, **options)
    seconds = time.monotonic() - start
    return {row.metric: row.value for row in rows.itertuples() if row.metric in metrics.QUALITY}, seconds


def main():
    quantized, unquantized = (
        export.obtain(ExportOptions(model=MODEL, quant=quant), Progress()).path for quant in ("8da4w", "none")
    )
    exact = {name: plain_figures(quantized, text) for name, text in TEXTS.items()}
    met = []
    with virtual.phone() as (phone, _), watching_score_jobs() as jobs:
        found, _ = run(unquantized, "android", quality_reference=MODEL)  # This also caches the reference.
        print(f"Unquantized, KL is {found[metrics.KL_DIVERGENCE.name]:.2g}; the target is 0.001.")
        met.append(found[metrics.KL_DIVERGENCE.name] < 0.001)

        figures = {}
        for device in ("android", "host"):
            run(quantized, device)  # The push, and the start of the runtime.
            _, without = run(quantized, device)
            jobs.clear()
            figures[device], seconds = run(quantized, device, quality_reference=MODEL)
            bare = sum(job[0] for job in jobs)
            print(f"On {device}, it adds {seconds - without:.1f} s to {bare:.1f} s of bare calls: ", end="")
            print(f"{(seconds - without) / bare:.2f}x, once; the target is 1.3x.")
            met.append(seconds - without <= 1.3 * bare)

        jobs.clear()
        before = phone.bytes_received
        other, _ = run(quantized, "android", quality_reference=MODEL, quality_text=TEXTS["other"])
        sent = (phone.bytes_received - before + sum(job[1] for job in jobs)) / 2**20
        print(f"A new text sends {sent:.1f} MB, both ways together; the target is 20 MB.")
        met.append(sent < 20)

    for name, found in {"default": figures["android"], "other": other}.items():
        for metric, value in found.items():
            error = value / exact[name][metric] - 1
            print(f"{name} text, {metric}: {value:.5f}; exact, {exact[name][metric]:.5f} ({error:+.2%}).")
            met.append(abs(error) <= 0.05)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
