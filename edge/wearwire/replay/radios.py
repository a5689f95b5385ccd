"""How long a battery would feed a radio: an estimate from published figures, and no measurement.

The sensor and the processor are left out. docs/edge.md gives each figure's source.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from wearwire.wire.errors import DataError

BATTERY_VOLTS = 3.7


class Radio(NamedTuple):
    """Millijoules a wake-up, microjoules a byte, and microwatts in between."""

    wakeup_mj: float
    byte_uj: float
    idle_uw: float

    def days(self, battery_mah: float, wakeups_per_hour: float, bytes_per_hour: float) -> float:
        hourly_mj = wakeups_per_hour * self.wakeup_mj + bytes_per_hour * self.byte_uj / 1e3
        hourly_mj += self.idle_uw * 3.6
        return battery_mah * BATTERY_VOLTS * 3600 / hourly_mj / 24 if hourly_mj else math.inf


def _byte_uj(milliamps: float, volts: float, kilobits_a_second: float) -> float:
    return milliamps * volts * 8 / kilobits_a_second


RADIOS = {
    "BLE": Radio(8.4e-3 * 3, _byte_uj(7.1, 3, 1000), 3.1 * 3),
    "LTE-M": Radio(105, _byte_uj(80, 3.7, 180), 2.7 * 3.7),
    "NB-IoT": Radio(550, _byte_uj(80, 3.7, 180), 2.7 * 3.7),
    "Wi-Fi": Radio(0, _byte_uj(368, 3.3, 1000), 620 * 3.3),
}


def with_own(texts: Iterable[str]) -> dict[str, Radio]:
    """The built-in radios, with each "NAME=MJ,UJ,UW" added or in place of its namesake."""
    radios = dict(RADIOS)
    for text in texts:
        name, _, figures = str(text).rpartition("=")
        try:
            radios[name] = Radio(*map(float, figures.split(",")))
        except (TypeError, ValueError):
            name = ""
        if not name or not all(0 <= figure < math.inf for figure in radios[name]):
            raise DataError(
                "--radio is NAME=MJ,UJ,UW: millijoules a wake-up, microjoules a byte and "
                f"microwatts when idle; not {text!r}"
            )
    return radios
