"""`open_table`, `Dataset.of` and `training.train` take the same route as the API."""

import numpy as np

import wearwire.api as ww
from wearwire.models import model_file, training
from wearwire.models.dataset import Dataset
from wearwire.tables import DataOptions, open_table


def test_a_repeating_patient_is_held_out(visits, saved):
    rows = open_table(saved(visits)).read().take(slice(400))
    model = training.train(Dataset.of(rows), "decision-tree")
    assert any("whole subjects are held out" in note for note in model.notes)
    # Out of fold, a tree that recognised its patients would give the sick ones risks near 1.
    assert np.median(model.positive_risks) < 0.7


def test_a_model_remembers_missing_codes(clinic, saved, tmp_path):
    file = saved(clinic)
    rows = open_table(file, DataOptions(missing=("glucose=0",))).read().take(slice(None))
    model_file.save(training.train(Dataset.of(rows), "logistic"), tmp_path / "model")
    model = model_file.load(tmp_path / "model")
    risks = model.score_rows(open_table(file).read())[:, model.positive]
    assert risks.tolist() == model.score_rows(rows)[:, model.positive].tolist()
    same = ww.train(file, "logistic", missing="glucose=0").predict(file)
    assert risks.tolist() == same["risk"].tolist()


def test_windows_are_cut_as_the_options_say_and_span_no_two_patients(visits, saved):
    file = saved(visits)
    rows = open_table(file, DataOptions(window=4, stride=2)).read()
    examples = Dataset.of(rows.take(slice(None)))
    assert examples.X.shape == (60 * 3, 4, 3)
    assert np.ptp(examples.X, axis=1).max() < 0.1
