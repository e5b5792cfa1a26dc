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
    """Full sentences. --help shows the first, and --help-all and the reference page show them all."""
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
    default: str = ""
    """What applies when it is not given, in words, where the field's own value does not say."""


MODEL, LLM, TENSORS, DEVICE = "The model", "An LLM's work", "Inputs and outputs", "The device"
ROUNDS, PROBES, QUALITY = "How long to measure", "What else to measure", "Quality"
CONDITIONS, APP, RUNNERS = "Conditions", "Building the app", "Other runners"
SUITES, HISTORY = "Unattended runs", "The history"
GROUPS = (MODEL, LLM, TENSORS, DEVICE, ROUNDS, PROBES, QUALITY, CONDITIONS, APP, RUNNERS, SUITES, HISTORY)
"""In the order in which --help shows them."""

DAY_S = 86_400
DEFAULT_PRECISION = 2.0


InputDims = Annotated[
    str | None,
    Opt(
        "Give the inputs these shapes, as in '1,3,224,224;1,10'. They are checked against the model "
        "before anything runs. A shape other than the export's needs a dynamic model, but a model from "
        "hf: or from a folder is exported for it.",
        TENSORS,
        "DIMS",
        work=True,
    ),
]
"""In two groups: a runner makes inputs of these shapes, and a checkpoint is exported for them."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """What decides the exported file."""

    model: Annotated[
        str,
        Opt(
            "Name a model with a flag, in place of the argument.",
            MODEL,
            axis=True,
            aliases=("--net",),
            metavar="MODEL",
            run_only=True,
        ),
    ] = ""
    name: Annotated[
        str | None,
        Opt(
            "Give the model this name in the results and the history.",
            MODEL,
            default="the built-in name, or the file's stem",
        ),
    ] = None
    backend: Annotated[
        Backend | None,
        Opt(
            "Export for this backend: xnnpack, portable, coreml or vulkan. A file for qnn, which is "
            "Qualcomm's NPU, must come ready. Caffe2's names 'builtin' and 'default' mean the default.",
            MODEL,
            "NAME",
            axis=True,
            default="xnnpack",
        ),
    ] = None
    quant: Annotated[
        Quantization | None,
        Opt(
            "Quantize the model as it is exported: none, int8 or 8da4w. LLMs lose less quality with "
            "8da4w-gptq, 8da4w-mixed or 8da4w-mixed-gptq.",
            MODEL,
            "NAME",
            axis=True,
            default="8da4w for real LLMs, otherwise none",
        ),
    ] = None
    calibration: Annotated[
        Path | None,
        Opt(
            "Calibrate the quantization on this file. It holds real inputs for a tensor model's int8, or a "
            "text for an LLM's gptq.",
            MODEL,
            "FILE",
            work=True,
        ),
    ] = None
    weights: Annotated[
        tuple[Path, ...],
        Opt(
            "Load the external weights of a .pte from this .ptd file. On Android, only an LLM can have them.",
            MODEL,
            "FILE",
            aliases=("--init-net", "--ptd"),
        ),
    ] = ()
    method: Annotated[
        str | None,
        Opt(
            "Time this method of the program. Each method makes its own case and is timed as a tensor "
            "model, even in an LLM's file.",
            MODEL,
            "NAME[,NAME...]",
            axis=True,
            work=True,
            default="forward",
        ),
    ] = None
    compute_units: Annotated[
        Literal["all", "cpu_only", "cpu_and_gpu", "cpu_and_ne"] | None,
        Opt("Choose where Core ML runs: all, cpu_only, cpu_and_gpu or cpu_and_ne.", MODEL, "NAME", work=True),
    ] = None
    tokenizer: Annotated[
        str | None, Opt("Read the LLM's tokenizer from this file or folder.", LLM, "PATH")
    ] = None
    context_length: Annotated[
        int | None,
        Opt(
            "Export the LLM with room for this many tokens in its KV cache. Each value has its own export, "
            "and a ready .pte has only one context length.",
            LLM,
            "N[,N...]",
            axis=True,
            work=True,
            minimum=4,
            maximum=1 << 20,
        ),
    ] = None
    input_dims: InputDims = None


@dataclass(frozen=True, kw_only=True)
class AppOptions:
    """What decides which app runs, and how it is built."""

    runner: Annotated[
        RunnerName,
        Opt(
            "Choose what runs the model: app, shell (which installs nothing), minibench or binary. Another "
            "framework's file, such as a .gguf, picks its own: llama-bench, litert-lm, litert or "
            "onnxruntime.",
            RUNNERS,
            "NAME",
            default="app",
        ),
    ] = "app"
    apk: Annotated[
        str | None,
        Opt("Install this Android app in place of building one. Give a file, or URL#sha256=HEX.", APP, "APK"),
    ] = None
    aar: Annotated[Path | None, Opt("Build the Android app on this ExecuTorch AAR.", APP, "FILE")] = None
    runtime_commit: Annotated[
        str | None, Opt("Record the commit that the AAR was built from.", APP, "SHA")
    ] = None
    qnn_version: Annotated[
        str | None,
        Opt("Run a QNN file with this version of Qualcomm's libraries, such as 2.42.0.", APP, "VERSION"),
    ] = None
    gradle: Annotated[bool, Opt("Build the Android app with the Android SDK and Gradle.", APP)] = False
    team: Annotated[
        str | None, Opt("Sign the iOS app as this Apple team.", APP, "ID", default="the last build's")
    ] = None
    bundle_id: Annotated[
        str | None, Opt("Give the iOS app this bundle id.", APP, "ID", default="dev.pocketbench.app.tTEAM")
    ] = None
    increased_memory: Annotated[
        bool, Opt("Sign the iOS app with the increased-memory entitlement. Not every team can have it.", APP)
    ] = False
    ipa: Annotated[Path | None, Opt("Install this signed iOS app in place of building one.", APP, "FILE")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class BinaryOptions:
    """The program of `--runner binary`, or of another framework's runner."""

    binary: Annotated[
        Path | None, Opt("Run the model with this program, such as llama-bench.", RUNNERS, "FILE")
    ] = None
    args: Annotated[
        str | None,
        Opt(
            "Pass these arguments to --binary. The placeholders {model}, {tokenizer} and {threads} are "
            "filled in.",
            RUNNERS,
            "TEMPLATE",
            work=True,
        ),
    ] = None
    library: Annotated[
        tuple[Path, ...],
        Opt("Give --binary a shared library that it needs, or a folder of them.", RUNNERS, "PATH"),
    ] = ()
    env: Annotated[
        tuple[str, ...],
        Opt(
            "Set an environment variable for --binary or --runner shell. Repeat the flag for more.",
            RUNNERS,
            "NAME=VALUE",
            work=True,
        ),
    ] = ()


@dataclass(frozen=True, kw_only=True)
class LlmOptions:
    """The work of an LLM. A tensor model takes none of these."""

    prompt: Annotated[
        str | None,
        Opt(
            "Give the LLM this prompt. The device counts its tokens, and the rows give the real count. A "
            "request that does not fit the context is refused.",
            LLM,
            "TEXT",
            work=True,
        ),
    ] = None
    prompt_file: Annotated[
        Path | None,
        Opt(
            "Read the prompt from this text file. The file's final newline is part of the prompt.",
            LLM,
            "FILE",
        ),
    ] = None
    prompt_tokens: Annotated[
        int | None,
        Opt(
            "Make up a prompt of this many tokens.",
            LLM,
            "N[,N...]",
            axis=True,
            work=True,
            minimum=1,
            maximum=1 << 20,
        ),
    ] = None
    max_new_tokens: Annotated[
        int | None,
        Opt(
            "Generate this many tokens. The first token counts as one of them.",
            LLM,
            "N[,N...]",
            axis=True,
            work=True,
            minimum=1,
            maximum=1 << 20,
            default="64",
        ),
    ] = None
    chat: Annotated[bool, Opt("Put the prompt in the model's chat template.", LLM, work=True)] = False
    num_bos: Annotated[
        int | None,
        Opt(
            "Put this many BOS (beginning of sequence) tokens before the prompt. With a tokenizer.json, the "
            "runtime takes any number above 0 to mean that it adds the special tokens of the file's "
            "post_processor.",
            LLM,
            "N",
            work=True,
            minimum=0,
            maximum=16,
            default="0",
        ),
    ] = None
    image: Annotated[Path | None, Opt("Show this picture to a multimodal .pte.", LLM, "FILE", work=True)] = (
        None
    )
    audio: Annotated[Path | None, Opt("Play this WAV file to a multimodal .pte.", LLM, "FILE", work=True)] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class RoundOptions:
    """How many rounds there are, and how long each is."""

    rounds: Annotated[
        int | None,
        Opt(
            "Measure this many rounds, each in a fresh process.",
            ROUNDS,
            "N",
            minimum=1,
            maximum=100_000,
            default="as many as --precision needs",
        ),
    ] = None
    iter: Annotated[
        int | None,
        Opt(
            "Time this many calls or generations in each round.",
            ROUNDS,
            "N",
            aliases=("--num-iters",),
            minimum=1,
            maximum=1_000_000,
            default="chosen from the model's speed",
        ),
    ] = None
    warmup: Annotated[
        int | None,
        Opt(
            "Make this many untimed calls at the start of each round.",
            ROUNDS,
            "N",
            aliases=("--num-warmup-iters",),
            minimum=0,
            maximum=1_000_000,
            default="until the times settle",
        ),
    ] = None
    precision: Annotated[
        float | None,
        Opt(
            "Add rounds until the interval is within this percentage of the figure.",
            ROUNDS,
            "PCT",
            minimum=0.01,
            maximum=100,
            run_only=True,
            default="2",
        ),
    ] = None
    max_time: Annotated[
        float | None,
        Opt(
            "Measure each case for at most this long.",
            ROUNDS,
            "SECONDS",
            minimum=0.001,
            maximum=7 * DAY_S,
            default="30, or more if too few rounds fit",
        ),
    ] = None
    sustained: Annotated[
        float | None,
        Opt(
            "Run for this long without a pause, and show speed and temperature over time. The whole time is "
            "one round.",
            PROBES,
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
        int,
        Opt(
            "Count a phone as cool only up to this thermal status.",
            CONDITIONS,
            "N",
            minimum=0,
            maximum=6,
            default="0",
        ),
    ] = 0
    cool_temperature: Annotated[
        float,
        Opt(
            "Count a phone as cool only up to this temperature.",
            CONDITIONS,
            "CELSIUS",
            minimum=0,
            maximum=100,
        ),
    ] = 38.0
    cool_timeout: Annotated[
        float,
        Opt(
            "Wait at most this long for a phone to cool. With 0, the run never waits.",
            CONDITIONS,
            "SECONDS",
            minimum=0,
            maximum=DAY_S,
        ),
    ] = 180.0
    fixed_performance: Annotated[
        bool,
        Opt(
            "Ask the phone for steady clocks. This needs Android 11, and the setting is restored afterwards.",
            CONDITIONS,
            work=True,
        ),
    ] = False
    strict: Annotated[
        bool,
        Opt(
            "Fail on bad conditions, noise, drift and suspect outputs, which are otherwise warnings. The "
            "run also fails if no phone is attached, unless you give -d host.",
            CONDITIONS,
        ),
    ] = False
    round_timeout: Annotated[
        float | None,
        Opt(
            "Count a round as hung after this long.",
            CONDITIONS,
            "SECONDS",
            minimum=1,
            maximum=7 * DAY_S,
            default="from the model's size, then from the first trial round",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TensorOptions:
    """The inputs and outputs of a tensor model. An LLM takes none of these."""

    input: Annotated[str | None, Opt("Name the inputs, as in a,b.", TENSORS, "NAMES")] = None
    input_dims: InputDims = None
    input_type: Annotated[
        str | None,
        Opt(
            "State the inputs' dtypes, as in 'float;uint8_t'. They are checked against the model before "
            "anything runs.",
            TENSORS,
            "TYPES",
        ),
    ] = None
    input_file: Annotated[
        tuple[Path, ...],
        Opt(
            "Read real inputs from .npy or .npz files. Arrays may be in any memory order, and are matched "
            "by name, or else in order. They are never unpickled, and never converted to another dtype. A "
            "file may hold 2 GiB and 1,024 arrays.",
            TENSORS,
            "FILE[,FILE...]",
            default="the export's inputs, or seeded ones",
        ),
    ] = ()
    output: Annotated[
        str | None,
        Opt(
            "Save these outputs of the model, as in 0,2, or '*' for all. Each is saved as outputN.npy, and "
            "several cases get a folder each.",
            TENSORS,
            "WHICH",
            run_only=True,
        ),
    ] = None
    output_folder: Annotated[
        Path | None,
        Opt(
            "Put the files of --output in this folder.",
            TENSORS,
            "DIR",
            run_only=True,
            default="the run's folder",
        ),
    ] = None
    text_output: Annotated[
        bool, Opt("Write the files of --output as text, with one value on each line.", TENSORS, run_only=True)
    ] = False
    check_outputs: Annotated[
        bool,
        Opt(
            "Fail unless the device's outputs match those of eager PyTorch. Six calls are checked, and a "
            "model that fails has its times withheld.",
            TENSORS,
        ),
    ] = False
    reference: Annotated[
        str | None,
        Opt(
            "Check the outputs against this source model, or against saved outputs. Those are an .npy, an "
            ".npz, or a folder that --output filled. This turns --check-outputs on.",
            TENSORS,
            "PATH|MODEL",
        ),
    ] = None
    tolerance: Annotated[
        float | None,
        Opt(
            "Let outputs pass with a relative error of up to this much. This turns --check-outputs on.",
            TENSORS,
            "RATIO",
            minimum=0,
            maximum=100,
            default="0.001; 0.03 for 16-bit outputs, Core ML and Vulkan; 0.25 if quantized",
        ),
    ] = None
    calling_threads: Annotated[
        int | None,
        Opt(
            "Measure throughput with this many callers at once. Each has its own module, and they start "
            "together. On the host they are processes, since the runtime's binding holds Python's lock. On "
            "a phone, XNNPACK runs one call at a time, so it takes only 1.",
            PROBES,
            "N[,N...]",
            axis=True,
            work=True,
            minimum=1,
            maximum=64,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class QualityOptions:
    """How the device's answers are held against those of the unquantized model. Each turns --quality on."""

    quality: Annotated[
        bool,
        Opt(
            "Also measure how far the answers are from those of the unquantized model. Each of the "
            "--quality-... flags turns this on, and so does a limit on one of its metrics.",
            QUALITY,
        ),
    ] = False
    quality_text: Annotated[
        Path | None,
        Opt(
            "Score an LLM on this text file. It may hold from 64 tokens to 64 MB.",
            QUALITY,
            "FILE",
            default="a model-written mix of English prose and a little code",
        ),
    ] = None
    quality_tokens: Annotated[
        int | None,
        Opt(
            "Score at most this many tokens of the text. The default text has about 2,500.",
            QUALITY,
            "N",
            minimum=64,
            maximum=65_536,
            default="2048",
        ),
    ] = None
    quality_inputs: Annotated[
        Path | None,
        Opt(
            "Score a tensor model on these samples. An .npy or .npz may hold 2,000 samples and 1 GB: for an "
            "input of shape [1, 3, 224, 224], save [N, 3, 224, 224]. Arrays are matched to inputs by name, "
            "or else in order. For a text or vision checkpoint, you can give a folder of .txt files or "
            "images, with one sample in each, which the model's own tokenizer or preprocessor prepares.",
            QUALITY,
            "FILE",
        ),
    ] = None
    quality_reference: Annotated[
        str | None,
        Opt("Name the original of a ready .pte, or of a module that comes quantized.", QUALITY, "MODEL"),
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
        str | None,
        Opt(
            "Use this device: host (this computer), a phone's serial or UDID, android, ios or all. With no "
            "phone attached and no -d, this computer is measured, with a notice. That is an error instead "
            "with --suite, --junit, --strict, --require, --device-label or --fail-on-regression.",
            DEVICE,
            "DEVICE",
            aliases=("-d",),
            axis=True,
            default="the attached phone",
        ),
    ] = None
    device_label: Annotated[
        str | None,
        Opt(
            "Record the device under this name. Use it where the device's id keeps changing, as on CI hosts.",
            DEVICE,
            "NAME",
        ),
    ] = None
    threads: Annotated[
        int | None,
        Opt(
            "Give the runtime this many threads. Several counts take turns, and the result names the best "
            "one, or those that tie.",
            DEVICE,
            "N[,N...]",
            axis=True,
            work=True,
            minimum=1,
            maximum=1024,
        ),
    ] = None
    launch_hold: Annotated[
        float | None,
        Opt(
            "Time nothing this soon after the app's launch, while the phone still boosts its clocks.",
            CONDITIONS,
            "SECONDS",
            work=True,
            minimum=0,
            maximum=60,
            default="3 on a real Android phone",
        ),
    ] = None
    cold: Annotated[
        bool,
        Opt(
            "Drop the page cache before each load, so that the model is read from storage. A phone needs "
            "Android 12. On the host this needs Linux, and a file of your own on a disk.",
            CONDITIONS,
            work=True,
        ),
    ] = False
    load_mode: Annotated[
        Literal["file", "mmap", "mlock"] | None,
        Opt("Choose how the model's file is read: file, mmap or mlock.", CONDITIONS, "MODE", work=True),
    ] = None
    profile: Annotated[
        bool, Opt("Also time each operator, in rounds of their own.", PROBES, aliases=("--run-individual",))
    ] = False
    trace: Annotated[
        Path | None,
        Opt(
            "Save the operators' times in this file, as a Perfetto trace.",
            PROBES,
            "FILE",
            aliases=("--trace-url",),
            run_only=True,
        ),
    ] = None
    measure_memory: Annotated[
        bool,
        Opt(
            "Also measure how much memory grows over loading and running, in a round of its own.",
            PROBES,
            run_only=True,
        ),
    ] = False
    energy: Annotated[
        bool,
        Opt(
            "Also measure energy and power, in rounds of their own. A limit on one of their metrics turns "
            "this on.",
            PROBES,
        ),
    ] = False
    wipe_cache: Annotated[
        bool,
        Opt(
            "Evict the CPU caches between calls. The runner walks 64 MiB of memory, outside the timer.",
            CONDITIONS,
            work=True,
        ),
    ] = False
    sleep_before_run: Annotated[
        float,
        Opt(
            "Pause for this long after the warm-up.",
            CONDITIONS,
            "SECONDS",
            work=True,
            minimum=0,
            maximum=3600,
            default="0",
        ),
    ] = 0.0
    sleep_between_iteration: Annotated[
        float,
        Opt(
            "Pause for this long between timed calls.",
            CONDITIONS,
            "SECONDS",
            work=True,
            minimum=0,
            maximum=3600,
            default="0",
        ),
    ] = 0.0
    sleep_between_net_and_operator: Annotated[
        float,
        Opt(
            "Pause for this long before the operators are profiled.",
            CONDITIONS,
            "SECONDS",
            minimum=0,
            maximum=3600,
            run_only=True,
            default="0",
        ),
    ] = 0.0
    require: Annotated[
        tuple[str, ...],
        Opt(
            "Exit with 3 unless a figure is within this limit, as in 'tokens/s>=20'. Repeat the flag for "
            "more limits.",
            SUITES,
            "LIMIT",
        ),
    ] = ()
    baseline: Annotated[
        str | None,
        Opt(
            "Measure this model in turn with yours, and record the ratio of their speeds.",
            SUITES,
            "MODEL",
            run_only=True,
        ),
    ] = None
    baseline_name: Annotated[
        str | None, Opt("Give the baseline this name in the history.", SUITES, "NAME", run_only=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The settings of a whole run. In a suite they belong under [defaults]."""

    shard: Annotated[
        bool,
        Opt(
            "Share the cases among phones of one model, which then share their series too.",
            SUITES,
            run_only=True,
        ),
    ] = False
    deadline: Annotated[
        float | None,
        Opt(
            "Start no new round after this long, and skip the rest of the run.",
            SUITES,
            "SECONDS",
            minimum=0.001,
            run_only=True,
        ),
    ] = None
    resume: Annotated[bool, Opt("Finish the last interrupted run of these cases.", SUITES, run_only=True)] = (
        False
    )
    wait_for_lock: Annotated[
        float,
        Opt(
            "Wait this long for a device that another run is using.",
            SUITES,
            "SECONDS",
            minimum=0,
            maximum=7 * DAY_S,
        ),
    ] = 600.0
    wait_for_device: Annotated[
        float,
        Opt("Wait this long for a lost phone to come back.", SUITES, "SECONDS", minimum=0, maximum=DAY_S),
    ] = 20.0
    junit: Annotated[
        Path | None, Opt("Write a JUnit report to this file.", SUITES, "FILE", run_only=True)
    ] = None
    run_dir: Annotated[Path | None, Opt("Keep the run's result.json in this folder.", SUITES, "DIR")] = None

    db: Annotated[
        str | None,
        Opt(
            "Keep the history in this SQLite file, or at this postgresql:// URL.",
            HISTORY,
            "URL",
            default="POCKETBENCH_DB, or a file in your data folder",
        ),
    ] = None
    no_history: Annotated[bool, Opt("Do not record this run in the history.", HISTORY)] = False
    commit: Annotated[
        str | None, Opt("Record the run under this commit.", HISTORY, "SHA", default="from git or CI")
    ] = None
    branch: Annotated[
        str | None, Opt("Record the run under this branch.", HISTORY, "NAME", default="from git or CI")
    ] = None
    tag: Annotated[
        tuple[str, ...],
        Opt(
            "Give the run a tag that the history can be filtered by. Repeat the flag for more.",
            HISTORY,
            "TEXT",
        ),
    ] = ()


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
