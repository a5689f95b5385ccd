"""The schema of each plain JSON device's last stored readings, which its next are read against."""

from collections import defaultdict
from collections.abc import Collection

from wearwire.store import spools
from wearwire.store.database import Store
from wearwire.wire.sender_values import SenderValues
from wearwire.worker.group_inputs import measured_keys

# A stream, and a device's name.
Device = tuple[str, str]
_MOST_KEPT = 100_000
# Bounds the memory for what senders' values have shown, counted in their keys.
_MOST_KEYS = 1_000_000


class LastDigests:
    """A cache, which holds only while no other worker has had these devices' partitions.

    `measured` are the keys that the operator's model reads as measurements.
    """

    def __init__(self, store: Store, measured: Collection[str] = ()) -> None:
        self._store, self._measured = store, measured
        self._values: dict[Device, SenderValues] = {}
        self._learned: dict[str, frozenset[str]] = {}
        self._uses = 0
        self._kept: dict[Device, bytes] = {}

    def of(self, devices: Collection[Device]) -> dict[Device, bytes]:
        """A device that has stored no readings is left out."""
        if len(self._kept) > _MOST_KEPT:
            self._kept.clear()
        self._uses += 1
        # A stream that has shown no measurement yet is asked about again, once in a step.
        self._learned = {stream: keys for stream, keys in self._learned.items() if keys}
        if not self._uses % 64 and sum(map(len, self._values.values())) > _MOST_KEYS:
            self._values.clear()
            self._learned.clear()
        missing = defaultdict(set)
        for stream, name in set(devices).difference(self._kept):
            missing[stream].add(name)
        if missing:
            with self._store.read() as db:
                for stream, names in missing.items():
                    for name, digest in spools.latest_digests(db, stream, names).items():
                        self._kept[stream, name] = digest
        return {device: self._kept[device] for device in devices if device in self._kept}

    def values_of(self, device: Device) -> SenderValues:
        """What the device's values have shown to this worker, and its stream's to any."""
        if (values := self._values.get(device)) is None:
            values = self._values[device] = SenderValues(self._measured or self._keys(device[0]))
        return values

    def _keys(self, stream: str) -> frozenset[str]:
        if stream not in self._learned:
            with self._store.read() as db:
                self._learned[stream] = measured_keys(db, stream)
        return self._learned[stream]

    def storing(self, device: Device, digest: bytes) -> None:
        """Readings of this schema are about to be stored. If it is another, the store decides."""
        if self._kept.get(device, digest) != digest:
            del self._kept[device]
