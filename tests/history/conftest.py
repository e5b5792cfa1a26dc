import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.history.browser import missing

PASSWORD = "s3cret-horse"


@pytest.fixture(scope="session")
def postgres():
    """The URL, less a database's name, of a real server that these tests have to themselves."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        missing("PostgreSQL's initdb is not installed")
    programs = Path(found).resolve().parent
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD, encoding="utf-8")
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL, timeout=300)

        run("initdb", "-N", "-U", "bench", "-E", "UTF8", "--locale=C", "-A", "md5", "--pwfile=password")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with Path(folder, "data", "postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(
                f"port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\n"
            )
        run("pg_ctl", "-l", "log", "-w", "start")
        try:
            yield f"postgresql://bench:{PASSWORD}@127.0.0.1:{port}/"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def db(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "a history?#%20.sqlite".replace("?", "" if os.name == "nt" else "?"))
    import psycopg

    server, name = request.getfixturevalue("postgres"), f"db{uuid.uuid4().hex}"
    with psycopg.connect(server + "postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return server + name
