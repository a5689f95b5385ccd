"""A synthetic ward: a dozen beds' vital signs at 1 Hz, without end.

It is made to look plausible on a live page and to put load on a worker. It models no physiology,
and accuracy on it says nothing about patients.
"""

from collections.abc import Iterator
from dataclasses import fields
from itertools import count

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.options import DataOptions
from wearwire.tables.roles import choose_positive
from wearwire.tables.table import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

SEED = 0
BEDS = tuple(f"bed-{n:02}" for n in range(1, 13))
CLASSES = ("stable", "deteriorating")
# Usual value, spread between patients, slow wander, sensor noise, decimals, lowest, highest.
VITALS = {
    "heart_rate": (78.0, 7.0, 4.0, 2.5, 0, 30, 220),
    "spo2": (96.8, 0.9, 0.6, 0.7, 0, 60, 100),
    "resp_rate": (16.0, 1.6, 1.2, 1.3, 0, 4, 60),
    "systolic": (122.0, 8.0, 5.0, 3.0, 0, 50, 230),
    "temperature": (36.8, 0.25, 0.12, 0.04, 1, 34, 42),
    "motion": (0.04, 0.01, 0.01, 0.015, 2, 0, 4),
}
# How far each vital sign has moved at an episode's height. Only the last is harmless.
EPISODES = np.array(
    [
        (24, -2.0, 6, -16, 0.7, 0),  # infection
        (13, -6.5, 9, 4, 0, 0),  # failing breath
        (27, -1.0, 4, -28, -0.1, 0),  # bleeding
        (22, -1.0, 5, 12, 0, 0.3),  # getting out of bed
    ]
)
BLOCK_SECONDS = 600
EPISODE_SLOT_SECONDS = 200
HISTORY_BLOCKS = 2
DROPOUT_SHARE = 0.004
ALLOWED = ("no_label", "positive", "drop", "window", "stride")


class Ward(Table):
    """`read` gives the first twenty minutes, to train on. `batches` goes on from there."""

    def __init__(self, options: DataOptions) -> None:
        roles = {"subject": "subject", "time": "time", "label": "state", "time_unit": "s"}
        for field in fields(options):
            given = getattr(options, field.name)
            if field.name not in ALLOWED and given not in (field.default, roles.get(field.name)):
                option = field.name.replace("_", "-")
                raise DataError(f"--{option} does not apply to the synthetic ward")
        if unknown := set(options.drop) - set(VITALS):
            raise DataError(f"--drop: ward's vital signs are {list(VITALS)}, not {unknown.pop()!r}")
        self.name, self.rows, self.subjects = "ward", None, BEDS
        self.warnings = []
        self.choices = ["ward is synthetic: its figures say nothing about real patients"]
        columns = [
            Column("subject", Kind.CATEGORY, Role.SUBJECT, BEDS),
            Column("time", Kind.INTEGER, Role.TIME),
            *(Column(name) for name in VITALS if name not in options.drop),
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
        for block in count(HISTORY_BLOCKS):
            rows = Batch.concat([*waiting, self._block(block)])
            whole = len(rows) - len(rows) % size
            for start in range(0, whole, size):
                yield rows.take(slice(start, start + size))
            waiting = [rows.take(slice(whole, None))]

    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        history = Batch.concat([self._block(block) for block in range(HISTORY_BLOCKS)])
        positions = np.argsort(history["subject"], kind="stable")
        return history.take(positions), positions

    def _block(self, block: int) -> Batch:
        """Ten minutes of every bed, which depend on nothing but the seed and the block's number."""
        seconds = np.arange(block * BLOCK_SECONDS, (block + 1) * BLOCK_SECONDS)
        usual, spread, wander, noise = np.array([vital[:4] for vital in VITALS.values()]).T
        patients = np.random.default_rng([SEED, 0])
        shape = (len(BEDS), len(VITALS))
        values = usual + spread * patients.normal(size=shape).clip(-1.8, 1.8)
        for cycle in (37, 190, 1100):
            periods, phases = cycle * patients.uniform(0.7, 1.4, shape), patients.random(shape)
            wave = np.sin(2 * np.pi * (seconds[:, None, None] / periods + phases))
            values = values + 0.8 * wander * wave
        offsets = patients.integers(EPISODE_SLOT_SECONDS, size=len(BEDS))
        ill = np.zeros((BLOCK_SECONDS, len(BEDS)), dtype=np.int32)
        for bed, offset in enumerate(offsets):
            change, ill[:, bed] = self._episodes(bed, seconds + offset)
            values[:, bed] += change
        sensors = np.random.default_rng([SEED, 1, block])
        values += noise * sensors.normal(size=values.shape)
        values[sensors.random(values.shape) < DROPOUT_SHARE] = np.nan
        columns = {
            "subject": np.tile(np.arange(len(BEDS), dtype=np.int32), BLOCK_SECONDS),
            "time": np.repeat(seconds, len(BEDS)),
            "state": ill.ravel(),
        }
        for n, (name, (*_, decimals, lowest, highest)) in enumerate(VITALS.items()):
            columns[name] = np.abs(values[..., n].clip(lowest, highest)).round(decimals).ravel()
        return Batch(self.schema, tuple(columns[name] for name in self.schema.names))

    def _episodes(
        self, bed: int, seconds: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each slot of a bed's time may hold one episode, which builds up and passes."""
        change, ill = np.zeros((len(seconds), len(VITALS))), np.zeros(len(seconds), dtype=bool)
        for slot in np.unique(seconds // EPISODE_SLOT_SECONDS).tolist():
            rng = np.random.default_rng([SEED, 2, bed, slot])
            kind = rng.integers(len(EPISODES) + 2)
            if kind >= len(EPISODES):
                continue
            length = rng.uniform(50, 110)
            start = slot * EPISODE_SLOT_SECONDS + rng.uniform(0, EPISODE_SLOT_SECONDS - length)
            course = (3 - 6 * np.abs((seconds - start) / length - 0.5)).clip(0, 1)
            change += np.outer(course, rng.uniform(0.5, 1.2) * EPISODES[kind])
            ill |= (course > 0.4) & (kind < len(EPISODES) - 1)
        return change, ill
