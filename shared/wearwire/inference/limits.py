"""Rules such as `spo2 < 85 for 30s`, which alert whatever a model says, and with no model."""

import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.alerts import AlertPolicy
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.names import find_name
from wearwire.wire.time_units import duration

COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
# An alert ends only once the rule has been kept this long, or for the rule's own time if longer.
HOLD_SECONDS = 10.0
_RULE = re.compile(r"\s*(.*[^\s<>=])\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+))(?:\s+for\s+(.+?))?\s*")


@dataclass(frozen=True)
class Limit:
    """A channel that must not pass a value for `seconds`.

    >>> str(Limit.parse("spo2<85 for 0.5min"))
    'spo2 < 85 for 30s'
    >>> str(Limit.parse("eeg>0.00005"))
    'eeg > 0.00005'
    """

    channel: str
    comparison: str
    value: float
    seconds: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _RULE.fullmatch(text)
        lasting = found and (found[4] or "0")
        seconds = lasting and duration(lasting if lasting[-1].isalpha() else f"{lasting}s")
        if not found or not isinstance(seconds, float) or set(found[1]) & set("<>"):
            raise DataError(f"a limit is such as 'spo2 < 85 for 30s' or 'hr >= 150', not {text!r}")
        return cls(found[1], found[2], float(found[3]), seconds)

    def __str__(self) -> str:
        lasting = f" for {self.seconds:.15g}s" if self.seconds else ""
        value = np.format_float_positional(self.value, trim="-")
        return f"{self.channel} {self.comparison} {value}{lasting}"

    def values(self, batch: Batch) -> Floats | None:
        """The channel as numbers, or None if the schema lacks it. `Low` is below every limit."""
        if find_name(self.channel, batch.schema.positions) is None:
            return None
        values = self._inputs.cells(batch)[:, 0]
        if 0 <= self.value <= 1 and np.isnan(values).any():
            # To a rule such as `fall > 0`, yes and no are 1 and 0. To `hr < 40` they are no value.
            return np.where(np.isnan(values), self._answers.cells(batch)[:, 0], values)
        return values

    def broken(self, values: Floats) -> Floats:
        """1 where a value breaks the rule, 0 where it keeps it, and NaN where there is none."""
        return np.where(np.isnan(values), np.nan, COMPARISONS[self.comparison](values, self.value))

    @cached_property
    def policy(self) -> AlertPolicy:
        """Run it on `broken`, as on risks."""
        return AlertPolicy(0.5, onset=self.seconds, hold=max(self.seconds, HOLD_SECONDS))

    @cached_property
    def _answers(self) -> Inputs:
        return Inputs((self.channel,), (None,))

    @cached_property
    def _inputs(self) -> Inputs:
        off_the_scale = self.channel, -sys.float_info.max, sys.float_info.max
        return Inputs((self.channel,), (None,), extremes=(off_the_scale,))
