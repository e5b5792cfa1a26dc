"""`farm`: run a suite on AWS Device Farm."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import Format, FormatFlag, OutFlag, RowFormat, RowFormatFlag, VerboseFlag
from orchestrator.cli.help import FARM
from orchestrator.options import Options, declared

CASE_OPTIONS = [
    name for name in declared(Options) if name not in ("model", "device", "device_label", "output_folder")
]
PACKAGE_OPTIONS = [*CASE_OPTIONS, "deadline", "commit", "branch", "tag"]
RESULT_OPTIONS = ["junit", "db", "no_history"]


class Billing(StrEnum):
    metered = "metered"
    unmetered = "unmetered"


def _option(flag: str, metavar: str | None, help: str, default: str = "", **more: Any) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=help, rich_help_panel=FARM, show_default=default or False, **more
    )


Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="MODEL", help="Give models, in place of a suite.", autocompletion=completion.models
    ),
]
SuiteFlag = Annotated[Path | None, _option("--suite", "FILE", "Run the cases of this suite.")]
TimeoutFlag = Annotated[
    int | None,
    _option(
        "--job-timeout",
        "MINUTES",
        "Give each phone this long, from 5 to 150 minutes.",
        "60, or enough for the deadline",
    ),
]
HostFlag = Annotated[
    str | None,
    _option(
        "--test-host",
        "NAME",
        "Use this image for the farm's host, such as macos_tahoe.",
        "amazon_linux_2023, or the farm's choice for iOS",
    ),
]
Run = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="Give the ARN of a run.", show_default="the last run started here"),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Run a suite on AWS Device Farm (iOS is experimental).", no_args_is_help=True)
    for command in (package, run, status, fetch, stop):
        group.command()(command)
    app.add_typer(group, name="farm")


@common.with_options(PACKAGE_OPTIONS)
def package(
    models: Models = None,
    suite: SuiteFlag = None,
    job_timeout: TimeoutFlag = None,
    test_host: HostFlag = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="Write the files to this folder.")
    ] = Path("farm-package"),
    format: FormatFlag = Format.table,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Write the test package, the test spec and the app. This needs no AWS account."""
    with common.command(format, ("files",), verbose) as progress:
        from orchestrator.commands.farm import package as packaging

        order = packaging.order(suite, common.given({"model": models, **values}), job_timeout, test_host)
        built = packaging.build(order, out, progress)
        files, problems = (
            [str(path) for path in (built.tests, built.spec, built.app)],
            built.manifest.problems,
        )
        if format is Format.json:
            common.print_json({"files": files}, problems)
        else:
            common.print_text("".join(f"{file}\n" for file in files))
            common.print_problems(problems)
    raise typer.Exit(common.EXIT_FAILED if any(p.severity == "error" for p in problems) else 0)


@common.with_options(PACKAGE_OPTIONS + RESULT_OPTIONS)
def run(
    models: Models = None,
    suite: SuiteFlag = None,
    ready: Annotated[
        Path | None, _option("--package", "DIR", "Run the package that `farm package` wrote.")
    ] = None,
    project: Annotated[
        str | None,
        _option(
            "--project",
            "NAME|ARN",
            "Use this Device Farm project.",
            "POCKETBENCH_FARM_PROJECT",
            envvar="POCKETBENCH_FARM_PROJECT",
        ),
    ] = None,
    phone: Annotated[
        list[str] | None, _option("--phone", "NAME|ARN", "Run on this phone model. Repeat the flag for more.")
    ] = None,
    pool: Annotated[
        str | None, _option("--pool", "NAME|ARN", "Run on this device pool, in place of --phone.")
    ] = None,
    job_timeout: TimeoutFlag = None,
    limit: Annotated[
        int | None,
        _option(
            "--max-device-minutes", "N", "Refuse a run that could use more device minutes than this.", min=0
        ),
    ] = None,
    billing: Annotated[
        Billing | None,
        _option(
            "--billing",
            "NAME",
            "Pay by the minute (metered), or use prepaid slots (unmetered).",
            "slots, if you have any",
        ),
    ] = None,
    test_host: HostFlag = None,
    dry_run: Annotated[
        bool, _option("--dry-run", None, "Print the most minutes that the run can use, and upload nothing.")
    ] = False,
    no_wait: Annotated[
        bool, _option("--no-wait", None, "Print the run's ARN, and leave it running.")
    ] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Run models or a suite on the farm's phones, wait for the results, and record them."""
    with _offering_to_stop() as started, common.command(format, verbose=verbose) as progress:
        from orchestrator.commands import outcome
        from orchestrator.commands.farm.run import FarmRun
        from orchestrator.results.rows import Results

        given = common.given({"model": models, **values})
        with outcome.reporting_failure(given, suite, out):
            farm_run = FarmRun(suite, given, ready, job_timeout, test_host)
            most_minutes = farm_run.choose_devices(project, pool, phone or (), billing, limit, progress)
            facts: dict[str, Any] = {"max_device_minutes": most_minutes}
            if not dry_run:
                started.append(facts.setdefault("run", farm_run.start(progress)))
            results = Results(problems=farm_run.problems) if dry_run or no_wait else farm_run.finish(progress)
        if format is RowFormat.json:
            common.print_json(results.to_json() | facts, results.problems, out)
        elif dry_run or no_wait:
            common.print_text("".join(f"{arn}\n" for arn in started), out)
            common.print_problems(results.problems)
        else:
            common.print_results(results, format, out)
    raise typer.Exit(outcome.failure_code(results))


def status(run: Run = None, format: FormatFlag = Format.table) -> None:
    """Show how far a run and each of its phones have got."""
    with common.command(format, ("jobs",)):
        from dataclasses import asdict

        from orchestrator.commands.farm import follow, launch, service

        arn = launch.named_or_last(run)
        state, jobs = follow.status(service.Service(), arn)
        if format is Format.json:
            common.print_json({"run": asdict(state), "jobs": [asdict(job) for job in jobs]}, [])
        else:
            from orchestrator.commands.farm import status as farm_status

            common.print_text(farm_status.status(state, jobs))


@common.with_options(RESULT_OPTIONS)
def fetch(
    run: Run = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Take only the phones that are done.")] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Wait for a run, then download and record it."""
    with _offering_to_stop() as started, common.command(format, verbose=verbose) as progress:
        from orchestrator.commands import outcome
        from orchestrator.commands.farm import collect, follow, launch, service
        from orchestrator.options import validation

        with outcome.reporting_failure(values, None, out):
            run_options, arn = validation.run_options(common.given(values)), launch.named_or_last(run)
            farm = service.Service()
            if not no_wait:
                started.append(arn)
                follow.wait(farm, arn, progress)
            results = collect.fetch(farm, arn, run_options, progress)
        common.print_results(results, format, out)
    raise typer.Exit(outcome.failure_code(results))


def stop(run: Run = None) -> None:
    """Stop a run, and so its billing."""
    with common.command() as progress:
        from orchestrator.commands.farm import follow, launch, service

        if follow.stop(service.Service(), launch.named_or_last(run)):
            progress.note("The run is stopping. `pocketbench farm fetch` gets what it had measured.")
        else:
            progress.note("The run had already ended.")


@contextmanager
def _offering_to_stop() -> Iterator[list[str]]:
    """Around `common.command`, so that the question comes when the live lines are gone."""
    started: list[str] = []
    try:
        yield started
    except typer.Exit as ending:
        if started and ending.exit_code > 128:
            if ending.exit_code == 130 and _at_a_terminal() and _agrees():
                try:
                    stop(started[0])
                except typer.Exit:
                    _leave(started[0])
            else:
                _leave(started[0])
        raise


def _at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _agrees() -> bool:
    try:
        return typer.confirm("The farm bills the run until it ends. Stop it?", default=True, err=True)
    except typer.Abort:
        return False


def _leave(arn: str) -> None:
    typer.echo(
        "The farm bills the run until it ends. Stop it, or pick it up later, with:\n"
        f"  pocketbench farm stop {arn}\n  pocketbench farm fetch {arn}",
        err=True,
    )
