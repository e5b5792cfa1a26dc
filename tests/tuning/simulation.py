"""The real policy, scheduler and conclusion of `tune`, on a simulated phone. Candidates are numbers."""

import math

import numpy as np

from orchestrator.base.conditions import Conditions
from orchestrator.base.protocol import Reply
from orchestrator.commands import tune
from orchestrator.commands.tune.contest import Contest
from orchestrator.commands.tune.policy import TunePolicy
from orchestrator.measure import scheduler
from orchestrator.measure.cases import Group
from orchestrator.measure.executor import Context
from orchestrator.measure.planning import Plan
from orchestrator.options import Options, limits
from orchestrator.results.record import QualityRecord
from orchestrator.runners.base import Findings, Outcome, Runner
from tests import simulated

LATENCY = "inference_latency(ms)"
CALL_MS, ROUND_S, CALLS = 10.0, 2.0, 3


class Phone:
    """Each round is off by a lognormal `noise`, and calls slow by `drift` over `drift_rounds` rounds.

    With `heat`, a round warms it by that many degrees. Past 42 °C it throttles, and calls take 1.3 to 1.6
    times as long, depending on the candidate. It cools towards 30 °C with a time constant of a minute.
    """

    def __init__(self, seed=0, noise=0.03, drift=0.0, drift_rounds=200, heat=0.0, wild=0.0):
        self.random, self.clock = np.random.default_rng(seed), simulated.VirtualClock()
        self.noise, self.drift, self.drift_rounds, self.heat, self.wild = (
            noise,
            drift,
            drift_rounds,
            heat,
            wild,
        )
        self.device = simulated.SimulatedDevice(read=self.conditions)
        self.rounds, self._temperature, self._read_at = 0, 30.0, 0.0

    def temperature(self):
        self._temperature = 30 + (self._temperature - 30) * math.exp((self._read_at - self.clock.now()) / 60)
        self._read_at = self.clock.now()
        return self._temperature

    def conditions(self):
        degrees = self.temperature()
        return Conditions(temperatures={"skin": degrees}, thermal_status=2 * (degrees > 42))

    def round(self, penalty):
        """The factor on this round's calls without its noise, and with it."""
        self.rounds += 1
        self.clock.pause(ROUND_S)
        self._temperature = self.temperature() + self.heat
        level = 1 + self.drift * min(1, self.rounds / self.drift_rounds)
        level *= penalty if self._temperature > 42 else 1
        disturbed = 1.5 if self.wild and self.random.random() < self.wild else 1
        return level, level * disturbed * math.exp(self.noise * self.random.normal())


class Candidate(Runner):
    """`before_round(count)` may raise, to fail that round."""

    name = "simulated"

    def __init__(self, phone, level, size_mb=10.0, kl=None, memory_mb=100, before_round=lambda count: None):
        self.phone, self.level, self.size_mb, self.kl, self.memory_mb = phone, level, size_mb, kl, memory_mb
        self.before_round, self.penalty = before_round, phone.random.uniform(1.3, 1.6)
        self.true_ms = []
        """For each of its rounds."""
        self.scores = 0

    def prepare(self, progress):
        return Findings(values={"model_size(mb)": self.size_mb}, provenance={"model_hash": f"{id(self):x}"})

    def score(self, progress):
        self.scores += 1
        samples = {"kl_divergence(nats)": [self.kl * share for share in (0.8, 1.1, 0.9, 1.2)]}
        about = {"reference": "original", "origin": "default text", "inputs_hash": "text"}
        return Findings(quality=QualityRecord(samples=samples, passages=[256] * 4, **about))

    def round(self, counts):
        self.before_round(len(self.true_ms))
        true, measured = self.phone.round(self.penalty)
        self.true_ms.append(CALL_MS * self.level * true)
        calls = [round(CALL_MS * 1e6 * self.level * measured)] * CALLS
        fields = {"load_ns": 10**7, "samples_ns": calls, "peak_memory_bytes": self.memory_mb << 20}
        fields["gpu_memory_bytes"] = 0  # As on a phone that does not report it.
        return Outcome(reply=Reply(version=1, job_id="", build_id="", status="ok", **fields))


class Search:
    """`run` may be called again, as after a lost connection."""

    def __init__(self, phone, candidates, optimize=None, require=(), deadline=math.inf, **options):
        self.phone, self.candidates = phone, candidates
        self.cases = [
            simulated.case(str(n), Options(model=str(n), quality=each.kl is not None, **options), each)
            for n, each in enumerate(candidates)
        ]
        group = Group(self.cases, [phone.device], lambda *given: TunePolicy(self.contest, *given))
        self.contest = Contest(group, optimize, [limits.parse(text) for text in require])
        seed = int(phone.random.integers(1 << 32))
        self.context = Context(simulated.Memory(self.cases), clock=phone.clock, seed=seed, deadline=deadline)

    def run(self):
        scheduler.measure(self.contest.group, self.phone.device, self.context)
        return tune.conclude(self.context.folder.run, Plan([self.contest.group]), [self.contest])

    def resume(self):
        for case in self.cases:
            case.record.state, case.record.problems, case.error = "pending", [], None
        self.context.deadline = math.inf
        return self.run()


def search(phone, levels, **settings):
    return Search(phone, [Candidate(phone, level) for level in levels], **settings)
