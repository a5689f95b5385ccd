"""Workbooks, JSON, folders, and the data sets that have names."""

import io
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice
from threading import Thread

import numpy as np
import pytest

from wearwire.tables import DataOptions, open_table
from wearwire.tables.ward import Ward
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role


def workbook(**sheets):
    """The least that counts as an xlsx file."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        text = isinstance(value, str)
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if text else f"<c><v>{value}</v></c>"

    def links(type_, targets):
        each = (f'<Relationship Id="{i}" Type="{kind}/{type_}" Target="{t}"/>' for i, t in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as out:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book = f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        out.writestr("xl/workbook.xml", book)
        out.writestr("_rels/.rels", links("officeDocument", [("book", "xl/workbook.xml")]))
        targets = [(name, f"worksheets/{name}.xml") for name in sheets]
        out.writestr("xl/_rels/workbook.xml.rels", links("worksheet", targets))
        for name, rows in sheets.items():
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            sheet = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            out.writestr(f"xl/worksheets/{name}.xml", sheet)
    return saved.getvalue()


def test_a_workbook(table):
    rows = [["Ward 3"], [], ["hr", "t", "y"], [61, 0.1 + 0.2, "no"], ["62", 37, "yes"]]
    book = workbook(about=[["a"], [1]], data=[*rows, ["off", 38, "no"], ["Total", 75.3]])
    found = table(book, "a.xlsx")
    assert found.read().texts("hr").tolist() == ["61", "62", None]
    assert found.read()["t"].tolist() == [0.1 + 0.2, 37, 38]
    assert any("'off' (row 6)" in warning for warning in found.warnings)
    assert table(book, "a.xlsx", sheet="about").schema.names == ("a",)
    with pytest.raises(DataError, match="--sheet"):
        table(book, "a.xlsx", sheet="other")


def test_json_lines(table):
    lines = [
        '{"hr": 61, "acc": {"x": 0.30000000000000004}, "a/b": 9007199254740993, "ill": true}',
        '{"ill": false, "hr": null, "acc": {"x": 2}, "late": "x"}',
    ]
    batch = table("\n\n".join(lines), "a.jsonl", label="ill").read()
    assert batch.schema.names == ("hr", "acc.x", "a/b", "ill", "late")
    assert batch["acc.x"].tolist() == [0.1 + 0.2, 2]
    assert (batch["a/b"][0], batch.schema.positive) == (2**53 + 1, "true")
    assert batch.missing("hr").tolist() == [False, True]
    assert table(f"[{','.join(lines)}]", "a.json", label="ill").read() == batch


def test_each_file_of_a_folder_or_pattern_is_a_subject(tmp_path):
    (tmp_path / "p10.csv").write_text("hr,y\n61,0\n62,1\n")
    (tmp_path / "p2.csv").write_text("y,hr\n1,70.5\n0,lost\n")
    (tmp_path / "notes.txt").write_text("About the study")
    for source in (tmp_path, f"{tmp_path}/p*.csv"):
        found = open_table(source)
        assert found.subjects == ("p2", "p10")
        np.testing.assert_array_equal(found.read()["hr"], [70.5, np.nan, 61, 62])
        assert f"line 3 of {tmp_path}/p2.csv" in found.warnings[0]
    assert open_table(tmp_path, DataOptions(subject="y")).schema["subject"].role is Role.RUN
    (tmp_path / "p3.csv").write_text("pulse,age\n1,0\n")
    with pytest.raises(DataError, match=r"p3\.csv .* differ in the columns \['age', 'hr'"):
        open_table(tmp_path)


@pytest.mark.parametrize("suffix", [".psv", ".log", ".txt", ""])
def test_files_that_read_singly_read_together(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("wearwire.tables.loading.BYTES_AT_ONCE", 30)
    for n in range(8):
        total = "Total|1\n" * (n == 4)
        (tmp_path / f"p{n}{suffix}").write_text(f"hr|y\n{n}|0\n{'off' if n == 7 else n}|1\n{total}")
    (tmp_path / "p8.export").write_text("hr|y\n8|0\n")
    (tmp_path / "study.json").write_text("{}")
    for source in (tmp_path, tmp_path / "p*"):
        found = open_table(source)
        batch = found.read()
        assert batch.texts("subject").tolist() == [f"p{n // 2}" for n in range(17)]
        assert batch.texts("hr").tolist() == [*"001122334455667", None, "8"]
        assert any(f"line 3 of {tmp_path}/p7" in warning for warning in found.warnings)
    assert any("study.json" in note for note in open_table(tmp_path).notes)


def test_a_file_may_lack_a_column_or_spell_it_in_capitals(tmp_path):
    (tmp_path / "a.csv").write_text("hr,ill\n61,no\n")
    (tmp_path / "b.csv").write_text("HR,spo2,Ill\n90,88,yes\n")
    batch = open_table(tmp_path).read()
    assert (batch.schema.names, batch.schema.positive) == (("subject", "hr", "spo2", "ill"), "yes")
    assert batch.texts("spo2").tolist() == [None, "88"]


def test_tables_of_the_same_people_are_joined(tmp_path):
    (tmp_path / "a.csv").write_text("who,t,hr\nx,1,61\nx,2,62\ny,1,70\n")
    (tmp_path / "b.csv").write_text("who,t,steps\ny,1,9\nx,0,5\nx,2,7\n")
    options = DataOptions(subject="who", time="t", no_label=True)
    batch = open_table(tmp_path, options).read()
    assert batch.schema.names == ("who", "t", "hr", "steps")
    assert batch.texts("hr").tolist() == [None, "61", "62", "70"]
    assert batch.texts("steps").tolist() == ["5", None, "7", "9"]
    (tmp_path / "c.csv").write_text("who,t,hr\nx,1,99\n")
    assert open_table(tmp_path, options).rows == 7


def test_files_of_one_name_go_by_their_folders(tmp_path):
    for subject in "ab":
        (tmp_path / subject).mkdir()
        (tmp_path / subject / "hr.csv").write_text("hr\n61\n")
    assert open_table(tmp_path).subjects == ("a", "b")


def test_breast_cancer_is_scikit_learns_table():
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    batch = open_table("breast-cancer").read()
    assert np.array_equal(np.column_stack([batch[c.name] for c in batch.schema.features]), X)
    assert np.array_equal(batch.texts("diagnosis") == batch.schema.positive, y == 0)


@pytest.fixture
def uci(tmp_path_factory, monkeypatch):
    """A local server in place of UCI's. Gives the one file that it serves."""
    root = tmp_path_factory.mktemp("uci")
    served = root / "static/public/336/data.csv"
    served.parent.mkdir(parents=True)
    served.write_text("age,class\n48,ckd\n,ckd\t\n62,notckd\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr("wearwire.tables.named.UCI", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_a_uci_data_set_is_fetched_once(uci, tmp_path, monkeypatch):
    monkeypatch.setenv("WEARWIRE_CACHE", str(tmp_path))
    first = open_table("ckd")
    uci.unlink()
    second = open_table("ckd")
    assert (first.schema.positive, first.schema.names) == ("ckd", ("age", "class"))
    assert first.read() == second.read()
    with pytest.raises(DataError, match="dataset/329"):
        open_table("debrecen")
    assert [path.name for path in tmp_path.iterdir()] == ["ckd.csv"]


def live_ward(rows, size):
    return Batch.concat(list(islice(open_table("ward").batches(size), rows // size)))


def test_the_ward_goes_on_from_its_history_whatever_the_batch_size():
    ward, live = open_table("ward"), live_ward(30_000, 10_000)
    assert ward.rows is None
    assert ward.schema.synthetic
    assert live == live_ward(30_000, 750)
    assert np.array_equal(live["time"], ward.read()["time"].max() + 1 + np.arange(30_000) // 12)
    assert 50 < np.nanmedian(live["heart_rate"]) < 100
    assert np.nanmax(live["spo2"]) <= 100


def test_the_ward_has_episodes_soon_which_no_one_sign_gives_away():
    from sklearn.metrics import roc_auc_score

    live = live_ward(12_000, 12_000)
    ill = live.texts("state") == live.schema.positive
    assert len(set(live["subject"][ill & (live["time"] < live["time"][0] + 60)])) >= 2
    assert 0.05 < ill.mean() < 0.3
    aucs = [roc_auc_score(ill, np.nan_to_num(live[c.name])) for c in live.schema.features]
    assert 0.7 < max(aucs) < 0.97


def test_a_ward_of_any_size_and_seed():
    one, other = (next(Ward(DataOptions(), seed, beds=2000).batches(4000)) for seed in (0, 1))
    assert one.texts("subject")[[0, 1999, 2000]].tolist() == ["bed-0001", "bed-2000", "bed-0001"]
    assert one != other


def test_the_ward_refuses_options_that_it_cannot_honour():
    options = DataOptions(no_label=True, drop=("motion",), subject="subject")
    assert open_table("ward", options).read().schema.names[-1] == "temperature"
    with pytest.raises(DataError, match="--where"):
        open_table("ward", DataOptions(where="spo2 > 90"))


def test_many_files_under_one_header_read_as_each_does_alone(tmp_path):
    """Most are read without a look at their layout, so every other kind of file is among them."""
    bodies = [
        "1|36.5\n2|NaN\n",
        "3|NaN\r\n4|37\r\n",
        "5|38",
        "6|39\n\n7|\n|\n",
        "8|40\n9|41\nTotal|81\n",
        "10|-1e1\n",
    ]
    for n, body in enumerate(bodies):
        (tmp_path / f"p{n}.psv").write_bytes(f"hour|temp\n{body}".encode())
    (tmp_path / "p6.psv").write_text("temp|hour\n35|11\n")
    rows = open_table(tmp_path, DataOptions(no_label=True)).read()
    assert rows["hour"].tolist() == list(range(1, 12))
    expected = [36.5, np.nan, np.nan, 37, 38, 39, np.nan, 40, 41, -10, 35]
    assert np.array_equal(rows["temp"], expected, equal_nan=True)
    assert "".join(name[1] for name in rows.texts("subject")) == "00112334456"
    (tmp_path / "p5.psv").write_text("hour|temp\n10|1\nNaN|2\n")
    with pytest.raises(DataError, match=r"line 3 of .*p5\.psv"):
        open_table(tmp_path, DataOptions(time="hour"))
