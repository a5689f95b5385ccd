"""Batches for the codec's tests."""

import zlib

import numpy as np
from hypothesis import strategies as st

from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch
from wearwire.wire.schema import Column, Kind, Schema

CATEGORIES = ("rest", "walk", "löpa")
INT64 = st.integers(-(2**63), 2**63 - 1)
CELLS = {
    Kind.NUMBER: [
        st.floats(),
        st.floats(width=32),
        st.floats(-1e3, 1e3).map(lambda value: round(value, 2)),
        st.integers(0, 200).map(lambda count: count * 0.1),
        st.sampled_from([0.0, -0.0, 1.5, np.nan, -np.nan, np.inf, -np.inf, 0.1 + 0.2, 5e-324]),
        INT64.map(lambda bits: np.int64(bits).view(np.float64)),
    ],
    Kind.INTEGER: [INT64, st.integers(-3, 3), st.sampled_from([MISSING_INTEGER, 2**63 - 1, 0])],
    Kind.CATEGORY: [st.integers(-1, len(CATEGORIES) - 1)],
    Kind.TEXT: [st.none() | st.text(max_size=12)],
    Kind.TIMESTAMP: [INT64, st.integers(0, 99).map(lambda s: 1_700_000_000_000_000 + s * 10**6)],
}


def batch_of(**arrays):
    kinds = {dtype: kind for kind, dtype in DTYPES.items()}
    columns = [
        Column(name, kinds[array.dtype], categories=CATEGORIES * (array.dtype == np.int32))
        for name, array in arrays.items()
    ]
    return Batch(Schema(tuple(columns)), tuple(arrays.values()))


@st.composite
def batches(draw):
    rows, arrays = draw(st.integers(0, 24)), {}
    for kind in draw(st.lists(st.sampled_from([*Kind, Kind.NUMBER]), min_size=1, max_size=5)):
        cells = st.one_of(draw(st.lists(st.sampled_from(CELLS[kind]), min_size=1, max_size=2)))
        values = draw(st.lists(cells, min_size=rows, max_size=rows))
        arrays[f"c{len(arrays)}"] = np.array(values, DTYPES[kind])
    return batch_of(**arrays)


def signals(rows, seed=0):
    """A column for each of the codec's steps."""
    rng = np.random.default_rng(seed)
    walk = rng.integers(-40, 41, rows).cumsum()
    noise = rng.integers(0, 5000, rows)
    odd = np.where(rng.random(rows) < 0.2, rng.choice([np.nan, np.inf, -0.0], rows), noise / 10)
    return batch_of(
        time=np.datetime64("2026-03-01", "us") + rng.integers(990, 998, rows).cumsum() * 1000,
        walk=walk / 100,
        beside_walk=(walk + rng.integers(0, 2, rows).cumsum()) / 100,
        smooth=np.rint(1e6 * np.sin(np.arange(rows) / 20)).astype(np.int64),
        noise=noise.astype(float),
        beside_noise=noise + rng.integers(0, 3, rows),
        bell=np.rint(rng.laplace(0, 9, rows)),
        grid=np.round(4000 + rng.integers(0, 12, rows) * 0.51282, 2),
        rounded_off=rng.choice(
            [120, 140, 110, 77, 91, 200], rows, p=[0.5, 0.3, 0.1] + [0.1 / 3] * 3
        ),
        computed=noise * 0.01,
        single=np.round(rng.normal(36.8, 0.4, rows), 1).astype(np.float32).astype(float),
        odd=odd,
        absent=np.where(rng.random(rows) < 0.9, MISSING_INTEGER, noise),
        activity=(rng.random(rows) < 0.05).astype(np.int32),
        note=rng.choice(np.array([None, "", "ökad puls"], object), rows),
    )


def resealed(message):
    """With a checksum that fits, so that damage reaches the decoder behind it."""
    return bytes(message[:-4]) + zlib.crc32(message[:-4]).to_bytes(4, "little")
