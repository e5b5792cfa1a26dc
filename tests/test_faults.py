"""Seeded faults at every stage of a run. POCKETBENCH_FAULT_CASES sets how many; `make soak` runs 210."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import pytest

from orchestrator.results import rounds, run_folder
from tests.command import Ran, pocketbench
from tests.lab.phone import ALWAYS

pytestmark = [
    pytest.mark.lab,
    pytest.mark.timeout(180),
    # Faults strike from threads. If one of those dies, the case has tested nothing.
    pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning"),
]

ROUNDS, CALL_MS = 3, 2
LATENCY = "inference_latency(ms)"
SIGNALS = {"ctrl-c": "SIGINT", "sigterm": "SIGTERM", "kill-9": "SIGKILL"}
ANYWHERE = ("unplug", "server-restart", *SIGNALS)
FAULTS = {
    "install": (*ANYWHERE, "install-space"),
    "push": (*ANYWHERE, "disk-full", "host-disk-full"),
    "launch": (*ANYWHERE, "disk-full", "launch-error"),
    "round": (*ANYWHERE, "disk-full", "host-disk-full", "crash", "abort", "oom", "hang"),
    "pull": (*ANYWHERE, "disk-full", "cut-reply", "stale-reply"),
    "save": (*ANYWHERE, "host-disk-full"),
}
ALWAYS_ENDS_THE_RUN = ("install-space", "crash", "abort", "oom", "hang")


@dataclass(frozen=True)
class Strike:
    stage: str
    fault: str
    after: int
    """Rounds that finish before it."""
    lasting: bool
    """It strikes every try, not only the first."""
    delay_s: float

    def __str__(self):
        return f"{self.fault}-at-{self.stage}-after-{self.after}{'-lasting' * self.lasting}"


def strikes(count, seed=0):
    """Every pair of a stage and a fault once, in a seeded order, before any comes again."""
    chance, pairs = random.Random(seed), [(stage, f) for stage, faults in FAULTS.items() for f in faults]
    chosen = []
    while len(chosen) < count:
        for stage, fault in chance.sample(pairs, len(pairs)):
            after = 0 if stage in ("install", "push") else chance.randrange(stage == "save", ROUNDS)
            chosen.append(Strike(stage, fault, after, chance.random() < 0.5, chance.uniform(0, 0.02)))
    return chosen[:count]


def stored(folder):
    return rounds.timed(run_folder.load(folder).cases[0]) if (folder / run_folder.RESULT).exists() else []


class Scene:
    def __init__(self, lab, strike, model):
        self.lab, self.strike, self.process = lab, strike, None
        self.phone = lab.add_phone(call_ms=CALL_MS, app=strike.stage != "install")
        lab.cache_app()
        self.folder = model.parent / "run"
        if strike.fault == "host-disk-full":  # An idle phone's /data is a small disk that can really fill.
            self.disk = lab.add_phone(app=False)
            self.disk.unplug()
            self.folder = self.disk.path("/data/run")
        self.arguments = [
            *(
                "run",
                model,
                "-d",
                self.phone.hardware_serial,
                "--run-dir",
                self.folder,
                "--fixed-performance",
            ),
            *("--rounds", ROUNDS, "--iter", 3, "--warmup", 0, "--wait-for-device", 2),
        ]
        self.over = threading.Event()

    def act(self):
        fault = self.strike.fault
        if fault in SIGNALS:
            self.process.send_signal(getattr(signal, SIGNALS[fault]))
        elif fault == "host-disk-full":
            self.disk.fill_disk()
        elif fault == "unplug":
            self.phone.unplug()
        else:
            self.lab.restart_server()

    def act_while_saving(self):
        while not self.over.wait(0.002):
            if len(stored(self.folder)) >= self.strike.after:
                time.sleep(self.strike.delay_s)
                return self.act()

    def struck_run(self):
        strike, watcher = self.strike, threading.Thread(target=self.act_while_saving)
        if strike.stage == "save":
            watcher.start()
        elif strike.fault in (*ANYWHERE, "host-disk-full"):
            self.phone.at(strike.stage, self.act, after=strike.after)
        else:
            self.phone.fail(strike.fault, ALWAYS if strike.lasting else 1, strike.after, at=strike.stage)
        try:
            if strike.fault not in SIGNALS:
                return pocketbench(*self.arguments, *(("--round-timeout", 8) * (strike.fault == "hang")))
            command = [sys.executable, "-m", "orchestrator", *map(str, self.arguments), "--format", "json"]
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )
            stdout, stderr = self.process.communicate()
            return Ran(self.process.returncode, stdout, stderr)
        finally:
            self.over.set()
            if watcher.is_alive():
                watcher.join()

    def mend_the_world(self):
        """Only what the fault broke outside the tool: the cable and the disks."""
        self.phone.disarm()
        self.phone.fill_disk(None)
        if self.strike.fault == "host-disk-full":
            self.disk.fill_disk(None)
        if not self.phone.serials:
            self.phone.plug()


@pytest.mark.parametrize("strike", strikes(int(os.environ.get("POCKETBENCH_FAULT_CASES", 10))), ids=str)
def test_fault_ends_clearly_loses_no_round_and_leaves_the_next_run_working(lab, strike, add_pte, tmp_path):
    # A push can be caught only while it is under way.
    (tmp_path / "m.pte").write_bytes(add_pte.read_bytes() + bytes((24 << 20) * (strike.stage == "push")))
    scene = Scene(lab, strike, tmp_path / "m.pte")
    ran = scene.struck_run()
    kept = stored(scene.folder)

    assert "Traceback" not in ran.stderr
    assert len(kept) >= strike.after
    if strike.fault == "kill-9":
        assert ran.code == -signal.SIGKILL
    else:
        expected = {"ctrl-c": {130}, "sigterm": {143}}.get(strike.fault, {0, 1})
        assert ran.code in ({1} if strike.fault in ALWAYS_ENDS_THE_RUN else expected), ran
        assert bool(ran.errors) == bool(ran.code), ran
        assert all(len(ran.problems[name]["message"].split()) > 5 for name in ran.errors)
        check_figures(ran, kept, unsaved=strike.fault == "host-disk-full")
    if strike.fault in ("ctrl-c", "sigterm"):
        assert scene.phone.running == []

    scene.mend_the_world()
    resumable = (scene.folder / run_folder.RESULT).exists() and not run_folder.load(scene.folder).finished
    if not resumable:
        scene.folder = tmp_path / "next"
    again = pocketbench(*scene.arguments, "--run-dir", scene.folder, *(["--resume"] * resumable))
    assert (again.code, again.errors) == (0, []), again
    check_figures(again, stored(scene.folder))
    assert not resumable or stored(scene.folder)[: len(kept)] == kept
    assert scene.phone.running == []
    assert [call for call in scene.phone.calls if "fixed-performance" in call][-1].endswith("false")
    assert [file for file in scene.phone.files() if scene.phone.path(file).stat().st_size > 1 << 20][1:] == []


def check_figures(ran, kept, unsaved=False):
    """Whatever is printed rests on whole rounds of this run, each a different job."""
    row = ran.rows.get(LATENCY)
    printed = row["rounds"] if row else 0
    assert len(kept) <= printed <= len(kept) + unsaved
    assert ran.code or printed == ROUNDS
    assert not row or row["value"] >= CALL_MS
    assert len({entry.reply.job_id for entry in kept}) == len(kept)
    assert json.dumps(ran.json, allow_nan=False)
