"""Floors for model files that hold none, as `predict` and a device use them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.models.golden import FOLDER
from wearwire.api.scoring import score
from wearwire.inference.estimated_floors import with_floors
from wearwire.inference.signal_quality import judge_table
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.tables import DataOptions
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Role, Schema


def table(label=None, **columns):
    roles = {"time": Role.TIME}
    own = [Column(name, role=roles.get(name, Role.FEATURE)) for name in columns]
    arrays = [np.asarray(cells, float) for cells in columns.values()]
    if label is None:
        return Batch(Schema(tuple(own)), tuple(arrays))
    own.append(Column("ill", role=Role.LABEL))
    return Batch(Schema(tuple(own), classes=("0", "1"), positive="1"), (*arrays, 1.0 * label))


def floorless(batch, method):
    """The inputs of a model as release 0.1.0 would have saved it, once it is read."""
    model = train(Dataset.of(batch), method)
    bare = replace(model.inputs, extremes=(), habits=(), floors=(), medians=())
    return with_floors(replace(model, inputs=bare)).inputs


@pytest.mark.parametrize("method", ["gradient-boosting", "decision-tree"])
def test_the_thresholds_of_trees_catch_a_collapse_and_spare_a_flag(method):
    rng = np.random.default_rng(0)
    pulse, spo2, flag = rng.normal(80, 12, 600), rng.normal(96, 2, 600), rng.random(600) < 0.5
    ill = pulse / 12 - spo2 / 2 + flag + rng.normal(size=600) > -40
    inputs = floorless(table(ill, beats=pulse, oxygen=spo2, flag=flag), method)
    for pulse, spo2, state in ((50, 88, "ok"), (0, 96, "out of range"), (80, 55, "out of range")):
        own = table(beats=[pulse] * 5, oxygen=[spo2] * 5, flag=[0] * 5)
        assert judge_table(inputs, own, cases=False).states[-1] == state


@pytest.mark.parametrize(("step", "doubted"), [(1 / 64, False), (1, True)])
def test_a_brief_dip_below_an_estimated_floor_is_ordinary_in_a_waveform(step, doubted):
    upright = np.random.default_rng(0).normal(1000, 50, 300)
    inputs = floorless(table(upright > 1000, vertical=upright), "logistic")
    stride = table(time=step * np.arange(9), vertical=[*upright[:8], 100])
    assert judge_table(inputs, stride, cases=False).far[-1] == doubted


@pytest.mark.parametrize("method", ["decision-tree", "logistic", "ensvm"])
def test_a_vital_sign_has_critical_values_whether_or_not_an_old_model_heeds_it(method):
    rng = np.random.default_rng(0)
    well = {"HR": 80, "O2Sat": 96, "SBP": 120, "Resp": 16}
    columns = {name: rng.normal(level, level / 9, 200) for name, level in well.items()}
    lactate = rng.normal(2, 0.5, 200)
    inputs = floorless(table(lactate > 2, lactate=lactate, **columns), method)
    critical = [("HR", 0), ("HR", 20), ("HR", 260), ("O2Sat", 55), ("SBP", 60), ("Resp", 0)]
    for name, value in [("HR", 80), *critical]:
        own = table(lactate=[1] * 5, **{n: [v] * 5 for n, v in (well | {name: value}).items()})
        for cases in (False, True):
            state = judge_table(inputs, own, cases).states[-1]
            assert state == ("out of range" if (name, value) in critical else "ok")


def test_an_old_models_scaler_shows_that_rr_is_an_interval_and_no_breathing_rate():
    interval = np.random.default_rng(0).normal(80, 10, 200)
    inputs = floorless(table(interval > 80, RR=interval), "logistic")
    assert judge_table(inputs, table(RR=[85] * 5), cases=False).states[-1] == "ok"


def test_predict_marks_a_collapse_under_an_old_model_of_subjects_over_time():
    model = replace(model_file.load(FOLDER / "logistic.safetensors"), alerts=None)
    rows = pd.DataFrame({"pulse": [70, 0, 70, 70], "fever": 0, "noise": 0, "ward": "east"})
    rows.iloc[3] = None
    signal = score(model, rows, DataOptions()).answers.texts("signal")
    assert list(signal) == ["ok", "out of range", "ok", "no signal"]


def test_predict_judges_each_subject_apart_under_a_model_of_single_rows():
    model = replace(model_file.load(FOLDER / "logistic.safetensors"), alerts=None)
    model = replace(model, read_as={"subject": "bed"})
    rows = {"bed": ["a", "b"] * 2, "pulse": [70, 20, None, None], "fever": 0, "noise": 0}
    signal = score(model, pd.DataFrame(rows).assign(ward="east"), DataOptions()).answers
    assert list(signal.texts("signal")) == ["ok", "out of range"] * 2
