"""A scheduled run: its state, waiting for it, and stopping it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from orchestrator.base import interrupts
from orchestrator.base.errors import PocketbenchError, TransientError
from orchestrator.base.progress import Progress
from orchestrator.base.redaction import redact
from orchestrator.commands.farm import service, targets
from orchestrator.commands.farm.service import Json, Service

COMPLETED = "COMPLETED"
FAILED_POLLS = 10
"""In a row, each with its own retries, before waiting is given up."""


@dataclass(frozen=True)
class State:
    """Of a run or of one of its jobs, as `farm status` prints it."""

    arn: str
    name: str
    status: str
    result: str | None
    device_minutes: float | None
    message: str | None

    @classmethod
    def of(cls, item: Json) -> State:
        result = item.get("result", "PENDING")
        return cls(
            arn=item["arn"],
            name=targets.label(item["device"]) if "device" in item else item.get("name", ""),
            status=item.get("status", "PENDING").lower(),
            result=None if result == "PENDING" else result.lower(),
            device_minutes=item.get("deviceMinutes", {}).get("total"),
            message=redact(item.get("message", "")) or None,
        )


def look(farm: Service, arn: str) -> tuple[Json, list[Json]]:
    """The run and its jobs, one for each phone."""
    return farm.call("get_run", arn=arn)["run"], farm.listing("list_jobs", "jobs", arn=arn)


def status(farm: Service, arn: str) -> tuple[State, list[State]]:
    run, jobs = look(farm, arn)
    return State.of(run), [State.of(job) for job in jobs]


def stop(farm: Service, arn: str) -> bool:
    """False if the run had already ended."""
    if farm.call("get_run", arn=arn)["run"]["status"] == COMPLETED:
        return False
    farm.call("stop_run", arn=arn)
    return True


def wait(farm: Service, arn: str, progress: Progress) -> None:
    """Until the run ends, which the farm's own limits ensure: 24 hours in the queue, then the timeout."""
    failures, told = 0, ""
    with progress.task("Waiting for the farm") as task:
        for pause in service.pauses():
            try:
                run, jobs = look(farm, arn)
            except PocketbenchError as error:
                failures += 1
                if not isinstance(error, TransientError) or failures == FAILED_POLLS:
                    raise resumable(error, arn) from None
                task.describe("Waiting for the farm, which does not answer")
            else:
                if run["status"] == COMPLETED:
                    return
                failures = 0
                if (now := _described(run, jobs)) != told:
                    task.describe(told := now)
            interrupts.pause(pause)


def resumable(error: PocketbenchError, arn: str) -> PocketbenchError:
    if error.id == "farm-not-found":
        return error
    return PocketbenchError(
        error.id, f"{error.message} The run is not lost: pick it up with `pocketbench farm fetch {arn}`."
    )


def _described(run: Json, jobs: list[Json]) -> str:
    counts = Counter(State.of(job).status.replace("_", " ") for job in jobs)
    phones_by_state = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    return f"Farm: {phones_by_state or State.of(run).status.replace('_', ' ')}"
