"""A fork server for Linux: one fresh process for each connection, without importing the runtime again.

The server must only have imported the runtime. A process that has run an operator has threads, and its
forks hang.
"""

from __future__ import annotations

import ctypes
import gc
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

assert sys.platform == "linux"

PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class _Child:
    pid: int
    connection: socket.socket
    lifeline: int
    """A pipe that only the child holds open, and so ends when the child does."""


def die_with_parent(parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # It died before the request took effect.
        os._exit(1)


def serve(
    source: socket.socket,
    accept: Callable[[], socket.socket | None],
    handle: Callable[[socket.socket], None],
    on_exit: Callable[[socket.socket, int], None] = lambda connection, code: None,
) -> None:
    """Whenever `source` is readable, `accept` a connection and `handle` it in a child, until it gives None.

    A child is killed as soon as its client stops writing. Once it is gone, `on_exit` gets its exit code
    (a signal's number, negated), and the connection is closed.
    """
    _settle_memory()
    children: list[_Child] = []
    killed: set[int] = set()
    while True:
        poller = select.poll()
        poller.register(source, select.POLLIN)
        for child in children:
            poller.register(child.lifeline, select.POLLIN)
            if child.pid not in killed:
                poller.register(child.connection, select.POLLRDHUP)
        ready = {descriptor for descriptor, _ in poller.poll()}
        for child in list(children):
            if child.lifeline in ready:
                code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
                children.remove(child)
                killed.discard(child.pid)
                os.close(child.lifeline)
                with child.connection, suppress(OSError):
                    on_exit(child.connection, code)
            elif child.connection.fileno() in ready:
                os.kill(child.pid, signal.SIGKILL)
                killed.add(child.pid)
        if source.fileno() in ready:
            connection = accept()
            if connection is None:
                return
            children.append(_fork(connection, handle, source, children))


def _settle_memory() -> None:
    """Keep a child's collector off the server's objects, and its allocations off the server's free pages.

    Either would copy pages during a round, and reused pages would not show as growth in memory.
    """
    gc.freeze()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _fork(
    connection: socket.socket,
    handle: Callable[[socket.socket], None],
    source: socket.socket,
    others: list[_Child],
) -> _Child:
    server = os.getpid()
    lifeline, held = os.pipe()
    if pid := os.fork():
        os.close(held)
        return _Child(pid, connection, lifeline)
    die_with_parent(server)
    source.close()
    os.close(lifeline)
    for other in others:
        other.connection.close()
        os.close(other.lifeline)
    _run(handle, connection)


def _run(handle: Callable[[socket.socket], None], connection: socket.socket) -> NoReturn:
    try:
        handle(connection)
    except BaseException:  # noqa: BLE001 - A child must never return into the server's loop.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
