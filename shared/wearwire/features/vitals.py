"""The vital signs that a column's name and level reveal, and their critical values.

A model knows only what training showed it. That may be no range at all, or one that loose probes
have widened down to 0. A pulse of 20 must not look well under either.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from wearwire.features.readings import Floats, Mask

Conversion = Callable[[Any], Any]
Medians = tuple[tuple[str, float], ...]

# A critical value is at most this share of training's median, which spares a ward of infants.
OF_THE_MEDIAN = 0.8
# Grades, shares and standard scores seldom pass this.
LARGEST_GRADE = 5


class Vital(NamedTuple):
    """`names` matches a column's name, without its unit and punctuation.

    A column counts if its median is in the `usual` range, as it is or after one of `conversions`.
    That tells a waveform named RESP from a rate, and Fahrenheit from Celsius. A value outside
    `possible` is a sensor's fault. Outside `critical`, either the sensor or the subject needs help.
    One that `needs_median` is never taken at its name alone.
    """

    names: str
    usual: tuple[float, float]
    possible: tuple[float, float]
    critical: tuple[float, float]
    conversions: tuple[Conversion, ...] = ()
    needs_median: bool = False

    def matches(self, name: str) -> bool:
        return bool(re.fullmatch(self.names, bare(name)))

    def conversion(self, median: float) -> Conversion | None:
        """What takes a column with this median to the usual unit, if it is this vital sign."""
        every: list[Conversion] = [np.asarray, *self.conversions]
        return next((own for own in every if self.usual[0] <= own(median) <= self.usual[1]), None)


def _from_kilopascals(pressure: Any) -> Any:
    return pressure * 7.50062


VITALS = {
    "respiration rate": Vital(
        r"(rr|resp|(resp|respiration|respiratory|breathing)rate|respirations?)(bpm|brpm|rpm)?",
        usual=(6, 45),
        possible=(1, 100),
        critical=(4, 70),
    ),
    "oxygen saturation": Vital(
        r"(spo2|o2sats?|(o2|oxygen)saturation|sats|bloodoxygen|sao2)(pct|percent)?",
        usual=(80, 100),
        possible=(20, 100),
        critical=(75, 101),
        conversions=(lambda share: share * 100,),
    ),
    "systolic pressure": Vital(
        r"(sbp|(ni|a)?bpsys(tolic)?|sys(tolic)?(bp|(blood)?pressure)?|bloodpressuresystolic|aphi)"
        r"(mmhg|kpa)?",
        usual=(70, 190),
        possible=(20, 350),
        critical=(70, 250),
        conversions=(_from_kilopascals,),
    ),
    "mean pressure": Vital(
        r"(map|mbp|(ni|a)?bpmean|mean(bp|(arterial|blood)?pressure))(mmhg|kpa)?",
        usual=(40, 140),
        possible=(10, 300),
        critical=(40, 200),
        conversions=(_from_kilopascals,),
    ),
    "pulse": Vital(
        r"(hr|heartrate|pulse(rate)?)(bpm)?",
        usual=(35, 170),
        possible=(10, 350),
        critical=(30, 220),
    ),
    # Only a median tells the body's from the skin's or the room's, which may well be 25 degrees.
    "temperature": Vital(
        r"(body|core)?temp(erature)?(deg)?(c|f|celsius|fahrenheit)?",
        usual=(35, 40),
        possible=(24, 45),
        critical=(30, 43),
        conversions=(lambda fahrenheit: (fahrenheit - 32) / 1.8,),
        needs_median=True,
    ),
}


class CriticalValues(NamedTuple):
    """Of the inputs at `places`, a value below `low` or above `high` is critical.

    One outside `least` to `most` is taken to be on another scale. A value of 0 is critical only
    where `zero_is_critical` is 1.
    """

    places: list[int]
    low: Floats
    high: Floats
    least: Floats
    most: Floats
    zero_is_critical: Floats

    @classmethod
    def of(cls, names: Mapping[int, str], medians: Mapping[str, float]) -> "CriticalValues":
        """`names` are by place. An input with no median in training is taken at its name."""
        found = {at: own for at, name in names.items() if (own := _ends(name, medians.get(name)))}
        return cls(list(found), *np.reshape([*found.values()], (-1, 5)).T)

    def among(self, cells: Floats) -> Mask:
        critical = np.zeros_like(cells, bool)
        own = cells.T[self.places].T
        if (beyond := (own < self.low) | (own > self.high)).any():
            on_the_scale = (own >= self.least) & (own <= self.most)
            applies = np.where(own == 0, self.zero_is_critical > 0, on_the_scale)
            critical[:, self.places] = beyond & applies
        return critical


def vital_medians(
    names: Iterable[str], numbers: Callable[[str], Floats], earlier: Medians = ()
) -> Medians:
    """The median of each column that has a value and the name of a vital sign.

    Values that an `earlier` median shows to be a collapse are left out. If they became the median,
    the column would no longer pass for a vital sign, and the collapse would look well.
    """
    medians = dict(earlier)
    for name in filter(named_vital, names):
        cells = numbers(name)
        cells = cells[np.isfinite(cells) & ~_collapsed(name, medians.get(name), cells)]
        if cells.any() and not is_pressure(name):
            # A sensor that is off for most of the day still measures a pulse, and 0 is none.
            cells = cells[cells != 0]
        if len(cells):
            medians[name] = float(np.quantile(cells, 0.5, method="higher"))
    return tuple(medians.items())


def is_pressure(name: str) -> bool:
    """Only there may a critical value be usual: an infant's, or a cuff's 0 between measurements."""
    return named_vital(name) in (VITALS["systolic pressure"], VITALS["mean pressure"])


def is_critical(name: str, values: Floats, median: float | None = None) -> Mask:
    """For one column, which is taken at its name unless it has a median."""
    medians = {} if median is None else {name: median}
    return CriticalValues.of({0: name}, medians).among(values[:, None])[:, 0]


@lru_cache(4096)
def named_vital(name: str) -> Vital | None:
    """The vital sign of this name, if it has critical values."""
    # A laboratory's SaO2 is often of venous blood, where 65% is normal.
    if bare(name).startswith("sao2"):
        return None
    return next((own for own in VITALS.values() if own.matches(name)), None)


def bare(name: str) -> str:
    """`Heart Rate (bpm)` gives `heartrate`."""
    return re.sub(r"[(\[].*|[^a-z0-9]", "", name.casefold().replace("₂", "2"))


def _collapsed(name: str, median: float | None, cells: Floats) -> Mask:
    """The cells that are critical by this median, and yet possible, as a waveform's seldom are."""
    vital = named_vital(name)
    if not (vital and median and (convert := vital.conversion(median))):
        return np.zeros(len(cells), bool)
    critical, values = is_critical(name, cells, median), convert(cells)
    return np.asarray(critical & (values >= vital.possible[0]) & (values <= vital.possible[1]))


def _ends(name: str, median: float | None) -> Sequence[float]:
    """The five numbers of `CriticalValues`, in the column's own unit, or none."""
    if (vital := named_vital(name)) is None or (vital.needs_median and not median):
        return ()
    low, high = vital.critical
    if not median:
        # A column that is mostly 0, as a cuff's may be between measurements, shows no scale either.
        return low, high, max(vital.possible[0], LARGEST_GRADE), vital.possible[1], median is None
    # A median of 1 is a flag's, and no saturation of 100%.
    if median == 1 or (convert := vital.conversion(median)) is None:
        return ()
    # Every conversion is a straight line, so two of its points undo it.
    offset, slope = convert(0.0), convert(1.0) - convert(0.0)
    low = min(low, OF_THE_MEDIAN * convert(median))
    return (low - offset) / slope, (high - offset) / slope, -inf, inf, True
