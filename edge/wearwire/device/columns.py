"""The columns of a device that has no fixed schema: every key that it has sent, in any boot."""

import logging
from typing import Any

from wearwire.wire.classes import as_number
from wearwire.wire.infer import infer_schema
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.spelling import is_gap, split_unit

log = logging.getLogger(__name__)


class Columns:
    """`schema` only grows, so sensors that report one at a time make one new schema each, ever.

    Once a key has held a measurement, a word under it is a missing cell, as in a file. That lasts
    until the device is closed, so a key may change its kind between boots.
    """

    def __init__(self, positive: str | None, schema: Schema | None) -> None:
        self.schema, self._positive = schema, positive
        self._measured: set[str] = set()
        self._warned: set[str] = set()

    def schema_for(self, readings: list[dict[str, Any]]) -> Schema:
        return infer_schema(
            readings, self.schema, positive=self._positive, measured=self._measured, grow=True
        )

    def adopt(self, schema: Schema, readings: list[dict[str, Any]]) -> None:
        """These readings have been taken under this schema."""
        self.schema = schema
        for reading in readings:
            for key, value in reading.items():
                if isinstance(value, str) or key not in self._measured:
                    self._look_at(schema, key, value)

    def _look_at(self, schema: Schema, key: str, value: Any) -> None:
        if value is None or key not in schema.positions or schema[key].kind is not Kind.NUMBER:
            return
        number = value
        if isinstance(value, str):
            measure = split_unit(value) if schema[key].unit else None
            number = measure[0] if measure else as_number(value)
        if number is None:
            if key not in self._warned and not is_gap(value) and schema[key].role is Role.FEATURE:
                self._warned.add(key)
                log.warning("%r holds numbers, so a word under it is sent as a missing cell", key)
        # A digit may be one of a few levels, the rest of which are words.
        elif number == number and number not in range(10):
            self._measured.add(key)
