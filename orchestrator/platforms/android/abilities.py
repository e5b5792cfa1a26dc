"""What a build of the app can do on a phone, as far as that is known before anything is pushed."""

from __future__ import annotations

from orchestrator.base.errors import UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.devices import ModelKind, Support
from orchestrator.options import Options
from orchestrator.platforms.android import apk, project, runtime_api
from orchestrator.platforms.android.build import Build
from orchestrator.platforms.android.handset import Handset


def support(options: Options, kind: ModelKind) -> Support:
    app = Build(options, Progress(), kind.backends).known()
    lacks = runtime_api.lacking(app.missing)
    refused = {}
    if kind.is_llm:
        refused["calling_threads"] = "Android's LLM API shares one state between threads"
        if len(options.weights) > 1 and runtime_api.SEVERAL_WEIGHTS in lacks:
            refused["weights"] = f"its AAR lacks {lacks[runtime_api.SEVERAL_WEIGHTS]}, so give one .ptd file"
        if options.weights:
            refused["quality"] = "Android's API gives no logits of a model with external weights"
    else:
        which = "an LLM that generates, and not for --method" if options.method else "an LLM"
        refused["weights"] = f"its API takes external weights only for {which}, so export one whole .pte"
    if options.load_mode == "mlock":
        refused["load_mode"] = "Android lets an app lock only 64 KB of memory, so choose file or mmap"
    if runtime_api.PROFILE in lacks:
        refused["profile"] = f"its AAR lacks {lacks[runtime_api.PROFILE]}, so pass another --aar"
    return Support(
        delegates=app.backends,
        dtypes=apk.DTYPES - lacks.keys(),
        refused=refused,
        one_call_at_a_time=frozenset({"xnnpack"}),  # The AAR shares one workspace between all modules.
    )


def check_model(build: Build, is_llm: bool) -> None:
    """Raise if this build cannot run this kind of model."""
    use, models = (runtime_api.LLM, "LLMs") if is_llm else (runtime_api.TENSORS, "tensor models")
    if member := runtime_api.lacking(build.known().missing).get(use):
        raise UnsupportedError(
            "runtime-incomplete",
            f"The app's runtime lacks {member}, so it cannot run {models}. Pass another --aar.",
        )


def check_phone(phone: Handset, build: Build) -> None:
    """Raise if this build cannot load on this phone."""
    name, app = phone.info.name, build.known()
    if phone.sdk < project.settings().min_sdk:
        raise UnsupportedError(
            "android-too-old",
            f"{name} runs {phone.info.os}, and ExecuTorch's library is built for Android 8 or later.",
            "Update the phone, or use another.",
        )
    if not (abi := abi_for(phone, app)):
        raise UnsupportedError(
            "install-wrong-abi",
            f"{name} runs {phone.abis}, and the app's runtime is built for {' and '.join(app.abis)}.",
            "Use such a phone, or pass an --aar that is built for this one.",
        )
    if min(app.alignments.values(), default=apk.LARGEST_PAGE_BYTES) < apk.LARGEST_PAGE_BYTES:
        apk.refuse_misaligned(app, build.source, phone.page_bytes, name, abi)


def abi_for(phone: Handset, app: apk.AppId) -> str | None:
    """The phone lists its ABIs by preference."""
    return next((abi for abi in phone.abis.split(",") if abi in app.abis), None)
