"""Files to and from the farm's storage. Its URLs are signed, so no message here may quote one."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import requests

from orchestrator.base import downloads, interrupts, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress, Task
from orchestrator.base.redaction import redact
from orchestrator.commands.farm import service

ATTEMPTS = 3
BLOCK_BYTES = 1 << 20
CONTENT_TYPE = "application/octet-stream"
MAX_DOWNLOAD_BYTES = 2 << 30
"""Twice what the farm keeps of a job's files."""
PROCESSING_POLLS = 45
"""About 20 minutes."""


def upload(farm: service.Service, project: str, path: Path, kind: str, progress: Progress) -> str:
    """Send a file, wait until the farm has accepted it, and return its ARN."""

    def send() -> str:
        # Each try gets a new upload, since the last one's URL may be what failed.
        created = farm.call(
            "create_upload", projectArn=project, name=path.name, type=kind, contentType=CONTENT_TYPE
        )["upload"]
        with (
            progress.task(f"Uploading {path.name}", path.stat().st_size) as task,
            _request("PUT", created["url"], _Body(path, task)) as response,
        ):
            response.raise_for_status()
        return str(created["arn"])

    arn = _retrying(send, "farm-upload-failed", f"Cannot upload {path.name}")
    with progress.task(f"The farm is checking {path.name}"):
        for _, pause in zip(range(PROCESSING_POLLS), service.pauses(), strict=False):
            state = farm.call("get_upload", arn=arn)["upload"]
            if state["status"] == "SUCCEEDED":
                return arn
            if state["status"] == "FAILED":
                raise PocketbenchError(
                    "farm-upload-failed",
                    f"The farm refused {path.name}: {_reason(state)}. Nothing was scheduled. "
                    "`pocketbench farm package` writes the same files for you to look at.",
                )
            interrupts.pause(pause)
    raise PocketbenchError(
        "farm-upload-failed",
        f"The farm never finished checking {path.name}. Nothing was scheduled. Try again.",
    )


def download(url: str, path: Path, what: str, progress: Progress) -> None:
    def receive() -> str:
        with _request("GET", url) as response, storage.replacing(path) as part:
            response.raise_for_status()
            downloads.save(response, part, what, progress, lambda _: _refuse_if_too_large(part, what))
        return what

    _retrying(receive, "farm-download-failed", f"Cannot download {what}")


def _refuse_if_too_large(path: Path, what: str) -> None:
    if path.stat().st_size > MAX_DOWNLOAD_BYTES:
        message = f"{what} is over {MAX_DOWNLOAD_BYTES >> 30} GB. Get it from the farm's console."
        raise PocketbenchError("farm-bad-archive", message)


class _Body:
    """A file as it is sent. It has a length, since the storage refuses an upload in chunked encoding."""

    def __init__(self, path: Path, task: Task) -> None:
        self._path, self._task = path, task

    def __len__(self) -> int:
        return self._path.stat().st_size

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                interrupts.check()
                yield block
                self._task.advance(len(block))


def _request(method: str, url: str, body: _Body | None = None) -> requests.Response:
    return downloads.session().request(
        method,
        url,
        data=body,
        headers=None if body is None else {"Content-Type": CONTENT_TYPE},
        # The URL carries its own signature. With no `auth`, requests would add a login from ~/.netrc.
        auth=lambda request: request,
        stream=True,
        timeout=downloads.IDLE_TIMEOUT_S,
    )


def _retrying(attempt: Callable[[], str], problem: str, failure: str) -> str:
    try:
        return service.retried(attempt, ATTEMPTS, lambda error: isinstance(error, requests.RequestException))
    except requests.RequestException as error:
        cause = f"{failure} in {ATTEMPTS} tries: {downloads.cause(error)}."
        raise PocketbenchError(problem, cause, "Check the network and try again.") from None


def _reason(state: service.Json) -> str:
    """The cause is in `message`, or in `metadata` as JSON."""
    try:
        details = json.loads(state.get("metadata") or "{}")
        parts = [details.get("errorCode"), details.get("errorMessage")]
    except (ValueError, AttributeError):
        parts = [state["metadata"]]
    said = ": ".join(dict.fromkeys(str(part) for part in (*parts, state.get("message")) if part))
    return redact(said).rstrip(".") or "it gave no reason"
