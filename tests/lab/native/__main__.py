import os
import socket
import sys
from pathlib import Path

from orchestrator.platforms.host.worker import forking


def main(path):
    forking.die_with_parent(os.getppid())
    # Bound under another name, so that whoever sees the path can connect.
    pending = path.with_name(f".{path.name}")
    pending.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(pending))
    pending.chmod(0o666)
    listener.listen(128)
    pending.replace(path)

    from tests.lab.native.session import Session

    forking.serve(listener, lambda: listener.accept()[0], lambda connection: Session(connection).serve())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m tests.lab.native SOCKET_PATH")
    main(Path(sys.argv[1]))
