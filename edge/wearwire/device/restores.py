"""Notice that a device's spool was restored from a backup, before it numbers any frame.

A restored spool would use its numbers a second time. A worker's receipt says so too, but only
afterwards, and not for a new frame that happens to equal the stored one. So a device stamps an
empty file beside the spool as it opens and closes, and notes that file's times in the spool. A copy
of the folder changes the file's ctime, and an older `spool.db` alone holds an older note. A false
alarm, as after a `chown`, costs a new epoch and nothing else.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from wearwire.device.spool import Spool


def was_restored(spool: Spool) -> bool:
    return "stamp" in spool.notes and spool.notes["stamp"] != _times(spool.folder / "stamp")


def stamp(spool: Spool) -> None:
    path = spool.folder / "stamp"
    # Without the file, receipts still show a restore.
    with suppress(OSError):
        path.touch(mode=0o600)
        os.utime(path, ns=(time.time_ns(),) * 2)
    spool.note({"stamp": _times(path)})


def _times(path: Path) -> str:
    return f"{path.stat().st_mtime_ns} {path.stat().st_ctime_ns}" if path.exists() else ""
