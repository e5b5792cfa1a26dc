"""Why the app ended without doing its work, read from its console."""

from __future__ import annotations

import re

from orchestrator import push
from orchestrator.base.errors import DeviceError
from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios.link import Ending

USUAL_LOOKAHEAD = r"\\s+(?!\\S)|"
"""As it is spelled in the JSON of the tokenizers that descend from GPT-2's."""

# RE2 complains of a lookahead even when a second engine then takes the pattern. Only the tokenizer's own
# error shows that none did; its number 9 is `RegexFailure`.
_RE2_REFUSED = re.compile(r"invalid perl operator: \(\?[!=<]")
_NO_OTHER_ENGINE = re.compile(r"Error: 9\b|RE2 doesn't support lookahead|no fallback regex engine")
_APPS_OWN_ERROR = re.compile(r"^pocketbench: (.*)", re.MULTILINE)


def refused_tokenizer(ending: Ending, device: DeviceInfo) -> DeviceError | None:
    """The error, if the runtime could not compile a tokenizer's pattern. Not every runtime then aborts."""
    if not (_RE2_REFUSED.search(ending.console) and _NO_OTHER_ENGINE.search(ending.console)):
        return None
    return DeviceError(
        "tokenizer-lookahead",
        f"The tokenizer has a pattern with a lookahead, which the build of ExecuTorch on {device.name} "
        f"cannot compile. Copy the tokenizer's JSON file, delete {USUAL_LOOKAHEAD} and any other lookahead "
        "or lookbehind from its patterns, and pass the copy with --tokenizer. Deleting that text changes "
        "only how a run of spaces is split.",
    )


def explain(ending: Ending, device: DeviceInfo) -> DeviceError:
    if own := _APPS_OWN_ERROR.search(ending.console):
        if "space" in own[1]:
            return push.device_full(device.name, device.id, "the app could not write its files")
        return DeviceError(
            "app-failed",
            f"The app on {device.name} could not use its files: {own[1].strip().rstrip('.')[:600]}. Delete "
            "the app from the device, and run again.",
        )
    said = "\n".join(ending.console.strip().splitlines()[-8:])[-1000:]
    how = f" (signal {ending.signal})" if ending.signal else ""
    return DeviceError(
        "app-crashed",
        f"The app crashed on {device.name}{how}. Check that the model, its inputs and its tokenizer belong "
        "together, by trying them with -d host." + (f" It said:\n{said}" if said else ""),
    )
