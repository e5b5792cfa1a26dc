"""Which of the declared options `tune` takes."""

from orchestrator.options import compare_options


def tune_options() -> list[str]:
    return list(dict.fromkeys((*compare_options(), "measure_memory", "deadline", "resume")))
