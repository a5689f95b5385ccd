"""Our own frames, as a device would make them at each point of its stream."""

from collections.abc import Collection

from wearwire.wire import frame
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.learning import Learned
from wearwire.wire.schema import Schema


class Frames:
    def __init__(self, data: Batch, codec: frame.Codec) -> None:
        self._data, self._codec = data, codec
        self._learned: dict[int, Learned] = {}

    def learn(self, batch_rows: int, seqs: Collection[int]) -> list[bytes]:
        """Go through the whole stream, to write these frames. Returns the codebooks' messages."""
        self._learned, learned, schemas = {}, Learned(), set[Schema]()
        # A batch past a frame's limits goes in parts, each of which fits its own predictors.
        whole = frame.SIGNAL_ROWS <= batch_rows <= frame.most_rows(self._data.schema)
        if self._codec is frame.Codec.AUTO and whole and batch_rows < len(self._data):
            for seq, start in enumerate(range(0, len(self._data), batch_rows)):
                learned = learned.after(self._data.take(slice(start, start + batch_rows)), start)
                if learned.schema:
                    schemas.add(learned.schema)
                if seq in seqs:
                    self._learned[seq] = learned
        return list(map(frame.encode_schema, schemas))

    def write(self, batch: Batch, seq: int) -> list[bytes]:
        return self._write(self._learned.get(seq, Learned()).coded(batch), seq)

    def read(self, frames: list[bytes], like: Batch) -> Batch:
        learned = self._learned.get(frame.read_header(frames[0], verify=False).seq, Learned())
        return frame.decode_many(frames, learned.schema or like.schema)[0]

    def _write(self, batch: Batch, seq: int) -> list[bytes]:
        """A batch that is past a frame's limits goes as two halves."""
        try:
            return [frame.encode(batch, 0, seq, self._codec)]
        except DataError:
            if len(batch) == 1:
                raise
        middle = len(batch) // 2
        first = self._write(batch.take(slice(middle)), seq)
        return first + self._write(batch.take(slice(middle, None)), seq + len(first))
