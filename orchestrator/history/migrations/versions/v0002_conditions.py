"""Each point gets the conditions that stood. Those of older points are taken from their run's warnings."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_CONDITIONS = (
    "app-not-in-front", "clocks-capped", "debuggable-build", "low-battery", "memory-pressure", "power-saving",
    "no-warmup", "stopped-early", "warmup-unsettled",
)  # fmt: skip


def upgrade() -> None:
    op.add_column("pocketbench_points", sa.Column("conditions", sa.Text, nullable=False, server_default="[]"))
    problems = sa.table("pocketbench_problems", *map(sa.column, ("id", "run_id", "case")))
    points = sa.table("pocketbench_points", *map(sa.column, ("id", "run_id", "series_id", "conditions")))
    series = sa.table("pocketbench_series", *map(sa.column, ("id", "series")))
    connection = op.get_bind()

    warned: dict[tuple[str, str], set[str]] = {}
    for name, run_id, case in connection.execute(sa.select(problems).where(problems.c.id.in_(_CONDITIONS))):
        warned.setdefault((run_id, case), set()).add(name)
    names = {found.id: found.series for found in connection.execute(sa.select(series))}
    runs = sa.select(problems.c.run_id).where(problems.c.id.in_(_CONDITIONS))
    query = sa.select(points.c.id, points.c.run_id, points.c.series_id).where(points.c.run_id.in_(runs))
    changes = [
        {"point": number, "stood": json.dumps(sorted(stood))}
        for number, run_id, series_id in connection.execute(query)
        if (stood := _of_series(warned.get((run_id, _case(names[series_id])), set()), names[series_id]))
    ]
    if changes:
        update = points.update().where(points.c.id == sa.bindparam("point"))
        connection.execute(update.values(conditions=sa.bindparam("stood")), changes)


def _of_series(warnings: set[str], series: str) -> set[str]:
    """An answer that ends early changes its total time, and no other figure."""
    return warnings if series.endswith("|generate_time(ms)") else warnings - {"stopped-early"}


def _case(series: str) -> str:
    """A series' name without its metric. That of a ratio also names its baseline."""
    return series.rpartition("|")[0].partition("|baseline=")[0]
