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

            session = session or Session(lambda stage: send(stage=stage))
            send(result=getattr(session, request.pop("operation"))(**request))
        except BaseException as error:  # noqa: BLE001 (the model's code may even call sys.exit)
            traceback.print_exc()
            send(**_explain(error))


def _listen(requests: BinaryIO, pending: queue.SimpleQueue[bytes], scratch: Path) -> None:
    for line in requests:
        pending.put(line)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _explain(error: BaseException) -> dict[str, Any]:
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        error = from_os_error(error)
    if isinstance(error, PocketbenchError):
        return {"id": error.id, "message": error.message, "usage": isinstance(error, UsageError)}
    # Pass managers wrap what went wrong in an error that says only that something did.
    while error.__cause__ and type(error) is Exception:
        error = error.__cause__
    paragraph = " ".join(str(error).strip().split("\n\n")[0].split())[:MAX_CAUSE]
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), "<")
    own = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return {"failure": f"{type(error).__name__}{place}: {paragraph}"}


if __name__ == "__main__":
    main()
