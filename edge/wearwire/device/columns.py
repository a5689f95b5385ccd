"""The columns of a device that has no fixed schema: every key that it has sent, in any boot."""

import logging
from collections.abc import Iterable
from typing import Any

from wearwire.wire.classes import as_number
from wearwire.wire.infer import infer_schema
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.sender_values import UNSETTLED, SenderValues, is_unsettled
from wearwire.wire.spelling import is_gap, split_unit

log = logging.getLogger(__name__)


class Columns:
    """`schema` only grows, so sensors that report one at a time make one new schema each, ever.

    Once a key has held a measurement, a word under it is a missing cell, as in a file. That lasts
    until the device is closed, so a key may change its kind between boots.
    """

    def __init__(
        self, positive: str | None, schema: Schema | None, measured: Iterable[str] = ()
    ) -> None:
        self.schema, self._positive = schema, positive
        stated = (c.name for c in schema.features if c.unit or c.rate) if schema else ()
        self.values = SenderValues((*measured, *stated))
        self._warned: set[str] = set()

    def schema_for(self, readings: list[dict[str, Any]]) -> Schema:
        return infer_schema(
            readings, self.schema, positive=self._positive, measured=self.values, grow=True
        )

    def adopt(self, schema: Schema, readings: list[dict[str, Any]]) -> None:
        """These readings have been taken under this schema."""
        self.schema = schema
        for reading in readings:
            for key, value in reading.items():
                if isinstance(value, str) and key not in self._warned:
                    self._look_at(schema, key, value)

    def _look_at(self, schema: Schema, key: str, text: str) -> None:
        column = schema[key] if key in schema.positions else None
        if column is None or column.role is not Role.FEATURE:
            return
        if column.kind is Kind.TEXT and is_unsettled(text):
            self._warned.add(key)
            log.warning("%r is sent as text, since it holds %s", key, UNSETTLED)
        if column.kind is not Kind.NUMBER:
            return
        if not (is_gap(text) or (column.unit and split_unit(text))) and as_number(text) is None:
            self._warned.add(key)
            log.warning("%r holds numbers, so a word under it is sent as a missing cell", key)
