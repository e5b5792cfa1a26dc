"""Where our files lie in the app's container. ios_app/Core/Store.swift must agree.

A folder that devicectl makes belongs to root, and the app cannot write in it. So the host copies files only
into `Documents`, which always exists, and the app makes every folder.

The host gives the app its orders as arguments, since devicectl cannot hash, rename or delete:

    job ID            Do the round of pocketbench-job-ID.json, and write its reply into the store.
    admit HASH NAME   Move an incoming file into the store if that is its SHA-256. NAME is in Base64.
    remove HASH...    Remove those files, and what the last job left.
    clean             Remove all that is ours, and Core ML's compiled models.
    fill-memory       Grow until iOS ends the app, for the self-test.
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
