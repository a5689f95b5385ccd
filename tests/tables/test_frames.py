"""Data frames are read by the rules for files."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from wearwire.tables import DataOptions, open_table, to_frame
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Role

VISITS = """patient_id,when,pulse,temp,site,ill
2,2024-03-01 09:00:00,61,0.30000000000000004,north,no
1,2024-03-02 09:00:00,,39.25, North,yes
2,2024-03-01 08:00:00,0,,NA,no
1,2024-03-03 09:00:00,97,38.4,south,yes
"""
OPTIONS = {"subject": "patient_id", "time": "when", "missing": ("pulse=0",)}


def pandas_visits(**settings):
    return pd.read_csv(io.StringIO(VISITS), **settings)


def polars_visits():
    return pl.read_csv(io.StringIO(VISITS), try_parse_dates=True)


FRAMES = {
    "plain": pandas_visits,
    "objects": lambda: pandas_visits().astype(object),
    "nullable": lambda: pandas_visits().convert_dtypes(),
    "categorical": lambda: pandas_visits().astype({"site": "category", "ill": "category"}),
    "indexed": lambda: pandas_visits(parse_dates=["when"]).set_index(["patient_id", "when"]),
    "index and column": lambda: pandas_visits().set_index("patient_id", drop=False),
    "renumbered": lambda: pandas_visits().set_axis([7, 3, 3, 9]),
    "zoned": lambda: pandas_visits().assign(
        when=lambda f: pd.to_datetime(f["when"], utc=True).dt.tz_convert("Asia/Tokyo")
    ),
    "polars": polars_visits,
    "polars, lazy and zoned": lambda: (
        polars_visits()
        .lazy()
        .with_columns(
            pl.col("when").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
            pl.col("ill").cast(pl.Categorical),
        )
    ),
}


@pytest.mark.parametrize("way", FRAMES)
def test_a_frame_reads_as_its_file_does(table, way):
    assert (
        open_table(FRAMES[way](), DataOptions(**OPTIONS)).read() == table(VISITS, **OPTIONS).read()
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_batch_comes_back_from_its_frame(table, library):
    batch = table(VISITS, **OPTIONS).read()
    assert open_table(to_frame(batch, library), DataOptions(**OPTIONS)).read() == batch


def test_names_that_are_not_text_and_an_index_of_times():
    frame = pd.DataFrame(
        np.eye(3, dtype="f4") / 4, pd.date_range("2024-03-01", periods=3, freq="2s")
    )
    schema = open_table(frame, DataOptions(time="time", no_label=True)).schema
    assert (schema.names, schema.period) == (("time", "0", "1", "2"), 2)
    frame.columns = pd.MultiIndex.from_tuples([("acc", "x"), ("acc", "y"), ("hr", "")])
    assert open_table(frame).schema.names == ("time", "acc.x", "acc.y", "hr")


def test_durations_booleans_and_numbered_categories():
    frame = pd.DataFrame(
        {
            "elapsed": pd.to_timedelta([0, 500, 1000, 1500], unit="ms"),
            "stage": pd.Categorical([1, 2, None, 1]),
            "band": pd.cut([1, 2, 8, 9], [0, 5, 10]),
            "ill": pd.array([True, False, None, True]),
        }
    )
    schema = open_table(frame, DataOptions(time="elapsed")).schema
    assert (schema.period, schema["ill"].role, schema.positive) == (0.5, Role.LABEL, "true")
    assert (schema["stage"].kind, schema["stage"].categories) == (Kind.CATEGORY, ("1", "2"))
    assert schema["band"].categories == ("(0, 5]", "(5, 10]")


@pytest.mark.parametrize("data", [pd.DataFrame(), pl.DataFrame(), np.eye(2)], ids=range(3))
def test_what_is_no_table(data):
    with pytest.raises(DataError, match=r"no rows|not a ndarray"):
        open_table(data)
