"""Each acceptance gets its branch. Older ones have none, which stands for the trunk."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("pocketbench_acceptances", sa.Column("branch", sa.Text))
