"""Peers that code one channel's samples at a time: FLAC, SZ3, and pcodec on a recording.

Each gets the features alone, as the counts of the converter, which suits it best. It is charged
nothing for the clock, the labels, the gaps, or what turns counts back into values.
"""

import io
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.packing.codes import Integers
from wearwire.wire.schema import Kind
from wearwire.wire.signals import grid
from wearwire.wire.signals.grid import Grid

Samples = dict[str, NDArray[Any]]
_FLAC_BITS, _FLAC_CHANNELS = 24, 8
# A rate that FLAC's frame header has a short code for. It changes nothing else.
_FLAC_RATE = 8000


class Channels:
    """Takes the samples out of runs of the rows that it was made from, and puts them back."""

    def __init__(self, data: Batch) -> None:
        features = data.schema.features
        self.numeric = bool(features) and all(
            c.kind in (Kind.NUMBER, Kind.INTEGER) for c in features
        )
        self.grids: dict[str, Grid] = {}
        self.bits: dict[str, int] = {}
        for name, values in self._values(data).items() if self.numeric else ():
            if found := grid.find(values.view(np.int64), values.dtype.kind == "f"):
                low, high = int(found[1].min()), int(found[1].max())
                self.bits[name] = (high - low).bit_length()
                if self.bits[name] < 32:
                    self.grids[name] = found[0].from_count((low + high + 1) // 2)
                    continue
            self.bits[name] = 64

    def samples(self, batch: Batch) -> Samples:
        """32-bit counts, or the values themselves where they lie on no grid."""
        found = self._values(batch)
        for name in found.keys() & self.grids.keys():
            counts = self.grids[name].counts(
                found[name].view(np.int64), found[name].dtype.kind == "f"
            )
            found[name] = np.asarray(counts, np.int32)
        return found

    def restore(self, samples: Mapping[str, NDArray[Any]], like: Batch) -> Batch:
        arrays = dict(zip(like.schema.names, like.arrays, strict=True))
        for name, values in samples.items():
            array = arrays[name] = arrays[name].copy()
            if name in self.grids:
                counts: Integers = values.astype(np.int64)
                values = self.grids[name].cells(counts, array.dtype.kind == "f").view(array.dtype)
            # Counts have no -0.0, so a zero that comes back takes its sign from the original.
            present = ~like.missing(name)
            array[present] = np.where(values == array[present], array[present], values)
        return Batch(like.schema, tuple(arrays.values()))

    def _values(self, batch: Batch) -> Samples:
        found = {c.name: batch[c.name][~batch.missing(c.name)] for c in batch.schema.features}
        return {name: values for name, values in found.items() if len(values)}


class Flac:
    """libFLAC at its highest level. Channels go in pairs or in eights, whichever is smaller."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._subtype = "PCM_16" if max(channels.bits.values()) <= 16 else "PCM_24"

    @staticmethod
    def takes(channels: Channels) -> bool:
        return bool(channels.bits) and max(channels.bits.values()) <= _FLAC_BITS

    def write(self, batch: Batch, seq: int) -> list[bytes]:
        """Each stream's file header, which is not charged, and then its frames."""
        samples = self._channels.samples(batch)
        widths = (2, _FLAC_CHANNELS) if len(samples) > 2 else (2,)
        ways = [
            [part for names in _groups(samples, width) for part in self._file(samples, names)]
            for width in widths
        ]
        return min(ways, key=self.size)

    def read(self, parts: list[bytes], like: Batch) -> Batch:
        import soundfile

        files = [io.BytesIO(b"".join(parts[at : at + 2])) for at in range(0, len(parts), 2)]
        found = [soundfile.read(file, dtype="int32", always_2d=True)[0] for file in files]
        columns = [column >> self._spare_bits for samples in found for column in samples.T]
        names = [name for group in _groups(self._channels.samples(like), 1) for name in group]
        return self._channels.restore(dict(zip(names, columns, strict=True)), like)

    @staticmethod
    def size(parts: list[bytes]) -> int:
        return sum(map(len, parts[1::2]))

    @property
    def _spare_bits(self) -> int:
        return 16 if self._subtype == "PCM_16" else 8

    def _file(self, samples: Samples, names: list[str]) -> tuple[bytes, bytes]:
        import soundfile

        together = np.column_stack([samples[name] for name in names]) << self._spare_bits
        file = io.BytesIO()
        soundfile.write(
            file, together, _FLAC_RATE, self._subtype, format="FLAC", compression_level=1
        )
        whole, at, last = file.getvalue(), len(b"fLaC"), False
        while not last:
            last, at = whole[at] >= 0x80, at + 4 + int.from_bytes(whole[at + 1 : at + 4])
        return whole[:at], whole[at:]


class Pcodec:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels

    def write(self, batch: Batch, seq: int) -> list[bytes]:
        from pcodec import ChunkConfig, standalone

        samples = self._channels.samples(batch).values()
        return [standalone.simple_compress(values, ChunkConfig()) for values in samples]

    def read(self, parts: list[bytes], like: Batch) -> Batch:
        from pcodec import standalone

        found = [np.asarray(standalone.simple_decompress(part)) for part in parts]
        names = self._channels.samples(like)
        return self._channels.restore(dict(zip(names, found, strict=True)), like)


class Sz3:
    """It starts from the exact values, with each column's bound in whole counts."""

    def __init__(self, channels: Channels, bounds: Mapping[str, float], data: Batch) -> None:
        self._channels, self._bounds = channels, dict.fromkeys(channels.bits, 0.0) | dict(bounds)
        for name, found in channels.grids.items():
            dtype = data[name].dtype
            step = abs(np.diff(found.cells(np.arange(2), dtype.kind == "f").view(dtype))[0])
            self._bounds[name] = max(int(self._bounds[name] / step + 1e-6), 0.4)

    def write(self, batch: Batch, seq: int) -> list[bytes]:
        from pysz import sz, szConfig, szErrorBoundMode

        parts = []
        for name, values in self._channels.samples(batch).items():
            config = szConfig()
            config.errorBoundMode, config.absErrorBound = szErrorBoundMode.ABS, self._bounds[name]
            parts.append(sz.compress(values, config)[0].tobytes())
        return parts

    def read(self, parts: list[bytes], like: Batch) -> Batch:
        from pysz import sz

        found = {
            name: sz.decompress(np.frombuffer(part, np.uint8).copy(), v.dtype, v.shape)[0]
            for part, (name, v) in zip(parts, self._channels.samples(like).items(), strict=True)
        }
        return self._channels.restore(found, like)


def _groups(samples: Samples, width: int) -> list[list[str]]:
    """Channels of equal length, at most `width` together."""
    alike = defaultdict(list)
    for name, values in samples.items():
        alike[len(values)].append(name)
    return [some[at : at + width] for some in alike.values() for at in range(0, len(some), width)]
