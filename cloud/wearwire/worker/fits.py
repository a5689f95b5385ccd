"""Whether a frame's readings fit a model's inputs. They may hold any of them, and other keys."""

import logging
from typing import NamedTuple

from wearwire.features.inputs import WORDS, Inputs
from wearwire.wire.batch import Batch
from wearwire.wire.errors import ModelMismatch
from wearwire.wire.schema import Role, Schema

log = logging.getLogger(__name__)

# Whether readings are scored. If not, the reason, or None for a message that is about something
# else, such as a battery.
Fit = tuple[bool, str | None]

_MAX_SCHEMAS = 1024


class _Columns(NamedTuple):
    """A schema's inputs and its other features. `worded` if it has text where a number is read."""

    inputs: list[str]
    others: list[str]
    worded: bool
    fault: str | None


class Fits:
    """Remembers what each schema says, so that most frames need no look at their cells."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._inputs: Inputs | None = None
        self._columns: dict[bytes, _Columns] = {}
        self._logged: set[str] = set()

    def of(self, inputs: Inputs, batch: Batch, *, trained: bool, growing: bool) -> Fit:
        """`trained` if a batch model reads the inputs, and `growing` if more may come."""
        if inputs is not self._inputs or len(self._columns) > _MAX_SCHEMAS:
            self._inputs, self._columns = inputs, {}
        if (columns := self._columns.get(batch.schema.digest)) is None:
            columns = self._columns[batch.schema.digest] = _columns_of(inputs, batch.schema)
        fault = columns.fault
        if trained and columns.worded and fault is None:
            try:
                inputs.check(batch)
            except ModelMismatch as error:
                fault = str(error)
        if fault is not None:
            if fault not in self._logged and len(self._logged) < _MAX_SCHEMAS:
                self._logged.add(fault)
                log.warning("readings of stream %r are stored unscored: %s", self._stream, fault)
            return False, fault
        if growing or not columns.others:
            return bool(columns.inputs or columns.others), None
        # Blank inputs with nothing beside them are readings all the same, and take up their time.
        blank = columns.inputs and not _holds(batch, columns.others)
        return bool(blank) or _holds(batch, columns.inputs), None


def _columns_of(inputs: Inputs, schema: Schema) -> _Columns:
    try:
        present = inputs.present(schema)
        if schema.tabular and not present:
            inputs.found(schema)
    except ModelMismatch as error:
        return _Columns([], [], False, str(error))
    fault = None
    # In a file with no label the last column passes for one, and must not be learned.
    if (label := schema.named(Role.LABEL)) in present.values():
        fault = f"its label {label!r} is an input of the model; send with --no-label"
    numeric = {inputs.names[at] for at in inputs.numeric}
    worded = any(name in numeric and schema[own].kind in WORDS for name, own in present.items())
    own = set(present.values())
    others = [column.name for column in schema.features if column.name not in own]
    return _Columns(list(present.values()), others, worded, fault)


def _holds(batch: Batch, names: list[str]) -> bool:
    return not all(batch.missing(name).all() for name in names)
