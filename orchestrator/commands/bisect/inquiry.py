"""One question to `bisect` while it is being answered, and what the user is told of its progress."""

from __future__ import annotations

from orchestrator.base.progress import Progress
from orchestrator.commands.bisect import metric as judged
from orchestrator.commands.bisect.roster import Roster
from orchestrator.commands.bisect.search import MOST_TURNS, Search
from orchestrator.measure.policies import rough_time
from orchestrator.results import ratios


class Inquiry:
    """It outlasts a policy, which is made anew each time that the device takes the group."""

    def __init__(
        self,
        roster: Roster,
        progress: Progress,
        metric: str | None = None,
        threshold: float | None = None,
        most_turns: int = MOST_TURNS,
    ) -> None:
        self.roster, self._progress, self._most_turns = roster, progress, most_turns
        self.metric = metric
        """Unless the user named one, the first turn settles it."""
        self.round_s = 0.0
        """What a round took in the last turn, cooling included."""
        self._exact = metric == judged.EXACT
        default = 0.0 if self._exact else ratios.DEFAULT_THRESHOLD
        self._threshold = default if threshold is None else threshold
        self.start_again()

    def start_again(self) -> None:
        count, size = len(self.roster.candidates.names), self._size if self._exact else None
        self.search = Search(count, self._obtain, self._threshold, self._most_turns, size)

    def tell_of_step(self) -> None:
        """For a step that is about to get a turn. A split was announced before its build."""
        step = self.search.steps[-1]
        first, last = map(self.roster.candidates.short, step.span)
        time = rough_time(2 * self.search.confirming_turns() * self.round_s) if step.kind == "confirm" else ""
        if text := {
            "ends": f"Comparing the ends, {first} and {last}.",
            "confirm": f"Confirming {last} against {first}. About {time} to go.",
            "rest": f"Looking for a second step between {first} and {last}.",
        }.get(step.kind):
            self._progress.note(text)

    def _obtain(self, place: int) -> int | None:
        roster, (first, last) = self.roster, self.search.span
        if first < place < last and not roster.has_tried(place):
            splits, rounds = self.search.work_to_go()
            seconds = rounds * self.round_s + splits * roster.mean_build_s
            good, bad, name = map(roster.candidates.short, (first, last, place))
            left = f"{last - first} left, after {good} and up to {bad}"
            self._progress.note(f"{left}. Trying {name}. About {rough_time(seconds)} to go.")
        return roster.obtain(place)

    def _size(self, build: int) -> float:
        return max(1, self.roster.model_bytes[build])
