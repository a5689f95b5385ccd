"""pandas and Polars data frames, in and out. Neither library is imported until it is needed."""

import sys
from typing import Any, Literal

import numpy as np

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.part import Declared, InputFile, Part
from wearwire.tables.formats.typed import typed_part
from wearwire.wire.batch import Batch, as_text
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind

Library = Literal["pandas", "polars"]
DataFrame = Any
NAME = "the data frame"


def library_of(data: object) -> Library | None:
    """Which library's data frame this is, if any."""
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return "pandas"
    if (polars := sys.modules.get("polars")) and isinstance(
        data, polars.DataFrame | polars.LazyFrame
    ):
        return "polars"
    return None


def read_frame(frame: DataFrame, engine: Engine) -> Part:
    """Durations become seconds, and a categorical of numbers stays a set of categories."""
    if (library := library_of(frame)) is None:
        raise DataError(
            "data is a path, the name of a data set, or a pandas or Polars DataFrame, "
            f"not a {type(frame).__name__}"
        )
    if library == "pandas":
        return _read_pandas(frame, engine)
    import polars as pl

    copy = engine.scratch()
    frame = frame.with_columns(pl.col(pl.Duration).dt.total_microseconds() / 1e6).lazy().collect()
    if frame.is_empty():
        raise DataError(f"{NAME} has no rows")
    frame.write_parquet(copy, compression="uncompressed")
    return typed_part(InputFile(NAME), engine, f"read_parquet({literal(copy)})", frame.columns)


def _read_pandas(frame: DataFrame, engine: Engine) -> Part:
    import pandas as pd

    if frame.empty:
        raise DataError(f"{NAME} has no rows")
    columns = []
    # An index is data if it has a name or holds times. Otherwise it only numbers the rows.
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        timed = isinstance(level, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex)
        name = "time" if level.name is None and timed else level.name
        if name is not None and name not in list(frame.columns):
            columns.append((name, level.to_series()))
    columns += frame.items()
    plain = {f"v{n}": _scannable(column).array for n, (_, column) in enumerate(columns)}
    engine.connection.register("frame", pd.DataFrame(plain))
    levels = (name if isinstance(name, tuple) else (name,) for name, _ in columns)
    names = [".".join(filter(None, map(str, name))) for name in levels]
    part = typed_part(InputFile(NAME), engine, "frame", names)
    for name, (_, column) in zip(part.names, columns, strict=True):
        if column.dtype == "category" and column.cat.categories.dtype.kind in "iuf":
            part.declared[name] = Declared(Kind.CATEGORY)
    return part


def _scannable(column: Any) -> Any:
    """A pandas column in one of the few types that DuckDB reads exactly."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "M":
        return column if column.dt.tz is None else column.dt.tz_convert(None)
    if column.dtype.kind == "b":
        return column.astype("boolean")
    if column.dtype.kind in "iu":
        return column.astype("Int64" if column.dtype.kind == "i" else "UInt64")
    if column.dtype.kind == "f":
        column = column.astype(np.float64)
        # pandas turns integers into floats as soon as one is missing.
        present = column.dropna()
        whole = len(present) < len(column) and present.eq(present.round().clip(-1e15, 1e15)).all()
        return column.astype("Int64") if whole else column
    return column.astype(object).map(as_text, na_action="ignore").astype("string[python]")


def to_frame(batch: Batch, library: Library = "pandas") -> DataFrame:
    """A batch's columns, with the library's own categoricals, nulls and timestamps in UTC."""
    if library == "polars":
        import polars as pl

        series = []
        for column, array in zip(batch.schema.columns, batch.arrays, strict=True):
            if column.kind in (Kind.CATEGORY, Kind.TEXT):
                dtype = pl.String() if column.kind is Kind.TEXT else pl.Enum(column.categories)
                series.append(pl.Series(column.name, batch.texts(column.name).tolist(), dtype))
            else:
                missing = np.flatnonzero(batch.missing(column.name))
                series.append(pl.Series(column.name, array).scatter(missing, None))
        return pl.DataFrame(series).with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
    import pandas as pd

    columns: dict[str, Any] = dict(zip(batch.schema.names, batch.arrays, strict=True))
    for column in batch.schema.columns:
        array = batch[column.name]
        if column.kind is Kind.CATEGORY:
            columns[column.name] = pd.Categorical.from_codes(array, column.categories)
        elif column.kind is Kind.TIMESTAMP:
            columns[column.name] = pd.to_datetime(array, utc=True)
        elif column.kind is Kind.INTEGER and (mask := batch.missing(column.name)).any():
            columns[column.name] = pd.arrays.IntegerArray(array, mask)
    return pd.DataFrame(columns)
