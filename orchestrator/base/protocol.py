"""The job that a runner reads and the reply that it writes.

All times are integer nanoseconds from a monotonic clock. A key that is absent means its default,
and unknown keys are ignored.

A runner reads one job file, does one round in a fresh process, writes one reply file and exits. The host
worker and both apps take these steps, and `runners.conformance` checks that they do.

1. Wait out `launch_hold_ns`. Then, untimed, read the inputs into tensors and apply `threads`.
2. Time the load as `load_ns`. It covers the method and its delegates, or an LLM's runner and tokenizer.
3. For a tensor model, time one call as `first_ns`, and summarize it as `first_outputs`.
4. Time up to `warmup` calls or generations, within `warmup_budget_ns`. Then sleep `sleep_before_run_ns`.
5. Take up to `iterations` samples, within `budget_ns`. A generation is greedy, has no echo, and starts from a
   reset context. Before each sample, read and write each 32nd byte of a buffer of `wipe_cache_bytes`. Between
   samples, sleep `sleep_between_iterations_ns`. A budget is checked before each call or sample.
6. Summarize the last call as `last_outputs`, and read the memory.

The timer covers the runtime's call alone: nothing is logged, converted or summarized inside it.

- With `calling_threads`, the runner loads and warms up a module for each thread, and releases the threads
  together. `load_ns` and `first_ns` are the first module's.
- With `media`, the tensor is read before the load, and each generation feeds it inside its timer.
- A `score` job loads any program as a plain module. State carries on from call to call, so the host starts a
  new job wherever it needs a fresh state. The joined outputs are saved as `last_outputs`.
- With `measure_memory`, `load_memory_bytes` is the growth of resident memory over the load, and
  `run_memory_bytes` its further growth over the calls. The host discards the times of such a round.
- With `save_outputs`, the last call's outputs are written beside the reply as `<job id>.output<index>.bin`. A
  scalar has the dtype `int64`, `float64` or `bool`. Any other output that is no tensor keeps its place, with
  the dtype `none` and no file.
- With `profile`, the runner sleeps `sleep_before_profile_ns` after the warm-up, and writes the ETDump as
  `<job id>.etdump`. Its last calls are those of `samples_ns`.
- A failure is a reply with the status `error` and no samples. A job of another `version` fails at the stage
  `job`, in a reply of the runner's own version.
- The reply is written under a temporary name and renamed, after its other files. It holds no NaN or Infinity.
"""

from __future__ import annotations

import uuid
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from orchestrator.base.errors import TransientError

VERSION = 1
ANDROID_LESSER_CPUSETS = ("/foreground", "/background", "/system-background", "/restricted")


class Input(BaseModel):
    """A tensor as a raw little-endian file in row-major order, or a scalar."""

    kind: Literal["tensor", "int", "double", "bool"] = "tensor"
    dtype: str | None = None
    """A NumPy name, such as `float32`, `uint8` or `bool`; or `bfloat16`."""
    shape: list[int] = []
    file: str | None = None
    value: bool | int | float | None = None


class LlmJob(BaseModel):
    tokenizer: str
    prompt: str
    max_new_tokens: PositiveInt
    """Counts the first token too."""
    num_bos: NonNegativeInt = 0
    context_length: PositiveInt
    prompt_tokens: PositiveInt | None = None
    """Known after a first round. Android bounds a run only by prompt plus output; without this it stops
    from the callback, and may overshoot."""


class Media(BaseModel):
    """An image or a sound for a multimodal LLM, which reads `text_before`, then this, and then the prompt."""

    kind: Literal["image", "audio"]
    tensor: Input
    """uint8 or float32. An image is (channels, height, width), perhaps after a 1. A sound is (chunks, bins,
    frames)."""
    text_before: str = ""
    """BOS tokens go before this. Without it, the runtimes disagree on whether there are any."""


class ScoreJob(BaseModel):
    """The first dimension of each tensor input counts calls, and so does that of each output."""

    first: NonNegativeInt = 0
    calls: PositiveInt
    logit_ids: Input | None = None
    """int32, with a row for each call. With these, the model's first output is logits, and two outputs take
    its place: their log-sum-exp and argmax as float64, and their values at these ids as float32."""


class Window(BaseModel):
    kind: Literal["idle", "work", "prefill"]
    """In a `prefill` window, an LLM's generations end at their first token."""
    duration_ns: PositiveInt
    """The call or generation that is under way at its end is finished."""
    at_least: PositiveInt = 1
    """Samples or generations, however long they take."""


class Job(BaseModel):
    version: int = VERSION
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    kind: Literal["tensor", "llm", "score", "probe"] = "tensor"
    """A probe loads nothing: it replies with the build id, the backends and the environment."""
    model: str = ""
    data_files: list[str] = []
    method: str = "forward"
    load_mode: Literal["file", "mmap", "mlock"] | None = None
    """None is `mmap` for an LLM and on the host, and otherwise `file`."""
    threads: PositiveInt | None = None
    inputs: list[Input] = []
    llm: LlmJob | None = None
    media: Media | None = None
    score: ScoreJob | None = None
    windows: list[Window] = []
    """These follow the samples. In an idle one the runner lingers, while the host reads its counters."""
    gauge_every_ns: NonNegativeInt = 0
    """If set, read the battery's current this often during the windows."""

    warmup: NonNegativeInt = 0
    """Calls (or generations) after the first call and before the timed ones."""
    warmup_budget_ns: NonNegativeInt | None = None
    iterations: NonNegativeInt = 1
    """Samples to take. With 0, the round ends after loading."""
    batch: PositiveInt = 1
    """Calls in one sample of a tensor model."""
    budget_ns: NonNegativeInt | None = None
    """Take no further sample once this much time, sleeps included, has passed. One is always taken."""
    calling_threads: PositiveInt | None = None

    launch_hold_ns: NonNegativeInt = 0
    """Time nothing, not even the load, until this long after the runner's window got the focus. A runner
    with no window counts from the start of the round."""
    wipe_cache_bytes: NonNegativeInt = 0
    sleep_before_run_ns: NonNegativeInt = 0
    sleep_between_iterations_ns: NonNegativeInt = 0
    sleep_before_profile_ns: NonNegativeInt = 0
    measure_memory: bool = False
    save_outputs: bool = False
    profile: bool = False


class Failure(BaseModel):
    stage: Literal["job", "load", "run", "profile", "save"]
    message: str
    code: int | None = None
    """ExecuTorch's error code, where there is one."""


class Output(BaseModel):
    """One output of a call, summarized outside the timer. A scalar has the shape []."""

    dtype: str
    shape: list[int]
    crc32: int
    """Of the raw little-endian bytes, unsigned."""
    non_finite: int = 0
    nan: int = 0
    abs_sum: float = 0.0
    """Over the finite elements, accumulated in double precision."""
    file: str | None = None
    """With `save_outputs`, the name of the raw file beside the reply."""


class Generation(BaseModel):
    """One call of generate. Times count from just before that call."""

    callbacks_ns: list[NonNegativeInt]
    end_ns: NonNegativeInt
    prompt_tokens: NonNegativeInt | None = None
    generated_tokens: NonNegativeInt | None = None
    """Counts the first token too. None means one token per callback."""
    text: str = ""
    stats: dict[str, Any] | None = None
    """The runtime's own stats, under the keys of its JSON."""
    stats_start_ns: NonNegativeInt = 0
    """When the call began that `stats` describe. On Android, calls for an image or a sound come before it."""
    multimodal: bool = False
    """The prompt held an image or a sound, whose tokens `prompt_tokens` counts too."""


class Caller(BaseModel):
    """One of several calling threads. `start_ns` and `end_ns` count from the moment all were released."""

    samples_ns: list[NonNegativeInt]
    start_ns: NonNegativeInt
    end_ns: NonNegativeInt


class Phase(BaseModel):
    """Its times are on the boot clock, which the device's shell can read too."""

    name: Literal["load", "idle", "calls", "prefill", "decode"]
    window: NonNegativeInt | None = None
    """The index of the job's window that it is part of."""
    start_ns: NonNegativeInt
    end_ns: NonNegativeInt
    count: NonNegativeInt = 0
    """Of calls, or of the tokens after the first."""


class GaugeReading(BaseModel):
    time_ns: NonNegativeInt
    """On the boot clock."""
    current: int
    """As the phone gives it. Its unit and its sign differ between phones."""
    voltage: int = 0
    """In mV."""
    plugged: bool = False


class Environment(BaseModel):
    """What the runner saw of its own situation; None where the platform cannot tell."""

    cpuset: str | None = None
    cpus_allowed: str | None = None
    major_faults: int | None = None
    """During the timed calls."""
    in_front: bool | None = None
    """The app was visible from the start of the round to its end."""
    debuggable: bool | None = None
    thermal_status: int | None = None
    """The worse of the round's start and end, on Android's scale: 0 is none and 6 is shutdown."""
    power_saving: bool | None = None
    battery_percent: float | None = None
    charging: bool | None = None

    def behind(self, emulated: bool) -> bool:
        """Whether the app was out of sight, or in any cpuset but that of the app in front."""
        if self.in_front is False:
            return True
        if emulated:  # It may show a cpuset of the computer that it runs on.
            return self.cpuset in ANDROID_LESSER_CPUSETS
        # A kernel that keeps no cpusets shows none, or only the root, which has every core.
        return (self.cpuset or "/").strip("/").partition("/")[0] not in ("", "top-app")


class Reply(BaseModel):
    version: int
    job_id: str
    build_id: str
    status: Literal["ok", "error"]
    error: Failure | None = None
    honoured: list[str] = []
    """The top-level keys of the job that this runner knows and obeyed. Older runners list none."""
    runtime_version: str | None = None
    backends: list[str] | None = None
    """The registered delegate ids, where the runtime can list them."""
    threads: PositiveInt | None = None
    """Only a count that is known to have been applied."""

    launch_to_load_ns: NonNegativeInt | None = None
    """From the moment that the launch hold counts from to the start of the load, where the runner tells."""
    load_ns: NonNegativeInt | None = None
    first_ns: NonNegativeInt | None = None
    warmup_ns: list[NonNegativeInt] = []
    """One entry for each warm-up call or generation."""
    batch: PositiveInt = 1
    samples_ns: list[NonNegativeInt] = []
    """Each entry covers `batch` calls. Empty when `callers` or `generations` hold the times."""
    callers: list[Caller] = []
    generations: list[Generation] = []
    phases: list[Phase] = []
    """Of a job that has windows, in order."""
    gauge: list[GaugeReading] = []
    """The first reading, and each whose current differs from the one before."""

    peak_memory_bytes: NonNegativeInt | None = None
    memory_counted: list[str] = []
    """Which of `resident`, `swapped` and `gpu` the peak adds up. Older runners count only the first."""
    unreclaimable_memory_bytes: NonNegativeInt | None = None
    """The peak of the part that the system cannot drop and read again from a file."""
    swapped_memory_bytes: NonNegativeInt | None = None
    """The most that was in swap, beyond what was there before the load."""
    gpu_memory_bytes: NonNegativeInt | None = None
    """The GPU memory that none of the process's mappings shows, where the system tells it apart."""
    memory_limit_bytes: NonNegativeInt | None = None
    """The unreclaimable memory at which the system would end the runner, where the runner can ask."""
    load_memory_bytes: int | None = None
    run_memory_bytes: int | None = None
    first_outputs: list[Output] = []
    last_outputs: list[Output] = []
    profile_file: str | None = None
    """The name of the ETDump beside the reply. None after a `profile` job: this runtime cannot profile."""
    environment: Environment = Field(default_factory=Environment)

    def files(self) -> list[str]:
        """The names of the files that came with this reply."""
        return [name for name in (*(o.file for o in self.last_outputs), self.profile_file) if name]


def read_reply(data: bytes | str, job: Job, build_id: str | None = None) -> Reply:
    """Accept a reply only if it is whole and answers `job`, from the expected build."""
    try:
        reply = Reply.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise TransientError(
            "reply-unreadable",
            f"The runner's reply is cut short or malformed ({place + ': ' if place else ''}{first['msg']}), "
            "so it was not used. Check the device's free space and run again.",
        ) from None
    if reply.job_id != job.id:
        raise TransientError(
            "reply-stale",
            f"The reply belongs to job {reply.job_id}, not to {job.id}, so it was not used. Run again.",
        )
    if reply.version != VERSION or (build_id is not None and reply.build_id != build_id):
        raise TransientError(
            "app-stale",
            f"The reply came from build {reply.build_id} (protocol {reply.version}), which is not the one "
            "this run installed, so it was not used. Run again to install the right one.",
        )
    if any(not name.startswith(job.id) or "/" in name or "\\" in name for name in reply.files()):
        raise TransientError("reply-unreadable", "The reply names a file of another job. Run again.")
    return reply
