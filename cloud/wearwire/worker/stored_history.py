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
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.worker.examples import StoredExamples, load_all_examples, load_examples, rows_for
from wearwire.worker.group_inputs import stored_inputs
from wearwire.worker.stored_readings import Bookmarks, Texts


@dataclass
class StoredHistory:
    """The learner's `History`, read from the store. A frame's number is its id."""

    db: Connection
    schemas: Schemas
    row: GroupRow
    columns: int
    # What `latest` has loaded, which a refit goes on to learn: the inputs, frames and examples.
    _latest: tuple[Inputs, set[int], StoredExamples] | None = None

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
        loaded = load_all_examples(self.db, self.schemas, inputs, stored)
        self._latest = inputs, {frame.id for frame in stored}, loaded
        return inputs, loaded.X

    def labelled(self, inputs: Inputs, since: int) -> Iterator[tuple[Floats, Codes]]:
        return ((part.X, y) for part, y in self.with_labels(inputs, since))

    def with_labels(self, inputs: Inputs, since: int) -> Iterator[tuple[StoredExamples, Codes]]:
        for part in self._labelled_parts(inputs, since):
            yield part, np.where(part.left_out, -1, codes_of(self.row, part.labels))

    def _labelled_parts(self, inputs: Inputs, since: int) -> Iterator[StoredExamples]:
        bookmarks, latest = Bookmarks(), self._latest
        ids, loaded = latest[1:] if latest and latest[0] is inputs else (set(), None)
        for page in frames.labelled_since(self.db, self.row.id, since):
            unread = [frame for frame in page if frame.id not in ids]
            yield from load_examples(self.db, self.schemas, inputs, unread, bookmarks)
            if loaded and len(unread) < len(page):
                yield loaded.take(np.isin(loaded.frame_ids, [frame.id for frame in page]))

    def learned_by_spool(self, inputs: Inputs, since: int) -> Counter[int]:
        parts = self.with_labels(inputs, since)
        return Counter(chain.from_iterable(part.spools[y >= 0].tolist() for part, y in parts))


def codes_of(row: GroupRow, labels: Texts) -> Codes:
    """Each label's class, or -1."""
    texts = labels.tolist()
    known = {text: row.code(text) for text in set(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)
