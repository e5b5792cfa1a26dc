"""The real search, policy and scheduler, on the simulated device. Candidates are named by their places."""

from functools import partial

from orchestrator.base.progress import Progress
from orchestrator.commands.bisect import conclusion
from orchestrator.commands.bisect.candidates import Candidates
from orchestrator.commands.bisect.inquiry import Inquiry
from orchestrator.commands.bisect.policy import BisectPolicy
from orchestrator.commands.bisect.roster import Roster
from orchestrator.measure import scheduler
from orchestrator.measure.cases import Group
from orchestrator.measure.executor import Context
from orchestrator.options import Options
from tests import simulated


class Numbered(Candidates):
    def __init__(self, count):
        self.names = [str(place) for place in range(count)]

    def options(self, place):
        return Options()

    def narrowed(self, first, last):
        return f"{first}..{last}"


class SimulatedRoster(Roster):
    def __init__(self, count, runner):
        super().__init__(Numbered(count), Progress())
        self._runner = runner

    def obtain(self, place):
        return self._builds.setdefault(place, place)

    def case(self, build, group):
        if build not in self.cases:
            self.enrol(build, simulated.case(str(build), Options(), self._runner(build)))
        return self.cases[build]


class Simulation:
    """`runner(place)` makes a candidate's runner. `run` may be called again after a lost connection."""

    def __init__(self, count, runner, clock, device=None, seed=0):
        roster = SimulatedRoster(count, runner)
        self.inquiry = Inquiry(roster, Progress())
        self.device = device or simulated.SimulatedDevice()
        ends = [roster.case(end, None) for end in (0, count - 1)]
        self.group = Group(ends, [self.device], partial(BisectPolicy, self.inquiry))
        self.context = Context(simulated.Memory(ends), clock=clock, seed=seed)

    def run(self):
        scheduler.measure(self.group, self.device, self.context)
        return conclusion.conclude(self.inquiry, self.context.folder.run)


def search(count, runner, clock, **settings):
    return Simulation(count, runner, clock, **settings).run()
