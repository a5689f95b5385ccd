"""Files as other writers and old discs have them, which read like clean ones."""

import shutil
from pathlib import Path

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
        f"r.mat 2 100 300 05-Feb-2020 11:39:16\n{LINES}",
        f"r 3 100 300\n{LINES}~ 0 200/mV 16 0 0 0 0 C\n",
    ],
)
def test_a_wfdb_header_with_fields_that_say_nothing(tmp_path, header):
    clean = rows(write_wfdb(tmp_path, "r", SIGNALS))
    (tmp_path / "r.hea").write_text(header)
    assert rows(tmp_path) == clean
    assert (tmp_path / "r.hea").read_text() == header


@pytest.mark.parametrize(
    ("header", "fault"),
    [
        (f"r 2 128,5 300\n{LINES}", "'128,5' is no sampling rate"),
        (f"r 2 100 300\n{LINES.replace('200', '200,5')}", "'200,5.*' is no gain"),
        (f"r 2 100 300\n{LINES[:-21]}", "cut short within its last line"),
    ],
)
def test_a_wfdb_header_that_wfdb_would_misread(tmp_path, header, fault):
    write_wfdb(tmp_path, "r", SIGNALS).with_suffix(".hea").write_text(header)
    with pytest.raises(DataError, match=rf"r\.hea .*{fault}"):
        opened(tmp_path)


def test_a_wfdb_unit_with_a_full_stop_keeps_the_converters_zero(tmp_path):
    clean = rows(write_wfdb(tmp_path, "r", SIGNALS))
    lines = LINES.replace("(3)/mV 16 0", "/a.u. 16 3")
    (tmp_path / "r.hea").write_text(f"r 2 100 300\n{lines}")
    assert (rows(tmp_path)[1], units(tmp_path)) == (clean[1], {"A": "a.u.", "B": "a.u."})


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_reads_as_its_folder_does_unless_it_is_cut(tmp_path, kind, monkeypatch):
    monkeypatch.setattr("wearwire.tables.files.FEW_MEMBERS", 1)
    clean = rows(write_wfdb(tmp_path / "in", "r", SIGNALS))
    archive = Path(shutil.make_archive(tmp_path / "all", kind, tmp_path / "in"))
    assert rows(archive) == clean
    archive.write_bytes(archive.read_bytes()[:600])
    with pytest.raises(DataError, match=f"{archive.name} is damaged or cut short"):
        opened(archive)


def test_padding_is_missing_and_no_class(tmp_path):
    notes = [edfio.EdfAnnotation(0, 5, "W"), edfio.EdfAnnotation(9.5, 0.5, "BAD_ACQ_SKIP")]
    table = opened(write_edf(tmp_path / "r.edf", {"EEG": 100}, annotations=notes))
    assert table.schema.classes == ("W",)
    assert table.read().missing("EEG").tolist() == [False] * 950 + [True] * 50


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


def test_an_e4_start_that_a_spreadsheet_has_rounded(tmp_path):
    path = write_e4(tmp_path / "s", start=1_644_227_574) / "EDA.csv"
    path.write_text(path.read_text().replace("1644227574.000000", "1.64E+09"))
    with pytest.raises(DataError, match="start 1,174 hours apart"):
        opened(tmp_path)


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
