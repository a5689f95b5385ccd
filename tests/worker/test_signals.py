"""Frames that name a codebook, on their way through a worker and out of the store."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import delete

from tests.wire.recordings import cut, ecg
from tests.worker.rig import receipt_in, save_model
from wearwire.dashboard import export
from wearwire.store import tables
from wearwire.store.leases import LeaseLost
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.learning import encode_stream
from wearwire.wire.rounding import bounded, rounded
from wearwire.wire.schema import Column, Kind, Role

UP = topics.up("default", "bed-1")


def labelled(rows):
    signal = ecg(rows)
    label = Column("state", Kind.CATEGORY, Role.LABEL, ("calm", "beat"))
    columns = (*signal.schema.columns, label)
    schema = replace(signal.schema, columns=columns, classes=label.categories, positive="beat")
    return Batch(schema, (*signal.arrays, (signal["II"] > 0.05).astype(np.int32)))


def exported(rig, what="readings"):
    with rig.store.read() as db:
        return Batch.concat(list(export.EXPORTS[what](db, None)))


def test_a_lost_codebook_is_asked_for_and_windows_run_on_across_it(start, tmp_path):
    whole = labelled(1900)
    model = save_model(tmp_path / "model", whole, window=50, stride=25)
    rig = start(model=tmp_path / "model")
    frames, schemas = encode_stream(cut(whole, 190))
    plain, coded = schemas.values()
    announce = [(UP, frame.encode_schema(schema)) for schema in (plain, coded)]

    receipt = receipt_in(rig.deliver(announce[0], *((UP, each) for each in frames)))
    assert (receipt.unknown_schemas, receipt.stored) == ([coded.digest], [0, 1])
    # Frames that wait for an earlier one, and the tail of a window, are decoded from the store.
    rig.deliver(announce[1], (UP, frames[2]), *((UP, each) for each in frames[4:]))
    rig.crash()
    rig.deliver((UP, frames[3]))

    stored = exported(rig)
    assert all(stored[name].tobytes() == whole[name].tobytes() for name in ("time", "I", "II"))
    scored = ~np.isnan(model.score_rows(whole)[:, 0])
    assert exported(rig, "predictions")["time"].tolist() == whole["time"][scored].tolist()


def test_a_codebook_that_a_restored_store_lacks_is_asked_for_again(rig):
    frames, named = encode_stream(cut(ecg(1900), 190))
    coded = list(named.values())[-1]
    rig.deliver(*((UP, frame.encode_schema(schema)) for schema in named.values()))
    # The store comes back as it was before the codebook, under a worker that never stopped.
    with rig.store.write() as db:
        db.execute(delete(tables.schemas).where(tables.schemas.c.digest == coded.digest))
        db.execute(delete(tables.workers))
    with pytest.raises(LeaseLost):
        rig.upkeep()
    rig.upkeep()
    receipt = receipt_in(rig.deliver((UP, frames[-1])))
    assert (receipt.unknown_schemas, receipt.stored) == ([coded.digest], [])


def test_an_export_states_each_readings_bound(start):
    rig, exact = start(), ecg(100)
    rig.send([exact], device="exact")
    rig.send([rounded(exact, bounded(exact.schema, "I=0.05"))], device="rounded")
    stored = exported(rig)
    assert (stored.schema["I"].kind, stored.schema["I"].max_error) == (Kind.NUMBER, 0.05)
    assert stored["I_max_error"].tolist() == [0] * 100 + [0.05] * 100
    assert "II_max_error" not in stored.schema.names
    assert 0 < np.abs(stored["I"][100:] - exact["I"]).max() <= 0.05
