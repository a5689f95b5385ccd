"""CSV as people, Windows and spreadsheets save it."""

import gzip
import io
import zipfile

import pytest

from wearwire.tables import open_table
from wearwire.wire.errors import DataError

CLEAN = (
    "pulse,temp,site,ill\n61,36.6,Zürich,no\n118,39.25,São Paulo,yes\n"
    ",37.1,Zürich,no\n97,38.4,São Paulo,yes\n"
)
HEADER, _, BODY = CLEAN.partition("\n")
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2).rstrip(),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "separator line": "sep=;\n" + SEMICOLONS,
    "title": "Ward 3, March\n\n" + CLEAN,
    "padded title": "Ward 3,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "units": f"{HEADER}\nbpm,°C,,\n{BODY}",
    "rule": f"{HEADER}\n-,---,,\n{BODY}",
    "total": CLEAN + "Total,151.35,,\n",
    "footnote": CLEAN + "\nExported by the ward system\n",
    "comment": CLEAN.replace("yes\n", "yes\n# second shift\n", 1),
    "header twice": CLEAN.replace("yes\n", f"yes\n{HEADER}\n", 1),
    "letter case": CLEAN.replace("38.4,São Paulo,yes", "38.4,SÃO\u00a0PAULO,Yes"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "padding with nul": CLEAN.replace("61,36.6,Zürich", "61,36.6,Zürich\0"),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_clean_table(table, way):
    assert table(SAVED[way]).read() == table(CLEAN).read()


def test_the_clean_table(table):
    clean = table(CLEAN)
    batch = clean.read()
    assert batch.texts("pulse").tolist() == ["61", "118", None, "97"]
    assert batch["temp"].tolist() == [36.6, 39.25, 37.1, 38.4]
    assert batch.schema["site"].categories == ("São Paulo", "Zürich")
    assert clean.warnings == []


def test_packed_files(table):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as out:
        out.writestr("data.csv", CLEAN)
        out.writestr("__MACOSX/._data.csv", b"\0\5\26\7")
        out.writestr("README.txt", "About the data")
    clean = table(CLEAN).read()
    assert table(archive.getvalue(), "data.zip").read() == clean
    assert table(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ").read() == clean


def test_without_a_header_the_first_row_is_data(table):
    found = table(BODY)
    assert found.schema.names == ("c1", "c2", "c3", "c4")
    assert found.read()["c2"][0] == 36.6
    assert table("yes,a\nno,b\nyes,b\n").rows == 3
    assert table("10,20\n1,2\n3,4\n", header=True).schema.names == ("10", "20")
    assert table("  1   2.5\n 10  12.5\n").read()["c2"].tolist() == [2.5, 12.5]


def test_no_row_of_data_is_taken_for_a_header_or_a_total(table):
    assert table("0,1,2,3,4\n0,1,2,3,4\n0,1,5,5,5\n").rows == 2
    assert table("level,x\naverage,1\nhigh,2\naverage,3\n").rows == 3
    assert table("x,site,y\n1,Leeds,a\n,New York,\n").rows == 2


def test_names_are_trimmed_and_made_distinct(table):
    assert table(" HR,HR,,x\n1,2,3,4\n").schema.names == ("HR", "HR_2", "c3", "x")


def test_text_that_is_valid_utf8_is_read_as_that(table):
    texts = ["Ã©§¤", "℃ µ ㎡ №", "👨\u200d🎨✅"]
    batch = table("a,b\n" + "".join(f"1,{text}\n" for text in texts)).read()
    assert batch.texts("b").tolist() == texts


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(table, encoding):
    text = "a,b\n" + f"1,{'x' * 200}\n" * 6000 + "2,Zürich\n"
    assert table(text.encode(encoding)).read().texts("b")[-1] == "Zürich"


def test_another_encoding_can_be_named(table):
    batch = table("n,a\n1,да\n2,нет\n".encode("cp1251"), encoding="cp1251").read()
    assert batch.texts("a").tolist() == ["да", "нет"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "no rows"),
        ("a,b\n", "a.csv", "no rows"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n8,9,0\n", "a.csv", "line 4: 4 cells for 3 columns"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "a.csv", "line 4: 2 cells for 3 columns"),
        ('a,b\n1,"x\n2,y\n3,z\n', "a.csv", "line 2.*quote"),
        (bytes(range(256)) * 4, "a.csv", "not text"),
        (gzip.compress(CLEAN.encode())[:-20], "a.csv.gz", "cut short"),
        ("a,b\n1,2\n", "a.zip", "damaged"),
        ("a,b\n1,2\n", "a.xlsx", "not a spreadsheet"),
        ("a,b\n1,2\n", "a.parquet", "cannot be read"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "cannot be read"),
        ("[1, 2]", "a.json", "JSON objects"),
        (",".join(f"x{n}" for n in range(5000)) + "\n" + "1," * 4999 + "1\n", "a.csv", "4096"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused_with_the_cause(table, content, name, message):
    with pytest.raises(DataError, match=message):
        table(content, name)


def test_a_missing_file(tmp_path):
    with pytest.raises(DataError, match="no such file"):
        open_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("title", ["", '"Survey\nof sleep"\n\n', 'People under 6" tall\n'])
def test_line_breaks_and_quotes_above_the_data_cost_no_row(table, title, ending):
    text = title + 'age,"sleep\n(hours\na night)",ill\n' + "".join(f"{n},7,no\n" for n in range(9))
    assert table(text.replace("\n", ending)).read()["age"].tolist() == list(range(9))


def test_statistics_below_a_total_are_no_data_but_a_person_called_max_is(table):
    text = "name,x,y\n" + "".join(f"p{n},{n * n},{n % 2}\n" for n in range(9))
    assert table(text + "Mean,3,0.5\nStd. dev.,1,0.4\nSD,1,0.4\nMax,64,1\n").rows == 9
    assert table(text + "Max,64,1\n").rows == 10


def test_a_first_row_with_words_for_numbers_is_no_row_of_units(table):
    assert table("x,z,ill\nabsent,absent,no\n" + "1,2,no\n3,4,yes\n" * 4).rows == 9
