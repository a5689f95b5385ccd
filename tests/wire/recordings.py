"""Made-up recordings for the signal codec's tests."""

import numpy as np

from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role, Schema


def counts(rows, seed=0, noise=2.0):
    """Sharp beats over a wandering baseline, with mains hum and noise."""
    rng, k = np.random.default_rng(seed), np.arange(rows)
    beats = 220 * np.exp(-(((k + 40 * np.sin(k / 900)) % 290 - 145) ** 2) / 30)
    slow = 30 * np.sin(k / 170 + seed) + 5 * np.sin(k * np.pi / 3)
    return np.rint(beats + slow + rng.normal(0, noise, rows)).astype(np.int64)


def microseconds(ticks, rate):
    return (1_700_000_000_000_000 + (2_000_000 * ticks + rate) // (2 * rate)).astype("M8[us]")


def recording(time, **channels):
    """Each channel is its rate and its values."""
    clock = Column("time", Kind.TIMESTAMP if time.dtype.kind == "M" else Kind.NUMBER, Role.TIME)
    columns = [Column(name, unit="mV", rate=rate) for name, (rate, _) in channels.items()]
    period = 1 / max(rate for rate, _ in channels.values())
    arrays = [values for _, values in channels.values()]
    return Batch(Schema((clock, *columns), period=period), (time, *arrays))


def ecg(rows, seed=0):
    first = counts(rows, seed)
    second = first // 2 + np.random.default_rng(seed).integers(-1, 2, rows)
    return recording(np.arange(rows) / 360, I=(360, (first - 1024) / 200), II=(360, second / 200))


def several_rates(seconds, rates=(360, 125, 1), stamped=True):
    """Rows on the union of the channels' clocks."""
    base = int(np.lcm.reduce(rates))
    own = [np.arange(seconds * rate) * (base // rate) for rate in rates]
    ticks, channels = np.unique(np.concatenate(own)), {}
    for seed, (rate, at) in enumerate(zip(rates, own, strict=True)):
        values = np.full(len(ticks), np.nan)
        values[ticks.searchsorted(at)] = counts(len(at), seed) / 200
        channels[f"c{seed}"] = rate, values
    return recording(microseconds(ticks, base) if stamped else ticks / base, **channels)


def everything(seconds):
    """A column for each option of the signal layout."""
    batch, rng = several_rates(seconds, (1, 125, 90)), np.random.default_rng(0)
    rows, fast = len(batch), ~batch.missing("c2")
    spiky = counts(rows, 1) + 9000 * (rng.random(rows) < 0.004)
    more = {
        Column("beside"): np.where(fast, batch["c2"] * 2, np.nan),
        Column("wfdb"): (spiky - 42_977) / 7425.454545454545,
        Column("edf"): (counts(rows, 2, noise=60) + 0.49999237) * 0.0915541313801785,
        Column("printed"): np.round(counts(rows, 3) / 3000, 2),
        Column("stalls"): np.where(np.arange(rows) < 0.9 * rows, counts(rows, 4), 7.0),
        Column("computed"): np.where(rng.random(rows) < 0.05, rng.random(rows), np.nan),
        Column("absent"): np.full(rows, np.nan),
        Column("steps", Kind.INTEGER): np.arange(rows) // 70,
        Column("beat", Kind.CATEGORY, Role.LABEL, ("N", "V")): np.where(
            rng.random(rows) < 0.01, rng.integers(2, size=rows), -1
        ).astype(np.int32),
        Column("note", Kind.TEXT, Role.OTHER): np.full(rows, "vila", object),
    }
    schema = Schema((*batch.schema.columns, *more), period=batch.schema.period)
    return Batch(schema, (*batch.arrays, *more.values()))


def cut(batch, rows):
    return [batch.take(slice(start, start + rows)) for start in range(0, len(batch), rows)]
