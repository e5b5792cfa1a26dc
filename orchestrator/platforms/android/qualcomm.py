"""The libraries of Qualcomm's delegate. The user's machine fetches them; we never ship them."""

from __future__ import annotations

import re
from collections.abc import Collection

from orchestrator.base import chips
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.base.provenance import QNN_RUNTIME
from orchestrator.devices import DeviceInfo
from orchestrator.options import AppOptions
from orchestrator.platforms.android import apk
from orchestrator.platforms.android.apk import AppId

ARTIFACT = "com.qualcomm.qti:qnn-runtime"
DEFAULT_VERSION = "2.37.0"
"""The one that ExecuTorch's own QNN AAR depends on."""
LICENCE = "Qualcomm AI Hub Model License"

_STUB = re.compile(r"arm64-v8a/libQnnHtpV(\d+)Stub\.so")


def needed(options: AppOptions, runtime: apk.Aar) -> str | None:
    """The Maven coordinates of the libraries that an app on this runtime has to be given, if any."""
    if chips.QNN not in runtime.backends:
        return None
    if apk.QNN_LIBRARY not in runtime.alignments:
        return f"{ARTIFACT}:{options.qnn_version or DEFAULT_VERSION}"
    if options.qnn_version:
        raise UsageError(
            "option-conflict",
            f"{options.aar} brings its own copy of Qualcomm's libraries. Leave out --qnn-version.",
        )
    return None


def id_suffix(coordinates: str | None) -> str:
    """Each further version is an app of its own, so that two can take turns in a comparison."""
    version = (coordinates or DEFAULT_VERSION).rpartition(":")[2]
    return "" if version == DEFAULT_VERSION else "v" + version.replace(".", "x")


def check_given_app(options: AppOptions, app: AppId) -> None:
    differs = app.provenance.get(QNN_RUNTIME) != f"{ARTIFACT}:{options.qnn_version}"
    if options.qnn_version and chips.QNN in app.backends and differs:
        raise UsageError(
            "option-conflict",
            f"The --apk was not built with --qnn-version {options.qnn_version}. Leave one of them out.",
        )


def name_licence(app: AppId, progress: Progress) -> None:
    if coordinates := app.provenance.get(QNN_RUNTIME):
        progress.note(
            f"This app gets Qualcomm's libraries from {coordinates}, under the {LICENCE}. That AAR holds the "
            "terms; read them before you pass the APK on."
        )


def check_chip(libraries: Collection[str], target: chips.Target | None, phone: DeviceInfo) -> None:
    """Raise if a built app's libraries are older than the phone's NPU, which needs a pair of its own."""
    served = {int(found[1]) for name in libraries if (found := _STUB.fullmatch(name))}
    uses_npu = target and target.maker == chips.QUALCOMM and chips.NPU in target.processor
    if uses_npu and served and (arch := chips.generation(phone.chip)) and arch not in served:
        raise UnsupportedError(
            "npu-chip-unknown",
            f"This version of Qualcomm's libraries has nothing for the V{arch} NPU of {phone.chip}, in "
            f"{phone.name}.",
            "Pass a newer --qnn-version. V81 takes 2.42.0 or later.",
        )
