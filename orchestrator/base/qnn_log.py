"""Why Qualcomm's delegate failed. ExecuTorch reports only error 0x1, and the cause is in the log."""

from __future__ import annotations

import re

from orchestrator.base.errors import DeviceError

TAG = "[Qnn ExecuTorch]"
SHOWN_LINES, LINE_CHARS = 4, 300

# Errors and warnings: `... E [Qnn ExecuTorch]: TEXT` in logcat, `[ERROR] [Qnn ExecuTorch]: TEXT` on stderr.
_LINE = re.compile(rf"(?: ([EW])|\[(E)RROR\]|\[(W)ARNING\]) {re.escape(TAG)} *: *(.*\S)")
_NEWER_RUNTIME = "Pass a --qnn-version that is at least that of the SDK which compiled the file."

# One fault logs several lines, of which the later ones are vaguer. So the first row that matches applies.
# Each row has a pattern, the problem's id, the cause, the remedy for our app, and that for a user's program.
_FAILURES = (
    (
        r"Cannot Open QNN library",
        "npu-library-missing",
        "one of Qualcomm's libraries is missing, or does not load",
        "Let pocketbench build the app, without --apk, or try another --qnn-version.",
        "Give libQnnHtp.so and libQnnSystem.so with --library.",
    ),
    (
        r"lib id mismatch",
        "npu-libraries-mixed",
        "Qualcomm's libraries are of two versions, as when the phone's own copy of one is loaded",
        "Pass a --qnn-version that has libraries for this chip.",
        "Give --library the Stub and the Skel for this chip, from the same SDK as libQnnHtp.so.",
    ),
    (
        r'"libcdsprpc\.so" not found',
        "npu-driver-hidden",
        "the process cannot open the phone's driver, libcdsprpc.so",
        "Let pocketbench build the app, without --apk. If it did, try --runner shell.",
        "Check that the phone has it in /vendor/lib64, and add --env LD_LIBRARY_PATH=/vendor/lib64.",
    ),
    (
        r"libQnnHtpV\d+Stub\.so\" not found|No Snapdragon SOC detected|Unsupported SoC model",
        "npu-chip-unknown",
        "this version of Qualcomm's libraries has nothing for the phone's chip",
        "If it is a Snapdragon, pass a newer --qnn-version.",
        "If it is a Snapdragon, give its libQnnHtpV*Stub.so and Skel.so with --library.",
    ),
    (
        r"Using newer context binary on old SDK",
        "npu-runtime-too-old",
        "the file was compiled by a newer SDK than Qualcomm's libraries are from",
        _NEWER_RUNTIME,
        "Give --library those of the SDK which compiled the file.",
    ),
    (
        r"Unsupported HTP arch|Request feature (arch|vtcm size) with value \d+ unsupported",
        "npu-chip-mismatch",
        "the file was compiled for a newer or a larger NPU than this phone's",
        "Compile it for the chip that `pocketbench devices` shows.",
        None,
    ),
    (
        r"Unable to load Skel Library|qnn_open failed, 0x80000406",
        "npu-skel-unloadable",
        "the NPU could not load its own code, libQnnHtpV*Skel.so, from ADSP_LIBRARY_PATH",
        "Let pocketbench build the app, without --apk, and leave that variable alone. If it recurs, try "
        "--runner shell, or a newer --qnn-version.",
        "Give the Skel for this chip with --library, and leave that variable alone.",
    ),
    (
        r"\b14001\b",
        "npu-access-denied",
        "no connection to it could be made (error 14001), as where the firmware closes it to apps",
        "Try --runner shell, or a newer --qnn-version.",
        "Give --library the Stub and the Skel for this chip, or try another phone.",
    ),
)


def failure(log: str, device: str, own_program: bool = False) -> DeviceError | None:
    """For the log of a process that failed. None if the delegate logged no error."""
    entries = [_LINE.search(line[: 4 * LINE_CHARS]) for line in log.splitlines()]
    lines = [(found[1] or found[2] or found[3], found[4][:LINE_CHARS]) for found in entries if found]
    if not (errors := [text for level, text in lines if level == "E"]):
        return None
    for pattern, name, cause, for_app, for_program in _FAILURES:
        if said := [text for _, text in lines if re.search(pattern, text, re.IGNORECASE)]:
            remedy = (own_program and for_program) or for_app
            return DeviceError(name, f"The NPU did not start on {device}: {cause}. {remedy}{_shown(said)}")
    return DeviceError(
        "npu-failed",
        f"Qualcomm's delegate failed on {device}. Check that the file is for this chip, and for this version "
        f"of Qualcomm's libraries; `adb logcat -d` has the whole log.{_shown(errors)}",
    )


def _shown(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in list(dict.fromkeys(lines))[:SHOWN_LINES])
