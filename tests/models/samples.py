"""Small synthetic tables and recordings."""

from dataclasses import replace

import numpy as np

from wearwire.models.dataset import Dataset
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role, Schema

ROLES = {"y": Role.LABEL, "subject": Role.SUBJECT, "run": Role.RUN, "time": Role.TIME}
ROLES["event"] = Role.EVENT


def batch_of(positive="1", **cells):
    """Columns named as in `ROLES` take those roles. Words make a category column."""
    columns, arrays = [], []
    for name, values in cells.items():
        role = ROLES.get(name, Role.FEATURE)
        if any(isinstance(value, str) for value in values):
            known = sorted(set(values) - {None})
            index = {word: code for code, word in enumerate(known)}
            columns.append(Column(name, Kind.CATEGORY, role, tuple(known)))
            arrays.append(np.array([index.get(value, -1) for value in values], dtype=np.int32))
        else:
            columns.append(Column(name, Kind.NUMBER, role))
            arrays.append(np.array(values, dtype=float))
    batch = Batch(Schema(tuple(columns)), tuple(arrays))
    if "y" not in cells:
        return batch
    classes = tuple(batch.levels("y")[0])
    return Batch(Schema(tuple(columns), classes, positive), tuple(arrays))


def read_as(batch, **options):
    return Batch(replace(batch.schema, read_as=options), batch.arrays)


def patients(rows=200, classes=2, seed=0, strength=1.5):
    """Two telling numbers, one with missing cells; a telling category; and noise."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    pulse = 70 + 10 * (rng.normal(size=rows) + strength * y)
    pulse[rng.random(rows) < 0.1] = np.nan
    ward = np.where(rng.random(rows) < 0.25 * strength, y, rng.integers(3, size=rows))
    batch = batch_of(
        "1" if classes == 2 else None,
        pulse=pulse,
        fever=rng.normal(size=rows) + strength * (y == 1),
        noise=rng.normal(size=rows),
        ward=[["east", "north", "west"][code] for code in ward],
        y=y,
    )
    return Dataset.of(batch)


def tremors(subjects=4, rows=480, seed=0):
    """A recording whose rhythm quickens in episodes, at the same level and strength throughout."""
    rng = np.random.default_rng(seed)
    time = np.tile(np.arange(rows), subjects)
    y = time // 80 % 2
    phase = np.cumsum(np.where(y, 2.0, 0.5))
    return batch_of(
        wrist=np.sin(phase) + 0.3 * rng.normal(size=len(y)),
        ankle=rng.normal(size=len(y)),
        subject=[f"s{row // rows}" for row in range(len(y))],
        time=time,
        y=y,
    )


# Settings that keep a method small and quick.
QUICK = {
    "random-forest": {"n_estimators": 8},
    "gradient-boosting": {"max_iter": 10},
    "mlp": {"hidden_layer_sizes": (8,), "learning_rate_init": 0.05, "max_iter": 20},
}
