"""`compress`: what each codec and batch size costs on some data."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any

from wearwire.api.checks import listed, public
from wearwire.api.loading import Source, load
from wearwire.api.results import Library, Part, Progress, Result, Section
from wearwire.replay import sweep_codecs
from wearwire.replay.sweep import Measurement, sweep
from wearwire.wire.errors import DataError

SIZES = (1, 16, 64, 256, 4096)
WHOLE = "all"
# xz and zstd take about half a minute over this many cells as JSON.
CELLS = 1_000_000
PLOTS = (".png", ".svg", ".pdf")
COLUMNS = {
    "batch rows": "batch_rows",
    "codec": "codec",
    "bytes/row": "bytes_per_row",
    "with MQTT": "wire_bytes_per_row",
    "bits/sample": "bits_per_sample",
    "vs CSV": "ratio",
    "vs binary": "binary_ratio",
    "encode rows/s": "encode_rows_per_second",
    "decode rows/s": "decode_rows_per_second",
    "wait s": "wait_seconds",
}


@dataclass(repr=False, eq=False)
class Compression(Result):
    """What `compress` measured. `to_frame()` has a row for each batch size and codec.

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

    def plot(self, path: str | Path) -> None:
        """Draw bytes and speed against the batch size. This needs the plot extra.

        Args:
            path: A .png, .svg or .pdf file to write.
        """
        _check_plot(Path(path))
        self._draw(path)

    def _draw(self, target: Any, form: str | None = None) -> None:
        from wearwire.replay.sweep_plot import draw

        draw(self.results, self._title).savefig(target, format=form, dpi=120)

    def _facts(self) -> dict[str, Any]:
        return self._about | {"results": self._records(), "notes": self.notes}

    def _records(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.results))

    def _parts(self) -> list[Part]:
        results = sorted(self.results, key=lambda result: (result.batch_rows, result.bytes_per_row))
        rows = [[getattr(result, name) for name in COLUMNS.values()] for result in results]
        return [Section(list(COLUMNS), rows)]

    def _figures(self) -> dict[str, bytes]:
        if not find_spec("matplotlib"):
            return {}
        self._draw(svg := io.BytesIO(), "svg")
        return {"Bytes and speed by batch size": svg.getvalue()}


@public
def compress(
    data: Source,
    *,
    batch_rows: int | str | Iterable[int | str] = (),
    codecs: str | Iterable[str] = (),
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
            4096 and "all".
        codecs: One name or several, such as "wearwire", "binary" or "xz-csv". Default: all.
        batches: The most batches to sample of each size.
        max_rows: The most rows to use, from the start. Default: as many as hold a million cells.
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
        _check_plot(Path(plot))

    data = load(data, **options)
    table, notes = data.table, []
    readings = table.read().take(slice(max_rows or CELLS // len(table.schema.columns)))
    if not (rows := len(readings)):
        raise DataError(f"{table.name} has no rows to measure")
    known = sweep_codecs.codecs(readings)
    for name in set(names) - set(known):
        fix = "pip install pcodec" if name == "pcodec" else f"choose from {', '.join(known)}"
        raise DataError(f"--codec {name} is not available: {fix}")
    chosen = {name: codec for name, codec in known.items() if name in names or not names}
    if rows != table.rows:
        notes.append(f"The first {rows:,} rows were measured; --max-rows changes that.")
    period = 1 / rate if rate else table.schema.period
    if period is None:
        period = 1.0
        notes.append("The wait assumes one reading a second; --rate or --time changes that.")
    sizes = sizes or [*(size for size in SIZES if size < rows), WHOLE]
    wanted = sorted({rows if size == WHOLE else int(size) for size in sizes})

    results = []
    for result in sweep(readings, wanted, chosen, period, batches):
        results.append(result)
        if progress:
            progress(len(results), len(wanted) * len(chosen))
    about = {"data": table.name, "synthetic": table.schema.synthetic, "rows": rows}
    about |= {"whole_file": rows == table.rows, "rate": 1 / period}
    measured = Compression(results, data.title, about, notes, data.library)
    if plot:
        measured.plot(plot)
    return measured


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in PLOTS or not path.parent.is_dir():
        raise DataError(f"--plot {path}: name a {', '.join(PLOTS)} file in a folder that exists")
    if not find_spec("matplotlib"):
        raise DataError('--plot needs the plot extra: pip install ".[plot]"')
