"""What a spool has learned about its signals outlives the process."""

import sqlite3
from contextlib import closing

from tests.wire.recordings import cut, ecg
from wearwire.device.spool import Spool
from wearwire.wire import frame
from wearwire.wire.learning import encode_stream


def test_a_spool_that_is_reopened_at_every_step_makes_the_frames_of_one_that_is_not(tmp_path):
    batches = cut(ecg(9000), 360)
    for at in range(0, len(batches), 2):
        with closing(Spool(tmp_path, durable=False)) as spool:
            outbox = spool.outbox("default", "bed-1", "up")
            spool.append([(outbox, batch) for batch in batches[at : at + 2]])
    frames, schemas = encode_stream(batches)
    with closing(Spool(tmp_path)) as spool:
        [outbox] = spool.outboxes
        spooled = spool.read(outbox, range(len(batches)), len(batches), 1 << 20)
        assert [frame.renumber(each.frame, 0, each.serial) for each in spooled] == frames
        assert len(schemas) > 1
        assert all(spool.schema(digest) == schema for digest, schema in schemas.items())


def test_damage_to_the_readings_kept_for_learning_stops_nothing(tmp_path):
    first, second = cut(ecg(720), 360)
    with closing(Spool(tmp_path)) as spool:
        spool.append([(spool.outbox("default", "bed-1", "up"), first)])
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        assert db.execute("UPDATE history SET frame = substr(frame, 1, 40)").rowcount == 1
    with closing(Spool(tmp_path)) as spool:
        spool.append([(outbox := spool.outboxes[0], second)])
        [spooled] = spool.read(outbox, range(1, 2), 1, 1 << 20)
        schema = spool.schema(frame.read_header(spooled.frame).digest)
    assert frame.decode(spooled.frame, schema) == second
