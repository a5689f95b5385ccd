"""A synthetic ward: beds' vital signs at 1 Hz, without end.

It is made to look plausible on a live page and to put load on a worker. It models no physiology,
and accuracy on it says nothing about patients.
"""

from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.options import DataOptions
from wearwire.tables.roles import choose_positive
from wearwire.tables.table import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

CLASSES = ("stable", "deteriorating")
# Usual value, spread between patients, slow wander, sensor noise, decimals, lowest, highest.
VITALS = {
    "heart_rate": (78.0, 7.0, 3.2, 2.5, 0, 30, 220),
    "spo2": (96.8, 0.9, 0.5, 0.7, 0, 60, 100),
    "resp_rate": (16.0, 1.6, 1.0, 1.3, 0, 4, 60),
    "systolic": (122.0, 8.0, 4.0, 3.0, 0, 50, 230),
    "temperature": (36.8, 0.25, 0.1, 0.04, 1, 34, 42),
    "motion": (0.04, 0.01, 0.01, 0.015, 2, 0, 4),
}
UNITS = dict(zip(VITALS, ("bpm", "%", "/min", "mmHg", "°C", "g"), strict=True))
# How far each vital sign has moved at an episode's height. The harmful ones come first.
EPISODES = np.array(
    [
        (24, -2.0, 6, -16, 0.7, 0),  # infection
        (13, -6.5, 9, 4, 0, 0),  # failing breath
        (27, -1.0, 4, -28, -0.1, 0),  # bleeding
        (22, -1.0, 5, 12, 0, 0.3),  # getting out of bed
        (0, 0, 0, 0, 0, 0),
        (0, 0, 0, 0, 0, 0),
    ]
)
HARMFUL_EPISODES = 3
BLOCK_ROWS = 7200
SLOT_SECONDS = 200
HISTORY_SECONDS = 1200
DROPOUT_SHARE = 0.004
ALLOWED = ("no_label", "positive", "drop", "window", "stride", "horizon", "history")


class Ward(Table):
    """`read` gives the first twenty minutes, to train on. `batches` goes on from there."""

    def __init__(self, options: DataOptions, seed: int = 0, beds: int = 12) -> None:
        roles = {"subject": "subject", "time": "time", "label": "state", "time_unit": "s"}
        for field in fields(options):
            given = getattr(options, field.name)
            if field.name not in ALLOWED and given not in (field.default, roles.get(field.name)):
                option = field.name.replace("_", "-")
                raise DataError(f"--{option} does not apply to the synthetic ward")
        if unknown := set(options.drop) - set(VITALS):
            raise DataError(f"--drop: ward's vital signs are {list(VITALS)}, not {unknown.pop()!r}")
        self.name, self.rows, self._seed = "ward", None, seed
        self.subjects = tuple(f"bed-{n:0{max(2, len(str(beds)))}}" for n in range(1, beds + 1))
        self.warnings = []
        self.choices = ["ward is synthetic: its figures say nothing about real patients"]
        columns = [
            Column("subject", Kind.CATEGORY, Role.SUBJECT, self.subjects),
            Column("time", Kind.INTEGER, Role.TIME),
            *(Column(name, unit=UNITS[name]) for name in VITALS if name not in options.drop),
        ]
        classes: tuple[str, ...] = ()
        positive = None
        if not options.no_label:
            classes, asked = CLASSES, options.positive or CLASSES[1]
            columns.append(Column("state", Kind.CATEGORY, Role.LABEL, classes))
            positive, note = choose_positive("state", dict.fromkeys(classes, 0), asked)
            self.choices.append(note)
        self.schema = Schema(tuple(columns), classes, positive, period=1.0, synthetic=True)

    def batches(self, size: int = 8192) -> Iterator[Batch]:
        waiting: list[Batch] = []
        step = max(10, BLOCK_ROWS // len(self.subjects))
        for first in count(HISTORY_SECONDS, step):
            rows = Batch.concat([*waiting, self._block(first, first + step)])
            whole = len(rows) - len(rows) % size
            for start in range(0, whole, size):
                yield rows.take(slice(start, start + size))
            waiting = [rows.take(slice(whole, None))]

    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        history = self._block(0, HISTORY_SECONDS)
        positions = np.argsort(history["subject"], kind="stable")
        return history.take(positions), positions

    def _block(self, start: int, stop: int) -> Batch:
        """Every bed from one second to another. It depends on nothing before it."""
        seconds, beds = np.arange(start, stop), len(self.subjects)
        usual, spread, wander, noise = np.array([vital[:4] for vital in VITALS.values()]).T
        patients = np.random.default_rng([self._seed, 0])
        shape = (beds, len(VITALS))
        change, ill = self._episodes(seconds[:, None] + patients.integers(SLOT_SECONDS, size=beds))
        values = change + usual + spread * patients.normal(size=shape).clip(-1.8, 1.8)
        for cycle in (37, 190, 1100):
            periods, phases = cycle * patients.uniform(0.7, 1.4, shape), patients.random(shape)
            values += wander * np.sin(2 * np.pi * (seconds[:, None, None] / periods + phases))
        sensors = np.random.default_rng([self._seed, 1, start])
        values += noise * sensors.normal(size=values.shape)
        values[sensors.random(values.shape) < DROPOUT_SHARE] = np.nan
        columns: dict[str, NDArray[Any]] = {
            "subject": np.tile(np.arange(beds, dtype=np.int32), len(seconds)),
            "time": np.repeat(seconds, beds),
            "state": ill.astype(np.int32).ravel(),
        }
        for n, (name, (*_, decimals, lowest, highest)) in enumerate(VITALS.items()):
            columns[name] = values[..., n].clip(lowest, highest).round(decimals).ravel()
        return Batch(self.schema, tuple(columns[name] for name in self.schema.names))

    def _episodes(self, clocks: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each slot of a bed's own clock may hold one episode, which builds up and passes."""
        slots, into = np.divmod(clocks, SLOT_SECONDS)
        beds = np.arange(clocks.shape[1])
        draws = [
            np.random.default_rng([self._seed, 2, slot]).random((4, len(beds)))
            for slot in range(slots.min(), slots.max() + 1)
        ]
        which, how_long, when, how_far = np.stack(draws, axis=1)[:, slots - slots.min(), beds]
        kind = (which * len(EPISODES)).astype(np.intp)
        length = 50 + 60 * how_long
        progress = (into - when * (SLOT_SECONDS - length)) / length
        course = (3 - 6 * np.abs(progress - 0.5)).clip(0, 1)
        change = (course * (0.5 + 0.7 * how_far))[..., None] * EPISODES[kind]
        return change, (course > 0.4) & (kind < HARMFUL_EPISODES)
