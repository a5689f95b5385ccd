"""The second format of the store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _keep_fingerprints_of_pruned_frames()
    _limit_schemas_by_the_day()
    _find_sources_by_one_index()
    _record_gaps()
    _retry_alerts_one_by_one()
    _record_what_ranges_have_matched()
    op.create_index("cohorts_by_features", "cohorts", ["features"])
    op.create_index("quarantine_by_time", "quarantine", ["received_at"])


def _keep_fingerprints_of_pruned_frames() -> None:
    op.create_table(
        "pruned_frames",
        sa.Column("source_id", sa.BigInteger(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.drop_column("sources", "first_hole")
    _add("sources", "forgotten_below", sa.BigInteger())
    op.execute("UPDATE sources SET forgotten_below = pruned_below")


def _limit_schemas_by_the_day() -> None:
    _add("schemas", "received_at", sa.Double())
    op.drop_index("schemas_by_device", "schemas")
    op.create_index("schemas_by_device", "schemas", ["stream", "device", "received_at"])


def _find_sources_by_one_index() -> None:
    _add("sources", "lookup", sa.Text())
    op.execute(
        "UPDATE sources SET lookup = (SELECT sources.epoch || '/' || stream || '/' || name"
        " FROM devices WHERE devices.id = sources.device_id)"
    )
    op.create_index("sources_by_lookup", "sources", ["lookup"])
    op.create_index("sources_by_device", "sources", ["device_id", "id"])


def _record_gaps() -> None:
    op.create_table(
        "gaps",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("first_seq", sa.BigInteger(), nullable=False),
        sa.Column("last_seq", sa.BigInteger(), nullable=False),
        sa.Column("noticed_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("gaps_by_source", "gaps", ["source_id", "first_seq"])


def _retry_alerts_one_by_one() -> None:
    _add("alerts", "post_failures", sa.BigInteger())
    _add("alerts", "post_at", sa.Double())


def _record_what_ranges_have_matched() -> None:
    op.add_column("label_rules", sa.Column("frame_id", sa.BigInteger()))
    op.execute(
        "UPDATE label_rules SET frame_id = (SELECT max(spans.frame_id) FROM cohorts"
        " JOIN subjects ON subjects.cohort_id = cohorts.id"
        " JOIN spans ON spans.subject_id = subjects.id"
        " WHERE cohorts.stream = label_rules.stream AND subjects.name = label_rules.subject"
        ' AND spans."end" >= label_rules.start AND spans.start <= label_rules."end")'
    )
    op.create_index("label_rules_by_frame", "label_rules", ["frame_id"])


def _add(table: str, name: str, kind: sa.types.TypeEngine[Any]) -> None:
    """A required column, which is 0 in the rows that are there."""
    op.add_column(table, sa.Column(name, kind, nullable=False, server_default="0"))
