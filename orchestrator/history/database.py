"""Connecting to the store: its address, its version, transactions, and failures without passwords."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote, unquote

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, OperationalError, SQLAlchemyError

from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error, require_extra
from orchestrator.history import schema

CONNECT_TIMEOUT_S = 10
LOCK_TIMEOUT_S = 600
"""How long to wait for other writers. A large import holds the lock for minutes."""
WRITERS_LOCK = int.from_bytes(b"pocketbn")
"""PostgreSQL's advisory lock. Writers take turns, as they do in SQLite, so none can deadlock."""
EXAMPLE = "a file's path, or postgresql://USER:PASSWORD@HOST/DATABASE"
_KEYWORD = r"(host|hostaddr|port|dbname|user|service|sslmode|server|database|data[ ]source)\s*="
# A suite has put its own folder in front, so the last part of a path counts as well as the first.
_NO_PATH = re.compile(
    rf"""
    :// | ^(postgres|sqlite)\w*(\+\w+)?: | :[^/\\]*@   # A URL, whole or mistyped.
    | (^|/)[\w.-]{{2,}}:\d{{4,5}}(/[^/.]*)?$             # HOST:PORT/DATABASE.
    | password\s*= | ^\s*{_KEYWORD} | [/\\ ;]{_KEYWORD}[^/\\]*$   # A driver's keywords.
    | :memory: | (^|/)file: | \?\w+=                   # SQLite's special names and options.
    | ^\s*$ | (^|/)\$[{{\w}}]+$                         # A variable that nothing filled in.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def address(db: str | None) -> sa.URL:
    """Never quotes `db` in a message: a mistyped address may hold a password anywhere."""
    text = db or os.environ.get("POCKETBENCH_DB")
    if not text:
        return sa.URL.create("sqlite", database=str(storage.home() / "history.sqlite"))
    if not _NO_PATH.search(text):
        return sa.URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        url = _parsed(text.strip())
    except (ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    backend = url.get_backend_name().lower()
    if backend == "sqlite" and url.query:
        raise UsageError(
            "bad-database",
            "A SQLite history takes no options after a `?`. Give its path alone. On a network file system, "
            "where SQLite's locks may fail, use PostgreSQL instead.",
        )
    if backend == "sqlite" and url.database and ":memory:" not in url.database and not url.host:
        return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))
    # An @ that is left over means that part of the password was taken for something else.
    leftovers = [url.host, url.database, *(url.query if url.password is not None else ())]
    if backend in ("postgres", "postgresql") and not any("@" in (part or "") for part in leftovers):
        require_extra("postgres", "psycopg", "A PostgreSQL history")
        return url.set(drivername="postgresql+psycopg")
    raise UsageError(
        "bad-database",
        f"The history's address (--db or POCKETBENCH_DB) cannot be used. Give {EXAMPLE}. In a password, "
        "write @ as %40. For a service, write postgresql:///?service=NAME.",
    )


def _parsed(text: str) -> sa.URL:
    """libpq's URLs may hold several hosts or a socket's folder. SQLAlchemy takes those only as options."""
    found = re.fullmatch(r"(postgres[\w+]*://(?:[^/?@]*@)?)([^/?@]*[,%][^/?@]*)([/?][^@]*)?", text)
    if not found:
        return sa.make_url(text)
    hosts, ports = [], []
    for entry in found[2].split(","):
        if not (parts := re.fullmatch(r"(\[[^\]]+\]|[^:]+)(?::([0-9]+))?", entry)):
            raise ValueError("a host cannot be read")
        hosts.append(unquote(parts[1].strip("[]")))
        ports.append(parts[2] or "")
    url = sa.make_url(found[1] + (found[3] or ""))
    given = {"host": ",".join(hosts), "port": ",".join(ports) if any(ports) else None}
    return url.update_query_dict({k: v for k, v in given.items() if v and k not in url.query})


def describe(url: sa.URL) -> str:
    if url.drivername == "sqlite":
        return str(url.database)
    hosts = ",".join(url.normalized_query.get("host", [url.host or ""])).split(",")
    ports = ",".join(url.normalized_query.get("port", [str(url.port or "")])).split(",")
    places = (f"{host}:{port}" if port else host for host, port in zip_longest(hosts, ports, fillvalue=""))
    return f"postgresql://{','.join(places)}/{url.database or ''}"


@contextmanager
def transaction(db: str | None, *, write: bool = False, create: bool = False) -> Iterator[sa.Connection]:
    """One view of a store whose tables are current. A writer has it alone, and commits all or nothing."""
    url = address(db)
    try:
        # It pools no connection, so there is nothing to dispose of.
        engine = _engine(url, named=bool(db or os.environ.get("POCKETBENCH_DB")), create=create)
        with ExitStack() as stack:
            connection = stack.enter_context(engine.connect())
            _begin(connection, write)
            if (found := _revision(connection)) != schema.REVISION:
                if found is None and not create and engine.url.database != ":memory:":
                    raise _missing(url)
                if not write:
                    connection.exec_driver_sql("ROLLBACK")
                    if _is_read_only(url):
                        connection = stack.enter_context(_copy_in_memory(connection))
                    _begin(connection, write=True)
                _migrate(connection, url)
            yield connection
            _retry_while_busy(connection, "COMMIT")
    except (SQLAlchemyError, UnicodeError) as error:
        raise _failure(error, url) from None


def _engine(url: sa.URL, named: bool, create: bool) -> sa.Engine:
    arguments: dict[str, object] = {"connect_timeout": url.query.get("connect_timeout", CONNECT_TIMEOUT_S)}
    if url.drivername == "sqlite":
        # SQLite's own wait is deaf to Ctrl-C, so it is short, and `_retry_while_busy` repeats it.
        arguments = {"timeout": 1}
        path = Path(str(url.database))
        try:
            if create:
                storage.make_folder(path.parent)
            elif not path.exists():
                if named:
                    raise _missing(url)
                url = url.set(database=":memory:")
        except OSError as error:
            raise from_os_error(error) from None
    else:
        arguments["client_encoding"] = "utf8"
        # PgBouncer hands a connection on with its prepared statements, whose names then clash.
        arguments["prepare_threshold"] = None
    # The drivers' own transactions are off: sqlite3's would begin too late to cover reads and migrations.
    return sa.create_engine(
        url, connect_args=arguments, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool, hide_parameters=True
    )


def _is_read_only(url: sa.URL) -> bool:
    """SQLite writes a journal beside its file, so the folder counts too."""
    path = Path(str(url.database))
    return url.drivername == "sqlite" and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


@contextmanager
def _copy_in_memory(connection: sa.Connection) -> Iterator[sa.Connection]:
    """For an older store that must be migrated to be read, and cannot be written."""
    engine = sa.create_engine("sqlite://", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as copy:
        connection.connection.backup(copy.connection.driver_connection)
        yield copy


def _begin(connection: sa.Connection, write: bool) -> None:
    if connection.dialect.name == "sqlite":
        _retry_while_busy(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
        _retry_while_busy(connection, "SELECT count(*) FROM sqlite_master")
    elif write:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_S}s'")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")
    else:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ")


def _retry_while_busy(connection: sa.Connection, statement: str) -> None:
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            connection.exec_driver_sql(statement).close()
            return
        except OperationalError as error:
            busy = getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if not busy or time.monotonic() > deadline:
                raise


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {schema.VERSION_TABLE}").scalar()


def _migrate(connection: sa.Connection, url: sa.URL) -> None:
    from orchestrator.history import migrations

    if (found := _revision(connection)) not in (None, *migrations.revisions()):
        raise UsageError(
            "history-too-new",
            f"The history at {describe(url)} was written by a newer release (its version is {found}; this "
            f"one reads up to {schema.REVISION}), and was left untouched. Upgrade pocketbench.",
        )
    migrations.upgrade(connection)


def _missing(url: sa.URL) -> UsageError:
    return UsageError(
        "history-missing",
        f"There is no history at {describe(url)}. Check --db or POCKETBENCH_DB; `pocketbench run` and "
        "`pocketbench history import` start one.",
    )


def _failure(error: Exception, url: sa.URL) -> PocketbenchError:
    cause = getattr(error, "orig", None) or error
    reason = (str(cause).strip().splitlines() or [type(cause).__name__])[0]
    secrets = [url.password, os.environ.get("PGPASSWORD")]
    secrets += [value for key, values in url.normalized_query.items() if "pass" in key for value in values]
    for secret in filter(None, secrets):
        reason = reason.replace(secret, "***").replace(quote(secret, safe=""), "***")
    code = getattr(cause, "sqlite_errorcode", None)
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return UsageError(
            "history-damaged",
            f"{describe(url)} is not a whole history ({reason}). Check --db, restore a copy, or import the "
            "runs' folders into a new file.",
        )
    advice = "its disk and its permissions" if url.drivername == "sqlite" else "the server and the login"
    return PocketbenchError(
        "history-unreachable",
        f"The history at {describe(url)} could not be used, and was not changed: {reason.rstrip('.')}. "
        f"Check the address, {advice}.",
    )
