"""A frame between its admission and the store."""

from dataclasses import dataclass
from typing import Any

from wearwire.store.sources import Source
from wearwire.wire.batch import Batch


@dataclass(eq=False)
class Turn:
    """A new frame that is next in its source's order, or `late` to fill a gap in it.

    Scoring gives it its `id`.
    """

    source: Source
    channel: str
    seq: int
    frame: bytes
    fingerprint: bytes
    received_at: float
    batch: Batch
    late: bool
    id: int = 0

    def row(self) -> dict[str, Any]:
        """Its row in the store as a frame of no cohort, from where its source stands now."""
        return {
            "source_id": self.source.id,
            "seq": self.seq,
            "digest": self.batch.schema.digest,
            "fingerprint": self.fingerprint,
            "received_at": self.received_at,
            "rows": len(self.batch),
            "offset": self.source.offset,
            "position": self.source.position,
            "subject": self.source.binding.subject,
            "many_subjects": self.source.many_subjects,
            "cohort_id": None,
            "scored": False,
            "labelled": False,
            "model_version": None,
            "last_label": self.source.last_label,
            "payload": self.frame,
        }
