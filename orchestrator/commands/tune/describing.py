"""How a contest and a candidate are named, and the commands that export and measure a candidate."""

from __future__ import annotations

import re
from pathlib import Path

from orchestrator.base import metrics
from orchestrator.commands.tune.contest import Contest
from orchestrator.export import sources
from orchestrator.export.model import Planned
from orchestrator.measure import case_options
from orchestrator.measure.cases import Case
from orchestrator.measure.planning import EXPORTED, Plan
from orchestrator.options import BinaryOptions, ExportOptions, declared
from orchestrator.report import wording
from orchestrator.results import repeating, rounds
from orchestrator.results.tuning import Candidate

OF_THE_SEARCH = ("rounds", "max_time")
"""These mean something else to `run`."""


def subject(contest: Contest) -> str:
    records = [case.record for case in contest.group.cases]
    names = list(dict.fromkeys(record.model for record in records))
    work = case_options.work(contest.group.cases[0].options)
    shown = wording.settings(
        work, (name for name in work if name not in ("threads", *declared(BinaryOptions)))
    )
    what = names[0] if len(names) == 1 else f"{len(names)} files"
    return f"{what}{f' ({shown})' if shown else ''} on {wording.device(records[0])}"


def likely_headline(contest: Contest, planned: Plan) -> str:
    """Before any round has shown it."""
    cases = contest.group.cases
    case = next((case for case in cases if case in planned.exports), cases[0])
    if (model := planned.exports.get(case)) and model.llm:
        return metrics.GENERATE_TIME.name if case.options.max_new_tokens == 1 else metrics.TOKENS_PER_S.name
    return metrics.THROUGHPUT.name if case.options.calling_threads else metrics.INFERENCE_LATENCY.name


def candidate(case: Case) -> Candidate:
    record = case.record
    return Candidate(
        device=record.device,
        model=record.model,
        backend=record.backend,
        quantization=record.quantization,
        settings=rounds.settings(record),
        case=record.key,
    )


def run_command(contest: Contest, case: Case, model: Planned | None) -> str:
    given = case_options.stored(case.options)
    if contest.quality_is_optional:
        given.pop("quality", None)
    if case.record.model != (case.options.name or (model.name if model else Path(given["model"]).stem)):
        given["name"] = case.record.model  # Two files of one name were told apart.
    return repeating.command("run", {name: given[name] for name in given if name not in OF_THE_SEARCH})


def export_command(case: Case, model: Planned | None) -> str | None:
    if not (model and model.action in EXPORTED):
        return None
    given, record = case_options.stored(case.options), case.record
    names = declared(ExportOptions).keys() - {"name", "weights"}
    if not sources.parse(case.options.model).identified(case.options).takes_input_dims:
        names -= {"input_dims"}
    words = (model.name.rpartition("/")[2], record.backend, record.quantization)
    file = re.sub(r"[^\w.-]+", "-", "-".join(filter(None, words))).lstrip("-.")
    command = repeating.command("export", {name: given[name] for name in given if name in names})
    return f"{command} {repeating.line(['-o', f'{file}.pte'])}"
