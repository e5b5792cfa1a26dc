"""One of several processes that record runs at once: `writer DB NAME RUNS`. It prints each finished run."""

import sys
import time

import sqlalchemy

from orchestrator import history
from orchestrator.results.rows import Results, Row

ROWS = 20


def run(name, rows):
    # Large enough, in the run that is cut short, to reach the database's file before the commit.
    padding = {"padding": "x" * 4000} if rows > ROWS else {}
    shared = {"time": "2026-01-01T02:00:00Z", "run_id": name, "metric": "tokens/s", "settings": padding}
    return Results([Row(series=f"model-{n}|tokens/s", value=n + 1, **shared) for n in range(rows)])


def main(db, name, runs):
    for number in range(int(runs)):
        history.record(run(f"{name}-{number}", ROWS), db)
        print(f"{name}-{number}", flush=True)
    if name == "victim":
        inserts = []

        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
        def stall(connection, cursor, statement, *_):
            inserts.append(statement.startswith("INSERT INTO pocketbench_points"))
            if sum(inserts) == 2:
                print("mid-write", flush=True)
                time.sleep(600)

        # In place of a finished run, which has to survive.
        history.record(run("victim-0", 1500), db)


if __name__ == "__main__":
    main(*sys.argv[1:])
