"""Serves the requests of `export.process`, one line of JSON each, until standard input closes."""

from __future__ import annotations

import errno
import gc
import json
import os
import queue
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error
from orchestrator.export.child import blame

MAX_CAUSE = 600


def main() -> None:
    # Whatever the model's code or a library reads or prints must not touch the conversation.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, pending, Path(sys.argv[1])), daemon=True).start()

    def send(**message: Any) -> None:
        answers.write(b"\n" + json.dumps(message).encode() + b"\n")
        answers.flush()

    # Imports and tracing make millions of long-lived objects, which the collector would keep walking.
    gc.set_threshold(200_000, 20, 20)
    session = None
    while True:
        request = json.loads(pending.get())
        try:
            from orchestrator.export.child.session import Session

            session = session or Session(lambda stage: send(stage=stage), lambda left: send(left_s=left))
            send(result=getattr(session, request.pop("operation"))(**request))
        except BaseException as error:  # noqa: BLE001 (the model's code may even call sys.exit)
            traceback.print_exc()
            send(**_explain(error, session.program if session else None))


def _listen(requests: BinaryIO, pending: queue.SimpleQueue[bytes], scratch: Path) -> None:
    for line in requests:
        pending.put(line)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _explain(error: BaseException, program: Any = None) -> dict[str, Any]:
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        error = from_os_error(error)
    if isinstance(error, PocketbenchError):
        return {"id": error.id, "message": error.message, "usage": isinstance(error, UsageError)}
    # Pass managers wrap what went wrong in an error that says only that something did.
    while error.__cause__ and type(error) is Exception:
        error = error.__cause__
    paragraph = " ".join(str(error).strip().split("\n\n")[0].split())[:MAX_CAUSE]
    return {"failure": f"{type(error).__name__}{blame.place(error, program)}: {paragraph}"}


if __name__ == "__main__":
    main()
