"""The columns of a device that has no fixed schema: every key that it has sent, in any boot."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.readings import infer_schema, is_missing
from wearwire.wire.schema import Role, Schema


@dataclass(frozen=True)
class Columns:
    """`schema` only grows, so sensors that report one at a time make one new schema each, ever.

    `examples` holds the first value of each key since the device was opened. It decides the
    column's kind, so a key may change its kind between boots.
    """

    positive: str | None
    schema: Schema | None = None
    examples: dict[str, Any] = field(default_factory=dict)

    def widened(self, readings: list[dict[str, Any]]) -> Self:
        """With the keys that are new in these readings, or that have their first value."""
        examples = dict(self.examples)
        for reading in readings:
            for key, value in reading.items():
                if examples.get(key) is None:
                    examples[key] = None if is_missing(value) else value
        if self.examples and examples == self.examples:
            return self
        schema = self._merged(infer_schema([examples], self.positive), examples)
        return replace(self, schema=schema, examples=examples)

    def _merged(self, inferred: Schema, examples: dict[str, Any]) -> Schema:
        known = self.schema
        if known is None or len({*known.names, *inferred.names}) > MAX_COLUMNS:
            return inferred
        kept = {c.name: c for c in known.columns if examples.get(c.name) is None}
        columns = {column.name: column for column in inferred.columns} | kept
        labelled = any(column.role is Role.LABEL for column in columns.values())
        return replace(
            inferred,
            columns=tuple(columns[name] for name in sorted(columns)),
            positive=self.positive if labelled else None,
            time_unit=(known if known.named(Role.TIME) in kept else inferred).time_unit,
        )
