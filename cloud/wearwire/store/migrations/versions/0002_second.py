"""The second format of the store."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _keep_fingerprints_of_pruned_frames()


def _keep_fingerprints_of_pruned_frames() -> None:
    op.create_table(
        "pruned_frames",
        sa.Column("source_id", sa.BigInteger(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.drop_column("sources", "first_hole")
    _add_count("sources", "forgotten_below")
    op.execute("UPDATE sources SET forgotten_below = pruned_below")


def _add_count(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
