"""What a build of the app can do on a phone, as far as that is known before anything is pushed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestrator.base import downloads
from orchestrator.base.errors import UnsupportedError
from orchestrator.devices import Support
from orchestrator.options import Options
from orchestrator.platforms.android import apk, build, project, runtime_api

if TYPE_CHECKING:
    from orchestrator.platforms.android.device import AndroidDevice


def support(options: Options) -> Support:
    app = build.known(options)
    lacks = runtime_api.lacking(app.missing)
    refused = {}
    if options.tokenizer:
        refused["calling_threads"] = "Android's LLM API shares one state between threads"
        if options.method not in (None, "forward"):
            refused["method"] = "Android's LLM API calls only `forward`"
        if len(options.weights) > 1 and runtime_api.SEVERAL_WEIGHTS in lacks:
            refused["weights"] = f"its AAR lacks {lacks[runtime_api.SEVERAL_WEIGHTS]}, so give one .ptd file"
    else:
        refused["weights"] = "its API takes external weights only for an LLM, so export one whole .pte"
    if options.load_mode == "mlock":
        refused["load_mode"] = "Android lets an app lock only 64 KB of memory, so choose file or mmap"
    if runtime_api.PROFILE in lacks:
        refused["run_individual"] = f"its AAR lacks {lacks[runtime_api.PROFILE]}, so pass another --aar"
    return Support(
        delegates=app.backends,
        dtypes=apk.DTYPES - lacks.keys(),
        refused=refused,
        one_call_at_a_time=frozenset({"xnnpack"}),  # The AAR shares one workspace between all modules.
    )


def check(device: AndroidDevice, options: Options, is_llm: bool) -> None:
    """Raise if this build cannot run this kind of model on this phone."""
    check_phone(device, options)
    use, models = (runtime_api.LLM, "LLMs") if is_llm else (runtime_api.TENSORS, "tensor models")
    if member := runtime_api.lacking(build.known(options).missing).get(use):
        raise UnsupportedError(
            "runtime-incomplete",
            f"The app's runtime lacks {member}, so it cannot run {models}. Pass another --aar.",
        )


def check_phone(device: AndroidDevice, options: Options) -> None:
    """Raise if this build cannot load on this phone."""
    name, app = device.info.name, build.known(options)
    if device.sdk < project.settings().min_sdk:
        raise UnsupportedError(
            "android-too-old",
            f"{name} runs {device.info.os}, and ExecuTorch's library is built for Android 8 or later. Update "
            "the phone, or use another.",
        )
    if not (abi := abi_for(device, app)):
        raise UnsupportedError(
            "install-wrong-abi",
            f"{name} runs {device.abis}, and the app's runtime is built for {' and '.join(app.abis)}. Use "
            "such a phone, or pass an --aar that is built for this one.",
        )
    if min(app.alignments.values(), default=apk.LARGEST_PAGE_BYTES) < apk.LARGEST_PAGE_BYTES:
        source = downloads.public(str(options.apk or options.aar or "the runtime"))
        apk.refuse_misaligned(app, source, device.page_bytes, name, abi)


def abi_for(device: AndroidDevice, app: apk.AppId) -> str | None:
    """The phone lists its ABIs by preference."""
    return next((abi for abi in device.abis.split(",") if abi in app.abis), None)
