import csv

import numpy as np
import pytest

from wearwire.tables import DataOptions, open_table, write_table
from wearwire.wire.batch import MISSING_INTEGER, Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

FORMATS = ["csv", "tsv", "csv.gz", "arff", "parquet"]
TEXTS = ["=1+1", "@SUM(A1)", "-2+3", "'=x", "+++", "-5", 'a "b", c;=d', "é\nü", "<script>", "%'\\"]


def text_batch(texts, name="text"):
    schema = Schema((Column("n"), Column(name, Kind.TEXT)))
    return Batch(schema, (np.full(len(texts), 0.5), np.array(texts, dtype=object)))


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_value_reads_back_exactly(tmp_path, suffix):
    rng = np.random.default_rng(0)
    floats = rng.integers(-(2**63), 2**63, 200).view(np.float64)
    floats[np.isnan(floats)] = np.nan
    floats[:6] = -0.0, np.inf, -np.inf, 5e-324, 1.234, 100.0
    whole = rng.integers(1 - 2**63, 2**63, 200)
    codes = rng.integers(-1, 2, 200, dtype=np.int32)
    stamps = rng.integers(0, 2 * 10**15, 200).astype("datetime64[us]")
    floats[-1], whole[-1], codes[-1], stamps[-1] = np.nan, MISSING_INTEGER, -1, "NaT"
    columns = (
        Column("a, b"),
        Column("whole", Kind.INTEGER),
        Column("site", Kind.CATEGORY, categories=("Leeds, UK", "Zürich")),
        Column("seen", Kind.TIMESTAMP, Role.OTHER),
    )
    batch = Batch(Schema(columns), (floats, whole, codes, stamps))
    path = tmp_path / f"out.{suffix}"
    assert write_table(path, [batch.take(slice(50)), batch.take(slice(50, None))]) == 200
    assert open_table(path, DataOptions(no_label=True)).read() == batch


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("others", [0, 1100], ids=["categories", "free text"])
def test_text_reads_back_unchanged(tmp_path, suffix, others):
    texts = [*TEXTS, None, *(f"note {n}" for n in range(others))]
    write_table(tmp_path / f"out.{suffix}", [text_batch(texts, "=name")])
    assert open_table(tmp_path / f"out.{suffix}").read().texts("=name").tolist() == texts


def test_numbers_that_parquet_holds_as_text_are_numbers(tmp_path):
    write_table(tmp_path / "out.parquet", [text_batch(["44", "\t43", "\t?"])])
    assert open_table(tmp_path / "out.parquet").read().texts("text").tolist() == ["44", "43", None]


def test_a_spreadsheet_finds_no_formula(tmp_path):
    write_table(tmp_path / "out.csv", [text_batch(TEXTS[:6], "=name")])
    with (tmp_path / "out.csv").open(newline="") as saved:
        cells = [row[1] for row in csv.reader(saved)]
    assert cells == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "''=x", "+++", "-5"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    assert write_table(path, [text_batch([])]) == 0
    before = path.read_bytes()
    with pytest.raises(DataError, match="same columns"):
        write_table(path, [text_batch(["a"]), text_batch(["b"], "other")])
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "must end in"), ("no/a.csv", "folder")])
def test_a_bad_path(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        write_table(tmp_path / name, [text_batch(["a"])])
