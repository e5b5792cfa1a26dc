"""`farm run`, step by step: what can be refused for free is refused first."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import history_check
from orchestrator.commands.farm import collect, follow, launch, package, targets
from orchestrator.commands.farm.manifest import Manifest
from orchestrator.commands.farm.service import Service
from orchestrator.options import flag, validation
from orchestrator.results.rows import Results

FOR_THE_RESULTS = ("junit", "db", "no_history")
"""The options that a ready package does not fix."""


class FarmRun:
    """Call `choose_devices`, `start` and `finish`, in that order."""

    def __init__(
        self,
        suite: Path | None,
        values: Mapping[str, Any],
        ready: Path | None = None,
        job_timeout: int | None = None,
        test_host: str | None = None,
    ) -> None:
        self._source: package.Package | package.Order
        self._manifest: Manifest | None = None
        if ready:
            given = {"suite": suite, "job_timeout": job_timeout, "test_host": test_host, **values}
            for name, value in given.items():
                if value is not None and name not in FOR_THE_RESULTS:
                    what = "The model" if name == "model" else flag(name)
                    raise UsageError(
                        "bad-option", f"{what} is fixed by --package. Give it to `farm package`."
                    )
            self._source, self._run_options = package.load(ready), validation.run_options(values)
            self._manifest = self._source.manifest
        else:
            self._source = package.order(suite, values, job_timeout, test_host)
            self._run_options = self._source.suite.whole
        history_check.before_run(self._run_options)  # A bad one is refused before the farm is paid.
        self._farm = Service()

    @property
    def problems(self) -> list[Problem]:
        """Those of choosing the phones and of packaging."""
        return [*self._target.left_out, *(self._manifest.problems if self._manifest else ())]

    def choose_devices(
        self,
        project: str | None,
        pool: str | None,
        named: Sequence[str],
        billing: str | None,
        limit: int | None,
        progress: Progress,
    ) -> int:
        """Choose the phones and the billing, and return the most device-minutes that the run can use."""
        plan = self._source.manifest if isinstance(self._source, package.Package) else self._source
        with progress.task("Asking the farm for its phones"):
            test_host = self._source.test_host
            self._target = targets.choose(self._farm, plan.platform, test_host, project, pool, named)
            self._billing = billing or launch.billing_method(self._farm, plan.platform, progress)
        return launch.announce(self._target, plan.timeout_minutes, self._billing, limit, progress)

    def start(self, progress: Progress) -> str:
        with tempfile.TemporaryDirectory(prefix="pocketbench-") as folder:
            built = self._source
            if isinstance(built, package.Order):
                built = package.build(built, Path(folder), progress)
            self._manifest = built.manifest
            for problem in self.problems:
                if problem.severity == "error":  # Said now too, while Ctrl-C is still free.
                    progress.note(f"Going on without {problem.model}: {problem.message}")
            parameters = launch.request(self._farm, built, self._target, self._billing, progress)
        self._arn = launch.schedule(self._farm, parameters, progress)
        return self._arn

    def finish(self, progress: Progress) -> Results:
        follow.wait(self._farm, self._arn, progress)
        results = collect.fetch(self._farm, self._arn, self._run_options, progress, self._manifest)
        results.problems += self._target.left_out
        return results
