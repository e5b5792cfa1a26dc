"""`tune`: the best way to ship a model on a device, within the user's limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.base import storage
from orchestrator.base.errors import DeviceLostError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.commands import history_check, outcome, overwriting
from orchestrator.commands import run as run_command
from orchestrator.commands.tune import candidates, describing, doubts, forecast, screening
from orchestrator.commands.tune.conclusion import Verdicts
from orchestrator.commands.tune.contest import Contest, untimed
from orchestrator.measure import case_options
from orchestrator.measure.cooling import Clock
from orchestrator.measure.planning import Plan
from orchestrator.options import Options, RunOptions, flag, limits, validation
from orchestrator.options.tuning import tune_options
from orchestrator.report import tune as tune_report
from orchestrator.results import conclusions, run_folder, summary
from orchestrator.results.record import RunRecord
from orchestrator.results.tuning import Forecast, Tuning


@storage.using_cache()
def tune(
    models: Sequence[str],
    values: Mapping[str, Any],
    optimize: str | None,
    progress: Progress,
    out: Path | None = None,
) -> Tuning:
    """`values` are loose options. `out` is where the caller will write the result."""
    started = Clock().now()
    requests, run_options, optimized = _requested(models, values, optimize, out)
    planned, contests = candidates.plan(requests, run_options, optimized, progress)
    screening.before_exports(contests, planned.exports)
    for line in tune_report.plan_in_brief(forecast.forecast(planned, contests, run_options.deadline)):
        progress.note(line)
    interrupted = None
    try:
        run = run_command.execute(
            planned,
            run_options,
            progress,
            request=case_options.fingerprint("tune", list(map(case_options.stored, requests)), optimized),
            started=started,
            may_skip_all=True,
            may_time_nothing=True,
            export_models=lambda context: screening.Preparation(planned, contests, context).run(),
        )
    except run_command.Stopped as stopped:
        run, interrupted = stopped.run, stopped.exit_code
    if run.saved and any(isinstance(case.error, DeviceLostError) for case in planned.cases):
        run.finished = False  # When the phone is back, --resume goes on.
        run_folder.Folder(run, run_options.run_dir).save()
    result = conclude(run, planned, contests)
    result.interrupted = interrupted
    found = conclusions.Conclusion(decisions=result.decisions, problems=result.problems)
    conclusions.keep(found, run, run_options.run_dir)
    return result


def dry_run(
    models: Sequence[str], values: Mapping[str, Any], optimize: str | None, out: Path | None = None
) -> tuple[Forecast, int]:
    """The plan, and the exit code of a search that the plan already shows to have no answer."""
    requests, run_options, optimized = _requested(models, values, optimize, out)
    planned, contests = candidates.plan(requests, run_options, optimized, None)
    screening.before_exports(contests, planned.exports)
    plan = forecast.forecast(planned, contests, run_options.deadline)
    plan.problems.extend(history_check.before_run(run_options))
    decided = [contest for contest in contests if not contest.group.pending]
    records = [case.record for contest in decided for case in contest.group.cases]
    foreseen = conclude(RunRecord(run_id="", time="", cases=records), planned, decided)
    plan.problems.extend(foreseen.problems)
    return plan, outcome.failure_code(foreseen)


def _requested(
    models: Sequence[str], values: Mapping[str, Any], optimize: str | None, out: Path | None
) -> tuple[list[Options], RunOptions, str | None]:
    settings, run_values = validation.split(values)
    if refused := [name for name in settings | run_values if name not in tune_options()]:
        raise UsageError("bad-option", f"{flag(refused[0])} is not an option of `tune`. Leave it out.")
    if not models:
        raise UsageError("bad-option", "No model was given. Try `pocketbench tune mv2`.")
    optimized = None if optimize is None else _metric(optimize)
    settings["model"] = list(models)
    overwriting.check([settings | run_values], out)
    return validation.expand(settings), validation.run_options(run_values), optimized


def _metric(text: str) -> str:
    try:
        if not isinstance(text, str) or len(text) > limits.MAX_LENGTH:
            raise ValueError("it must be the name of a metric, such as tokens/s")
        if not (metric := limits.find_metric(text)).better:
            raise ValueError("it has no better direction. Choose another metric")
    except ValueError as error:
        reason = str(error) if str(error).endswith("?") else f"{error}."
        raise UsageError("bad-option", f"--optimize cannot be {text!r:.80}: {reason}") from None
    return metric.name


def conclude(run: RunRecord, planned: Plan, contests: Sequence[Contest]) -> Tuning:
    whole = summary.summarize(run)
    by_record = {id(each.record): each for each in whole.cases}
    result = Tuning(problems=whole.problems[: len(run.problems)], run_id=run.run_id if run.saved else None)
    for contest in contests:
        verdicts = Verdicts(contest)
        decision = verdicts.decision(planned.exports, describing.likely_headline(contest, planned))
        summaries = {case: by_record[id(case.record)] for case in contest.group.cases}
        result.decisions.append(decision)
        result.problems += doubts.problems(verdicts, decision, summaries)
        for case, found in summaries.items():
            result.rows += (summary.rows_of(run, case.record, untimed(case.record)) | found.rows).values()
    return result
