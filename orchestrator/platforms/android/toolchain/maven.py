"""Jars and AARs from Maven Central or a mirror of it, verified and kept in the cache."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.base import downloads
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress

MIRROR = "POCKETBENCH_MAVEN_MIRROR"
NO_RUNTIME = "That repository does not have this release of ExecuTorch. Pass an AAR of it with --aar."
NO_QNN_RUNTIME = "That repository lacks this version of Qualcomm's libraries. Pass another --qnn-version."

_NETWORK_REMEDY = (
    "The first build of the Android app needs Maven Central. Check the network, set HTTPS_PROXY or "
    f"{MIRROR}, or pass --apk with an app that was built elsewhere."
)


def mirror() -> str | None:
    url = os.environ.get(MIRROR, "").strip().rstrip("/")
    address = r"https?://([^\s/?#]*@)?(\[[\da-f:]+\]|[\w.-]+)(:\d+)?(/[^\s?#@]*)?"
    if url and not re.fullmatch(address, url, re.IGNORECASE):
        raise UsageError(
            "bad-option",
            f"{MIRROR} is not a repository's address. Set it like https://USER:PASSWORD@HOST/maven2, with "
            "any / in the password written as %2F, or unset it.",
        )
    return url or None


def relative_path(coordinates: str) -> str:
    """Where a repository keeps `group:artifact:version`, which is a jar unless `@aar` follows."""
    name, _, kind = coordinates.partition("@")
    group, artifact, version = name.split(":")
    return f"{group.replace('.', '/')}/{artifact}/{version}/{artifact}-{version}.{kind or 'jar'}"


def url(coordinates: str) -> str:
    from jgo.constants import MAVEN_CENTRAL_URL

    return f"{mirror() or MAVEN_CENTRAL_URL}/{relative_path(coordinates)}"


def pinned(coordinates: str, sha256: str, progress: Progress) -> Path:
    """A file whose checksum we know, so that any repository may serve it."""
    with _explained():
        return downloads.local_path(f"{url(coordinates)}#sha256={sha256}", progress)


def is_cached(coordinates: str, sha256: str) -> bool:
    return downloads.cached_path(sha256, relative_path(coordinates).rpartition("/")[2]).is_file()


def runtime_path(coordinates: str) -> Path:
    """ExecuTorch's AAR is kept under its address, because only the repository vouches for it."""
    source = downloads.public(url(f"{coordinates}@aar"))
    return downloads.cached_path(hashlib.sha256(source.encode()).hexdigest(), source.rpartition("/")[2])


def runtime(coordinates: str, progress: Progress, if_absent: str = NO_RUNTIME) -> Path:
    """A runtime's AAR, checked against the checksum that is published beside it. `if_absent` is a remedy."""
    path = runtime_path(coordinates)
    if not path.is_file():
        expected = published_checksum(f"{coordinates}@aar", if_absent)
        with _explained():
            downloads.fetch(url(f"{coordinates}@aar"), path, expected, progress, "sha1")
    return path


def published_checksum(coordinates: str, if_absent: str | None = None) -> str:
    """A SHA-1, which is the best checksum that Maven Central demands of every file."""
    with _explained(if_absent), downloads.opened(f"{url(coordinates)}.sha1") as response:
        found = re.match(rb"\s*([0-9a-f]{40})\b", next(response.iter_content(1024), b"").lower())
    if not found:
        raise PocketbenchError(
            "download-failed",
            f"{downloads.public(url(coordinates))}.sha1 holds no checksum, so it may be a login page.",
            _NETWORK_REMEDY,
        )
    return found[1].decode()


@contextmanager
def _explained(if_absent: str | None = None) -> Iterator[None]:
    try:
        yield
    except downloads.DownloadError as error:
        remedy = _NETWORK_REMEDY
        if if_absent and error.status == 404:
            remedy = if_absent
        if error.id == "checksum-mismatch":
            remedy = f"Run again. If it recurs, a proxy or the mirror in {MIRROR} is changing the file."
        raise PocketbenchError(error.id, error.cause, remedy) from None
