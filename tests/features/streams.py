"""Small made-up streams of each kind that features are cut from, with the options for each."""

from dataclasses import replace

import numpy as np

from tests.models.samples import batch_of, read_as
from wearwire.wire.batch import Batch


def stays(subjects=3, rows=160, seed=0):
    """Hourly vitals with gaps, a rare lab, an age and a ward. The pulse rises before an episode."""
    rng = np.random.default_rng(seed)
    hour = np.tile(np.arange(rows), subjects)
    who = np.repeat(np.arange(subjects), rows)
    phase = (hour + 7 * who) % 40
    pulse = 60 + 10 * who + 25 * (phase >= 28) + rng.normal(0, 4, len(hour)).round(1)
    return batch_of(
        pulse=np.where(rng.random(len(hour)) < 0.2, np.nan, pulse),
        lactate=np.where(rng.random(len(hour)) < 0.05, rng.normal(2, 1, len(hour)), np.nan),
        age=50 + who,
        ward=[None if h % 9 else "ab"[h // 50 % 2] for h in hour],
        subject=[f"s{s}" for s in who],
        time=hour,
        y=phase >= 32,
    )


def wristband(subjects=3, seconds=60, seed=0):
    """A pulse wave at 16 Hz, skin at 4 Hz and a temperature every 2 s, with one gap."""
    rng = np.random.default_rng(seed)
    tick = np.tile(np.delete(np.arange(16 * seconds), slice(500, 560)), subjects)
    who = np.repeat(np.arange(subjects), len(tick) // subjects)
    y = tick // 160 % 2
    return batch_of(
        wave=(np.sin(np.cumsum(np.where(y, 1.5, 0.5))) + rng.normal(0, 0.3, len(y))).round(3),
        skin=np.where(tick % 4, np.nan, rng.normal(y, 1).round(2)),
        warmth=np.where(tick % 32, np.nan, rng.normal(33, 1, len(y)).round(1)),
        subject=[f"s{s}" for s in who],
        time=1.7e9 + tick / 16,
        y=y,
    )


def heartbeats(subjects=3, beats=70, seed=0):
    """A 20 Hz signal with a mark at each beat. Positive beats are early and upside down."""
    rng = np.random.default_rng(seed)
    parts = []
    for who in range(subjects):
        odd = rng.random(beats) < 0.25
        steps = np.where(odd, 11, rng.integers(15, 19, beats))
        steps[beats // 2] = 90
        at = np.cumsum(steps)
        signal, (mark, y) = rng.normal(0, 0.1, at[-1] + 12), np.full((2, at[-1] + 12), np.nan)
        signal[at] += np.where(odd, -1, 1) * (1 + who)
        mark[at], y[at] = 1, odd
        time = np.arange(len(y)) / 20
        parts.append(np.array([signal.round(3), mark, np.full(len(y), who), time, y]))
    names = ("lead", "event", "subject", "time", "y")
    cells = dict(zip(names, np.hstack(parts), strict=True))
    return batch_of(**cells | {"subject": [f"s{who:.0f}" for who in cells["subject"]]})


def without(batch, *names):
    columns = tuple(column for column in batch.schema.columns if column.name not in names)
    return Batch(replace(batch.schema, columns=columns), tuple(batch[c.name] for c in columns))


def unsteady(batch):
    """The clock steps back 0.2 s now and then, and the last subject reports a fifth as often."""
    time = batch["time"] - 0.2 * (np.arange(len(batch)) // 150)
    own = batch["subject"] == batch["subject"].max()
    kept = ~own | (np.arange(len(batch)) % 5 == 0)
    arrays = (time if name == "time" else batch[name] for name in batch.schema.names)
    return Batch(batch.schema, tuple(arrays)).take(kept)


STREAMS = {
    "history": stays(),
    "history without a clock": read_as(without(stays(), "time"), history=True),
    "horizon": read_as(stays(), horizon="4s"),
    "horizon on rows": read_as(stays(), horizon=4, history=False),
    "rows": read_as(wristband(), window=24, stride=7),
    "rows on an unsteady clock": read_as(unsteady(wristband()), window=24, stride=7),
    "duration": read_as(wristband(), window="3s", stride="500ms"),
    "duration on an unsteady clock": read_as(unsteady(wristband()), window="3s", stride="500ms"),
    "events": read_as(heartbeats(), window="0.7s"),
    "events on an unsteady clock": read_as(unsteady(heartbeats()), window="0.7s"),
}
