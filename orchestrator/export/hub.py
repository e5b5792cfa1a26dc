"""Models on Hugging Face. The hub's own client keeps the files, and honours HF_HOME and HF_TOKEN."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.errors import PocketbenchError, UsageError
from orchestrator.export import llama, tokenizer
from orchestrator.export.sources import Source

TIMEOUT_S = 15


def known_revision(source: Source) -> str | None:
    """The commit that the source pins, or else the one last seen. Uses no network."""
    if _pinned(source):
        return source.member
    from huggingface_hub import try_to_load_from_cache

    with _explained(source):
        config = try_to_load_from_cache(source.location, "config.json", revision=source.member)
    return Path(config).parent.name if isinstance(config, str) else None


def revision(source: Source) -> str:
    """The commit that the source names now; without a network, the one last seen."""
    if _pinned(source):
        return source.member
    from huggingface_hub import hf_hub_download

    with _explained(source):
        config = hf_hub_download(
            source.location, "config.json", revision=source.member, etag_timeout=TIMEOUT_S
        )
    return Path(config).parent.name


def download(source: Source) -> Path:
    """The folder of a pinned source. The config comes first, so that a refusal costs no weights."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def fetch(name: str) -> Path:
        return Path(hf_hub_download(source.location, name, revision=source.member))

    def exists(name: str) -> bool:
        try:
            return bool(fetch(name))
        except LocalEntryNotFoundError:
            raise
        except EntryNotFoundError:
            return False

    with _explained(source):
        folder = fetch("config.json").parent
        llama.architecture(folder)
        any(map(exists, tokenizer.NAMES))
        if not exists(llama.SINGLE_FILE) and exists(llama.INDEX):
            for name in llama.shard_names(folder):
                fetch(name)
    return folder


def _pinned(source: Source) -> bool:
    return re.fullmatch("[0-9a-f]{40}", source.member) is not None


@contextmanager
def _explained(source: Source) -> Iterator[None]:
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
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise PocketbenchError(
            "download-failed",
            f"Cannot download {source.location} from Hugging Face: {cause}. Check the network, "
            "or give a folder that holds the model.",
        ) from None
