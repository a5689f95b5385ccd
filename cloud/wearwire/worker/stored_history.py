"""A model group's past examples, which its learner fits a new feature map on and learns again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Inputs
from wearwire.store import frames
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.worker.examples import StoredExamples, load_examples, rows_for
from wearwire.worker.group_inputs import stored_inputs
from wearwire.worker.recent_examples import Learnable, RecentExamples
from wearwire.worker.stored_readings import Bookmarks, Texts


@dataclass
class StoredHistory:
    """The learner's `History`, read from the store. A frame's number is its id."""

    db: Connection
    schemas: Schemas
    row: GroupRow
    columns: int
    recent: RecentExamples
    # What `latest` has loaded, which a refit goes on to learn: the inputs, frames and examples.
    _latest: tuple[Inputs, set[int], Learnable] | None = None

    def first_frame(self, examples: int, since: int) -> int:
        row = self.row
        rows = rows_for(row, self.columns, examples)
        kept = frames.latest(self.db, row.id, rows, labelled=True, since=since)
        return kept[0].id if sum(frame.rows for frame in kept) >= rows else since

    def latest(
        self, inputs: Inputs, examples: int, since: int, *, new_categories: bool
    ) -> tuple[Inputs, Floats]:
        row = self.row
        rows = rows_for(row, len(inputs.names), examples)
        if not (stored := frames.latest(self.db, row.id, rows, labelled=False, since=since)):
            return inputs, np.empty(0)
        if new_categories:
            inputs = stored_inputs(self.db, self.schemas, stored, inputs)
        if not (parts := list(self._load(inputs, stored, Bookmarks()))):
            return inputs, np.empty(0)
        loaded = Learnable.concat(parts) if len(parts) > 1 else parts[0]
        loaded = loaded.take(np.lexsort((loaded.rows, loaded.frame_ids)))
        self._latest = inputs, {frame.id for frame in stored}, loaded
        return inputs, loaded.X

    def labelled(self, inputs: Inputs, since: int) -> Iterator[tuple[Floats, Codes]]:
        bookmarks, latest = Bookmarks(), self._latest
        ids, loaded = latest[1:] if latest and latest[0] is inputs else (set(), None)
        with_labels: list[int] = []
        for page in frames.labelled_since(self.db, self.row.id, since):
            with_labels += (frame.id for frame in page)
            unread = [frame for frame in page if frame.id not in ids]
            yield from ((p.X, self._codes(p)) for p in self._load(inputs, unread, bookmarks))
        if loaded:
            yield (
                loaded.X,
                np.where(np.isin(loaded.frame_ids, with_labels), self._codes(loaded), -1),
            )

    def with_labels(self, inputs: Inputs, since: int) -> Iterator[tuple[StoredExamples, Codes]]:
        bookmarks = Bookmarks()
        for page in frames.labelled_since(self.db, self.row.id, since):
            for part in load_examples(self.db, self.schemas, inputs, page, bookmarks):
                yield part, self._codes(part)

    def learned_by_spool(self, inputs: Inputs, since: int) -> Counter[int]:
        parts = self.with_labels(inputs, since)
        return Counter(chain.from_iterable(part.spools[y >= 0].tolist() for part, y in parts))

    def _load(
        self, inputs: Inputs, stored: list[StoredFrame], bookmarks: Bookmarks
    ) -> Iterator[Learnable]:
        found, lacking = self.recent.of(self.row.id, inputs, stored)
        for part in load_examples(self.db, self.schemas, inputs, lacking, bookmarks):
            yield Learnable(part.X, part.frame_ids, part.rows, part.labels, part.left_out)
        yield from found

    def _codes(self, part: Learnable | StoredExamples) -> Codes:
        return np.where(part.left_out, -1, codes_of(self.row, part.labels))


def codes_of(row: GroupRow, labels: Texts) -> Codes:
    """Each label's class, or -1."""
    texts = labels.tolist()
    known = {text: row.code(text) for text in set(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)
