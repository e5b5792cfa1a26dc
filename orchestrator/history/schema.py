"""The store's tables as they are today. A change here needs a migration and a new `REVISION`."""

from __future__ import annotations

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
)

REVISION = "0003"
# Every name has a prefix, since a team's database may hold other tables, and Alembic's own.
VERSION_TABLE = "pocketbench_version"

metadata = MetaData()

series = Table(
    "pocketbench_series",
    metadata,
    Column("id", Integer, primary_key=True),
    # Of the labels below. A series whose labels change (a phone is renamed) has a line for each set.
    Column("digest", String(32), nullable=False, unique=True),
    Column("series", Text, nullable=False),
    Column("model", Text),
    Column("backend", Text),
    Column("quantization", Text),
    Column("device", Text),
    Column("device_name", Text),
    Column("runner", Text),
    Column("metric", Text, nullable=False),
    Column("unit", Text),
)

points = Table(
    "pocketbench_points",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    # Of what makes it the same measurement when it is imported again.
    Column("digest", String(32), nullable=False, unique=True),
    Column("series_id", Integer, ForeignKey(series.c.id), nullable=False),
    Column("time", String(20), nullable=False),
    Column("run_id", Text),
    Column("commit", Text),
    Column("branch", Text),
    Column("value", Double, nullable=False),
    Column("low", Double),
    Column("high", Double),
    Column("rounds", BigInteger),
    Column("statistic", Text),
    Column("throttled", Boolean, nullable=False),
    # JSON.
    Column("tags", Text, nullable=False),
    Column("settings", Text, nullable=False),
    Column("provenance", Text, nullable=False),
    Column("conditions", Text, nullable=False, server_default="[]"),
    Index("pocketbench_points_by_series", "series_id", "time"),
    Index("pocketbench_points_by_run", "run_id"),
)

problems = Table(
    "pocketbench_problems",
    metadata,
    Column("digest", String(32), primary_key=True),
    Column("id", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("model", Text),
    Column("device", Text),
    Column("file", Text),
    Column("time", String(20), nullable=False),
    Column("run_id", Text),
    Column("case", Text),
    # Of its run, so that a night on which everything failed can still be found by them.
    Column("commit", Text),
    Column("branch", Text),
    Column("tags", Text, nullable=False),
    Index("pocketbench_problems_by_run", "run_id"),
)

acceptances = Table(
    "pocketbench_acceptances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("series", Text, nullable=False),
    # The first and the last point that were at the accepted level.
    Column("since", String(20), nullable=False),
    Column("until", String(20), nullable=False),
    Column("time", String(20), nullable=False),
    Column("note", Text),
    # Empty for the trunk, so that an acceptance outlives a change of the trunk's name.
    Column("branch", Text),
)
