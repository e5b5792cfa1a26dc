"""A model's chat template: read from Hugging Face's files, and applied to one message of the user."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from orchestrator.base import storage, text
from orchestrator.base.errors import UsageError
from orchestrator.export import confined, file_checks, tokenizer

JINJA, CONFIG, PROCESSOR = "chat_template.jinja", "tokenizer_config.json", "chat_template.json"
OLD_TOKENS = "special_tokens_map.json"
FILES = (JINJA, CONFIG, PROCESSOR, OLD_TOKENS)
MAX_FILE_BYTES = 16 << 20
MAX_CHARACTERS = 1_000_000
"""Of a template, and of what it adds to the message."""
MAX_MEMORY_BYTES = 1 << 30
TIMEOUT_S = 10


@dataclass(frozen=True)
class Template:
    origin: Path
    text: str
    named_tokens: tuple[tuple[str, str], ...]
    """The template's variables, such as `bos_token`, with their values."""
    special_tokens: frozenset[str]
    """Every text that the model knows as one special token."""


@dataclass(frozen=True)
class Prompt:
    """What the runtime is given."""

    text: str
    num_bos: int = 0


def in_folder(folder: Path) -> Template | None:
    """The template that transformers would take from this folder, or else that of the model's processor."""
    config = _json_file(folder / CONFIG)
    if (folder / JINJA).is_file():
        origin, found = folder / JINJA, _text_file(folder / JINJA)
    elif config.get("chat_template"):
        origin, found = folder / CONFIG, config["chat_template"]
    elif not (found := _json_file(origin := folder / PROCESSOR).get("chat_template", "")):
        return None
    if "added_tokens_decoder" not in config:
        config |= _json_file(folder / OLD_TOKENS)
    added: frozenset[str] = frozenset()
    with suppress(UsageError):  # The folder may have only another kind of tokenizer.
        added = tokenizer.read(folder / "tokenizer.json").added
    return _template(origin, found, config, added)


def of_tokenizer(path: Path) -> Template | None:
    """The template in a tokenizer's folder, or beside its file."""
    stem, found, _ = path.name.rpartition(".tokenizer.")  # `export -o X.pte` writes X.tokenizer.json.
    own = saved(path.with_name(f"{stem}.{CONFIG}")) if found else None
    return own or in_folder(path if path.is_dir() else path.parent)


def saved(path: Path) -> Template | None:
    """The template in a file that `save` wrote."""
    config = _json_file(path)
    return _template(path, config["chat_template"], config) if config.get("chat_template") else None


def save(template: Template | None, path: Path) -> None:
    """Write it in the form of a tokenizer_config.json. With none, remove what another model left there."""
    if template is None:
        path.unlink(missing_ok=True)
        return
    rest = {"chat_template": template.text, "extra_special_tokens": sorted(template.special_tokens)}
    storage.write_text(path, json.dumps(dict(template.named_tokens) | rest, indent=2))


def apply(template: Template, message: str, tokenizer_file: Path | None) -> Prompt:
    """The message as the user's turn, followed by the start of the assistant's.

    The template writes the BOS token itself, if the model wants one, so the runtime must add no other.
    """
    rendered, frame = _render(template, message)
    bos = dict(template.named_tokens).get("bos_token")
    written = sorted(token for token in template.special_tokens if token in frame)
    if opening := [token for token in (*written, bos) if token and message.lstrip().startswith(token)]:
        raise UsageError(
            "bad-prompt",
            f"The prompt begins with the special token {max(opening, key=len):.60}, so it is in the chat "
            "format already. Leave out --chat, or give only the user's words.",
        )
    if tokenizer_file is None:
        return Prompt(rendered)
    contents, num_bos = tokenizer.read(tokenizer_file), 0
    if contents.format != "json" and bos and rendered.startswith(bos):
        # These tokenizers take BOS as a count. In the text, it would be spelled out.
        rendered, frame, num_bos = rendered.removeprefix(bos), frame.removeprefix(bos), 1
    if spelled_out := [token for token in written if token in frame and token not in contents.added]:
        raise UsageError(
            "chat-template-unusable",
            f"The chat template in {template.origin} writes the special token {spelled_out[0]:.60}, which "
            f"ExecuTorch may read as plain text with {tokenizer_file}. Give the model's own tokenizer.json "
            "with --tokenizer, or leave out --chat.",
        )
    return Prompt(rendered, num_bos)


@lru_cache(maxsize=32)  # The cases of a sweep share their prompt.
def _render(template: Template, message: str) -> tuple[str, str]:
    """The prompt, and the same for a plain message, which shows the template's own words."""
    answer = confined.ask(
        "render_chat",
        TIMEOUT_S,
        template=template.text,
        tokens=dict(template.named_tokens),
        message=message,
        max_added=MAX_CHARACTERS,
        max_memory=MAX_MEMORY_BYTES,
    )
    if answer is None or "error" in answer:
        cause = answer["error"] if answer else f"it crashed, or took over {TIMEOUT_S} s"
        raise _unusable(template.origin, cause)
    return answer["prompt"], answer["frame"]


def _template(
    origin: Path, found: object, config: dict[str, Any], added: frozenset[str] = frozenset()
) -> Template:
    if isinstance(found, list):
        found = {str(item.get("name")): item.get("template") for item in found if isinstance(item, dict)}
    if isinstance(found, dict):
        if "default" not in found:
            raise _unusable(origin, f"none of its templates ({', '.join(found):.100}) is named 'default'")
        found = found["default"]
    if not isinstance(found, str) or len(found) > MAX_CHARACTERS:
        raise _unusable(origin, f"it is not a text of at most {MAX_CHARACTERS:,} characters")
    named = {name: _content(value) for name, value in config.items() if name.endswith("_token")}
    listed: list[object] = []
    for key in ("extra_special_tokens", "model_specific_special_tokens"):
        if isinstance(table := config.get(key), dict):
            named |= {name: _content(value) for name, value in table.items()}
    for key in ("extra_special_tokens", "additional_special_tokens", "added_tokens_decoder"):
        if isinstance(group := config.get(key), dict | list):
            listed += group.values() if isinstance(group, dict) else group
    special = {*named.values(), *map(_content, listed), *added}
    return Template(
        origin,
        found,
        tuple((name, token) for name, token in named.items() if token),
        frozenset(token for token in special if token.strip()),  # Some tokenizers add runs of spaces.
    )


def _content(token: object) -> str:
    """A token is written as its text, or as a table that holds the text. For anything else this is empty."""
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else ""


def _text_file(path: Path) -> str:
    file_checks.head(path, "chat-template-unusable")
    try:
        return text.read(path, MAX_FILE_BYTES)
    except ValueError as cause:
        raise _unusable(path, str(cause)) from None


def _json_file(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        document = json.loads(_text_file(path))
    except (ValueError, RecursionError) as error:
        raise _unusable(path, f"the file is not valid JSON ({error!s:.100})") from None
    if not isinstance(document, dict):
        raise _unusable(path, "the file holds no JSON object")
    return document


def _unusable(path: Path, cause: str) -> UsageError:
    return UsageError(
        "chat-template-unusable",
        f"Cannot apply the chat template in {path}: {cause.rstrip('.')}. Correct it, or leave out --chat and "
        "write the model's chat format into the prompt.",
    )
