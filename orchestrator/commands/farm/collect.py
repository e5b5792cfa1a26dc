"""Brings a run home. Each of the farm's jobs, one for each phone, becomes a run of ours."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator import history
from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.redaction import redact
from orchestrator.base.revision import Revision
from orchestrator.commands.farm import archive, follow, manifest, transfer
from orchestrator.commands.farm.follow import State
from orchestrator.commands.farm.manifest import Manifest
from orchestrator.commands.farm.service import Json, Service
from orchestrator.commands.run import NO_CASE_RAN
from orchestrator.options import RunOptions
from orchestrator.report import junit
from orchestrator.results import run_folder, summary
from orchestrator.results.record import RunRecord
from orchestrator.results.rows import Results, timestamp

LOG = "farm.log"
LOG_BYTES_KEPT = 8 << 20
LOG_LINES_QUOTED = 6
OUT_OF_TIME = "The job's time ran out before this was finished. Raise --job-timeout, or split the suite."


@dataclass
class _JobFiles:
    """What one job left."""

    files: Path | None = None
    """The folder that holds its run."""
    log: str = ""
    problems: list[Problem] = field(default_factory=list)


def fetch(
    farm: Service, arn: str, run_options: RunOptions, progress: Progress, packaged: Manifest | None = None
) -> Results:
    """Download, keep and record every job that has ended. Fetching twice adds nothing.

    `packaged` stands in where a job did not return its package's manifest.
    """
    try:
        farm_run, jobs = follow.look(farm, arn)
    except PocketbenchError as error:
        raise follow.resumable(error, arn) from None
    everything = summary.Summary(run=RunRecord(run_id="", time=""))
    # Only the run's own message says why a phone was skipped. With no jobs, the verdict below quotes it.
    if jobs and (said := State.of(farm_run).message):
        everything.problems.append(Problem("farm-message", "warning", f"The farm says of this run: {said}"))
    parts: list[summary.Summary] = []
    for job in jobs or [farm_run]:
        run = RunRecord(run_id=_run_id(job), time=timestamp(job.get("started") or job.get("created")))
        try:
            if job["status"] != follow.COMPLETED:
                raise PocketbenchError("farm-unfinished", f"The job is still {State.of(job).status}.")
            with tempfile.TemporaryDirectory(prefix="pocketbench-") as scratch:
                left = _download(farm, job, Path(scratch), progress) if jobs else _JobFiles()
                results = _keep(job, left, run, packaged, progress)
        except PocketbenchError as error:
            # Not recorded: it says nothing of the night, and an earlier fetch may have succeeded.
            problem = follow.resumable(error, arn).problem(device=State.of(job).name)
            results = summary.Summary(problems=[problem], run=run)
        else:
            _record(results.run, results, run_options)
        parts.append(results)
        everything.extend(results)
        everything.cases += results.cases
    if all(_could_run_no_case(part.run) for part in parts):
        parts[-1].problems.append(NO_CASE_RAN)
        everything.problems.append(NO_CASE_RAN)
    if run_options.junit:
        junit.write(run_options.junit, junit.render(*parts))
    return everything


def _could_run_no_case(run: RunRecord) -> bool:
    """Whether every case is one that this phone cannot run. That is no failure if another phone can."""
    late = any(problem.id == "deadline" for case in run.cases for problem in case.problems)
    return bool(run.cases) and not late and all(case.state == "skipped" for case in run.cases)


def _run_id(job: Json) -> str:
    moment = timestamp(job.get("created")).translate(str.maketrans("T", "-", "-:Z"))
    return f"{moment}-farm{hashlib.sha256(job['arn'].encode()).hexdigest()[:8]}"


def _download(farm: Service, job: Json, scratch: Path, progress: Progress) -> _JobFiles:
    name, left = State.of(job).name, _JobFiles()
    # Reports differ on whether the spec's console counts as a FILE or a LOG.
    artifacts = {
        artifact["arn"]: artifact
        for kind in ("FILE", "LOG")
        for artifact in farm.listing("list_artifacts", "artifacts", arn=job["arn"], type=kind)
    }
    for number, artifact in enumerate(artifacts.values()):
        file, folder = scratch / f"{number}.download", scratch / str(number)
        if artifact.get("type") == "TESTSPEC_OUTPUT":
            with suppress(PocketbenchError):  # The results stand without it.
                transfer.download(artifact.get("url", ""), file, f"the log of {name}", progress)
                left.log += redact(_end_of(file))
        elif artifact.get("type") == "CUSTOMER_ARTIFACT":
            transfer.download(artifact.get("url", ""), file, f"the results of {name}", progress)
            if left_out := archive.unpack(file, folder):
                message = f"Unsafe entries of the job's archive were left out, such as {left_out[0]!r:.120}."
                left.problems.append(Problem("farm-unsafe-entry", "warning", message, device=name))
            found = [path for path in folder.rglob(manifest.RESULTS_FOLDER) if path.is_dir()]
            left.files = min(found, key=lambda path: len(path.parts), default=left.files)
    return left


def _end_of(file: Path) -> str:
    with file.open("rb") as log:
        log.seek(max(0, file.stat().st_size - LOG_BYTES_KEPT))
        return log.read().decode("utf-8", "replace")


def _keep(
    job: Json, left: _JobFiles, empty: RunRecord, packaged: Manifest | None, progress: Progress
) -> summary.Summary:
    run, state = empty, State.of(job)
    if left.files:
        with suppress(UsageError):
            packaged = manifest.read(left.files / manifest.NAME)
    if left.files and (left.files / run_folder.RESULT).is_file():
        try:
            run = run_folder.load(left.files)
        except UsageError as error:
            said = error.message.replace(
                str(left.files / run_folder.RESULT), f"the job's {run_folder.RESULT}"
            )
            left.problems.append(Problem(error.id, "error", said, device=state.name))
    run.run_id = empty.run_id
    run.problems = [problem for problem in run.problems if problem.id != NO_CASE_RAN.id]  # `fetch` decides.
    _label(run, job, packaged)
    folder = run_folder.root() / run.run_id
    verdict = _verdict(state, run, summary.summarize(run), left.log, folder / LOG)
    run.problems += [*(packaged.problems if packaged else ()), *left.problems, *verdict]
    run.finished = True  # Nothing on this machine can resume it.
    if left.files:
        rewritten = shutil.ignore_patterns(run_folder.RESULT, run_folder.JOURNAL)
        shutil.copytree(left.files, folder, ignore=rewritten, dirs_exist_ok=True)
    if left.log:
        storage.write_text(folder / LOG, left.log)
    progress.note(f"{state.name}: {state.result}, kept in {run_folder.save(run)}")
    return summary.summarize(run)


def _label(run: RunRecord, job: Json, packaged: Manifest | None) -> None:
    """With what the farm's host could not know."""
    if packaged:
        run.file_under(packaged.revision)
    for case in run.cases:
        case.provenance |= {"farm_instance": job["instanceArn"]} if job.get("instanceArn") else {}
        case.problems = [replace(p, message=OUT_OF_TIME) if p.id == "deadline" else p for p in case.problems]


def _verdict(job: State, run: RunRecord, results: Results, log: str, log_path: Path) -> list[Problem]:
    """The farm's word is not enough: a job can pass with nothing measured."""
    sound = job.result in ("passed", "warned")
    if run.finished and (results.failed or (sound and results.rows) or _could_run_no_case(run)):
        return []
    ending = f"The farm calls the job {job.result}" + (f" ({job.message.rstrip('.')})" if job.message else "")
    if results.rows:
        name, fact = "farm-job-failed", "It did not end cleanly; what it measured is kept."
    else:
        name, fact = "farm-no-results", "It returned no results."
    lines = [
        line for line in log.splitlines() if line.strip() and not line.upper().startswith("[DEVICEFARM]")
    ]
    quoted = "".join(f"\n  {line:.300}" for line in lines[-LOG_LINES_QUOTED:])
    advice = f"Its log is {log_path}, and ends:{quoted}" if quoted else "See the job in the farm's console."
    return [Problem(name, "error", f"{ending}. {fact} {advice}", device=job.name)]


def _record(run: RunRecord, results: Results, run_options: RunOptions) -> None:
    if run_options.no_history:
        return
    try:
        history.record(results, run_options.db, Revision(run.commit, run.branch, tuple(run.tags)))
    except PocketbenchError as error:
        later = f"Add the run later with `pocketbench history import {run_folder.root() / run.run_id}`."
        results.problems.append(Problem(error.id, "error", f"{error.message} {later}"))
