"""Whether the history will take a run, asked before the run's long wait."""

from __future__ import annotations

import os
from pathlib import Path

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.options import RunOptions


def before_run(run_options: RunOptions) -> list[Problem]:
    """Raise if the history can never be used. One that is out of reach may be back, so it only warns."""
    if run_options.no_history:
        return []
    from orchestrator.history import database

    url = database.address(run_options.db)
    if url.drivername == "sqlite":
        _check_writable(path := Path(str(url.database)))
        if not path.exists():
            return []
    try:
        with database.transaction(run_options.db):
            pass
    except UsageError as error:
        if error.id != "history-missing":  # The run starts one.
            raise
    except PocketbenchError as error:
        message = f"{error} The run goes on, and tries again at its end. Its folder is kept either way."
        return [Problem(error.id, "warning", message)]
    return []


def _check_writable(file: Path) -> None:
    # os.path never raises, as pathlib does for a folder that may not be read.
    folder = next(parent for parent in (*file.parents, file) if os.path.exists(parent))  # noqa: PTH110
    if os.path.isdir(file):  # noqa: PTH112
        cause = "it is a folder"
    elif not folder.is_dir():
        cause = f"{folder} is not a folder"
    elif not os.access(folder, os.W_OK) or (os.access(file, os.F_OK) and not os.access(file, os.W_OK)):
        cause = "you may not write there"
    else:
        return
    advice = "Give --db or POCKETBENCH_DB a file that can be written, or pass --no-history."
    raise UsageError("bad-database", f"The history cannot be kept at {file}: {cause}. {advice}")
