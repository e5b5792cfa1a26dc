"""Every option, declared once. Flags, suite keys and the Python API are three views of this.

`--help` imports this module, so it stays free of pydantic; `validation` checks them after parsing.
"""

from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast, get_args

Backend = Literal["xnnpack", "portable", "coreml", "vulkan", "qnn"]
Quantization = Literal["none", "int8", "8da4w", "8da4w-gptq", "8da4w-mixed", "8da4w-mixed-gptq"]
RunnerName = Literal[
    "app", "shell", "minibench", "binary", "llama-bench", "litert-lm", "litert", "onnxruntime"
]
Group = TypeVar("Group")


class BuiltIn(StrEnum):
    """The names of the models that need no file. `export/sources.py` says what each is."""

    MV2 = "mv2"
    MV3 = "mv3"
    RESNET18 = "resnet18"
    TINY_LLAMA = "tiny-llama"
    SMOLLM2 = "smollm2-135m"


@dataclass(frozen=True)
class Opt:
    help: str
    group: str
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    axis: bool = False
    """May hold several values, each of which makes its own case."""
    work: bool = False
    """Changes the work that is measured, and so, when set, belongs to the series."""
    minimum: float | None = None
    maximum: float | None = None
    run_only: bool = False
    """`compare` refuses it."""


MODEL, DEVICE, LLM, ROUNDS = "Model", "Device and app", "LLMs", "Rounds"
CONDITIONS, TENSORS, PROBES = "Conditions", "Inputs and outputs", "Profiles, caches and pauses"
QUALITY, SUITES, HISTORY = "Quality", "Suites", "History"

DAY_S = 86_400
DEFAULT_PRECISION = 2.0


InputDims = Annotated[
    str | None, Opt("The inputs' shapes, as in 1,3,224,224;1,10.", TENSORS, "DIMS", work=True)
]
"""In two groups: a runner makes inputs of these shapes, and a checkpoint is exported for them."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """What decides the exported file."""

    model: Annotated[
        str,
        Opt(
            "A model, as an alternative to the argument.",
            MODEL,
            axis=True,
            aliases=("--net",),
            metavar="MODEL",
            run_only=True,
        ),
    ] = ""
    name: Annotated[str | None, Opt("The model's name in results and series.", MODEL)] = None
    backend: Annotated[
        Backend | None, Opt("xnnpack (default), portable, coreml or vulkan.", MODEL, "NAME", axis=True)
    ] = None
    quant: Annotated[
        Quantization | None,
        Opt(
            "none, int8 or 8da4w (the default for real LLMs). LLMs lose less with 8da4w-gptq, 8da4w-mixed "
            "or 8da4w-mixed-gptq.",
            MODEL,
            "NAME",
            axis=True,
        ),
    ] = None
    calibration: Annotated[
        Path | None,
        Opt("Real inputs for a tensor model's int8, or a text for an LLM's gptq.", MODEL, "FILE", work=True),
    ] = None
    weights: Annotated[
        tuple[Path, ...], Opt("External weights (.ptd) of a .pte.", MODEL, "FILE", ("--init-net", "--ptd"))
    ] = ()
    method: Annotated[
        str | None,
        Opt("The method to call (default: forward).", MODEL, "NAME[,NAME...]", axis=True, work=True),
    ] = None
    compute_units: Annotated[
        Literal["all", "cpu_only", "cpu_and_gpu", "cpu_and_ne"] | None,
        Opt("Where Core ML runs: all, cpu_only, cpu_and_gpu or cpu_and_ne.", MODEL, "NAME", work=True),
    ] = None
    tokenizer: Annotated[str | None, Opt("The tokenizer's file, or its folder.", LLM, "PATH")] = None
    context_length: Annotated[
        int | None,
        Opt("The KV cache's size, set at export.", LLM, "N[,N...]", (), True, True, 4, 1 << 20),
    ] = None
    input_dims: InputDims = None


@dataclass(frozen=True, kw_only=True)
class AppOptions:
    """What decides which app runs, and how it is built."""

    runner: Annotated[
        RunnerName,
        Opt(
            "app, shell (no install), minibench or binary. A .gguf and its like pick their own.",
            DEVICE,
            "NAME",
        ),
    ] = "app"
    apk: Annotated[str | None, Opt("A built app: a file, or URL#sha256=HEX.", DEVICE, "APK")] = None
    aar: Annotated[Path | None, Opt("Build the app on this ExecuTorch AAR.", DEVICE, "FILE")] = None
    runtime_commit: Annotated[str | None, Opt("The commit that the AAR was built from.", DEVICE, "SHA")] = (
        None
    )
    qnn_version: Annotated[
        str | None, Opt("The version of Qualcomm's libraries, for a QNN file.", DEVICE, "VERSION")
    ] = None
    gradle: Annotated[bool, Opt("Build the app with the Android SDK and Gradle.", DEVICE)] = False
    team: Annotated[str | None, Opt("The Apple team that signs the app.", DEVICE, "ID")] = None
    bundle_id: Annotated[str | None, Opt("The app's bundle id.", DEVICE, "ID")] = None
    increased_memory: Annotated[bool, Opt("Sign with the increased-memory entitlement.", DEVICE)] = False
    ipa: Annotated[Path | None, Opt("A signed app to install in place of a build.", DEVICE, "FILE")] = None


@dataclass(frozen=True, kw_only=True)
class BinaryOptions:
    """The program of `--runner binary`, or of another framework's runner."""

    binary: Annotated[Path | None, Opt("The executable to run, such as llama-bench.", DEVICE, "FILE")] = None
    args: Annotated[
        str | None,
        Opt(
            "The arguments of --binary, with {model}, {tokenizer}, {threads}.", DEVICE, "TEMPLATE", work=True
        ),
    ] = None
    library: Annotated[
        tuple[Path, ...], Opt("A shared library that --binary needs, or a folder of them.", DEVICE, "PATH")
    ] = ()
    env: Annotated[
        tuple[str, ...],
        Opt("A variable for --binary or --runner shell. May repeat.", DEVICE, "NAME=VALUE", work=True),
    ] = ()


@dataclass(frozen=True, kw_only=True)
class LlmOptions:
    """The work of an LLM. A tensor model takes none of these."""

    prompt: Annotated[str | None, Opt("The prompt.", LLM, "TEXT", work=True)] = None
    prompt_file: Annotated[Path | None, Opt("A text file that holds the prompt.", LLM, "FILE")] = None
    prompt_tokens: Annotated[
        int | None, Opt("Make a prompt of this length.", LLM, "N[,N...]", (), True, True, 1, 1 << 20)
    ] = None
    max_new_tokens: Annotated[
        int | None,
        Opt(
            "Tokens to generate, the first included (default 64).",
            LLM,
            "N[,N...]",
            (),
            True,
            True,
            1,
            1 << 20,
        ),
    ] = None
    chat: Annotated[bool, Opt("Put the prompt in the model's chat template.", LLM, work=True)] = False
    num_bos: Annotated[
        int | None,
        Opt("BOS tokens before the prompt (default 0).", LLM, "N", work=True, minimum=0, maximum=16),
    ] = None
    image: Annotated[Path | None, Opt("A picture for a multimodal .pte.", LLM, "FILE", work=True)] = None
    audio: Annotated[Path | None, Opt("A WAV file for a multimodal .pte.", LLM, "FILE", work=True)] = None


@dataclass(frozen=True, kw_only=True)
class RoundOptions:
    """How many rounds there are, and how long each is."""

    rounds: Annotated[
        int | None,
        Opt("Run this many rounds, each a fresh process.", ROUNDS, "N", minimum=1, maximum=100_000),
    ] = None
    iter: Annotated[
        int | None,
        Opt(
            "Timed calls or generations per round.",
            ROUNDS,
            "N",
            ("--num-iters",),
            minimum=1,
            maximum=1_000_000,
        ),
    ] = None
    warmup: Annotated[
        int | None,
        Opt(
            "Warm-up calls per round (default: until settled).",
            ROUNDS,
            "N",
            ("--num-warmup-iters",),
            minimum=0,
            maximum=1_000_000,
        ),
    ] = None
    precision: Annotated[
        float | None,
        Opt(
            "Half-width of the interval to aim for (default 2).",
            ROUNDS,
            "PCT",
            minimum=0.01,
            maximum=100,
            run_only=True,
        ),
    ] = None
    max_time: Annotated[
        float | None,
        Opt(
            "The longest time to spend measuring each case.",
            ROUNDS,
            "SECONDS",
            minimum=0.001,
            maximum=7 * DAY_S,
        ),
    ] = None
    sustained: Annotated[
        float | None,
        Opt(
            "Run this long without pauses.",
            ROUNDS,
            "SECONDS",
            work=True,
            minimum=1,
            maximum=DAY_S,
            run_only=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ConditionOptions:
    """The state that the device is to be in. These apply to every runner."""

    cool_status: Annotated[
        int, Opt("The highest thermal status that counts as cool.", CONDITIONS, "N", minimum=0, maximum=6)
    ] = 0
    cool_temperature: Annotated[
        float, Opt("Wait until the phone is this cool.", CONDITIONS, "CELSIUS", minimum=0, maximum=100)
    ] = 38.0
    cool_timeout: Annotated[
        float,
        Opt(
            "The longest wait for a phone to cool; 0 never waits.",
            CONDITIONS,
            "SECONDS",
            minimum=0,
            maximum=DAY_S,
        ),
    ] = 180.0
    fixed_performance: Annotated[bool, Opt("Ask the phone for steady clocks.", CONDITIONS, work=True)] = False
    strict: Annotated[bool, Opt("Fail on warnings about the measurement, such as noise.", CONDITIONS)] = False
    round_timeout: Annotated[
        float | None,
        Opt("Call a round hung after this long.", CONDITIONS, "SECONDS", minimum=1, maximum=7 * DAY_S),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TensorOptions:
    """The inputs and outputs of a tensor model. An LLM takes none of these."""

    input: Annotated[str | None, Opt("The inputs' names, as in a,b.", TENSORS, "NAMES")] = None
    input_dims: InputDims = None
    input_type: Annotated[str | None, Opt("The inputs' dtypes, as in float;uint8_t.", TENSORS, "TYPES")] = (
        None
    )
    input_file: Annotated[
        tuple[Path, ...], Opt("Real inputs, from .npy or .npz.", TENSORS, "FILE[,FILE...]")
    ] = ()
    output: Annotated[
        str | None, Opt("Save these outputs of the model: 0,2 or *.", TENSORS, "WHICH", run_only=True)
    ] = None
    output_folder: Annotated[
        Path | None, Opt("The folder for --output (default: the run's).", TENSORS, "DIR", run_only=True)
    ] = None
    text_output: Annotated[
        bool, Opt("Write the files of --output as text, not .npy.", TENSORS, run_only=True)
    ] = False
    check_outputs: Annotated[bool, Opt("Fail unless the outputs match eager PyTorch.", TENSORS)] = False
    reference: Annotated[
        str | None, Opt("What to check against: saved outputs, or a source model.", TENSORS, "PATH|MODEL")
    ] = None
    tolerance: Annotated[
        float | None, Opt("The largest relative error that passes.", TENSORS, "RATIO", minimum=0, maximum=100)
    ] = None
    calling_threads: Annotated[
        int | None,
        Opt("Measure throughput with this many callers at once.", ROUNDS, "N[,N...]", (), True, True, 1, 64),
    ] = None


@dataclass(frozen=True, kw_only=True)
class QualityOptions:
    """How the device's answers are held against those of the unquantized model. Each turns --quality on."""

    quality: Annotated[bool, Opt("Measure how far the answers are from the original model's.", QUALITY)] = (
        False
    )
    quality_text: Annotated[Path | None, Opt("Score an LLM on this text file.", QUALITY, "FILE")] = None
    quality_tokens: Annotated[
        int | None,
        Opt("The most tokens of the text to score (default 2048).", QUALITY, "N", minimum=64, maximum=65_536),
    ] = None
    quality_inputs: Annotated[
        Path | None,
        Opt("Score a tensor model on an .npz, an .npy, or a folder of images or texts.", QUALITY, "FILE"),
    ] = None
    quality_reference: Annotated[
        str | None, Opt("The model that a ready .pte was exported from.", QUALITY, "MODEL")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Options(
    QualityOptions,
    TensorOptions,
    ConditionOptions,
    RoundOptions,
    LlmOptions,
    BinaryOptions,
    AppOptions,
    ExportOptions,
):
    """All the settings of one case. None means that the user left the choice to the tool.

    Code that needs only one group of them takes that group's type.
    """

    device: Annotated[
        str | None, Opt("host, a serial or UDID, a platform's name, or all.", DEVICE, "DEVICE", ("-d",), True)
    ] = None
    device_label: Annotated[
        str | None, Opt("The device's name in series, where its id changes, as on CI hosts.", DEVICE, "NAME")
    ] = None
    threads: Annotated[
        int | None, Opt("Threads of the runtime.", DEVICE, "N[,N...]", (), True, True, 1, 1024)
    ] = None
    launch_hold: Annotated[
        float | None,
        Opt(
            "Time nothing this soon after the app's launch (default: 3 on a real Android phone).",
            CONDITIONS,
            "SECONDS",
            work=True,
            minimum=0,
            maximum=60,
        ),
    ] = None
    cold: Annotated[bool, Opt("Drop the page cache before each load.", CONDITIONS, work=True)] = False
    load_mode: Annotated[
        Literal["file", "mmap", "mlock"] | None,
        Opt("How the model is read: file, mmap or mlock.", CONDITIONS, "MODE", work=True),
    ] = None
    profile: Annotated[
        bool, Opt("Time each operator too, in rounds of its own.", PROBES, aliases=("--run-individual",))
    ] = False
    trace: Annotated[
        Path | None,
        Opt(
            "Save the per-operator profile as a Perfetto trace.",
            PROBES,
            "FILE",
            ("--trace-url",),
            run_only=True,
        ),
    ] = None
    measure_memory: Annotated[
        bool, Opt("Measure memory growth, in a round of its own.", PROBES, run_only=True)
    ] = False
    energy: Annotated[bool, Opt("Measure energy and power, in rounds of their own.", ROUNDS)] = False
    wipe_cache: Annotated[bool, Opt("Evict the CPU caches between calls.", PROBES, work=True)] = False
    sleep_before_run: Annotated[
        float, Opt("Pause after warm-up.", PROBES, "SECONDS", work=True, minimum=0, maximum=3600)
    ] = 0.0
    sleep_between_iteration: Annotated[
        float, Opt("Pause between timed calls.", PROBES, "SECONDS", work=True, minimum=0, maximum=3600)
    ] = 0.0
    sleep_between_net_and_operator: Annotated[
        float,
        Opt(
            "Pause before the per-operator profile.",
            PROBES,
            "SECONDS",
            minimum=0,
            maximum=3600,
            run_only=True,
        ),
    ] = 0.0
    require: Annotated[
        tuple[str, ...], Opt("Exit 3 unless this holds, as in 'tokens/s>=20'. May repeat.", SUITES, "LIMIT")
    ] = ()
    baseline: Annotated[
        str | None, Opt("Measure this model in turn, and track the ratio.", SUITES, "MODEL", run_only=True)
    ] = None
    baseline_name: Annotated[
        str | None, Opt("The baseline's name in series.", SUITES, "NAME", run_only=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The settings of a whole run. In a suite they belong under [defaults]."""

    shard: Annotated[
        bool, Opt("Phones of one model share the cases and the series.", SUITES, run_only=True)
    ] = False
    deadline: Annotated[
        float | None,
        Opt("End after this long; the rest is skipped.", SUITES, "SECONDS", minimum=0.001, run_only=True),
    ] = None
    resume: Annotated[bool, Opt("Finish the last interrupted run of these cases.", SUITES, run_only=True)] = (
        False
    )
    wait_for_lock: Annotated[
        float, Opt("How long to wait for a device in use.", SUITES, "SECONDS", minimum=0, maximum=7 * DAY_S)
    ] = 600.0
    wait_for_device: Annotated[
        float, Opt("How long a lost phone has to come back.", SUITES, "SECONDS", minimum=0, maximum=DAY_S)
    ] = 20.0
    junit: Annotated[Path | None, Opt("Write a JUnit report.", SUITES, "FILE", run_only=True)] = None
    run_dir: Annotated[Path | None, Opt("Keep result.json in this folder.", SUITES, "DIR")] = None

    db: Annotated[str | None, Opt("The history's database (or POCKETBENCH_DB).", HISTORY, "URL")] = None
    no_history: Annotated[bool, Opt("Do not record this run in the history.", HISTORY)] = False
    commit: Annotated[str | None, Opt("The commit (default: from git or CI).", HISTORY, "SHA")] = None
    branch: Annotated[str | None, Opt("The branch (default: from git or CI).", HISTORY, "NAME")] = None
    tag: Annotated[tuple[str, ...], Opt("A label to filter the history by.", HISTORY, "TEXT")] = ()


OUR_RUNNERS = ("app", "shell")
"""The runners that speak our protocol."""
BINARY_RUNNERS = ("binary", "llama-bench", "litert-lm", "litert", "onnxruntime")
"""The runners that start the user's --binary."""

PER_SIDE = (
    "name", "aar", "apk", "runtime_commit", "backend", "quant", "threads", "tokenizer", "binary", "load_mode",
    "compute_units", "weights", "context_length", "method", "runner", "args", "library", "env",
    "quality_reference", "calibration", "qnn_version",
)  # fmt: skip
"""`compare` takes these once, or once for each side."""


@dataclass(frozen=True)
class Declared:
    name: str
    type: Any
    default: Any
    opt: Opt

    @property
    def flag(self) -> str:
        return flag(self.name)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@cache
def declared(model: type) -> dict[str, Declared]:
    """The options of a group, by name."""
    return {
        f.name: Declared(f.name, get_args(f.type)[0], f.default, get_args(f.type)[1]) for f in fields(model)
    }


def compare_options() -> list[str]:
    """The names of the options that `compare` takes."""
    every = declared(Options) | declared(RunOptions)
    return [name for name, option in every.items() if not option.opt.run_only]


def given(options: Options) -> dict[str, Any]:
    """The options that the user set."""
    values = {name: getattr(options, name) for name in declared(Options)}
    return {name: value for name, value in values.items() if value != declared(Options)[name].default}


def only(group: type[Group], options: Group) -> Group:
    """That group's part of these options. Cases whose parts are equal share an export, or an app."""
    return group(**{name: getattr(options, name) for name in declared(cast(type, group))})
