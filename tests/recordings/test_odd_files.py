"""Files as other writers and old discs have them, which read like clean ones."""

import shutil

import edfio
import pytest

from tests.recordings.made import annotate, counts, opened, write_e4, write_edf, write_wfdb
from wearwire.wire.errors import DataError

SIGNALS = {"A": counts(300), "B": counts(300, 1)}
LINES = "r.dat 16 200(3)/mV 16 0 0 0 0 A\nr.dat 16 200(3)/mV 16 0 0 0 0 B\n"


def rows(path, **options):
    batch = opened(path, **options).read()
    return batch.schema.columns[1:], [array.tobytes() for array in batch.arrays]


def units(path):
    return {column.name: column.unit for column in opened(path).schema.features}


@pytest.mark.parametrize("source", [".", "R", "R.HEA", "R.DAT"])
def test_a_wfdb_record_in_capitals(tmp_path, source):
    annotate(write_wfdb(tmp_path, "r", SIGNALS), {10: "N", 50: "V"})
    clean = rows(tmp_path)
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    assert rows(tmp_path / source) == clean


@pytest.mark.parametrize(
    "header",
    [
        f"# no length\nr 2 100 0\n{LINES}",
        f"r 2 100 300 0:0:0 0/0/0\n{LINES}",
        f"r 3 100 300\n{LINES}~ 0 200/mV 16 0 0 0 0 C\n",
    ],
)
def test_a_wfdb_header_with_fields_that_say_nothing(tmp_path, header):
    clean = rows(write_wfdb(tmp_path, "r", SIGNALS))
    (tmp_path / "r.hea").write_text(header)
    assert rows(tmp_path) == clean
    assert (tmp_path / "r.hea").read_text() == header


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_wfdb_names_and_units_beyond_ascii(tmp_path, encoding):
    write_wfdb(tmp_path, "r", SIGNALS)
    lines = LINES.replace("mV", "µV", 1).replace("mV", "°C").replace("B", "Température")
    (tmp_path / "r.hea").write_text(f"# a comment\nr 2 100 300\n{lines}", encoding)
    assert units(tmp_path) == {"A": "uV", "Température": "°C"}


def test_channels_match_in_any_letter_case_unless_a_record_has_both(tmp_path):
    write_wfdb(tmp_path, "a", {"ECG": counts(300), "x": counts(300), "X": counts(300)})
    write_wfdb(tmp_path, "b", {"ecg": counts(300), "x": counts(300)})
    assert list(units(tmp_path)) == ["ECG", "x", "X"]
    assert opened(tmp_path, channel=["ECG"]).subjects == ("a", "b")


def test_an_edf_header_padded_with_nul_and_with_decimal_commas(tmp_path):
    clean = rows(path := write_edf(tmp_path / "r.edf", {"EEG": 100}))
    content = path.read_bytes()
    header = content[:256] + content[256:512].replace(b".", b",")
    path.write_bytes(
        header[:8].replace(b" ", b"\0")
        + header[8:256]
        + header[256:].replace(b" ", b"\0")
        + content[512:]
    )
    assert rows(path) == clean


def test_edf_text_in_utf_8_or_latin_1(tmp_path):
    notes = [edfio.EdfAnnotation(0, 5, "schl_ft")]
    path = write_edf(tmp_path / "r.edf", {"EEG": 100}, annotations=notes)
    content = path.read_bytes().replace(b"uV ", "µV".encode(), 1)
    path.write_bytes(content.replace(b"schl_ft", "schläft".encode("latin-1")))
    assert (units(path), opened(path).schema.classes) == ({"EEG": "µV"}, ("schläft",))


@pytest.mark.parametrize(
    ("place", "text", "fault"), [(360, b"nan     ", "not numbers"), (236, b"0 ", "claims 0")]
)
def test_an_edf_header_that_cannot_be_right(tmp_path, place, text, fault):
    content = (path := write_edf(tmp_path / "r.edf", {"EEG": 100})).read_bytes()
    path.write_bytes(content[:place] + text + content[place + len(text) :])
    with pytest.raises(DataError, match=rf"r\.edf is damaged.*{fault}"):
        opened(path)


def test_an_e4_session_in_lower_case(tmp_path):
    clean = rows(folder := write_e4(tmp_path / "s"))
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.lower()))
    assert rows(folder) == clean


def test_an_apple_health_state_with_an_empty_unit(tmp_path):
    (path := tmp_path / "export.xml").write_text(
        '<HealthData><Record type="HKCategoryTypeIdentifierSleepAnalysis" unit="" '
        'startDate="2024-01-01 22:00:00 +0100" endDate="2024-01-01 23:00:00 +0100" '
        'value="HKCategoryValueSleepAnalysisInBed"/></HealthData>'
    )
    assert opened(path).schema["SleepAnalysis"].categories == ("InBed",)


def test_a_hidden_recording_is_not_taken_for_text(tmp_path):
    with pytest.raises(DataError, match="night is EDF or BDF"):
        opened(write_edf(tmp_path / "night", {"EEG": 100}))
    (tmp_path / "all").mkdir()
    write_e4(tmp_path / "all/a.zip")
    with pytest.raises(DataError, match="a zip within a zip"):
        opened(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all"))
