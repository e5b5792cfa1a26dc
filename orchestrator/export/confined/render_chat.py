"""Renders a chat template as transformers' `apply_chat_template` does, with the same Jinja and sandbox."""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, Undefined, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

TODAY = datetime(2025, 1, 1, 12)
"""What a template gets for the time. The real one would change the prompt, and its length, every night."""
PROBE = "the old man and his dog"


class Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and prints them as they are."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class UnnamedToken(Undefined):
    """Printed as nothing, a token that no file names would silently be missing from the prompt."""

    __str__ = Undefined._fail_with_undefined_error


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _compiled(template: str, tokens: dict[str, str]) -> Callable[[object], str]:
    """A function from the content of one user's message to the prompt that asks for its answer."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    environment.globals.update(raise_exception=_raise_exception, strftime_now=lambda how: TODAY.strftime(how))
    compiled = environment.from_string(template)
    hint = "it needs {}, and no tokenizer_config.json beside it names that token"
    unnamed = {name: UnnamedToken(hint.format(name)) for name in ("bos_token", "eos_token")}
    named = tokens or unnamed

    def render(content: object) -> str:
        random.seed(0)
        messages = [{"role": "user", "content": content}]
        return compiled.render(
            named, messages=messages, tools=None, documents=None, add_generation_prompt=True
        )

    return render


def _answer(template: str, tokens: dict[str, str], message: str) -> dict[str, str]:
    render = _compiled(template, tokens)
    failure: Exception = TemplateError("it leaves the user's message out")
    # The template of a model that also sees images may take a message only as a list of parts.
    forms: tuple[Callable[[str], object], ...] = (str, lambda text: [{"type": "text", "text": text}])
    for form in forms:
        try:
            frame = render(form(PROBE))
        except (TemplateError, TypeError) as error:
            failure = error if form is str else failure
            continue
        if PROBE in frame and repr(PROBE) not in frame:
            return {"prompt": render(form(message)), "frame": frame}
    raise failure


def main(
    template: str, tokens: dict[str, str], message: str, max_added: int, max_memory: int
) -> dict[str, str]:
    if sys.platform == "linux":  # The other systems have no such limit.
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (min(max_memory, hard) if hard > 0 else max_memory, hard))
    try:
        answer = _answer(template, tokens, message)
        if max(len(answer["frame"]), len(answer["prompt"]) - len(message)) > max_added:
            return {"error": f"it adds over {max_added:,} characters to the prompt"}
        if b"\0" in answer["prompt"].encode():  # This also raises for half of a surrogate pair.
            return {"error": "it writes a NUL"}
        return answer
    except TemplateSyntaxError as error:
        return {"error": f"line {error.lineno} of it is not valid Jinja: {error.message!s:.200}"}
    except MemoryError:
        return {"error": f"it takes over {max_memory >> 20:,} MB of memory"}
    except Exception as error:  # noqa: BLE001  A template's expressions can raise anything.
        return {"error": f"{error!s:.200}" or type(error).__name__}


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(json.dumps(main(**json.loads(file.read_bytes()))), encoding="utf-8")
