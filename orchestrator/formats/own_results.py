"""Our raw files: a runner's reply, and a run's result.json."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from typing import Any

from orchestrator import parse
from orchestrator.base import protocol
from orchestrator.base.errors import UsageError
from orchestrator.formats import own_rows
from orchestrator.formats.collector import CaseLabels, RowCollector
from orchestrator.results import record


def is_reply(document: Mapping[str, Any]) -> bool:
    return "job_id" in document and "build_id" in document and "status" in document


def read_reply(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    reply = collector.checked(protocol.Reply, document, place)
    if reply.version > protocol.VERSION:
        raise UsageError(
            "format-too-new",
            f"{collector.name} has protocol version {reply.version}; this release reads up to "
            f"{protocol.VERSION}. Upgrade pocketbench.",
        )
    labels = CaseLabels(
        runner="app",
        run_id=reply.job_id,
        settings={"threads": reply.threads} if reply.threads else {},
        provenance={"app_build": reply.build_id, "runtime_version": reply.runtime_version or ""},
    )
    if reply.status != "ok":
        stage, cause = (reply.error.stage, reply.error.message) if reply.error else ("run", "no cause given")
        id = "load-failed" if stage == "load" else "measurement-failed"
        collector.fail(
            labels, id, place, f"the round failed at the {stage} stage, so it has no figures: {cause}"
        )
        return
    try:
        found = parse.reply_samples(reply)
    except (OverflowError, ValueError):
        raise collector.bad(place, "a time or a count is out of range") from None
    for metric, samples in found.items():
        template = collector.template(labels, metric, place, statistic="median")
        collector.put(template, statistics.median(samples), place, None, reply.job_id, rounds=1)


def is_result(document: Mapping[str, Any]) -> bool:
    return "format_version" in document and ("run_id" in document or "cases" in document)


def read_result(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    from orchestrator.results import run_folder, summary

    run = record.from_json(document, collector.name)
    if collector.path and not place and not run.finished:
        run = run_folder.load(collector.path)  # A killed run's last rounds are in the journal beside it.
    if not all(own_rows.finite(case.settings) for case in run.cases):
        raise collector.bad(place, "a setting is not a finite number")
    try:
        collector.results.extend(summary.summarize(run))
    except (ArithmeticError, LookupError, ValueError) as error:
        raise collector.bad(None, f"its rounds do not fit together ({error})", "Copy it again.") from None
