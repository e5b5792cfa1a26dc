"""A virtual phone and a private home and cache, for the benchmarks that go through adb."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.lab import network
from tests.lab.lab import Lab


@contextmanager
def phone(**settings):
    """Yields the phone and a scratch folder. This thread and its children are inside the lab's network."""
    network.gain_rights()
    with tempfile.TemporaryDirectory() as folder, Lab() as lab, lab.network.entered():
        own = {"POCKETBENCH_HOME": f"{folder}/home", "POCKETBENCH_CACHE": f"{folder}/cache"}
        for name, value in (lab.environment() | own | {"ANDROID_SERIAL": None}).items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        yield lab.add_phone(**settings), Path(folder)
