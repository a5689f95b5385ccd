"""`compress`: what each codec and batch size costs on some data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wearwire.api.checks import check_plot, listed, public
from wearwire.api.loading import Source, load
from wearwire.api.results import Library, Part, PlottedResult, Progress, Section
from wearwire.device.batcher import DEFAULT_ROWS
from wearwire.inference.threads import one_thread
from wearwire.replay.sweep import SAMPLE_ROWS, Measurement, Stream, sweep
from wearwire.replay.sweep_codecs import OPTIONAL
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.rounding import MaxError, bounds_of, parse_bounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from wearwire.api.model import Model

SIZES = (1, 16, 64, 256, 4096)
SIGNAL_SECONDS = (1, 10)
WHOLE = "all"
# xz and zstd take about half a minute over this many cells as JSON.
CELLS = 1_000_000
# Half an hour of ECG, with its annotations. Only samples of it go through the slow codecs.
SIGNAL_CELLS = 8_000_000
COLUMNS = {
    "batch rows": "batch_rows",
    "codec": "codec",
    "bytes/row": "bytes_per_row",
    "with MQTT": "wire_bytes_per_row",
    "bits/sample": "bits_per_sample",
    "vs CSV": "ratio",
    "vs binary": "binary_ratio",
    "LZMA share": "lzma_share",
    "max error": "max_error",
    "PRD %": "prd",
    "encode rows/s": "encode_rows_per_second",
    "decode rows/s": "decode_rows_per_second",
    "wait s": "wait_seconds",
}


@dataclass(repr=False, eq=False)
class Compression(PlottedResult):
    """What `compress` measured. `to_frame()` has a row for each batch size and codec.

    `plot` draws bytes and speed against the batch size.

    Attributes:
        results: Those rows.
        notes: What was left out or assumed.

    >>> compress("breast-cancer", batch_rows=64, codecs="csv").results[0].rows_measured
    512
    """

    results: list[Measurement]
    _title: str
    _about: dict[str, Any]
    notes: Sequence[str] = ()
    library: Library = "pandas"

    _CAPTION = "Bytes and speed by batch size"

    def _draw(self) -> "Figure":
        from wearwire.replay.sweep_plot import draw

        return draw(self.results, self._title)

    def _facts(self) -> dict[str, Any]:
        return self._about | {"results": self._records(), "notes": self.notes}

    def _records(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.results))

    def _parts(self) -> list[Part]:
        results = sorted(self.results, key=lambda result: (result.batch_rows, result.bytes_per_row))
        unused = () if self._about["max_error"] else ("max_error", "prd")
        shown = {title: name for title, name in COLUMNS.items() if name not in unused}
        rows = [[getattr(result, name) for name in shown.values()] for result in results]
        parts: list[Part] = [Section(list(shown), rows)]
        if effect := self._about["model"]:
            named = [(key.replace("_", " ").replace("auc", "AUC"), v) for key, v in effect.items()]
            parts.append(Section(("the model, on rounded values", ""), named))
        return parts


@public
@one_thread
def compress(
    data: Source,
    *,
    batch_rows: int | str | Iterable[int | str] = (),
    codecs: str | Iterable[str] = (),
    max_error: MaxError = None,
    model: "Model | str | Path | None" = None,
    batches: int = 40,
    max_rows: int | None = None,
    rate: float | None = None,
    plot: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Compression:
    """Measure the bytes, speed and waiting of each codec and batch size.

    Every figure comes from a checked round trip, and every codec is charged the same frame header.

    Args:
        data: What `load` takes or returns.
        batch_rows: One batch size or several; "all" is the whole table. Default: 1, 16, 64, 256,
            4096 and "all"; for a recording, 64 and the rows of 1 s and 10 s.
        codecs: One name or several, such as "wearwire", "lzma", "flac" or "xz-csv". Default: all.
        max_error: Round the features so that none moves by more than this, in its own unit.
            "COLUMN=E" bounds one column. Default: lossless.
        model: A model or its file. Also show what `max_error` does to its results.
        batches: The most batches to sample of each size.
        max_rows: The most rows to use, from the start. Default: as many as hold a million cells,
            or eight million of a recording.
        rate: One device's readings a second, for the wait. Default: from the time, or else 1.
        plot: Also draw the results in this file, which is checked before the measuring.
        progress: Called with the steps done and the steps in all.
        **options: Data options, as for `load`.

    >>> ours, xz = compress("breast-cancer", batch_rows=64, codecs=["wearwire", "xz-csv"]).results
    >>> ours.bytes_per_row < xz.bytes_per_row
    True
    """
    names, sizes = listed(codecs), listed(batch_rows)
    for size in set(sizes) - {WHOLE}:
        if not isinstance(size, Integral) or int(size) < 1:
            raise DataError(f"--batch-rows is a number of rows, from 1, or {WHOLE!r}; not {size!r}")
    if plot:
        check_plot(Path(plot))

    if model is not None and not max_error:
        raise DataError("--model shows what an error does to its results; give --max-error too")
    parse_bounds(max_error)

    data = load(data, **options)
    table, notes = data.table, []
    streams = [Stream(readings, max_error) for readings in _readings(table, max_rows)]
    if not (rows := sum(len(stream.data) for stream in streams)):
        raise DataError(f"{table.name} has no rows to measure")
    known = [name for name in streams[0].codecs if all(name in s.codecs for s in streams)]
    for name in set(names) - set(known):
        raise DataError(f"--codec {name} is not available: {_why_not(name, known, max_error)}")
    chosen = [name for name in known if name in names or not names]
    if rows != table.rows:
        notes.append(f"The first {rows:,} rows were measured; --max-rows changes that.")
    signals = table.schema.holds_signals
    if partial := [n for n in chosen if n in ("flac", "sz3") or (n == "pcodec" and signals)]:
        notes.append(f"Charged for the features' samples alone: {', '.join(partial)}.")
    period = 1 / rate if rate else table.schema.period
    if period is None:
        period = 1.0
        notes.append("The wait assumes one reading a second; --rate or --time changes that.")
    longest = max(len(stream.data) for stream in streams)
    if not sizes and signals:
        by_time = (max(round(seconds / period), 1) for seconds in SIGNAL_SECONDS)
        sizes = [min(size, longest) for size in (DEFAULT_ROWS, *by_time)]
    sizes = sizes or [*(size for size in SIZES if size < rows), WHOLE]
    wanted = sorted({longest if size == WHOLE else int(size) for size in sizes})
    effect = None if model is None else _effect_on(model, streams)

    results, each = [], math.ceil(batches / len(streams))
    for result in sweep(streams, wanted, chosen, period, each, SAMPLE_ROWS * (1 + signals)):
        results.append(result)
        if progress:
            progress(len(results), len(wanted) * len(chosen))
    about = {"data": table.name, "synthetic": table.schema.synthetic, "rows": rows}
    about |= {"whole_file": rows == table.rows, "rate": 1 / period}
    about |= {"max_error": bounds_of(streams[0].data.schema.columns), "model": effect}
    measured = Compression(results, data.title, about, notes, data.library)
    if plot:
        measured.plot(plot)
    return measured


def _readings(table: Table, max_rows: int | None) -> Iterator[Batch]:
    """A table's first rows, or a recording's first subjects, each of which is a device."""
    columns = len(table.schema.columns)
    if not table.schema.holds_signals:
        yield table.read().take(slice(max_rows or CELLS // columns))
        return
    left = limit = max_rows or SIGNAL_CELLS // columns
    for readings in table.subject_batches():
        # The start of a stream costs more than the rest, so by default none is added in part.
        if left <= 0 or (not max_rows and len(readings) > left < limit):
            return
        yield readings.take(slice(left))
        left -= len(readings)


def _why_not(name: str, known: list[str], max_error: MaxError) -> str:
    if name not in OPTIONAL:
        return f"choose from {', '.join(known)}"
    if not find_spec(OPTIONAL[name]):
        return f"pip install {OPTIONAL[name]}"
    if name == "flac":
        return "it takes only features that are counts of at most 24 bits"
    return "it takes only features that are numbers" if max_error else "it needs --max-error"


def _effect_on(model: "Model | str | Path", streams: list[Stream]) -> dict[str, Any]:
    from wearwire.api.error_effect import error_effect
    from wearwire.api.model import load_model

    fitted = (load_model(model) if isinstance(model, str | Path) else model).fitted
    return error_effect(fitted, [(stream.exact, stream.data) for stream in streams])
