"""What a device that scores for itself adds to its frames: three columns, known by their roles.

A row with a `withheld` cell is no reading. It is a summary of that many readings, which end at its
time and which the device scored and did not send. Its risk is the highest among theirs.
"""

from dataclasses import replace
from enum import StrEnum
from typing import NoReturn

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

RISK_DIGITS = 3
_MOST_WITHHELD = 1 << 24
# A `case` is an alert about one unrelated row, which ends with it. Any other alert lasts until
# the next `ok`, and so stays open while there is no signal, or until a `new alert` replaces it.
# `sensor lost` is `ok` on the sensors that are left.
STATES = (
    "ok",
    "alert",
    "case",
    "no signal",
    "out of range",
    "unscored",
    "new alert",
    "sensor lost",
)
OK, ALERT, CASE, NO_SIGNAL, OUT_OF_RANGE, UNSCORED, NEW_ALERT, SENSOR_LOST = range(len(STATES))

RISK = Column("device_risk", Kind.NUMBER, Role.RISK)
STATE = Column("device_state", Kind.CATEGORY, Role.STATE, STATES)
WITHHELD = Column("withheld", Kind.INTEGER, Role.WITHHELD)


class Send(StrEnum):
    """Every reading; those around what is suspicious, and a summary of the rest; or only risks."""

    ALL = "all"
    EVENTS = "events"
    RISKS = "risks"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise DataError(f"--send is one of {', '.join(cls)}, not {value!r}")


def with_reports(schema: Schema, send: Send) -> Schema:
    """The schema of the frames that carry such readings."""
    added = (RISK, STATE) if send is Send.ALL else (RISK, STATE, WITHHELD)
    for name in (column.name for column in added if column.name in schema.positions):
        raise DataError(f"a device that scores adds a column {name!r}; rename or drop the data's")
    return replace(schema, columns=(*schema.columns, *added))


def withholds(schema: Schema) -> bool:
    """Whether a device chose these rows, so that they are no fair sample of its readings."""
    return schema.named(Role.WITHHELD) is not None


def withheld_in(batch: Batch) -> int:
    """How many readings a batch's summaries stand for. An impossible count is capped."""
    name = batch.schema.named(Role.WITHHELD)
    return int(batch[name].clip(0, _MOST_WITHHELD).sum()) if name else 0


def check_fair_sample(batch: Batch) -> None:
    """Refuse rows that a device has chosen. In an export, the column is known only by its name."""
    names, name = batch.schema.positions, WITHHELD.name
    if (
        name in names
        and (RISK.name in names or STATE.name in names)
        and not batch.missing(name).all()
    ):
        raise DataError(
            f"the column {name!r} shows that a device sent only what its model found suspicious, "
            "which is no fair sample to train or evaluate on; leave that device out with --where, "
            f"or use these rows anyway with --drop {name}"
        )
