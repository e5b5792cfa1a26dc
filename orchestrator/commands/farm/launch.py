"""Uploads a package and schedules its run. Nothing is billed before the last call here."""

from __future__ import annotations

import uuid

from orchestrator.base import interrupts, storage
from orchestrator.base.errors import PocketbenchError, TransientError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.commands.farm import transfer
from orchestrator.commands.farm.package import Package
from orchestrator.commands.farm.service import Json, Service, is_arn
from orchestrator.commands.farm.targets import TEST_TYPE, Target
from orchestrator.results.rows import timestamp


def billing_method(farm: Service, platform: str, progress: Progress) -> str:
    """`unmetered` if the account has prepaid slots. Unless it is told so, the farm bills by the minute."""
    try:
        account = farm.call("get_account_settings").get("accountSettings", {})
    except PocketbenchError as error:
        if error.id != "farm-denied":
            raise
        progress.note(
            "These credentials may not call devicefarm:GetAccountSettings, so any prepaid slots go unused. "
            "Grant that, or pass --billing."
        )
        return "metered"
    return "unmetered" if account.get("unmeteredDevices", {}).get(platform.upper()) else "metered"


def announce(
    target: Target, timeout_minutes: int, billing: str, limit: int | None, progress: Progress
) -> int:
    """Say the most device-minutes that the run can use, and return them."""
    most = target.most_phones * timeout_minutes
    phones = "1 phone" if target.most_phones == 1 else f"{target.most_phones} phones"
    cost = f"{most} device-minutes ({phones} x {timeout_minutes} minutes) on {target.description}"
    if limit is not None and most > limit:
        raise UsageError(
            "farm-over-budget",
            f"The run could use {cost}, over --max-device-minutes {limit}. Lower --job-timeout, or use fewer "
            "phones.",
        )
    payment = "billed by the minute" if billing == "metered" else "in the account's prepaid slots"
    progress.note(f"This run can use at most {cost}, {payment}.")
    return most


def request(farm: Service, package: Package, target: Target, billing: str, progress: Progress) -> Json:
    """Upload the files, and return the parameters of ScheduleRun."""
    files = (
        (package.app, f"{package.manifest.platform.upper()}_APP"),
        (package.spec, f"{TEST_TYPE}_TEST_SPEC"),
        (package.tests, f"{TEST_TYPE}_TEST_PACKAGE"),
    )
    app, spec, tests = (transfer.upload(farm, target.project, *file, progress) for file in files)
    return {
        "projectArn": target.project,
        "name": f"pocketbench {timestamp()} {uuid.uuid4().hex[:8]}",
        "appArn": app,
        "test": {"type": TEST_TYPE, "testPackageArn": tests, "testSpecArn": spec},
        "configuration": {"billingMethod": billing.upper()},
        # Recording the screen, which is the default, loads the phone.
        "executionConfiguration": {
            "jobTimeoutMinutes": package.manifest.timeout_minutes,
            "videoCapture": False,
        },
        **target.selection,
    }


def schedule(farm: Service, parameters: Json, progress: Progress) -> str:
    """Start the run and return its ARN. An interrupt waits, so that no run is billed unknown to the user."""
    interrupts.check()
    with interrupts.shielded():
        try:
            run = farm.call("schedule_run", repeatable=False, **parameters)["run"]
        except TransientError as error:
            if error.id == "farm-throttled":
                raise
            run = _find(farm, parameters, error)
        arn: str = run["arn"]
        progress.note(f"Scheduled {arn}")
        try:
            storage.write_text(storage.home() / "farm" / "last-run", arn)
        except OSError as error:
            progress.note(f"Cannot remember the run ({error.strerror}). Keep its ARN to pick it up later.")
    return arn


def named_or_last(run: str | None) -> str:
    """The ARN that the user gave, else that of the last run scheduled from this machine."""
    if run is None:
        try:
            run = (storage.home() / "farm" / "last-run").read_text("utf-8", "replace").strip()
        except FileNotFoundError:
            raise UsageError(
                "farm-not-found", "No run was scheduled from this machine. Give the ARN of one."
            ) from None
    if not is_arn(run, "run"):
        raise UsageError(
            "bad-option", f"'{run:.200}' is not a run's ARN. Give the one that `farm run` printed."
        )
    return run


def _find(farm: Service, parameters: Json, lost: PocketbenchError) -> Json:
    """When the reply was lost, the run may exist all the same."""
    try:
        runs = farm.listing("list_runs", "runs", arn=parameters["projectArn"])
    except PocketbenchError:
        runs = []
    for run in runs:
        if run.get("name") == parameters["name"]:
            return run
    raise PocketbenchError(
        lost.id, f"{lost.message} First make sure that the console shows no run named '{parameters['name']}'."
    )
