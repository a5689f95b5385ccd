"""Labels that come later. They travel as frames of this fixed schema, on a `labels` topic.

A row names one reading by `device`, `epoch`, `seq` and `row`, or every reading of a `subject`
whose time lies from `start` to `end`, in seconds, both included. A missing bound is open, and
`run`, when given, narrows the range to one recording. A missing `label` withdraws the label.
"""

from wearwire.wire.schema import Column, Kind, Role, Schema

LABELS = Schema(
    (
        Column("device", Kind.TEXT, Role.OTHER),
        Column("epoch", Kind.INTEGER, Role.OTHER),
        Column("seq", Kind.INTEGER, Role.OTHER),
        Column("row", Kind.INTEGER, Role.OTHER),
        Column("subject", Kind.TEXT, Role.OTHER),
        Column("run", Kind.TEXT, Role.OTHER),
        Column("start", Kind.NUMBER, Role.OTHER),
        Column("end", Kind.NUMBER, Role.OTHER),
        Column("label", Kind.TEXT, Role.OTHER),
    )
)
