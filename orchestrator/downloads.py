"""Files given as `URL#sha256=HEX`: fetched once, verified, and kept in the cache."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from orchestrator import interrupts, storage
from orchestrator.errors import PocketbenchError, UsageError
from orchestrator.progress import Progress

IDLE_TIMEOUT_S = 60


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def public(text: str) -> str:
    """A URL without its password and query, either of which may be a secret; other text as it is."""
    if not is_url(text):
        return text
    parts = urlsplit(text)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def checksum(url: str) -> str:
    found = re.fullmatch(r"sha256=([0-9a-fA-F]{64})", urlsplit(url).fragment)
    if not found:
        raise UsageError("checksum-missing", f"{public(url)} has no checksum. Append #sha256=HEX to the URL.")
    return found[1].lower()


def local_path(source: str, progress: Progress) -> Path:
    """The file that `source` names, downloaded first if it is a URL."""
    if not is_url(source):
        return Path(source).expanduser()
    from http.client import HTTPException
    from urllib.request import urlopen

    expected = checksum(source)
    name = re.sub(r"[^\w.+-]", "_", PurePosixPath(unquote(urlsplit(source).path)).name).lstrip(".")
    path = storage.cache() / "downloads" / expected / (name or "download")
    if path.is_file():
        return path
    try:
        with storage.replacing(path) as part, urlopen(source, timeout=IDLE_TIMEOUT_S) as response:
            actual = hashlib.sha256()
            with part.open("wb") as file, progress.task(f"Downloading {name}", response.length) as task:
                while block := response.read(1 << 20):
                    interrupts.check()
                    actual.update(block)
                    task.advance(file.write(block))
            if actual.hexdigest() != expected:
                raise PocketbenchError(
                    "checksum-mismatch",
                    f"{public(source)} has the SHA-256 {actual.hexdigest()}. Check the URL and its checksum.",
                )
    except (OSError, HTTPException, ValueError) as error:
        cause = str(error) if isinstance(error, OSError) else "the URL or the response is malformed"
        raise PocketbenchError(
            "download-failed", f"Cannot download {public(source)}: {cause}. Check the URL and the network."
        ) from None
    return path
