"""A frame between its admission and the store."""

from dataclasses import dataclass
from typing import Any

from wearwire.store.spools import SpoolRow
from wearwire.wire.batch import Batch


@dataclass(eq=False)
class AdmittedFrame:
    """A new frame that is next in its spool's order, or `late` to fill a gap in it.

    Scoring gives it its `id`.
    """

    spool: SpoolRow
    channel: str
    seq: int
    frame: bytes
    fingerprint: bytes
    received_at: float
    batch: Batch
    late: bool
    id: int = 0

    def row(self) -> dict[str, Any]:
        """Its row in the store as a frame of no model group, from where its spool stands now."""
        return {
            "spool_id": self.spool.id,
            "seq": self.seq,
            "digest": self.batch.schema.digest,
            "fingerprint": self.fingerprint,
            "received_at": self.received_at,
            "rows": len(self.batch),
            "offset": self.spool.offset,
            "position": self.spool.position,
            "subject": self.spool.binding.subject,
            "many_subjects": self.spool.many_subjects,
            "group_id": None,
            "scored": False,
            "labelled": False,
            "model_version": None,
            "last_label": self.spool.last_label,
            "payload": self.frame,
        }
