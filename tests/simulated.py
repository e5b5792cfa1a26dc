"""A device, a runner and a clock that take no time, for driving the real scheduler."""

from pathlib import Path

from orchestrator.base.conditions import Conditions
from orchestrator.base.protocol import Reply
from orchestrator.devices import Device, DeviceInfo
from orchestrator.measure import case_options, scheduler
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.cooling import Clock
from orchestrator.measure.executor import Context
from orchestrator.measure.policies import ComparePolicy, RunPolicy
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.runners.base import Findings, Outcome, Runner


class VirtualClock(Clock):
    def __init__(self):
        self.time = 0.0

    def now(self):
        return self.time

    def pause(self, seconds):
        self.time += seconds


class Memory:
    """A run folder that keeps nothing on disk."""

    path = Path("unused")

    def __init__(self, cases=()):
        records = [each.record for each in cases]
        self.run = RunRecord(run_id="simulated", time="2026-01-01T00:00:00Z", cases=records)

    def save(self):
        pass

    def add_round(self, case, finished):
        case.rounds.append(finished)


class SimulatedDevice(Device):
    def __init__(self, name="phone", model="Simulated", read=Conditions):
        self.info = DeviceInfo(id=name, platform="simulated", name=model, identity=name)
        self.read = read
        self.present = True

    def conditions(self):
        return self.read()

    def reconnect(self):
        return self.present

    def support(self, options, kind=None):
        raise NotImplementedError

    def app(self, options, progress, kind=None):
        raise NotImplementedError

    def put(self, path, progress, *, executable=False):
        raise NotImplementedError


class SimulatedRunner(Runner):
    """`calls(count)` gives the seconds of that many successive calls in a fresh process."""

    name = "simulated"

    def __init__(self, clock, calls, launch_s=0.7, hold_s=0.0, threads=None):
        self.clock, self.calls, self.launch_s = clock, calls, launch_s
        self.hold_s, self.threads = hold_s, threads

    def prepare(self, progress):
        self.default_threads = self.threads
        return Findings(settings={"threads": self.threads} if self.threads else {})

    def round(self, counts):
        timed = counts.iterations * counts.batch
        first, *rest = (int(seconds * 1e9) for seconds in self.calls(1 + counts.warmup + timed))
        warmup, samples, total = rest[: counts.warmup], [], 0
        for start in range(counts.warmup, len(rest), counts.batch):
            samples.append(sum(rest[start : start + counts.batch]))
            total += samples[-1]
            if counts.budget_ns is not None and total >= counts.budget_ns:
                break
        self.clock.pause(self.launch_s + self.hold_s + (first + sum(warmup) + total) / 1e9)
        fields = {"load_ns": 10**7, "first_ns": first, "warmup_ns": warmup, "samples_ns": samples}
        fields["threads"] = self.default_threads
        return Outcome(
            reply=Reply(version=1, job_id="", build_id="", status="ok", batch=counts.batch, **fields)
        )


def case(name, options, runner):
    record = CaseRecord(key=name, model=name, device="phone", options=case_options.stored(options))
    return Case(options, record, runner if callable(runner) else lambda device: runner)


def measure(cases, clock, device=None, *, paired=False, policy=None, folder=None, seed=0, **context):
    """Give the cases their rounds, and return the run."""
    device = device or SimulatedDevice()
    group = Group(list(cases), [device], policy or (ComparePolicy if paired else RunPolicy))
    folder = folder or Memory(cases)
    scheduler.measure(group, device, Context(folder, clock=clock, seed=seed, **context))
    return folder.run
