"""Samples that were parsed from text, kept on disk so that memory does not grow with them."""

import os
import tempfile
import weakref
from collections.abc import Sequence
from threading import Lock

import numpy as np

from wearwire.tables.recordings.record import Floats, Request


class Spill:
    """A temporary file of arrays. It is a signal's `fetch`, and `add` gives the signal's key."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="wearwire-")  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def add(self, values: Floats) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(np.ascontiguousarray(values, np.float64).data)
        return offset

    def __call__(self, requests: Sequence[Request]) -> list[Floats]:
        arrays = [np.empty(stop - first) for _, first, stop in requests]
        with self._lock:
            for array, (offset, first, _) in zip(arrays, requests, strict=True):
                self._file.seek(offset + first * array.itemsize)
                self._file.readinto(array.data)
        return arrays
