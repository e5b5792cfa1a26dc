"""The stand-in xcrun: `python xcrun MAC_FOLDER TOOL ARGUMENT...`. It uses only the standard library."""

import importlib
import json
import sys
from pathlib import Path

from state import State


def git(mac, arguments):
    assert arguments[:2] == ["ls-remote", "--heads"], arguments
    if not mac["online"]:
        print(f"fatal: unable to access '{arguments[2]}': Could not resolve host", file=sys.stderr)
        return 128
    for branch in mac["branches"]:
        if branch.startswith(arguments[3].removesuffix("*")):
            print(f"{'5' * 40}\trefs/heads/{branch}")
    return 0


def main(folder, tool, *arguments):
    mac = State(Path(folder))
    with (mac.folder / "calls.jsonl").open("a", encoding="utf-8") as log:
        log.write(json.dumps([tool, *arguments]) + "\n")
    if tool not in mac["tools"]:
        print(
            f'xcrun: error: unable to find utility "{tool}", not a developer tool or in PATH', file=sys.stderr
        )
        return 72
    return (git if tool == "git" else importlib.import_module(tool).main)(mac, list(arguments))


sys.exit(main(*sys.argv[1:]))
