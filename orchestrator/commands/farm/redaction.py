"""Keeps credentials and signed URLs out of whatever the farm says."""

from __future__ import annotations

import re

_URL_PASSWORD = re.compile(r"(?<=://)[^\s/@\"']+@")
_URL_QUERY = re.compile(r"(://[^\s?\"']{1,4096})\?[^\s#\"']+")
_SIGNED = re.compile(
    r"((?:x-amz-(?:signature|credential|security-token)|aws_secret_access_key|aws_session_token)\s?[=:]\s?)"
    r"[^\s&\"']+",
    re.IGNORECASE,
)
_ACCESS_KEY = re.compile(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b")


def redact(text: str) -> str:
    text = _URL_QUERY.sub(r"\1", _URL_PASSWORD.sub("", text))
    return _ACCESS_KEY.sub("***", _SIGNED.sub(r"\1***", text))
