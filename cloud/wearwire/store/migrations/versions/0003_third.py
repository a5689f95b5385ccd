"""The third format of the store, which spends fewer bytes on each frame.

Rows that are interned here are retired at once (see interning.py), so later frames bring their own.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
RETIRED = "-(SELECT coalesce(max(id), 1) FROM frames)"
MOVED = {
    "frames": ("digest", "subject", "many_subjects", "last_label"),
    "prediction_blocks": ("predicted", "label", "size"),
}


def upgrade() -> None:
    db = op.get_bind()
    sqlite = db.dialect.name == "sqlite"
    for index in ("frames_by_offset", "frames_by_group", "spans_by_time"):
        op.drop_index(index)
    _intern_what_frames_repeat()
    _intern_what_blocks_repeat()
    if sqlite:
        op.execute("DROP VIEW predictions")
    # Replacing it keeps PostgreSQL's grants, and users' own views of it.
    create = "CREATE VIEW" if sqlite else "CREATE OR REPLACE VIEW"
    view = f"{create} predictions AS {_view_of_predictions(sqlite)}"
    db.exec_driver_sql(view, execution_options={"no_parameters": True})
    for table, columns in MOVED.items():
        for column in columns:
            op.drop_column(table, column)
    op.alter_column("frames", "payload", new_column_name="body")
    _index_frames(sqlite)
    _find_spans_by_zones()


def _intern_what_frames_repeat() -> None:
    """A stored frame stays whole, so its head has none of its bytes."""
    _interned(
        "frame_heads",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("many_subjects", sa.Boolean(), nullable=False),
        sa.Column("before_seq", sa.LargeBinary(), nullable=False),
        sa.Column("after_seq", sa.LargeBinary()),
    )
    _interned("last_labels", sa.Column("label", sa.Text(), nullable=False))
    op.execute(
        "INSERT INTO frame_heads (checksum, digest, subject, many_subjects, before_seq)"
        f" SELECT DISTINCT {RETIRED}, digest, subject, many_subjects, substr(digest, 1, 0)"
        " FROM frames"
    )
    op.execute(
        "INSERT INTO last_labels (checksum, label)"
        f" SELECT DISTINCT {RETIRED}, last_label FROM frames WHERE last_label IS NOT NULL"
    )
    _add_id("frames", "head_id")
    op.add_column("frames", sa.Column("last_label_id", sa.BigInteger()))
    op.add_column("frames", sa.Column("late", sa.Boolean()))
    op.execute(
        "UPDATE frames SET head_id = new.head_id, last_label_id = new.label_id, late = CASE"
        "  WHEN group_id IS NULL THEN NULL WHEN seq < new.highest THEN true WHEN rows = 0 THEN NULL"
        '  WHEN "offset" / rows % 32 = 0 THEN false END'
        " FROM (SELECT f.id, h.id AS head_id, l.id AS label_id,"
        "  max(CASE WHEN f.group_id IS NOT NULL THEN f.seq END)"
        "  OVER (PARTITION BY f.spool_id ORDER BY f.id) AS highest"
        "  FROM frames f LEFT JOIN frame_heads h"
        "  ON h.digest = f.digest AND h.subject = f.subject AND h.many_subjects = f.many_subjects"
        "  LEFT JOIN last_labels l ON l.label = f.last_label) AS new"
        " WHERE new.id = frames.id"
    )


def _intern_what_blocks_repeat() -> None:
    """A stored block's records leave nothing out."""
    _interned(
        "block_kinds",
        *(sa.Column(name, sa.Text()) for name in ("predicted", "label")),
        *(
            sa.Column(n, sa.Integer(), nullable=False)
            for n in ("size", "risks_at", "served_at", "time_at")
        ),
    )
    op.execute(
        "INSERT INTO block_kinds (checksum, predicted, label, size, risks_at, served_at, time_at)"
        f" SELECT DISTINCT {RETIRED}, predicted, label, size, 1, 9, 13 FROM prediction_blocks"
    )
    _add_id("prediction_blocks", "kind_id")
    same = " AND ".join(
        f"coalesce('=' || k.{name}, '') = coalesce('=' || prediction_blocks.{name}, '')"
        for name in ("predicted", "label")
    )
    op.execute(
        "UPDATE prediction_blocks SET kind_id = k.id FROM block_kinds k"
        f" WHERE k.size = prediction_blocks.size AND {same}"
    )


def _index_frames(sqlite: bool) -> None:
    only = sa.text("late IS NOT NULL")
    op.create_index(
        "frames_by_offset",
        "frames",
        ["spool_id", "offset"],
        sqlite_where=only,
        postgresql_where=only,
    )
    name, last = ("frames_by_group", []) if sqlite else ("frames_by_group_and_id", ["id"])
    op.create_index(
        name,
        "frames",
        ["group_id", "labelled", *last],
        sqlite_where=sa.text("scored = 1"),
        postgresql_where=sa.text("scored"),
    )


def _find_spans_by_zones() -> None:
    op.create_table(
        "zones",
        sa.Column("subject_id", sa.BigInteger(), primary_key=True),
        sa.Column("last_frame", sa.BigInteger(), primary_key=True),
        sa.Column("first_frame", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("start", "end")),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO zones"
        ' SELECT subject_id, max(frame_id), min(frame_id), min(start), max("end")'
        " FROM (SELECT *, row_number() OVER (PARTITION BY subject_id ORDER BY frame_id) AS n"
        "  FROM spans) AS numbered GROUP BY subject_id, n / 64"
    )
    op.create_index("zones_by_time", "zones", ["subject_id", "end", "start"])


def _view_of_predictions(sqlite: bool) -> str:
    """Reads the layout that predictions.py describes, with what every build of SQLite has."""
    width = "(length(packed) / k.size)"

    def byte(part: str, at: int) -> str:
        if sqlite:
            nonzero = bytes(range(1, 256)).hex()
            return f"instr(x'{nonzero}', substr(packed, place * {width} + {part} + {at + 1}, 1))"
        return f"get_byte(packed, place * {width} + {part} + {at})"

    def risk(part: str) -> str:
        mantissa = f"{byte(part, 0)} + 256 * {byte(part, 1)} + 65536 * {byte(part, 2)}"
        divisor = f"CAST(1 AS BIGINT) << nullif({byte(part, 3)}, 255)"
        return f"CAST({mantissa} AS DOUBLE PRECISION) / 8388608 / ({divisor})"

    ticks = " + ".join(
        f"CASE WHEN {width} > time_at + {n}"
        f" THEN CAST({byte('time_at', n)} AS BIGINT) << {8 * n} ELSE 0 END"
        for n in range(7)
    )
    each = "(length(probabilities) / k.size)"
    row = f'"row" / 256 * 256 + {byte("0", 0)}'
    unpacked = {
        "row": f'CASE WHEN risks_at = 0 THEN "row" + place ELSE {row} END',
        "time": f'"time" + tick * CASE WHEN {width} = time_at THEN place ELSE {ticks} END',
        "batch_risk": risk("risks_at"),
        "online_risk": risk("risks_at + 4"),
        "risk": risk("served_at"),
        "probabilities": f"substr(probabilities, place * {each} + 1, {each})",
    }
    names = "frame_id row subject_id time batch_risk online_risk risk predicted label probabilities"
    columns = (
        f'CASE WHEN packed IS NULL THEN "{name}" ELSE {unpacked[name]} END AS "{name}"'
        if name in unpacked
        else f"{'k' if name in MOVED['prediction_blocks'] else 'b'}.{name} AS {name}"
        for name in names.split()
    )
    return (
        f"SELECT {', '.join(columns)} FROM prediction_blocks b CROSS JOIN block_kinds k"
        " CROSS JOIN block_places WHERE k.id = kind_id AND place < k.size"
    )


def _interned(name: str, *columns: sa.Column[Any]) -> None:
    key = sa.Column("id", KEY, primary_key=True)
    checksum = sa.Column("checksum", sa.BigInteger(), nullable=False)
    op.create_table(name, key, checksum, *columns, sqlite_autoincrement=True)
    op.create_index(f"{name}_by_checksum", name, ["checksum"])


def _add_id(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
