"""Critical values of vital signs, where training's own range would let them pass."""

from dataclasses import replace

import numpy as np
import pytest

from tests.models.golden import FOLDER
from tests.models.test_estimated_floors import table
from wearwire.features.inputs import Inputs
from wearwire.features.vitals import vital_medians
from wearwire.inference.signal_quality import judge_table
from wearwire.models import model_file
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Role, Schema


def trained_on(name, median, lowest, highest):
    """Inputs whose range is so wide, as artefacts make it, that it guards nothing."""
    return Inputs.rows_of(table(**{name: [lowest, median, median, highest]}))


def is_out(inputs, values, cases=False, step=1.0):
    rows = table(**{inputs.names[0]: values})
    time = Column("t", role=Role.TIME)
    rows = Batch(Schema((*rows.schema.columns, time)), (*rows.arrays, np.arange(len(rows)) * step))
    return (judge_table(inputs, rows, cases).codes == 2).tolist()


@pytest.mark.parametrize(
    ("name", "median", "ill", "critical"),
    [
        ("Heart Rate (bpm)", 80, 38, 20),
        ("pulse", 150, 205, 240),
        ("SpO₂", 97, 82, 55),
        ("SpO2", 97, 100, 127),
        ("spo2", 0.97, 0.82, 0.55),
        ("nibp_sys", 120, 80, 60),
        ("systolic_kpa", 16, 10.5, 8),
        ("sbp", 72, 60, 45),
        ("resp_rate", 16, 6, 0),
        ("MAP", 82, 52, 30),
        ("Temp", 37, 33, 25),
        ("temp_f", 98.6, 91, 84),
    ],
)
def test_a_critical_value_is_out_of_range_though_training_met_it(name, median, ill, critical):
    inputs = trained_on(name, median, 0, 4 * median)
    assert is_out(inputs, [ill] * 4 + [critical] * 4 + [ill]) == [False] * 6 + [True] * 2 + [False]


@pytest.mark.parametrize(
    ("name", "median", "value"),
    [("RESP", 0.4, 0), ("RR", 800, 900), ("hr", 12, 3), ("spo2", 1, 0), ("SaO2", 96, 65)],
)
def test_a_namesake_of_a_vital_sign_has_no_critical_values(name, median, value):
    assert not any(is_out(trained_on(name, median, 0, 2 * median), [value] * 5))


@pytest.mark.parametrize(("name", "value"), [("RR", 800), ("RR", 1.2), ("hr", -1), ("spo2", 0.97)])
def test_with_no_median_a_value_on_another_scale_is_spared_but_zero_is_not(name, value):
    inputs = replace(trained_on(name, 1, 1, 1), medians=())
    assert is_out(inputs, [value] * 4 + [0] * 3) == [False] * 6 + [True]


@pytest.mark.parametrize("medians", [(), (("temp", 32.0),)])
def test_a_temperature_that_may_be_the_skins_has_no_critical_values(medians):
    assert not any(is_out(replace(trained_on("temp", 32, 20, 36), medians=medians), [25] * 5))


def test_a_pulse_of_zero_is_critical_though_the_sensor_was_off_for_most_of_training():
    assert is_out(trained_on("pulse", 0, 0, 80), [0] * 5)[-1]


def test_one_critical_value_of_a_cuff_stands_until_the_next():
    rng, systolic = np.random.default_rng(0), np.full(400, np.nan)
    systolic[50::100] = 120, 118, 60, 115
    rows = table(sbp=systolic, pulse=rng.normal(80, 2, 400))
    quality = judge_table(Inputs.rows_of(rows), rows, cases=False)
    assert np.flatnonzero(quality.far).tolist() == [*range(250, 350)]
    assert np.flatnonzero(quality.states == "out of range").tolist() == [*range(250, 350)]


def test_one_critical_value_is_enough_from_a_slow_device_or_as_the_first():
    inputs = trained_on("pulse", 80, 0, 180)
    assert is_out(inputs, [80, 20, 80]) == [False] * 3
    assert is_out(inputs, [80, 20, 80], step=900.0) == [False, True, False]
    assert is_out(inputs, [20, 20, 20, 80]) == [True, True, True, False]


def test_a_case_is_out_of_range_for_a_critical_value_though_training_met_it():
    assert is_out(trained_on("pulse", 80, 0, 180), [35, 20, 0], cases=True) == [False, True, True]


def test_a_column_that_is_mostly_zero_has_its_other_critical_values():
    assert is_out(trained_on("sbp", 0, 0, 180), [0, 120, 60], cases=True) == [False, False, True]


def test_the_hours_since_admission_are_no_heart_rate():
    hours = table(hr=np.arange(300))
    inputs = Inputs.rows_of(hours)
    assert not any(is_out(inputs.with_habits(inputs.readings(hours)), np.arange(30)))


def test_a_long_collapse_moves_no_median_but_a_waveform_does():
    collapse, waveform = np.array([80.0, 260, 260]), np.arange(1024.0)
    assert vital_medians(["pulse"], lambda _: collapse, (("pulse", 70),)) == (("pulse", 80),)
    assert vital_medians(["pulse"], lambda _: waveform, (("pulse", 70),))[0][1] > 500


def test_a_file_with_no_medians_has_them_from_its_scaler():
    model = model_file.load(FOLDER / "version2" / "logistic.safetensors")
    assert np.isclose(dict(model.inputs.medians)["pulse"], 80, atol=3)
