"""Starting, hearing and ending worker processes. `worker` describes what they say."""

from __future__ import annotations

import atexit
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import IO, Any

from orchestrator.base import polling
from orchestrator.platforms.host import logs

# -P keeps the user's working folder, which may hold a `torch.py`, off the module path.
COMMAND = (sys.executable, "-P", "-m", "orchestrator.platforms.host.worker")
END_S = 30
EXIT = "exit"

# Outside the terminal's process group, Ctrl-C reaches only us, and we decide what ends.
if sys.platform == "win32":
    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP: dict[str, Any] = {"process_group": 0}


class Worker(ABC):
    """One fresh process. It ends with `close`, or when this process does."""

    exit_code: int | None = None
    """Once it has ended: negative for a signal, and None if its server died with it."""

    def __init__(self, source: IO[bytes], sink: IO[bytes], start_log: IO[bytes]) -> None:
        self._sink, self._start_log = sink, start_log
        self._words: queue.SimpleQueue[str] = queue.SimpleQueue()
        # A thread, since Windows cannot wait on a pipe with a deadline.
        self._listener = threading.Thread(target=self._listen, args=(source,), daemon=True)
        self._listener.start()

    def _listen(self, source: IO[bytes]) -> None:
        with source, suppress(OSError):
            for line in source:
                word, _, rest = line.decode("utf-8", "replace").strip().partition(" ")
                if word == EXIT and rest.lstrip("-").isdecimal():
                    self.exit_code = int(rest)
                elif word in ("up", "warm"):
                    self._words.put(word)
        self._reap()
        self._words.put(EXIT)

    def say(self, line: str) -> None:
        with suppress(OSError):  # If it has died, `hear` tells.
            self._sink.write(line.encode() + b"\n")

    def hear(self, deadline: float) -> str | None:
        """Its next word, or `EXIT` once it has gone, or None at the deadline."""
        return polling.wait(self._words.get, deadline)

    def start_log(self) -> str:
        """The end of what was printed before the job began."""
        return logs.tail(self._start_log)

    def _reap(self) -> None:  # noqa: B027
        """Set `exit_code`, unless a fork server has sent it."""

    @abstractmethod
    def close(self) -> None: ...


class Spawned(Worker):
    def __init__(self) -> None:
        log = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, stderr=log, bufsize=0, **OWN_GROUP)
        assert self._process.stdout and self._process.stdin
        super().__init__(self._process.stdout, self._process.stdin, log)

    def _reap(self) -> None:
        self.exit_code = self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._sink.close()
        self._listener.join(END_S)
        self._start_log.close()


class Forked(Worker):
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            log = SERVER.fork(theirs)
        self._up = False
        super().__init__(self._socket.makefile("rb"), self._socket.makefile("wb", buffering=0), log)  # type: ignore[arg-type]

    def hear(self, deadline: float) -> str | None:
        word = super().hear(deadline)
        self._up = self._up or word == "up"
        return word

    def close(self) -> None:
        with suppress(OSError):
            # The server then kills it. One that is still importing is not waited for: it forks nothing live.
            self._socket.shutdown(socket.SHUT_WR if self._up else socket.SHUT_RDWR)
        self._listener.join(END_S)
        self._sink.close()
        self._socket.close()


class Server:
    """This process's fork server: started on first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket, IO[bytes]] | None = None
        atexit.register(self.stop)

    @property
    def pid(self) -> int | None:
        return self._running[0].pid if self._running else None

    def fork(self, connection: socket.socket) -> IO[bytes]:
        """Have a new worker take `connection`. Returns the server's log."""
        assert sys.platform == "linux"
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self.stop()
            self._running = _, control, log = self._running or self._start()
            # If the server dies just now, the connection ends, and `hear` reports that.
            with suppress(OSError):
                socket.send_fds(control, [b"f"], [connection.fileno()])
            return log

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket, IO[bytes]]:
        control, theirs = socket.socketpair()
        log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs:
            process = subprocess.Popen(
                [*COMMAND, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                **OWN_GROUP,
            )
        return process, control, log

    def stop(self) -> None:
        if self._running:
            (process, control, log), self._running = self._running, None
            control.close()
            log.close()
            process.kill()
            process.wait()


SERVER = Server()
