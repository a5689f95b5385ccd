import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wearwire.tables.formats.arff import ArffParser
from wearwire.wire.errors import DataError

HEAD = (
    "@relation r\n@attribute age numeric\n@attribute dm {yes,no}\n@attribute class {a,b}\n@data\n"
)


def test_slips_are_mended_and_listed_by_line(table):
    found = table(HEAD + "1,\tno,a\n2,yes,a,\n3,,no,b\n\t?,yes,b\t\n", "a.arff")
    assert found.read().texts("dm").tolist() == ["no", "yes", "no", "yes"]
    assert found.warnings == [
        "line 6: ignored a stray tab",
        "line 7: ignored a trailing comma",
        "line 8: ignored a doubled comma",
    ]


def test_what_weka_reads(table):
    text = r"""% A comment
@RELATION 'all kinds'
@ATTRIBUTE 'blood pressure' REAL [0, 300]
@attribute site { 'Leeds, UK', "it's", None, '?'}
@attribute seen DATE "dd MMM yyyy'T'HH:mm"
@attribute note string % remark
@DATA
120.5, 'Leeds, UK', '02 Mar 2024T14:30', 'a\'b\n%c' % remark
80 None ? 007
{1 "it's", 3 x}
?, '?', ?, ?, {2}
?,?,?,?
"""
    batch = table(text, "a.arff", no_label=True).read()
    np.testing.assert_array_equal(batch["blood pressure"], [120.5, 80, 0, np.nan, np.nan])
    assert batch.texts("site").tolist() == ["Leeds, UK", "None", "it's", "?", None]
    assert batch["seen"][0] == np.datetime64("2024-03-02T14:30")
    assert batch.texts("note").tolist() == ["a'b\n%c", "007", "x", None, None]


def test_a_sparse_row_leaves_out_the_first_category(table):
    assert table(HEAD + "{}\n{2 b}\n", "a.arff").read().texts("class").tolist() == ["a", "b"]


def test_a_word_in_a_numeric_attribute_is_named_with_its_line(table):
    assert "'old' (line 8)" in table(HEAD + "1,no,a\n%\nold,no,b\n", "a.arff").warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,yes\n", "line 6: 2 values for 3"),
        (HEAD + "1,,a\n", "line 6: 2 values for 3"),
        (HEAD + "1,maybe,a\n", "line 6: 'maybe' is not a declared value of 'dm'"),
        (HEAD + "1,'yes,a\n", "line 6: a quote"),
        (HEAD + "{7 1}\n", "line 6: '7' is not the index"),
        (HEAD, "no rows"),
        (HEAD.replace("numeric", "relational"), "line 2"),
        (HEAD.replace("@data\n", ""), "no @data"),
        ("@attribute d date 'yyyy yyyy'\n@data\n1\n", "line 3"),
    ],
    ids=range(9),
)
def test_faults_name_their_line(table, text, message):
    with pytest.raises(DataError, match=message):
        table(text, "a.arff")


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"{}',\"%?\\ \t\n01", "yes", "a", "@attribute ", "date", "@data"]))
)
def test_any_text_gives_whole_rows_or_a_data_error(pieces):
    for text in (HEAD + "".join(pieces), "".join(pieces)):
        with contextlib.suppress(DataError):
            parser = ArffParser("a.arff", text.splitlines())
            assert all(len(row) == len(parser.attributes) for row in parser)
