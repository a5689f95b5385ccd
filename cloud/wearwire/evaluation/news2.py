"""NEWS2, the bedside score that a model of deteriorating patients has to beat.

Royal College of Physicians, "National Early Warning Score (NEWS) 2: standardising the assessment
of acute-illness severity in the NHS", London, 2017. Oxygen saturation is scored on its scale 1.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wearwire.evaluation.metrics import Floats
from wearwire.features.vitals import VITALS, bare
from wearwire.wire.batch import Batch
from wearwire.wire.classes import as_number, truth
from wearwire.wire.schema import Kind, Role, Schema

# One or two vital signs occur in many tables that are not about acute illness.
FEWEST_VITALS = 3


class Bands(NamedTuple):
    """A value up to an entry of `tops` earns that entry of `points`, and a higher one the last."""

    tops: tuple[float, ...]
    points: tuple[int, ...]
    decimals: int = 0


BANDS = {
    "respiration rate": Bands((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "oxygen saturation": Bands((91, 93, 95), (3, 2, 1, 0)),
    "systolic pressure": Bands((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "pulse": Bands((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "temperature": Bands((35.0, 36.0, 38.0, 39.0), (3, 1, 0, 1, 2), decimals=1),
}


def _on_oxygen(value: str) -> bool | None:
    """From yes or no, a flow in litres, or the name of a device."""
    if (number := as_number(value)) is not None:
        return number > 0
    said = truth(value)
    return value.casefold() not in ("air", "room air", "ra", "none") if said is None else said


def _above_air(fio2: str) -> bool | None:
    number = as_number(fio2)
    return None if number is None else (number / 100 if number > 1 else number) > 0.215


def _not_alert(acvpu: str) -> bool | None:
    letter = acvpu[:1].upper()
    return letter != "A" if letter.isalpha() and letter in "ACVPU" else None


def _below_full_coma_score(gcs: str) -> bool | None:
    number = as_number(gcs)
    return None if number is None or not 3 <= number <= 15 else number < 15


# What earns points or none: the points, and for each usual name how its cells are read.
FINDINGS: dict[str, tuple[int, dict[str, Callable[[str], bool | None]]]] = {
    "supplemental oxygen": (
        2,
        {
            r"(on|supp|supplemental)(o2|oxygen)|(o2|oxygen)(therapy|flow|flowrate|device)"
            r"|airoroxygen": _on_oxygen,
            r"fio2": _above_air,
        },
    ),
    "consciousness": (
        3,
        {
            r"ac?vpu|(levelof)?consciousness": _not_alert,
            r"gcs(total)?|glasgowcoma(scale|score)": _below_full_coma_score,
        },
    ),
}
PARAMETERS = (*BANDS, *FINDINGS)


def news2_points(batch: Batch) -> dict[str, tuple[str, Floats]]:
    """For each parameter that the rows hold: its column, and each row's points (NaN if unmeasured).

    Empty where they hold too few vital signs.
    """
    columns = [c for c in batch.schema.columns if c.role in (Role.FEATURE, Role.OTHER)]

    def named(pattern: str) -> list[str]:
        names = [c.name for c in columns if re.fullmatch(pattern, bare(c.name))]
        return sorted(names, key=lambda name: np.count_nonzero(batch.missing(name)))

    found = {}
    for parameter in BANDS:
        for name in named(VITALS[parameter].names):
            numeric = batch.schema[name].kind in (Kind.NUMBER, Kind.INTEGER)
            if numeric and (points := _vital_points(parameter, batch.numbers(name))) is not None:
                found[parameter] = name, points
                break
    if len(found) < FEWEST_VITALS:
        return {}
    for parameter, (earned, readers) in FINDINGS.items():
        for name, read in ((name, read) for key, read in readers.items() for name in named(key)):
            values, index = batch.levels(name)
            points = earned * np.array([*map(read, values), None], dtype=float)[index]
            if not np.isnan(points).all():
                found.setdefault(parameter, (name, points))
    return found


def names_vitals(schema: Schema) -> bool:
    """Whether the columns' names leave room for NEWS2, which spares reading the rest."""
    found = (any(map(VITALS[parameter].matches, schema.names)) for parameter in BANDS)
    return sum(found) >= FEWEST_VITALS


def _vital_points(parameter: str, numbers: Floats) -> Floats | None:
    vital, bands, positive = VITALS[parameter], BANDS[parameter], numbers[numbers > 0]
    if not len(positive) or (convert := vital.conversion(float(np.median(positive)))) is None:
        return None
    values = np.round(convert(numbers), bands.decimals)
    possible = (values >= vital.possible[0]) & (values <= vital.possible[1])
    return np.where(possible, np.array(bands.points)[np.searchsorted(bands.tops, values)], np.nan)
