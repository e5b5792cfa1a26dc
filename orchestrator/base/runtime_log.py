"""Why ExecuTorch's runtime failed, from its log. The last lines of that only list a kernel's arguments."""

from __future__ import annotations

import re

MAX_LINES, MAX_LINE = 3, 300
KERNEL = re.compile(r"KernelCall failed at instruction \S+ in operator (\S+):")
MISSING = re.compile(r"Missing operator: \[\d+\] (\S+)")
CHECK = re.compile(r"Check failed \((.*?)\): *(.*)")
KERNEL_FAILED = "refused its arguments"
"""Words of `reason` by which its reader knows that the model is at fault, and not its inputs alone."""


def reason(log: str) -> str | None:
    """The operator at fault, with the first check that it failed. None if the log names no operator."""
    lines = [line[: 4 * MAX_LINE] for line in log.splitlines()]
    if missing := list(dict.fromkeys(found[1] for line in lines if (found := MISSING.search(line)))):
        more = " and others" if missing[MAX_LINES:] else ""
        return f"the runtime has no kernel for {', '.join(missing[:MAX_LINES])}{more}"
    for index, line in enumerate(lines):
        if kernel := KERNEL.search(line):
            checks = (found for earlier in lines[:index][-MAX_LINES:] if (found := CHECK.search(earlier)))
            why = next((f": {(check[2] or check[1]).strip()[:MAX_LINE]}" for check in checks), "")
            return f"{kernel[1]} {KERNEL_FAILED}{why}".rstrip(".")
    return None
