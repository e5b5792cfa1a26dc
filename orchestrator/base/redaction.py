"""Takes passwords, tokens and signatures out of text. Every error and problem passes through here."""

from __future__ import annotations

import re

# A URL that was taken for a path has lost one of its slashes. `git@` and the placeholder are no secrets.
_URL_LOGIN = re.compile(
    r"(\w\w:[/\\]{1,2})(?!git@|USER(?::PASSWORD)?@)"
    # A password may hold slashes, unless it looks like a port. A token may stand alone.
    r"""(?:[^\s/@"':]{0,999}:(?!\d+/)[^\s@"']{0,4096}|[^\s/"']{0,4096})@"""
)
_URL_QUERY = re.compile(r"(\w\w:[/\\][^\s?\"']{1,4096})\?[^\s#\"']+")
_SIGNED = re.compile(
    r"((?:x-amz-(?:signature|credential|security-token)|aws_secret_access_key|aws_session_token"
    r"|\bpassword(?==))\s?[=:]\s?)"
    r"[^\s&\"']+",
    re.IGNORECASE,
)
_ACCESS_KEY = re.compile(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b")
# A short value under such a name is a setting, as in EOS_TOKEN=2, and must still tell two series apart.
_SECRET_VARIABLE = re.compile(
    r"((?:\w*_)?(?:(?:SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)=|(?:TOKEN|KEY|APIKEY)=(?=[\w.+/=~-]{16})))"
    r".+",
    re.IGNORECASE | re.DOTALL,
)


def redact(text: str) -> str:
    text = _URL_QUERY.sub(r"\1", _URL_LOGIN.sub(r"\1", text))
    return _ACCESS_KEY.sub("***", _SIGNED.sub(r"\1***", text))


def redact_variable(text: str) -> str:
    """For NAME=VALUE, whose name may show that all of its value is a secret."""
    found = _SECRET_VARIABLE.fullmatch(text)
    return f"{found[1]}***" if found else redact(text)
