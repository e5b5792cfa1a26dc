"""Files to and from the farm's storage. Its URLs are signed, so no message here may quote one."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from orchestrator import downloads, interrupts, storage
from orchestrator.errors import PocketbenchError
from orchestrator.farm import service
from orchestrator.farm.redaction import redact
from orchestrator.progress import Progress, Task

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
        size = path.stat().st_size
        headers = {"Content-Type": CONTENT_TYPE, "Content-Length": str(size)}
        with progress.task(f"Uploading {path.name}", size) as task:
            request = Request(_web(created["url"]), _blocks(path, task), headers, method="PUT")
            urlopen(request, timeout=downloads.IDLE_TIMEOUT_S).close()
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
        with (
            urlopen(_web(url), timeout=downloads.IDLE_TIMEOUT_S) as response,
            storage.replacing(path) as part,
            part.open("wb") as file,
            progress.task(f"Downloading {what}", response.length) as task,
        ):
            while block := response.read(BLOCK_BYTES):
                interrupts.check()
                task.advance(file.write(block))
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise PocketbenchError(
                        "farm-bad-archive",
                        f"{what} is over {MAX_DOWNLOAD_BYTES >> 30} GB. Get it from the farm's console.",
                    )
            if response.length:  # Reading in blocks does not raise when the connection closes early.
                raise IncompleteRead(b"", response.length)
        return what

    _retrying(receive, "farm-download-failed", f"Cannot download {what}")


def _retrying(attempt: Callable[[], str], problem: str, failure: str) -> str:
    waits = service.pauses()
    for left in reversed(range(ATTEMPTS)):
        try:
            return attempt()
        except HTTPError as error:
            cause = f"the storage answered HTTP {error.code}"
            error.close()
        except (URLError, ConnectionError, TimeoutError) as error:
            cause = redact(str(getattr(error, "reason", error)))
        except (HTTPException, ValueError):
            cause = "the transfer was cut short or malformed"
        if left:
            interrupts.pause(next(waits))
    raise PocketbenchError(
        problem, f"{failure} in {ATTEMPTS} tries: {cause}. Check the network and try again."
    )


def _web(url: str) -> str:
    if not downloads.is_url(url):
        raise URLError("the farm gave no web address")
    return url


def _blocks(path: Path, task: Task) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            interrupts.check()
            yield block
            task.advance(len(block))


def _reason(state: service.Json) -> str:
    """The cause is in `message`, or in `metadata` as JSON."""
    try:
        details = json.loads(state.get("metadata") or "{}")
        parts = [details.get("errorCode"), details.get("errorMessage")]
    except (ValueError, AttributeError):
        parts = [state["metadata"]]
    said = ": ".join(dict.fromkeys(str(part) for part in (*parts, state.get("message")) if part))
    return redact(said).rstrip(".") or "it gave no reason"
