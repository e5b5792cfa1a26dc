"""Which of the declared options `bisect` takes."""

from orchestrator.options import QualityOptions, compare_options, declared

OF_THE_HISTORY = ("db", "no_history", "commit", "branch", "tag")
"""The rounds of a search are never recorded there."""


def bisect_options() -> list[str]:
    left_out = (*OF_THE_HISTORY, "require", "energy", *declared(QualityOptions))
    return [name for name in compare_options() if name not in left_out]
