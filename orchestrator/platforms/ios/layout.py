"""Where our files lie in the app's container. ios_app/Core/Store.swift must agree.

A folder that devicectl makes belongs to root, and the app cannot write in it. So the host copies files only
into `Documents`, which always exists, and the app makes every folder.
"""

from __future__ import annotations

VERSION = 3
"""`PocketbenchLayout` in the app's Info.plist. It rises when these paths or the app's arguments change."""
DOCUMENTS = "Documents"
PREFIX = f"{DOCUMENTS}/pocketbench"
"""Every path of ours starts so. Other files may be those of an app that had the bundle id before."""


def job(job_id: str) -> str:
    return f"{PREFIX}-job-{job_id}.json"


def incoming(key: str) -> str:
    return f"{PREFIX}-incoming-{key}"


def stored(key: str, name: str) -> str:
    return f"{PREFIX}-store/files/{key}/{name}"


def reply_file(name: str) -> str:
    return f"{PREFIX}-store/replies/{name}"
