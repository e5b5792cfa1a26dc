"""Models on Hugging Face. The hub's own client keeps the files, and honours HF_HOME and HF_TOKEN."""

from __future__ import annotations

import errno
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.export import llama, tokenizer
from orchestrator.export.recipes import ModelSource

T = TypeVar("T")

TIMEOUT_S = 15
CONFIG = "config.json"
REMEMBERED_S = 60
"""An answer of the hub holds this long, so that a plan asks once for each model and not for each case."""
NO_CONFIG = (
    "For a ready program in it, give hf:OWNER/NAME/PATH.pte. For a GGUF or ONNX copy of a model, give the "
    "name of the original."
)
_answers: dict[tuple[str, ...], tuple[float, Any]] = {}


class Metadata(NamedTuple):
    commit: str
    size: int


def known_file(source: ModelSource, name: str) -> Path | None:
    """The file of the commit that the source pins or that was last seen, if it is cached. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    with _explained(source):
        found = try_to_load_from_cache(source.location, name, revision=source.member)
    return Path(found) if isinstance(found, str) else None


def known_revision(source: ModelSource) -> str | None:
    """The commit that the source pins, or else the one last seen. Uses no network."""
    if _pinned(source):
        return source.member
    config = known_file(source, CONFIG)
    return config.parent.name if config else None


def revision(source: ModelSource) -> str:
    """The commit that the source names now; without a network, the one last seen."""
    return source.member if _pinned(source) else snapshot(source).name


def snapshot(source: ModelSource) -> Path:
    """The folder of the commit that the source names now, with its config.json downloaded."""
    return _remembered(source, CONFIG, lambda: required(source, CONFIG, NO_CONFIG)).parent


def download(source: ModelSource) -> Path:
    """The folder of a pinned LLM. The config comes first, so that a refusal costs no weights."""
    folder = required(source, CONFIG, NO_CONFIG).parent
    llama.architecture(folder)
    own_tokenizer(source)
    weights(source, (llama.SINGLE_FILE, llama.INDEX))
    return folder


def own_tokenizer(source: ModelSource) -> None:
    first(source, tokenizer.NAMES)  # This fails where the hub cannot be asked and none is cached.
    best_tokenizer(source, tokenizer.NAMES)


def best_tokenizer(source: ModelSource, names: Iterable[str]) -> Path | None:
    """Fetch these files until the runtime can use one. If it can use none, return the first that exists."""
    found = []
    for file in filter(None, (optional(source, name) for name in names)):
        if tokenizer.works(file):
            return file
        found.append(file)
    return found[0] if found else None


def weights(source: ModelSource, names: Sequence[str]) -> None:
    """Fetch the first of these files that the model has and, if that is an index, its shards."""
    if (found := first(source, names)) and found.name == llama.INDEX:
        for name in llama.shard_names(found.parent):
            required(source, name)


def required(source: ModelSource, name: str, advice: str = "Check the name and the revision.") -> Path:
    with _explained(source, name, advice):
        return _fetch(source, name)


def metadata(source: ModelSource, name: str) -> Metadata:
    """Of a file, which is not downloaded. Without a network, they are those of the cached one."""

    def ask() -> Metadata:
        with _explained(source, name):
            found = _download(source, name, dry_run=True)
        return Metadata(found.commit_hash, found.file_size or 0)

    return _remembered(source, f"metadata of {name}", ask)


def may_have(source: ModelSource, name: str) -> bool:
    """False only if the hub says that the model has no such file."""
    try:
        metadata(source, name)
    except PocketbenchError as error:
        return error.id != "unknown-model"
    return True


def optional(source: ModelSource, name: str) -> Path | None:
    """A small file of a pinned source. Where the hub cannot be asked, the cache is taken to be whole."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    def ask() -> Path | None:
        with _explained(source):
            try:
                return _first(source, [name])
            except LocalEntryNotFoundError as error:
                if _http_status(error):
                    raise
                _answers[unreachable] = time.monotonic(), None
                return None

    # The client tries for half a minute before it gives up, which is worth waiting for only once.
    if _is_fresh(unreachable := (source.location, source.member)):
        return known_file(source, name)
    return _remembered(source, f"optional {name}", ask)


def certain(source: ModelSource, name: str) -> Path | None:
    """The same for a file that decides what is measured, so that its absence is never guessed."""
    from huggingface_hub import try_to_load_from_cache

    if found := optional(source, name):
        return found
    unreachable = _is_fresh((source.location, source.member))
    if unreachable and try_to_load_from_cache(source.location, name, revision=source.member) is None:
        raise PocketbenchError(
            "download-failed",
            f"Hugging Face cannot be asked whether {source.location} has a {name}, which decides what is "
            "measured. Run this once with the network, or give a folder that holds the whole model.",
        )
    return None


def first(source: ModelSource, names: Sequence[str]) -> Path | None:
    """Fetch the first of these files that the model has."""
    with _explained(source):
        return _first(source, names)


def _first(source: ModelSource, names: Sequence[str]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    # For each name the cache gives a path, None if it knows nothing, or a mark that no such file exists.
    known = {name: try_to_load_from_cache(source.location, name, revision=source.member) for name in names}
    cached = [name for name in names if isinstance(known[name], str)]
    for name in (name for name in names if name in cached or known[name] is None):
        try:
            return _fetch(source, name)
        except LocalEntryNotFoundError as error:
            if _http_status(error) == 404:  # A mirror need not say what kind of 404 it is.
                continue
            # The hub cannot be asked. A cache that `hf download` filled has no marks for absent files.
            if not cached:
                raise
            return Path(known[cached[0]])
        except EntryNotFoundError:
            continue
    return None


def _fetch(source: ModelSource, name: str) -> Path:
    return Path(_download(source, name))


def _download(source: ModelSource, name: str, dry_run: bool = False) -> Any:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    return hf_hub_download(
        source.location,
        name,
        revision=source.member,
        etag_timeout=TIMEOUT_S,
        tqdm_class=partial(tqdm, disable=True),
        dry_run=dry_run,
    )


def _remembered(source: ModelSource, question: str, ask: Callable[[], T]) -> T:
    """A failure is remembered too, since each one may have taken a timeout."""
    key = (source.location, source.member, question)
    if not _is_fresh(key):
        try:
            answer: T | PocketbenchError = ask()
        except PocketbenchError as error:
            answer = error
        _answers[key] = time.monotonic(), answer
    found: T | PocketbenchError = _answers[key][1]
    if isinstance(found, PocketbenchError):
        raise found.with_traceback(None)
    return found


def _is_fresh(key: tuple[str, ...]) -> bool:
    return key in _answers and time.monotonic() - _answers[key][0] <= REMEMBERED_S


def _pinned(source: ModelSource) -> bool:
    return re.fullmatch("[0-9a-f]{40}", source.member) is not None


@contextmanager
def _explained(
    source: ModelSource, name: str = "such file", advice: str = "Check the name and the revision."
) -> Iterator[None]:
    # The client's own warnings quote signed URLs, and would break into the live display.
    log = logging.getLogger("huggingface_hub")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    except PocketbenchError:
        raise
    except Exception as error:  # The client lets its HTTP library's errors through.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        raise _worded(error, source, name, advice) from None
    finally:
        log.setLevel(level)


def _worded(error: Exception, source: ModelSource, name: str, advice: str) -> PocketbenchError:
    from huggingface_hub import constants, errors, get_token

    model, status = source.location, _http_status(error)
    if isinstance(error, errors.GatedRepoError):
        page = f"{constants.ENDPOINT}/{model}"
        steps = (
            f"the account of your token has no access yet. Ask for it at {page}, and wait until it is "
            "granted. A fine-grained token must also be allowed to read gated models"
            if status == 403
            else f"no valid token was given. Sign in and accept its terms at {page}. Then run "
            "`hf auth login`, or set HF_TOKEN to a token that may read gated models"
        )
        return UsageError("model-gated", f"{model} is gated, and {steps}.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return UsageError("unknown-model", f"{model} has no {name} at {source.member}. {advice}")
    absent = (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError)
    if isinstance(error, absent) or status == 404:
        what = f"model {model}" if name in (CONFIG, "such file") else f"file {model}/{name}"
        return UsageError(
            "unknown-model",
            f"Hugging Face has no readable {what} at {source.member}. Check the name. "
            "For a private model, run `hf auth login` or set HF_TOKEN.",
        )
    if status in (401, 403):
        return UsageError(
            "unknown-model",
            f"Hugging Face refused access to {model} (HTTP {status}). Accept the model's "
            "terms, and set HF_TOKEN to a token that may read private and gated models.",
        )
    if status:
        return PocketbenchError(
            "download-failed",
            f"Cannot download {model}: Hugging Face answered HTTP {status}. Try again later, "
            "or give a folder that holds the model.",
        )
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    # The HTTP library quotes a header that it cannot send.
    if "Bearer" in cause or ((token := get_token()) and token in cause):
        return UsageError(
            "download-failed", f"Cannot download {model}: the token cannot be sent. Check HF_TOKEN."
        )
    return PocketbenchError(
        "download-failed",
        f"Cannot download {model} from Hugging Face: {cause[:200].rstrip('.')}. Check the network, "
        "or give a folder that holds the model.",
    )


def _http_status(error: Exception) -> int | None:
    """The client words most refusals as a lost connection, and keeps the real answer as the cause."""
    for each in (error, error.__cause__):
        if (response := getattr(each, "response", None)) is not None:
            return int(response.status_code)
    return None
