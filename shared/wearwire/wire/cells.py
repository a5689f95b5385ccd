"""A batch as 64-bit cells and a list of its distinct texts, which is what a frame's body holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import DTYPES, Batch
from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_UNPACKED_BYTES
from wearwire.wire.packing.codes import Integers, Mask
from wearwire.wire.schema import Kind, Schema

# This byte occurs nowhere in UTF-8.
_END_OF_TEXT = b"\xff"


class CellConverter:
    """Converts the batches of one schema. A category or a text is its index, or -1 if missing."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        kinds = np.array([column.kind for column in schema.columns])
        self.floats: Mask = kinds == Kind.NUMBER
        self._dtypes = [DTYPES[column.kind] for column in schema.columns]
        self._texts: list[int] = (kinds == Kind.TEXT).nonzero()[0].tolist()
        self._categories: list[int] = (kinds == Kind.CATEGORY).nonzero()[0].tolist()
        sizes = [len(schema.columns[position].categories) for position in self._categories]
        self._category_counts = np.array(sizes, np.uint64)[:, None]

    def of(self, batches: Sequence[Batch]) -> tuple[Integers, Sequence[bytes]]:
        """Of batches of one length: the cells by batch, column and row, and the text sections."""
        frames, rows, arrays = len(batches), len(batches[0]), Batch.concat(batches).arrays
        if [a.dtype for a in arrays] != self._dtypes or set(map(len, arrays)) != {frames * rows}:
            raise DataError("the batch's arrays differ in length, or from their columns' kinds")
        cells: Integers = np.empty((len(arrays), frames * rows), np.int64)
        for position, array in enumerate(arrays):
            if position not in self._texts:
                cells[position] = array.view(np.int64) if array.itemsize == 8 else array
        if fault := self._stray_category(cells):
            raise DataError(fault)
        cells = cells.reshape(len(arrays), frames, rows).swapaxes(0, 1)
        sections: Sequence[bytes] = [b""] * frames
        if self._texts:
            columns = (arrays[position].reshape(frames, rows).tolist() for position in self._texts)
            indexes, sections = zip(
                *map(self._index_texts, zip(*columns, strict=True)), strict=True
            )
            cells[:, self._texts] = indexes
        return np.ascontiguousarray(cells), sections

    def read_texts(self, body: Cursor, rows: int) -> list[str]:
        if not self._texts:
            return []
        *texts, rest = body.take(body.varint()).split(_END_OF_TEXT, rows * len(self._texts))
        if rest:
            raise BadFrame("the text section is cut short, or holds more texts than cells")
        try:
            return [text.decode() for text in texts]
        except UnicodeDecodeError as error:
            raise BadFrame("a text is not UTF-8") from error

    def batch(self, cells: Integers, texts: Sequence[list[str]], rows: Sequence[int]) -> Batch:
        """From the cells of frames that lie end to end, with each frame's texts and rows."""
        if fault := self._stray_category(cells):
            raise BadFrame(fault)
        arrays: list[NDArray[Any]] = list(cells)
        for position in self._categories:
            arrays[position] = cells[position].astype(np.int32)
        if self._texts:
            found = _look_up(cells[self._texts], texts, rows)
            for position, column in zip(self._texts, found, strict=True):
                arrays[position] = column
        pairs = zip(arrays, self._dtypes, strict=True)
        return Batch(self.schema, tuple([a if a.dtype == to else a.view(to) for a, to in pairs]))

    def _index_texts(self, columns: Sequence[list[Any]]) -> tuple[list[list[int]], bytes]:
        """One frame's text columns as indexes, and its text section."""
        indexes: dict[Any, int] = {None: -1}
        try:
            cells = [[indexes.setdefault(t, len(indexes) - 1) for t in own] for own in columns]
            texts = list(indexes)[1:]
            section = b"".join([str.encode(text) + _END_OF_TEXT for text in texts])
        except (TypeError, UnicodeEncodeError) as error:
            name = self.schema.names[self._texts[-1]]
            raise DataError(f"a cell in or before column {name!r} is not valid text") from error
        # No text is longer than the section, so a small frame needs no count.
        if len(section) * len(cells) * len(cells[0]) > MAX_UNPACKED_BYTES and (
            fault := _too_much_text(texts, np.array(cells), np.array([0]))
        ):
            raise DataError(fault)
        return cells, varint(len(section)) + section

    def _stray_category(self, cells: Integers) -> str | None:
        if self._categories:
            stray = (cells[self._categories] + 1).view(np.uint64) > self._category_counts
            if stray.any():
                name = self.schema.names[self._categories[stray.any(axis=1).argmax()]]
                return f"column {name!r} holds a category that the schema does not list"
        return None


def _look_up(cells: Integers, texts: Sequence[list[str]], rows: Sequence[int]) -> NDArray[Any]:
    counts = np.array([len(frame) for frame in texts])
    if ((cells < -1) | (cells >= counts.repeat(rows))).any():
        raise BadFrame("a cell names a text that the frame does not hold")
    cells = np.where(cells < 0, -1, cells + (counts.cumsum() - counts).repeat(rows))
    every = [text for frame in texts for text in frame]
    if fault := _too_much_text(every, cells, np.cumsum([0, *rows[:-1]])):
        raise BadFrame(fault)
    return np.array([*every, None], object)[cells]


def _too_much_text(texts: list[str], cells: Integers, frame_starts: Integers) -> str | None:
    """Cells share one copy of a text here, but whatever writes them out repeats it."""
    by_row = np.array([*map(len, texts), 0])[cells].sum(axis=0)
    total = np.add.reduceat(np.append(by_row, 0), frame_starts).max()
    if total > MAX_UNPACKED_BYTES:
        return f"a frame's cells hold {total:,} characters; the limit is {MAX_UNPACKED_BYTES:,}"
    return None
