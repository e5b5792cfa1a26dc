"""Virtual iPhones: a stand-in `xcrun` that launches the app's Swift code on the real runtime."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.lab.ios import toolchain
from tests.lab.ios.mac import Mac, Runtime
from tests.lab.processes import wait_for


def prepare():
    """Fetch Swift and compile the app, unless both are cached. Raises `LabUnavailable`."""
    return toolchain.app_command()


@contextmanager
def runtime():
    command = prepare()
    with tempfile.TemporaryDirectory() as folder:  # Short, as a socket's path must be.
        socket, log = Path(folder) / "native", Path(folder) / "log"
        with log.open("wb") as output:
            server = subprocess.Popen(
                [sys.executable, "-m", "tests.lab.native", socket],
                cwd=Path(__file__).parents[3],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            wait_for(socket.exists, "the native layer", log)
            yield Runtime(command, str(socket))
        finally:
            server.terminate()
            server.wait()


@contextmanager
def attached(count, folder):
    """A Mac with `count` iPhones that have the app, and one simulator. Its `environment` leads to them."""
    with runtime() as started:
        mac = Mac(Path(folder), started)
        for _ in range(count):
            mac.add_phone()
        mac.add_simulator()
        yield mac
