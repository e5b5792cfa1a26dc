"""Models on Hugging Face. The hub's own client keeps the files, and honours HF_HOME and HF_TOKEN."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.export import llama, tokenizer
from orchestrator.export.recipes import ModelSource

TIMEOUT_S = 15


def known_revision(source: ModelSource) -> str | None:
    """The commit that the source pins, or else the one last seen. Uses no network."""
    if _pinned(source):
        return source.member
    from huggingface_hub import try_to_load_from_cache

    with _explained(source):
        config = try_to_load_from_cache(source.location, "config.json", revision=source.member)
    return Path(config).parent.name if isinstance(config, str) else None


def revision(source: ModelSource) -> str:
    """The commit that the source names now; without a network, the one last seen."""
    if _pinned(source):
        return source.member
    with _explained(source):
        return _fetch(source, "config.json").parent.name


def download(source: ModelSource) -> Path:
    """The folder of a pinned source. The config comes first, so that a refusal costs no weights."""
    with _explained(source):
        folder = _fetch(source, "config.json").parent
        llama.architecture(folder)
        _fetch_first(source, tokenizer.NAMES)
        if _fetch_first(source, (llama.SINGLE_FILE, llama.INDEX)) == llama.INDEX:
            for name in llama.shard_names(folder):
                _fetch(source, name)
    return folder


def _fetch(source: ModelSource, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source.location, name, revision=source.member, etag_timeout=TIMEOUT_S))


def _fetch_first(source: ModelSource, names: Sequence[str]) -> str | None:
    """Fetch the first of these files that the model has, and return its name."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    # For each name the cache gives a path, None if it knows nothing, or a mark that no such file exists.
    known = {name: try_to_load_from_cache(source.location, name, revision=source.member) for name in names}
    cached = [name for name in names if isinstance(known[name], str)]
    for name in (name for name in names if name in cached or known[name] is None):
        try:
            _fetch(source, name)
        except LocalEntryNotFoundError:
            # The hub cannot be asked. A cache that `hf download` filled has no marks for absent files.
            if not cached:
                raise
            return cached[0]
        except EntryNotFoundError:
            continue
        return name
    return None


def _pinned(source: ModelSource) -> bool:
    return re.fullmatch("[0-9a-f]{40}", source.member) is not None


@contextmanager
def _explained(source: ModelSource) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except PocketbenchError:
        raise
    except Exception as error:  # The client lets its HTTP library's errors through.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        absent = (
            errors.HFValidationError,
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
            errors.EntryNotFoundError,
        )
        if isinstance(error, absent) and not isinstance(error, errors.LocalEntryNotFoundError):
            raise UsageError(
                "unknown-model",
                f"Hugging Face has no readable model {source.location} at {source.member}. Check the name. "
                "For a private or gated model, accept its terms and set HF_TOKEN.",
            ) from None
        status = _http_status(error)
        if status in (401, 403):
            raise UsageError(
                "unknown-model",
                f"Hugging Face refused access to {source.location} (HTTP {status}). Accept the model's "
                "terms, and set HF_TOKEN to a token that may read private and gated models.",
            ) from None
        if status:
            raise PocketbenchError(
                "download-failed",
                f"Cannot download {source.location}: Hugging Face answered HTTP {status}. Try again later, "
                "or give a folder that holds the model.",
            ) from None
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise PocketbenchError(
            "download-failed",
            f"Cannot download {source.location} from Hugging Face: {cause}. Check the network, "
            "or give a folder that holds the model.",
        ) from None


def _http_status(error: Exception) -> int | None:
    """The client words most refusals as a lost connection, and keeps the real answer as the cause."""
    for each in (error, error.__cause__):
        if (response := getattr(each, "response", None)) is not None:
            return int(response.status_code)
    return None
