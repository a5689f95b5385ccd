"""The examples that this worker has lately scored, which spare a refit the decoding of frames.

They are only a cache: a refit reads whatever they lack from the store, and comes to the same.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.models.online.history import usual_refit
from wearwire.store.frames import StoredFrame
from wearwire.worker.stored_readings import Texts

# Over all model groups.
MOST_CELLS = 1 << 24
# A refit counts in readings, and so may ask for somewhat more examples than is usual.
MARGIN = 1.25


class Learnable(NamedTuple):
    """Examples, each with its frame, its row there, its label, and whether it is never learned."""

    X: Floats
    frame_ids: Indices
    rows: Indices
    labels: Texts
    left_out: NDArray[np.bool_]

    def take(self, rows: NDArray[Any]) -> "Learnable":
        return Learnable._make(array[rows] for array in self)

    @classmethod
    def concat(cls, parts: Iterable["Learnable"]) -> "Learnable":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


@dataclass
class _Kept:
    """Each chunk's frames, and the examples that it completed, which may lie in earlier frames."""

    inputs: Inputs
    chunks: deque[tuple[list[int], Learnable | None]] = field(default_factory=deque)
    examples: int = 0

    @property
    def cells(self) -> int:
        return self.examples * prod(self.inputs.shape)

    def add(self, frame_ids: list[int], examples: Learnable | None) -> None:
        self.chunks.append((frame_ids, examples))
        self.examples += len(examples.X) if examples else 1

    def drop_oldest(self) -> None:
        examples = self.chunks.popleft()[1]
        self.examples -= len(examples.X) if examples else 1


class RecentExamples:
    """By model group. Targets that look ahead change with later frames, and are never kept."""

    def __init__(self) -> None:
        self._groups: dict[int, _Kept] = {}

    def clear(self) -> None:
        """Once other workers may have completed these frames' examples."""
        self._groups.clear()

    def add(
        self, group_id: int, inputs: Inputs, frame_ids: list[int], examples: Learnable | None
    ) -> None:
        if inputs.horizon:
            return
        own = self._groups.get(group_id)
        if own is None or own.inputs != inputs:
            own = self._groups[group_id] = _Kept(inputs)
        own.add(frame_ids, examples)
        most = MARGIN * usual_refit(inputs)
        while own.examples > most:
            own.drop_oldest()
        while sum(kept.cells for kept in self._groups.values()) > MOST_CELLS:
            max(self._groups.values(), key=lambda kept: kept.cells).drop_oldest()

    def of(
        self, group_id: int, inputs: Inputs, stored: Sequence[StoredFrame]
    ) -> tuple[list[Learnable], list[StoredFrame]]:
        """These frames' examples, with the labels that stand now; and the frames that it lacks."""
        own = self._groups.get(group_id)
        chunks = own.chunks if own and own.inputs == inputs else ()
        known = {frame_id for frame_ids, _ in chunks for frame_id in frame_ids}
        late = {frame.id: frame.late_labels for frame in stored if frame.id in known}
        lacking = [frame for frame in stored if frame.id not in known]
        parts = [
            examples
            for _, examples in (chunks if late else ())
            if examples and not late.keys().isdisjoint(examples.frame_ids.tolist())
        ]
        if not parts:
            return [], lacking
        found = Learnable.concat(parts)
        if not (wanted := np.isin(found.frame_ids, list(late))).all():
            found = found.take(wanted)
        places = zip(found.frame_ids.tolist(), found.rows.tolist(), strict=True)
        for at, (frame_id, row) in enumerate(places):
            if (labels := late[frame_id]) is not None:
                found.labels[at] = labels[row]
        return [found], lacking
