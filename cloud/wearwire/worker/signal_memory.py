"""What `signal_quality` remembers of a subject, as the bytes in its `signal`.

They are a checksum of all the inputs' names, the memory, and a checksum of each name. By those, a
sensor that was lost is still known to be lost after the model's inputs have changed.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.signal_quality import CLOCK, FIELDS, new_memory
from wearwire.store.subjects import Subject

_MARK, _NUMBER = 4, 8


def load(inputs: Inputs, subjects: Sequence[Subject]) -> Floats:
    """A row for each subject."""
    mark, size = _marks(inputs.names)[0], new_memory(inputs).nbytes
    saved = bytearray().join(
        signal[_MARK : _MARK + size] if signal.startswith(mark) else _carried(signal, inputs)
        for signal in (subject.signal or b"" for subject in subjects)
    )
    return np.frombuffer(saved, "<f8").reshape(len(subjects), -1)


def save(inputs: Inputs, subjects: Sequence[Subject], memory: Floats) -> None:
    mark, each = _marks(inputs.names)
    rows = memory.astype("<f8").view(f"V{memory[0].nbytes}")[:, 0].tolist()
    for subject, own in zip(subjects, rows, strict=True):
        subject.signal = mark + own + each


def _carried(signal: bytes, inputs: Inputs) -> bytes:
    """The memory of those inputs that were also among the earlier ones."""
    memory = new_memory(inputs)[0].astype("<f8")
    count, rest = divmod(len(signal) - _MARK - CLOCK * _NUMBER, FIELDS * _NUMBER + _MARK)
    if count > 0 and not rest:
        old = np.frombuffer(signal, "<f8", CLOCK + FIELDS * count, _MARK)
        marks = np.frombuffer(signal[-_MARK * count :], "<u4")
        now, then = np.nonzero(np.frombuffer(_marks(inputs.names)[1], "<u4")[:, None] == marks)
        memory[:CLOCK] = old[:CLOCK]
        memory[CLOCK:].reshape(FIELDS, -1)[:, now] = old[CLOCK:].reshape(FIELDS, -1)[:, then]
    return bytes(memory)


@lru_cache(16)
def _marks(names: tuple[str, ...]) -> tuple[bytes, bytes]:
    whole, *each = (zlib.crc32(ascii(own).encode()).to_bytes(_MARK) for own in (names, *names))
    return whole, b"".join(each)
