"""The first tables. A released migration is never edited."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _texts(names: str, nullable: bool = True) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names.split()]


def _times(names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String(20), nullable=False) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "pocketbench_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.String(32), nullable=False, unique=True),
        *_texts("series metric", nullable=False),
        *_texts("model backend quantization device device_name runner unit"),
    )
    op.create_table(
        "pocketbench_points",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("digest", sa.String(32), nullable=False, unique=True),
        sa.Column("series_id", sa.Integer, sa.ForeignKey("pocketbench_series.id"), nullable=False),
        *_times("time"),
        *_texts("run_id commit branch statistic"),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("low", sa.Double),
        sa.Column("high", sa.Double),
        sa.Column("rounds", sa.BigInteger),
        sa.Column("throttled", sa.Boolean, nullable=False),
        *_texts("tags settings provenance", nullable=False),
    )
    op.create_index("pocketbench_points_by_series", "pocketbench_points", ["series_id", "time"])
    op.create_index("pocketbench_points_by_run", "pocketbench_points", ["run_id"])
    op.create_table(
        "pocketbench_problems",
        sa.Column("digest", sa.String(32), primary_key=True),
        *_times("time"),
        *_texts("id severity message tags", nullable=False),
        *_texts("model device file run_id case commit branch"),
    )
    op.create_index("pocketbench_problems_by_run", "pocketbench_problems", ["run_id"])
    op.create_table(
        "pocketbench_acceptances",
        sa.Column("id", sa.Integer, primary_key=True),
        *_texts("series", nullable=False),
        *_times("since until time"),
        *_texts("note"),
    )
