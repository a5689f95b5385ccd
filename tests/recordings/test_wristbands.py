"""Empatica E4 sessions and Apple Health exports."""

import tracemalloc
import zipfile

import numpy as np
import pytest

from tests.recordings.made import E4_START, by_subject, counts, opened, samples, write_e4
from wearwire.wire.errors import DataError


def test_an_e4_session_keeps_each_sensors_start_rate_and_unit(tmp_path):
    rows = opened(write_e4(tmp_path / "S01")).read()
    described = {column.name: (column.unit, column.rate) for column in rows.schema.features}
    assert described == {
        **dict.fromkeys(("ACC_x", "ACC_y", "ACC_z"), ("g/64", 32)),
        "BVP": (None, 64),
        "EDA": ("uS", 4),
        "HR": ("bpm", 1),
        "IBI": ("s", None),
    }
    seconds, values = samples(rows, "HR")
    assert np.array_equal(seconds, E4_START + 10 + np.arange(20))
    assert np.array_equal(values, counts(20, 2) / 100)
    assert np.array_equal(samples(rows, "ACC_z")[1], counts((640, 3))[:, 2])
    assert (samples(rows, "IBI")[0] - E4_START).round(6).tolist() == [2.515625, 3.300151]
    assert (samples(rows, "tag")[0] - E4_START).tolist() == [5.015625]
    # The pulse wave's rows, one beat between them, and the heart rate's last ten seconds.
    assert len(rows) == 20 * 64 + 1 + 10


def test_a_folder_of_sessions_may_mix_zips_and_folders(tmp_path):
    write_e4(tmp_path / "S10.zip", start=E4_START + 9000)
    write_e4(tmp_path / "S2")
    (tmp_path / "S2/IBI.csv").write_text("")
    (tmp_path / "people.csv").write_text("subject,age\nS2,30\n")
    table = opened(tmp_path)
    assert table.subjects == ("S2", "S10")
    assert by_subject(table, 300) == table.read()
    assert "left out 1 file(s) of other kinds, such as " in table.choices[-1]
    assert opened(tmp_path / "S10.zip").subjects == ("S10",)


def test_a_start_may_be_spelled_as_a_date(tmp_path):
    (tmp_path / "EDA.csv").write_text("2020-09-13 12:26:40\r\n4.0\r\n0.5\r\n0.25\r\n")
    assert opened(tmp_path / "EDA.csv").read().seconds().tolist() == [E4_START, E4_START + 0.25]


def test_a_table_that_only_has_a_sensors_name_is_a_table(tmp_path):
    (tmp_path / "HR.csv").write_text("bed,hr\na,60\nb,70\n")
    assert opened(tmp_path / "HR.csv").schema.names == ("bed", "hr")


@pytest.mark.parametrize(
    ("name", "tail"), [("ACC.csv", "3,4"), ("EDA.csv", "x\n"), ("IBI.csv", "1,1\n")]
)
def test_a_damaged_sensor_file_is_named(tmp_path, name, tail):
    path = write_e4(tmp_path / "S01") / name
    path.write_text(path.read_text() + tail)
    with pytest.raises(DataError, match=f"{name} is damaged or cut short"):
        opened(tmp_path)


def entry(kind, start, value, unit="count/min", end=None):
    quantity = f'unit="{unit}"' if unit else ""
    return (
        f'<Record type="HK{"Quantity" if unit else "Category"}TypeIdentifier{kind}" {quantity} '
        f'sourceName="Test Person’s Watch" startDate="{start}" endDate="{end or start}" '  # noqa: RUF001
        f'value="{value}"/>\n'
    )


def export(*entries):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE HealthData [<!ATTLIST broken ]>\n'
        '<HealthData locale="en_GB"><Me HKCharacteristicTypeIdentifierDateOfBirth="1951-08-02"/>\n'
        f"{''.join(entries)}</HealthData>\n"
    )


def test_apple_health_is_put_in_order_with_nothing_lost_or_doubled(tmp_path):
    pressure = entry("BloodPressureSystolic", "2024-01-01 08:00:00 +0000", 120, "mmHg")
    asleep = "HKCategoryValueSleepAnalysisAsleepDeep"
    content = export(
        entry("HeartRate", "2024-06-01 09:00:00 +0100", 70),
        entry("HeartRate", "2024-01-01 03:00:00 -0500", 60),
        entry("HeartRate", "2024-01-01 08:00:00 +0000", 61),
        entry(
            "SleepAnalysis", "2024-01-01 07:00:00 +0000", asleep, None, "2024-01-01 08:30:00 +0000"
        ),
        f"<Correlation>{pressure}</Correlation>{pressure}",
    )
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as archive:
        archive.writestr("apple_health_export/Exportación.xml", content)
        archive.writestr("apple_health_export/export_cda.xml", "<ClinicalDocument/>")
    table = opened(tmp_path / "mine.zip")
    rows = table.read()
    times = ["2024-01-01T07", "2024-01-01T08", "2024-01-01T08:00:00.000001", "2024-06-01T08"]
    assert np.array_equal(rows["time"], np.array(times, "M8[us]"))
    assert rows.texts("HeartRate").tolist() == [None, "60", "61", "70"]
    assert rows.texts("BloodPressureSystolic").tolist() == [None, "120", None, None]
    assert rows.texts("SleepAnalysis").tolist() == ["AsleepDeep"] * 3 + [None]
    assert (table.subjects, rows.schema["HeartRate"].unit) == (("mine",), "count/min")
    assert not [word for word in ("Person", "1951") if word in rows.schema.to_json()]
    assert by_subject(table, 2) == rows


def test_apple_health_is_opened_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("wearwire.tables.recordings.apple_health.SAMPLES_AT_ONCE", 500)

    def peak(count):
        hours = np.datetime64("2020-01-01T00:00:00") + np.arange(count) * 1800
        dates = [f"{hour} +0000".replace("T", " ") for hour in hours]
        (tmp_path / "export.xml").write_text(export(*(entry("HeartRate", d, 60) for d in dates)))
        tracemalloc.start()
        try:
            table = opened(tmp_path / "export.xml")
            return tracemalloc.get_traced_memory()[1], table.rows
        finally:
            tracemalloc.stop()

    (small, _), (large, rows) = peak(3000), peak(30_000)
    assert rows == 30_000
    assert large < 1.3 * small


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            export(entry("HeartRate", "2024-01-01 08:00:00 +0000", 60))[:-20],
            " is damaged or cut short",
        ),
        (export(entry("HeartRate", "yesterday", 60)), ", line 4: a record is damaged"),
        (export(), " holds no health records"),
    ],
)
def test_a_damaged_export_is_named(tmp_path, content, message):
    (tmp_path / "export.xml").write_text(content, encoding="utf-8")
    with pytest.raises(DataError, match=f"export.xml{message}"):
        opened(tmp_path / "export.xml")
