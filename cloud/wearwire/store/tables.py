"""The store's tables. A change here needs a migration; a test compares the two.

Wall-clock columns end in `_at` and hold seconds since 1970.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()
Json = JSON(none_as_null=True)


def _table(name: str, *parts: Any) -> Table:
    """A table whose ids only ever rise, even after its last rows are deleted."""
    key = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    return Table(name, metadata, key, *parts, sqlite_autoincrement=True)


def _required(name: str, kind: Any, default: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def _count(name: str) -> Column[Any]:
    return _required(name, BigInteger, 0)


def _flag_index(name: str, flag: str, *columns: str) -> Index:
    """An index of only the rows whose flag is not null, which costs the others nothing."""
    flagged = text(f"{flag} IS NOT NULL")
    return Index(name, *columns, sqlite_where=flagged, postgresql_where=flagged)


def _interned(name: str, *columns: Column[Any]) -> Table:
    """Values that other rows refer to, as interning.py describes."""
    index = Index(f"{name}_by_checksum", "checksum")
    return _table(name, _required("checksum", BigInteger), *columns, index)


schemas = Table(
    "schemas",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _required("body", Text),
    _required("stream", Text),
    _required("device", Text),
    _required("received_at", Double),
    Index("schemas_by_device", "stream", "device", "received_at"),
)

devices = _table(
    "devices",
    _required("stream", Text),
    _required("name", Text),
    _required("partition", Integer),
    Column("subject", Text),
    _required("many_subjects", Boolean, False),
    Column("seen_at", Double),
    _required("silent", Boolean, False),
    UniqueConstraint("stream", "name"),
)

# One spool of one device: its cursor, and what has come from it. `lookup` spells its epoch, stream
# and device as one value, so that one index finds many spools, however many each device has had.
spools = _table(
    "spools",
    _required("device_id", BigInteger),
    _required("epoch", BigInteger),
    _count("next_seq"),
    _count("forgotten_below"),
    _count("pruned_below"),
    _count("waiting"),
    Column("digest", LargeBinary),
    Column("group_id", BigInteger),
    _count("offset"),
    _count("position"),
    Column("last_label", Text),
    _required("has_rules", Boolean, False),
    _count("readings"),
    _count("predictions"),
    _count("unscored"),
    _count("withheld"),
    _count("learned"),
    _count("pruned"),
    _count("bytes"),
    _required("lookup", Text),
    UniqueConstraint("device_id", "epoch"),
    Index("spools_by_lookup", "lookup"),
    Index("spools_by_device", "device_id", "id"),
)

# Runs of frames that a cursor has passed and that have never come.
gaps = _table(
    "gaps",
    _required("spool_id", BigInteger),
    _required("first_seq", BigInteger),
    _required("last_seq", BigInteger),
    _required("noticed_at", Double),
    Index("gaps_by_spool", "spool_id", "first_seq"),
)

# Frames that came ahead of a missing one. A rejected frame leaves a row with no digest.
waiting = Table(
    "waiting",
    metadata,
    Column("spool_id", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    _required("channel", Text),
    Column("digest", LargeBinary),
    _required("payload", LargeBinary),
    _required("fingerprint", LargeBinary),
    _required("received_at", Double),
)

# `subject` and `many_subjects` are the device's binding when a frame came. heads.py has the rest.
frame_heads = _interned(
    "frame_heads",
    _required("digest", LargeBinary),
    _required("subject", Text),
    _required("many_subjects", Boolean),
    _required("before_seq", LargeBinary),
    Column("after_seq", LargeBinary),
)

last_labels = _interned("last_labels", _required("label", Text))

# The record. Ids follow the order of scoring. Frames of labels have no model group.
frames = _table(
    "frames",
    _required("spool_id", BigInteger),
    _required("seq", BigInteger),
    _required("head_id", BigInteger),
    # Empty if it can be worked out from the frame's own bytes.
    _required("fingerprint", LargeBinary),
    _required("received_at", Double),
    _required("rows", Integer),
    _required("offset", BigInteger),
    _required("position", BigInteger),
    # True if it filled a gap. The others' offsets rise with their seq, so the index by offset needs
    # only a few of them, which have false.
    Column("late", Boolean),
    Column("group_id", BigInteger),
    _required("scored", Boolean),
    _required("labelled", Boolean),
    Column("model_version", BigInteger),
    Column("last_label_id", BigInteger),
    Column("late_labels", Json),
    # A bit for each reading, the first one lowest: set if its example is not to be learned from.
    Column("left_out", LargeBinary),
    # Set by a late label, and null again once the frame's summaries are marked `stale`.
    Column("relabelled", Boolean),
    _required("body", LargeBinary),
    UniqueConstraint("spool_id", "seq"),
    _flag_index("frames_by_offset", "late", "spool_id", "offset"),
    # Each of SQLite's indexes ends in the id unasked.
    Index("frames_by_group", "group_id", "labelled", sqlite_where=text("scored = 1")).ddl_if(
        "sqlite"
    ),
    Index(
        "frames_by_group_and_id", "group_id", "labelled", "id", postgresql_where=text("scored")
    ).ddl_if("postgresql"),
    _flag_index("frames_relabelled", "relabelled", "id"),
)

# What remains of each spool's latest pruned frames: enough to tell a resend from other bytes.
pruned_frames = Table(
    "pruned_frames",
    metadata,
    Column("spool_id", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    _required("fingerprint", LargeBinary),
    sqlite_with_rowid=False,
)

# Which frames hold a subject's readings, and the seconds that those readings cover.
spans = Table(
    "spans",
    metadata,
    Column("subject_id", BigInteger, primary_key=True),
    Column("frame_id", BigInteger, primary_key=True),
    _required("start", Double),
    _required("end", Double),
    sqlite_with_rowid=False,
)

# The seconds that some neighbouring spans of a subject cover.
zones = Table(
    "zones",
    metadata,
    Column("subject_id", BigInteger, primary_key=True),
    Column("last_frame", BigInteger, primary_key=True),
    _required("first_frame", BigInteger),
    _required("start", Double),
    _required("end", Double),
    Index("zones_by_time", "subject_id", "end", "start"),
    sqlite_with_rowid=False,
)

# The lowest and highest values over some of a subject's frames. The dashboard writes these, and can
# write them again from the frames.
summaries = _table(
    "summaries",
    _required("subject_id", BigInteger),
    Column("parent", BigInteger),
    _required("level", Integer),
    _required("run", BigInteger),
    _required("first_frame", BigInteger),
    _required("last_frame", BigInteger),
    _required("start", Double),
    _required("end", Double),
    _required("width", Double),
    Column("stale", Boolean),
    _required("body", LargeBinary),
    Index("summaries_by_parent", "subject_id", "parent", "first_frame"),
    Index("summaries_by_frame", "first_frame"),
    _flag_index("summaries_stale", "stale", "level"),
)


def _prediction_columns(*classes: Column[Any]) -> list[Column[Any]]:
    return [
        Column("frame_id", BigInteger, primary_key=True),
        Column("row", Integer, primary_key=True),
        _required("subject_id", BigInteger),
        Column("time", Double),
        Column("batch_risk", Double),
        Column("online_risk", Double),
        Column("risk", Double),
        *classes,
        # Null unless there was no positive class. The three risks are then each the likeliest
        # class's probability, and this has every class's, as `predictions.pack` writes them.
        Column("probabilities", LargeBinary),
    ]


# A block's two classes, and the number and layout of its records.
block_kinds = _interned(
    "block_kinds",
    Column("predicted", Text),
    Column("label", Text),
    _required("size", Integer),
    _required("risks_at", Integer),
    _required("served_at", Integer),
    _required("time_at", Integer),
)

# Several predictions in one row; predictions.py has the layout.
prediction_blocks = Table(
    "prediction_blocks",
    metadata,
    *_prediction_columns(),
    _required("kind_id", BigInteger),
    Column("tick", Double),
    Column("packed", LargeBinary),
    sqlite_with_rowid=False,
)

# The numbers from 0 to 31, which the view joins to each block.
block_places = Table(
    "block_places", metadata, Column("place", Integer, primary_key=True, autoincrement=False)
)

# A view, which migration 0003 defines: a row for each prediction in the blocks.
predictions = Table(
    "predictions",
    MetaData(),
    *_prediction_columns(Column("predicted", Text), Column("label", Text)),
)

# `state` is a `State`, which began at `state_at` and raised the alert with the key `state_alert`.
# `seen_at` is when a reading last came, and `heard_at` when one last held an input of the model.
subjects = _table(
    "subjects",
    _required("group_id", BigInteger),
    _required("name", Text),
    Column("risk", Double),
    Column("seen_at", Double),
    _count("readings"),
    Column("episode", Text),
    Column("alert_state", LargeBinary),
    _required("has_rules", Boolean, False),
    Column("device_id", BigInteger),
    Column("heard_at", Double),
    _required("state", Text, "unscored"),
    Column("reason", Text),
    Column("state_at", Double),
    Column("state_alert", Text),
    _count("since_example"),
    Column("signal", LargeBinary),
    Column("limits", Json),
    UniqueConstraint("group_id", "name"),
    Index("subjects_by_device", "device_id"),
)

# A stream's readings that share features, target and windows, and therefore models.
model_groups = _table(
    "model_groups",
    _required("stream", Text),
    _required("digest", LargeBinary),
    _required("features", Text),
    _required("classes", Json),
    Column("positive", Integer),
    _required("fixed", Boolean),
    Column("window", Integer),
    _required("stride", Integer),
    Column("max_gap", Double),
    Column("model_version", BigInteger),
    Column("given_model", Text),
    _count("map_version"),
    _count("since_frame"),
    _count("sums_version"),
    Column("alert_threshold", Double),
    Column("drift", Text),
    Column("drifted_at", Double),
    Column("trained_at", Double),
    _count("trained_rows"),
    Column("strays", Json),
    Column("alert_policy", Json),
    Index("model_groups_by_features", "features"),
)

# The alert threshold that applied from a frame on.
thresholds = Table(
    "thresholds",
    metadata,
    Column("group_id", BigInteger, primary_key=True),
    Column("frame_id", BigInteger, primary_key=True),
    _required("threshold", Double),
    sqlite_with_rowid=False,
)

# What a model group's training waits for or is doing, and why its last attempt was refused.
trainings = Table(
    "trainings",
    metadata,
    Column("group_id", BigInteger, primary_key=True),
    Column("state", Text, primary_key=True),
    Column("method", Text),
    _required("reason", Text),
    _required("since", Double),
)

feature_maps = Table(
    "feature_maps",
    metadata,
    Column("group_id", BigInteger, primary_key=True),
    _required("body", LargeBinary),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("group_id", BigInteger, primary_key=True),
    _required("sums", LargeBinary),
    Column("record", Json),
)

# What a worker has learned since its last checkpoint, so that another can learn it again.
journal = _table(
    "journal",
    _required("worker_id", BigInteger),
    _required("group_id", BigInteger),
    _required("oldest_frame", BigInteger),
    _required("changes", Json),
)

# The id is the model's version.
models = _table(
    "models",
    _required("group_id", BigInteger),
    _required("method", Text),
    _required("reason", Text),
    _required("promoted", Boolean),
    _required("created_at", Double),
    _required("rows", BigInteger),
    _count("last_frame"),
    Column("loss", Double),
    Column("rival_loss", Double),
    _required("history", Json),
    _required("file", LargeBinary),
)

# Late labels that may apply to readings yet to come. `frame_id` is the last frame that a range of
# time has matched.
label_rules = _table(
    "label_rules",
    Column("spool_id", BigInteger),
    Column("seq", BigInteger),
    Column("row", BigInteger),
    Column("stream", Text),
    Column("subject", Text),
    Column("run", Text),
    _required("start", Double),
    _required("end", Double),
    Column("label", Text),
    Column("frame_id", BigInteger),
    Index("label_rules_by_frame", "frame_id"),
    Index("label_rules_by_spool", "spool_id", "seq"),
    Index("label_rules_by_subject", "stream", "subject", "end"),
)

# Also the outbox: `published` and `posted` say what has gone out, and `post_at` when an alert that
# the webhook has refused is to be tried again.
alerts = _table(
    "alerts",
    _required("key", Text),
    _required("kind", Text),
    _required("stream", Text),
    _required("device", Text),
    _required("partition", Integer),
    _required("subject", Text),
    Column("subject_id", BigInteger),
    _required("raised_at", Double),
    Column("time", Double),
    Column("risk", Double),
    Column("peak", Double),
    Column("threshold", Double),
    Column("reasons", Json),
    Column("frame_id", BigInteger),
    Column("row", Integer),
    Column("end_frame_id", BigInteger),
    Column("end_row", Integer),
    Column("ended_at", Double),
    Column("acknowledged_at", Double),
    _required("published", Boolean, False),
    _required("posted", Boolean, False),
    _count("post_failures"),
    _required("post_at", Double, 0),
    UniqueConstraint("key"),
    Index("alerts_to_publish", "published", "id"),
    Index("alerts_to_post", "posted", "id"),
    Index("alerts_by_frame", "frame_id"),
    Index("alerts_by_subject", "subject_id", "id"),
    Index("alerts_to_acknowledge", "acknowledged_at", "id"),
    Index("alerts_by_end", "ended_at", "id"),
)

# `received_at` is when a message last came, and `times` how often it has.
quarantine = _table(
    "quarantine",
    _required("fingerprint", LargeBinary),
    _required("topic", Text),
    _required("reason", Text),
    _required("received_at", Double),
    _required("times", BigInteger, 1),
    _required("size", BigInteger),
    _required("payload", LargeBinary),
    UniqueConstraint("fingerprint"),
    Index("quarantine_by_time", "received_at"),
)

workers = _table(
    "workers",
    _required("host", Text),
    _required("pid", Integer),
    _required("started_at", Double),
    Column("stream", Text),
    _required("partitions", Json),
    _required("expires_at", Double),
    _required("training", Boolean, False),
    # It has lost its broker, and so cannot tell a silent device from a sound one.
    _required("cut_off", Boolean, False),
)

# What each worker did in about a second.
throughput = _table(
    "throughput",
    _required("ended_at", Double),
    _required("readings", BigInteger),
    _required("lag", Double),
    Index("throughput_by_time", "ended_at"),
)
