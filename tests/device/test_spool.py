import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from tests.receipting import numbered
from wearwire.device.batcher import Batcher
from wearwire.device.spool import Spool
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.frame import decode, read_header


def everything(spool, outbox):
    return spool.read(outbox, range(outbox.next_seq), 1000, 1 << 30)


def test_batches_close_by_size_and_the_rest_ages_from_its_own_start():
    batcher, rows = Batcher(rows=4, age=10), numbered(11)
    assert batcher.add(rows.take(slice(2)), now=1) == []
    assert batcher.add(rows.take(slice(2, 3)), now=2) == []
    assert batcher.deadline == 11
    full = batcher.add(rows.take(slice(3, None)), now=5)
    assert ([len(batch) for batch in full], batcher.deadline) == ([4, 4], 15)
    assert Batch.concat(full + batcher.flush()) == rows
    assert batcher.flush() == []


def test_frames_and_counters_survive_and_only_a_receipt_deletes(tmp_path):
    batch = numbered(5)
    with closing(Spool(tmp_path, max_bytes=1)) as spool:
        ann, bob = spool.outbox("s", "ann", "up"), spool.outbox("s", "bob", "up")
        spool.append([(ann, batch), (bob, batch), (ann, batch), (ann, batch)], {"at": "3"})
        spool.settle(ann, everything(spool, ann)[1], None)
    with closing(Spool(tmp_path, max_bytes=1)) as spool:
        again = spool.outbox("s", "ann", "up")
        assert (again.next_seq, again.position, again.waiting_rows) == (3, 15, 10)
        assert (spool.notes, spool.full) == ({"at": "3"}, True)
        frames = [spooled.frame for spooled in everything(spool, again)]
        assert [read_header(frame)[:2] for frame in frames] == [(ann.epoch, 0), (ann.epoch, 2)]
        assert decode(frames[1], spool.schema(batch.schema.digest)) == batch
        for outbox in spool.outboxes:
            for spooled in everything(spool, outbox):
                spool.settle(outbox, spooled, None)
        assert not spool.full


def test_a_full_disk_commits_nothing_and_spends_no_seq(tmp_path):
    with closing(Spool(tmp_path)) as spool:
        outbox, many = spool.outbox("s", "ann", "up"), [numbered(5)] * 500
        spool._file.db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(WearwireError, match="disk is full"):
            spool.append([(outbox, batch) for batch in many], {"at": "1"})
        assert (outbox.next_seq, spool.notes, spool.waiting_frames) == (0, {}, 0)
        spool._file.db.execute("PRAGMA max_page_count = 10000")
        spool.append([(outbox, many[0])])
    with closing(Spool(tmp_path)) as spool:
        assert [spooled.serial for spooled in everything(spool, spool.outboxes[0])] == [0]
        assert spool.schema(many[0].schema.digest) == many[0].schema


def test_rejected_frames_are_bounded_too(tmp_path):
    with closing(Spool(tmp_path, max_bytes=10)) as spool:
        outbox = spool.outbox("s", "ann", "up")
        spool.append([(outbox, numbered(5))])
        spool.settle(outbox, everything(spool, outbox)[0], "bad")
        with pytest.raises(WearwireError, match="full of frames that were rejected"):
            spool.append([(outbox, numbered(5))])


def test_a_spool_is_private_and_serves_one_process(tmp_path):
    folder = tmp_path / "spool"
    Spool(folder).close()
    with closing(Spool(folder)) as spool:
        with pytest.raises(DataError, match="in use"):
            Spool(folder)
        opening = "import pathlib, wearwire.device.spool as s; s.Spool(pathlib.Path('spool'))"
        other = subprocess.run([sys.executable, "-c", opening], cwd=tmp_path, capture_output=True)
        assert b"in use by another process" in other.stderr
        spool.append([], {"a": "b"})
        modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (modes, stat.S_IMODE(folder.stat().st_mode)) == ({0o600}, 0o700)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 99", "newer wearwire"),
        ("PRAGMA application_id = 0", "not a wearwire spool"),
        (None, "not a database"),
    ],
)
def test_a_newer_foreign_or_damaged_spool_is_left_as_it_is(tmp_path, change, cause):
    Spool(tmp_path).close()
    path = tmp_path / "spool.db"
    if change:
        with closing(sqlite3.connect(path)) as db:
            db.execute(change)
    else:
        path.write_bytes(b"garbage" * 1000)
    before = path.read_bytes()
    with pytest.raises(WearwireError, match=cause):
        Spool(tmp_path)
    assert path.read_bytes() == before


def test_a_file_is_no_place_for_a_spool(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DataError, match="needs a folder"):
        Spool(tmp_path / "file")
