"""The second format of the store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TABLES = {
    "cohorts": "model_groups",
    "sources": "spools",
    "lessons": "journal",
    "bases": "feature_maps",
    "pulses": "throughput",
}
# For each old and new name of a column, the tables that have it.
COLUMNS = {
    ("cohort_id", "group_id"): "spools frames subjects feature_maps checkpoints journal models",
    ("source_id", "spool_id"): "waiting frames label_rules",
    ("basis_version", "map_version"): "model_groups",
    ("basis", "body"): "feature_maps",
}
INDEXES = {
    "frames_by_cohort": ("frames_by_group", "frames", ["group_id", "scored", "labelled", "id"]),
    "label_rules_by_source": ("label_rules_by_spool", "label_rules", ["spool_id", "seq"]),
    "pulses_by_time": ("throughput_by_time", "throughput", ["ended_at"]),
}
# Statements that point PostgreSQL's views and grants at whatever is called `predictions` by then.
_VIEWS_AND_GRANTS = """
SELECT format('GRANT SELECT ON predictions TO %s',
    coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
FROM pg_class, aclexplode(relacl) WHERE oid = 'predictions'::regclass AND privilege_type = 'SELECT'
UNION
SELECT format('CREATE OR REPLACE VIEW %s%s AS %s', v.oid::regclass,
    ' WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
FROM pg_depend JOIN pg_rewrite r ON r.oid = objid JOIN pg_class v ON v.oid = r.ev_class
WHERE refobjid = 'predictions'::regclass AND v.relkind = 'v' AND pg_has_role(v.relowner, 'USAGE')
"""


def upgrade() -> None:
    _rename()
    _keep_fingerprints_of_pruned_frames()
    _limit_schemas_by_the_day()
    _find_spools_by_one_index()
    _record_gaps()
    _retry_alerts_one_by_one()
    _record_what_ranges_have_matched()
    _keep_probabilities_of_classes()
    _give_subjects_a_state()
    _carry_the_alert_policy()
    _keep_summaries()
    _keep_what_the_dashboard_explains()
    _keep_predictions_in_blocks()
    op.add_column("frames", sa.Column("left_out", sa.LargeBinary()))
    op.add_column("model_groups", sa.Column("strays", sa.JSON()))
    _add("spools", "withheld", sa.BigInteger())
    op.create_index("model_groups_by_features", "model_groups", ["features"])
    op.create_index("quarantine_by_time", "quarantine", ["received_at"])


def _rename() -> None:
    for old, new in TABLES.items():
        op.rename_table(old, new)
    for (old, new), tables in COLUMNS.items():
        for table in tables.split():
            op.alter_column(table, old, new_column_name=new)
    for old, index in INDEXES.items():
        op.drop_index(old)
        op.create_index(*index)


def _keep_fingerprints_of_pruned_frames() -> None:
    op.create_table(
        "pruned_frames",
        sa.Column("spool_id", sa.BigInteger(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.drop_column("spools", "first_hole")
    _add("spools", "forgotten_below", sa.BigInteger())
    op.execute("UPDATE spools SET forgotten_below = pruned_below")


def _limit_schemas_by_the_day() -> None:
    _add("schemas", "received_at", sa.Double())
    op.drop_index("schemas_by_device", "schemas")
    op.create_index("schemas_by_device", "schemas", ["stream", "device", "received_at"])


def _find_spools_by_one_index() -> None:
    _add("spools", "lookup", sa.Text())
    op.execute(
        "UPDATE spools SET lookup = (SELECT spools.epoch || '/' || stream || '/' || name"
        " FROM devices WHERE devices.id = spools.device_id)"
    )
    op.create_index("spools_by_lookup", "spools", ["lookup"])
    op.create_index("spools_by_device", "spools", ["device_id", "id"])


def _record_gaps() -> None:
    op.create_table(
        "gaps",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("spool_id", sa.BigInteger(), nullable=False),
        sa.Column("first_seq", sa.BigInteger(), nullable=False),
        sa.Column("last_seq", sa.BigInteger(), nullable=False),
        sa.Column("noticed_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("gaps_by_spool", "gaps", ["spool_id", "first_seq"])


def _retry_alerts_one_by_one() -> None:
    _add("alerts", "post_failures", sa.BigInteger())
    _add("alerts", "post_at", sa.Double())


def _record_what_ranges_have_matched() -> None:
    op.add_column("label_rules", sa.Column("frame_id", sa.BigInteger()))
    op.execute(
        "UPDATE label_rules SET frame_id = (SELECT max(spans.frame_id) FROM model_groups"
        " JOIN subjects ON subjects.group_id = model_groups.id"
        " JOIN spans ON spans.subject_id = subjects.id"
        " WHERE model_groups.stream = label_rules.stream AND subjects.name = label_rules.subject"
        ' AND spans."end" >= label_rules.start AND spans.start <= label_rules."end")'
    )
    op.create_index("label_rules_by_frame", "label_rules", ["frame_id"])


def _keep_probabilities_of_classes() -> None:
    """Older predictions with no positive class get an empty value, since they kept only one."""
    op.add_column("predictions", sa.Column("probabilities", sa.LargeBinary()))
    mark = sa.text(
        "UPDATE predictions SET probabilities = :empty WHERE frame_id IN (SELECT frames.id FROM"
        " frames JOIN model_groups ON model_groups.id = frames.group_id WHERE positive IS NULL)"
    )
    op.execute(mark.bindparams(empty=b""))


def _give_subjects_a_state() -> None:
    """A silent device's open alert becomes that of its subjects."""
    for name, kind in (
        ("device_id", sa.BigInteger()),
        ("heard_at", sa.Double()),
        ("reason", sa.Text()),
        ("state_at", sa.Double()),
        ("state_alert", sa.Text()),
        ("signal", sa.LargeBinary()),
        ("limits", sa.JSON()),
    ):
        op.add_column("subjects", sa.Column(name, kind))
    op.add_column("subjects", sa.Column("state", sa.Text(), nullable=False, server_default="ok"))
    _add("subjects", "since_example", sa.BigInteger())
    op.create_index("subjects_by_device", "subjects", ["device_id"])
    op.execute(
        "UPDATE subjects SET heard_at = seen_at, state_at = seen_at, device_id = coalesce("
        " (SELECT spools.device_id FROM frames JOIN spools ON spools.id = frames.spool_id"
        "  WHERE frames.id = (SELECT max(frame_id) FROM spans WHERE subject_id = subjects.id)),"
        " (SELECT max(devices.id) FROM devices"
        "  JOIN model_groups ON model_groups.stream = devices.stream"
        "  WHERE model_groups.id = subjects.group_id"
        "  AND coalesce(devices.subject, devices.name) = subjects.name))"
    )
    op.execute("UPDATE subjects SET state = 'unscored' WHERE risk IS NULL")
    op.execute("UPDATE subjects SET state = 'alert' WHERE episode IS NOT NULL")
    op.execute(
        "UPDATE subjects SET state = 'offline', risk = NULL, state_alert ="
        " (SELECT max(alerts.key) FROM alerts JOIN devices"
        "  ON devices.stream = alerts.stream AND devices.name = alerts.device"
        "  WHERE devices.id = subjects.device_id AND kind = 'offline' AND ended_at IS NULL)"
        " WHERE device_id IS NULL OR device_id IN (SELECT id FROM devices WHERE silent)"
    )


def _carry_the_alert_policy() -> None:
    """An open alert stays open, and its hold begins again."""
    op.drop_column("subjects", "calm")
    op.add_column("subjects", sa.Column("alert_state", sa.LargeBinary()))
    op.add_column("model_groups", sa.Column("alert_policy", sa.JSON()))


def _keep_summaries() -> None:
    op.create_table(
        "summaries",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("parent", sa.BigInteger()),
        sa.Column("level", sa.Integer(), nullable=False),
        *(
            sa.Column(n, sa.BigInteger(), nullable=False)
            for n in ("run", "first_frame", "last_frame")
        ),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("start", "end", "width")),
        sa.Column("stale", sa.Boolean()),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("summaries_by_parent", "summaries", ["subject_id", "parent", "first_frame"])
    op.create_index("summaries_by_frame", "summaries", ["first_frame"])
    op.add_column("frames", sa.Column("relabelled", sa.Boolean()))
    for table, flag, column in (("frames", "relabelled", "id"), ("summaries", "stale", "level")):
        only = sa.text(f"{flag} IS NOT NULL")
        op.create_index(
            f"{table}_{flag}", table, [column], sqlite_where=only, postgresql_where=only
        )


def _keep_what_the_dashboard_explains() -> None:
    """Earlier thresholds and peaks were not kept, so they stay unknown."""
    op.create_table(
        "thresholds",
        sa.Column("group_id", sa.BigInteger(), primary_key=True),
        sa.Column("frame_id", sa.BigInteger(), primary_key=True),
        sa.Column("threshold", sa.Double(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "trainings",
        sa.Column("group_id", sa.BigInteger(), primary_key=True),
        sa.Column("state", sa.Text(), primary_key=True),
        sa.Column("method", sa.Text()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
    )
    op.add_column("alerts", sa.Column("peak", sa.Double()))
    op.create_index("alerts_by_end", "alerts", ["ended_at", "id"])
    times = sa.Column("times", sa.BigInteger(), nullable=False, server_default="1")
    op.add_column("quarantine", times)
    op.add_column(
        "workers", sa.Column("cut_off", sa.Boolean(), nullable=False, server_default=sa.false())
    )


def _keep_predictions_in_blocks() -> None:
    """Each stored prediction becomes a block of one, as it is, and `predictions` a view."""
    db = op.get_bind()
    sqlite = db.dialect.name == "sqlite"
    # Users' views and grants would follow the table to its new name.
    repairs = [] if sqlite else db.scalars(sa.text(_VIEWS_AND_GRANTS)).all()
    if sqlite:
        op.execute("PRAGMA legacy_alter_table = ON")
    op.rename_table("predictions", "prediction_blocks")
    if sqlite:
        op.execute("PRAGMA legacy_alter_table = OFF")
    for column in (
        sa.Column("size", sa.Integer(), nullable=False, server_default="1"),
        sa.Column("tick", sa.Double()),
        sa.Column("packed", sa.LargeBinary()),
    ):
        op.add_column("prediction_blocks", column)
    place = sa.Column("place", sa.Integer(), primary_key=True, autoincrement=False)
    op.bulk_insert(op.create_table("block_places", place), [{"place": n} for n in range(32)])
    if not sqlite:
        op.execute("ANALYZE block_places")
    for statement in (_view_of_predictions(sqlite), *repairs):
        db.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _view_of_predictions(sqlite: bool) -> str:
    """Reads the layout that predictions.py describes, with what every build of SQLite has."""
    width = "(length(packed) / size)"

    def byte(at: int) -> str:
        if sqlite:
            nonzero = bytes(range(1, 256)).hex()
            return f"instr(x'{nonzero}', substr(packed, place * {width} + {at + 1}, 1))"
        return f"get_byte(packed, place * {width} + {at})"

    def risk(at: int) -> str:
        mantissa = f"{byte(at)} + 256 * {byte(at + 1)} + 65536 * {byte(at + 2)}"
        divisor = f"CAST(1 AS BIGINT) << nullif({byte(at + 3)}, 255)"
        return f"CAST({mantissa} AS DOUBLE PRECISION) / 8388608 / ({divisor})"

    ticks = " + ".join(
        f"CASE WHEN {width} > {13 + n} THEN CAST({byte(13 + n)} AS BIGINT) << {8 * n} ELSE 0 END"
        for n in range(7)
    )
    each = "(length(probabilities) / size)"
    unpacked = {
        "row": f'"row" / 256 * 256 + {byte(0)}',
        "time": f'"time" + tick * ({ticks})',
        "batch_risk": risk(1),
        "online_risk": risk(5),
        "risk": risk(9),
        "probabilities": f"substr(probabilities, place * {each} + 1, {each})",
    }
    names = "frame_id row subject_id time batch_risk online_risk risk predicted label probabilities"
    columns = (
        f'CASE WHEN packed IS NULL THEN "{name}" ELSE {unpacked[name]} END AS "{name}"'
        if name in unpacked
        else name
        for name in names.split()
    )
    return (
        f"CREATE VIEW predictions AS SELECT {', '.join(columns)}"
        " FROM prediction_blocks CROSS JOIN block_places WHERE place < size"
    )


def _add(table: str, name: str, kind: sa.types.TypeEngine[Any]) -> None:
    """A required column, which is 0 in the rows that are there."""
    op.add_column(table, sa.Column(name, kind, nullable=False, server_default="0"))
