"""Shares groups among devices: in parallel across them, and one group at a time on each."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceLostError, PocketbenchError, UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.devices import Device
from orchestrator.measure import scheduler
from orchestrator.measure.cases import Group
from orchestrator.measure.executor import Context, out_of_time
from orchestrator.options import RunOptions
from orchestrator.platforms import locks

POLL_S = 0.25
LOSSES_PER_GROUP = 3
"""A model that takes the phone down each time must not be tried for ever."""


def measure(groups: Sequence[Group], context: Context, run_options: RunOptions) -> None:
    """Returns once every case has ended. An interrupt first lets every device clean up."""
    _Rack(groups, context, run_options).run()


class _Rack:
    def __init__(self, groups: Sequence[Group], context: Context, run_options: RunOptions) -> None:
        self._context, self._run_options = context, run_options
        self._queue = [group for group in groups if group.pending]
        self._devices = list(dict.fromkeys(device for group in self._queue for device in group.devices))
        self._taken: dict[Device, Group] = {}
        self._losses: Counter[tuple[Group, int]] = Counter()
        """The count starts afresh when a case has ended, since that one may have been the cause."""
        self._faults: dict[Device, PocketbenchError] = {}
        self._escaped: list[BaseException] = []
        self._lock = threading.Lock()

    def run(self) -> None:
        finished = [threading.Event() for _ in self._devices]
        try:
            for device, event in zip(self._devices, finished, strict=True):
                threading.Thread(target=self._thread, args=(device, event), daemon=True).start()
            _wait(finished)
        except KeyboardInterrupt:
            _wait(finished)  # A second Ctrl-C gives up on the clean-up.
            raise
        if self._escaped:
            raise self._escaped[0]
        for group in self._queue:
            faults = (self._faults[device] for device in group.devices if device in self._faults)
            group.end(next(faults, out_of_time()))

    def _thread(self, device: Device, finished: threading.Event) -> None:
        try:
            with locks.hold(device, self._context.progress, self._lock_wait_s()):
                self._serve(device)
        except PocketbenchError as error:
            self._faults[device] = error
        except BaseException as error:  # noqa: BLE001  Raised again in the main thread.
            self._escaped.append(error)
        finally:
            self._release(device)
            finished.set()

    def _serve(self, device: Device) -> None:
        while group := self._take(device):
            try:
                self._measure(group, device)
            except DeviceLostError as error:
                self._losses[group, len(group.pending)] += 1
                if self._losses[group, len(group.pending)] >= LOSSES_PER_GROUP:
                    group.end(error)
                if not self._comes_back(device):
                    raise
                for case in group.pending:
                    message = f"{device.info.id} dropped and came back. The round it was in was run again."
                    case.report(Problem("device-reconnected", "warning", message))
            except UnsupportedError as error:
                group.end(error)  # The phone refused a setting, and is still fit for other groups.
            except PocketbenchError as error:
                if len(group.devices) > 1 or error.id == "device-busy":
                    raise  # This phone is unfit, and another may take the group.
                group.end(error)
            self._release(device)

    def _measure(self, group: Group, device: Device) -> None:
        with ExitStack() as stack:
            refusals = locks.when_free(
                lambda: stack.enter_context(device.session(group.cases[0].options)),
                self._context.progress,
                self._lock_wait_s(),
            )
            for case in group.pending:
                case.report(*refusals)
            try:
                scheduler.measure(group, device, self._context)
            finally:
                with interrupts.shielded():
                    stack.close()

    def _lock_wait_s(self) -> float:
        return max(
            0.0, min(self._run_options.wait_for_lock, self._context.deadline - self._context.clock.now())
        )

    def _take(self, device: Device) -> Group | None:
        """The device's next group. It waits while another holds one that may yet be handed back."""
        while not (self._escaped or self._context.past_deadline()):
            with self._lock:
                waiting = [group for group in self._queue if device in group.devices]
                if waiting:
                    group = self._taken[device] = min(waiting, key=lambda g: _affinity(g, device))
                    self._queue.remove(group)
                    return group
                if not any(device in group.devices for group in self._taken.values()):
                    break
            interrupts.pause(POLL_S)
        return None

    def _release(self, device: Device) -> None:
        with self._lock:
            group = self._taken.pop(device, None)
            if group and group.pending:
                self._queue.insert(0, group)

    def _comes_back(self, device: Device) -> bool:
        """Wait for the set time, and beyond it for as long as other devices keep the run going."""
        clock = self._context.clock
        patience = clock.now() + self._run_options.wait_for_device
        with self._context.progress.task(f"{device.info.id}: lost; waiting for it to come back"):
            while not (self._escaped or self._context.past_deadline()):
                if device.reconnect():
                    return True
                if clock.now() >= patience:
                    self._release(device)
                    if not self._worth_waiting(device):
                        break
                interrupts.pause(4 * POLL_S)
        return False

    def _worth_waiting(self, device: Device) -> bool:
        with self._lock:
            return bool(self._taken) and any(device in group.devices for group in self._queue)


def _affinity(group: Group, device: Device) -> int:
    """A group begun on this phone comes first, and one begun on another last: moving restarts it."""
    serials = {case.record.provenance.get("serial") for case in group.pending if case.record.rounds}
    return 1 if not serials else 0 if device.info.identity in serials else 2


def _wait(events: Sequence[threading.Event]) -> None:
    for event in events:
        while not event.wait(POLL_S):  # On Windows, only a timed wait lets Ctrl-C through.
            pass
