"""Which of the declared options `bisect` takes."""

from orchestrator.options import compare_options

OF_THE_HISTORY = ("db", "no_history", "commit", "branch", "tag")
"""The rounds of a search are never recorded there."""


def bisect_options() -> list[str]:
    return [name for name in compare_options() if name not in (*OF_THE_HISTORY, "require")]
