"""What the iOS app can and cannot do."""

from __future__ import annotations

from collections.abc import Mapping

from orchestrator.base.errors import UnsupportedError
from orchestrator.base.protocol import Job
from orchestrator.devices import Support
from orchestrator.options import Options

SUPPORT = Support(
    delegates=frozenset({"xnnpack", "coreml"}),
    dtypes=frozenset(
        {"bool", "float16", "bfloat16", "float32", "float64"}
        | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    ),
    refused={
        "threads": "ExecuTorch's Swift API cannot set the number of threads",
        "profile": "ExecuTorch's Apple frameworks are built without the profiler",
        "trace": "ExecuTorch's Apple frameworks are built without the profiler",
        "cold": "iOS does not let an app drop the page cache",
        "fixed_performance": "iOS has no fixed-performance mode",
        "aar": "an AAR is a build of the runtime for Android",
    },
    one_call_at_a_time=frozenset({"xnnpack"}),  # The frameworks share one workspace between all modules.
    compiled_on_first_load=frozenset({"coreml"}),
)


def check_llm_options(options: Options) -> None:
    """`Support` cannot say these, since they are refused only for an LLM."""
    if options.prompt_tokens:
        raise UnsupportedError(
            "option-unsupported",
            "--prompt-tokens needs a runtime that counts prompt tokens, and ExecuTorch's LLM runner for iOS "
            "does not. Give a --prompt.",
        )
    mode = "file" if options.image or options.audio else "mmap"
    _refuse_for_llms({"--weights": options.weights, "--load-mode": options.load_mode not in (None, mode)})


def check_job(job: Job) -> None:
    """For what the options could not show, such as that a file still to be downloaded is an LLM."""
    if job.kind == "llm":
        _refuse_for_llms(
            {
                "--weights": job.data_files,
                "--method": job.method != "forward",
                "--load-mode": job.load_mode not in (None, "file" if job.media else "mmap"),
                "--calling-threads": job.calling_threads,
            }
        )


def _refuse_for_llms(asked: Mapping[str, object]) -> None:
    if flags := [flag for flag, given in asked.items() if given]:
        raise UnsupportedError(
            "option-unsupported",
            f"ExecuTorch's LLM runner for iOS has no setting for {' or '.join(flags)}. Leave it out.",
        )
