import json
import os
import pickle
import sys

import numpy as np
import pytest
import safetensors.numpy

from tests.models.samples import patients
from wearwire.inference import serialization
from wearwire.models import model_file
from wearwire.models.training import train
from wearwire.wire.errors import DataError


@pytest.fixture(scope="module")
def model():
    return train(patients(60), "decision-tree")


def edited(model, edit):
    """The model's file after `edit(header, tensors)`, with a checksum that fits again."""
    data = model_file.dumps(model)
    size = int.from_bytes(data[:8], "little")
    header = json.loads(json.loads(data[8 : 8 + size])["__metadata__"]["wearwire"])
    tensors = safetensors.numpy.load(data)
    edit(header, tensors)
    header["sha256"] = serialization._checksum(header["state"], tensors)
    return safetensors.numpy.save(tensors, {"wearwire": json.dumps(header)})


def test_plain_values_and_arrays_come_back_as_they_were():
    value = {
        "plain": [None, True, 2**70, -0.5, float("inf"), "é", (1, (2,)), {3: {"array": "0"}}],
        "arrays": [
            np.eye(3)[:, ::2],
            np.empty((0, 2)),
            np.array(7),
            np.array([True]),
            np.ones(2, "f4"),
        ],
    }
    assert repr(serialization.restore(serialization.dump(value))) == repr(value)


def test_a_scikit_learn_object_is_refused_when_saving():
    from sklearn.preprocessing import StandardScaler

    with pytest.raises(TypeError, match="StandardScaler cannot be saved"):
        serialization.dump([StandardScaler()])


def test_a_file_cut_short_or_with_a_changed_byte_gets_a_message(model):
    data = model_file.dumps(model)
    for at in range(0, len(data), 13):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :]):
            with pytest.raises(DataError):
                model_file.loads(damaged)


def test_a_newer_file_says_to_upgrade(model):
    with pytest.raises(DataError, match="upgrade wearwire"):
        model_file.loads(
            edited(model, lambda header, _: header.update(version=serialization.VERSION + 1))
        )


def test_a_pickle_is_not_opened(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match="not a wearwire model file"):
        model_file.loads(pickle.dumps(Folder()))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("os", "mkdir"),
        ("this", "anything"),
        ("sklearn.dummy", "DummyClassifier"),
        ("wearwire.models.model_file", "Path"),
        ("wearwire.models.model_file", "load"),
        ("wearwire.inference.trees", "_Walk"),
    ],
)
def test_a_file_can_name_only_wearwires_own_classes(model, module, name, tmp_path):
    fields = {"path": str(tmp_path / "made")}
    old = {"version": 1, "state": {"object": [module, name, fields, {}]}}
    new = {"state": {"object": [f"{module}.{name}", fields]}}
    for edit in (lambda header, _: header.update(old), lambda header, _: header.update(new)):
        with pytest.raises(DataError, match="no part of a wearwire model"):
            model_file.loads(edited(model, edit))
    assert not (tmp_path / "made").exists()
    assert "this" not in sys.modules


def test_a_tree_that_loops_is_refused_and_does_not_hang(model):
    def loop(_, tensors):
        children = next(a for a in tensors.values() if a.dtype == np.int32 and a.ndim == 2)
        children[0], children[1] = 1, 0

    with pytest.raises(DataError, match="leads back"):
        model_file.loads(edited(model, loop))


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DataError, match="No space left"):
        model_file.save(model, path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("model", b"earlier")
    ]
