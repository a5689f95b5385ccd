"""Classes, times and JSON as other countries' spreadsheets and vendors' exports write them."""

import json

import numpy as np
import pytest

from wearwire.wire.json_message import parse_json


@pytest.mark.parametrize(
    ("others", "positive"),
    [
        (["FALSCH", "k.A."], "WAHR"),
        (["gesund"], "krank"),
        (["Negativo"], "Positivo"),
        (["Low risk"], "High risk"),
        (["no_event", "No event", "no-event"], "event"),
    ],
)
def test_the_bad_outcome_is_positive_though_it_is_the_commoner(table, others, positive):
    rows = "".join(f"{n}.5,{label}\n" for n, label in enumerate([*others, *[positive] * 5]))
    schema = table(f"x,outcome\n{rows}").schema
    assert (len(schema.classes), schema.positive) == (2, positive)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (["20240331", "20240401"], 86400),
        (["20240301085900", "20240301090000"], 60),
        (["01MAR2024:08:59:00", "01MAR2024:09:00:00"], 60),
        (["2024-03-01 08:59:59,500", "2024-03-01 09:00:00,000"], 0.5),
        (["20240331", "20240340"], 9),
    ],
)
def test_a_time_without_the_usual_separators(table, times, step):
    rows = "".join(f"{time}\t61\n" for time in times)
    assert np.diff(table(f"t\thr\n{rows}", time="t", no_label=True).read().seconds()) == [step]


@pytest.mark.parametrize("spelled", [int, str])
def test_a_message_reads_a_time_in_digits_as_a_file_does(spelled):
    readings = [{"time": spelled(time), "hr": 61} for time in (20240301085900, 20240301090000)]
    assert np.diff(parse_json(json.dumps(readings).encode()).batch.seconds()) == [60]


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ([[n, 60 + n] for n in range(12)], "c2"),
        ({f"-Nx{n}": {"hr": 60 + n, "spo2": 97} for n in range(12)}, "hr"),
    ],
)
def test_a_table_under_one_key_of_a_json_file(table, rows, column):
    read = table(json.dumps({"user": 7, "heart": rows}), "data.json", no_label=True).read()
    assert read[column].tolist() == list(range(60, 72))
