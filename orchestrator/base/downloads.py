"""Downloads: fetched once, verified, and kept in the cache. Users name one as `URL#sha256=HEX`."""

from __future__ import annotations

import hashlib
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from orchestrator.base import digests, interrupts, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress

if TYPE_CHECKING:
    import requests

IDLE_TIMEOUT_S = 60


class DownloadError(PocketbenchError):
    status: int | None = None
    """Of the server's answer, if it refused."""


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def public(text: str) -> str:
    """A URL without its password and query, either of which may be a secret; other text as it is."""
    if not is_url(text):
        return text
    scheme, _, rest = text.partition("://")
    # An address that does not end in a port's number comes from a password with a bare slash or the like.
    sound = re.match(r"(?:[^/?#]*@)?((?:\[[^]]*\]|[^/:?#@]*)(?::\d*)?(?:[/?#].*)?)$", rest, re.DOTALL)
    place, mark, fragment = (sound[1] if sound else rest.rpartition("@")[2]).partition("#")
    return f"{scheme.lower()}://{place.partition('?')[0]}{mark}{fragment}"


def checksum(url: str) -> str:
    found = re.fullmatch(r"sha256=([0-9a-fA-F]{64})", urlsplit(url).fragment)
    if not found:
        raise UsageError("checksum-missing", f"{public(url)} has no checksum. Append #sha256=HEX to the URL.")
    return found[1].lower()


def local_path(source: str, progress: Progress) -> Path:
    """The file that `source` names, downloaded first if it is a URL."""
    if not is_url(source):
        return Path(source).expanduser()
    expected = checksum(source)
    name = re.sub(r"[^\w.+-]", "_", PurePosixPath(unquote(urlsplit(source).path)).name).lstrip(".")
    path = cached_path(expected, name or "download")
    if not holds(path, expected):
        fetch(source, path, expected, progress)
    return path


def cached_path(key: str, name: str) -> Path:
    """`key` is a SHA-256."""
    return storage.cache() / "downloads" / key / name


def holds(path: Path, sha256: str) -> bool:
    return path.is_file() and digests.digest(path) == sha256


def fetch(url: str, path: Path, expected: str, progress: Progress, algorithm: str = "sha256") -> None:
    """Write the file at `url` to `path`, if it has the `expected` hex digest. A failure leaves nothing."""
    actual = hashlib.new(algorithm, usedforsecurity=False)
    try:
        with opened(url) as response, storage.replacing(path) as part:
            save(response, part, path.name, progress, actual.update)
            if actual.hexdigest() != expected:
                raise DownloadError(
                    "checksum-mismatch",
                    f"{public(url).partition('#')[0]} has the {algorithm} checksum {actual.hexdigest()}, "
                    f"where {expected} was expected, so it was not kept.",
                    "Check the URL and its checksum.",
                )
    finally:
        with suppress(OSError):  # It is empty only after a failure.
            path.parent.rmdir()


def save(
    response: requests.Response, path: Path, what: str, progress: Progress, on_block: Callable[[bytes], None]
) -> None:
    """Write a response's body to a file. `on_block` sees each part of it, and may raise."""
    with path.open("wb") as file, progress.task(f"Downloading {what}", response.raw.length_remaining) as task:
        for block in response.iter_content(1 << 18):
            interrupts.check()
            task.advance(file.write(block))
            on_block(block)


@contextmanager
def opened(url: str) -> Iterator[requests.Response]:
    """A response to read from. Whatever fails, the message holds no secret of the URL or of the proxy."""
    import requests

    try:
        with (
            session() as client,
            client.get(url, stream=True, timeout=IDLE_TIMEOUT_S) as response,
        ):
            response.raise_for_status()
            yield response
    except requests.RequestException as error:
        place = public(url).partition("#")[0]
        failure = DownloadError(
            "download-failed", f"Cannot download {place}: {cause(error)}.", "Check the URL and the network."
        )
        failure.status = error.response.status_code if error.response is not None else None
        raise failure from None


def session() -> requests.Session:
    """It honours HTTPS_PROXY and `user:password@`, and trusts this system's certificates and certifi's."""
    import requests
    import truststore

    class Adapter(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*arguments, **keywords)
            return host, {**pool, "ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}

    client = requests.Session()
    client.headers["Accept-Encoding"] = "identity"  # A checksum is of the file as it is stored.
    client.mount("https://", Adapter())
    return client


def cause(error: requests.RequestException) -> str:
    """Our own words, because those of requests repeat the URL's query."""
    from requests import exceptions

    if error.response is not None:
        return f"the server answered HTTP {error.response.status_code} {error.response.reason}"
    causes = {
        exceptions.ProxyError: "the proxy in HTTPS_PROXY or HTTP_PROXY did not pass the request on",
        exceptions.SSLError: "the server's certificate is not trusted (REQUESTS_CA_BUNDLE can name one)",
        exceptions.Timeout: f"the server was silent for {IDLE_TIMEOUT_S} s",
        exceptions.ChunkedEncodingError: "the connection broke before the end of the file",
        exceptions.ConnectionError: "the server cannot be reached, or stopped answering",
    }
    known = (text for kind, text in causes.items() if isinstance(error, kind))
    return next(known, "the URL or the response is malformed")
