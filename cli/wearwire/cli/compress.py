"""`wearwire compress`: what each codec and batch size costs on a file."""

import math
from dataclasses import asdict
from pathlib import Path

import click

from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option
from wearwire.cli.output import emit, note, progress_bar, table
from wearwire.tables import DataOptions
from wearwire.wire.errors import DataError

_SIZES = (1, 16, 64, 256, 4096)
_WHOLE = "all"
# xz and zstd take about half a minute over this many cells as JSON.
_CELLS = 1_000_000
_PLOTS = (".png", ".svg", ".pdf")
_HEADER = (
    "batch rows",
    "codec",
    "bytes/row",
    "with MQTT",
    "ratio",
    "encode rows/s",
    "decode rows/s",
    "wait s",
)


def _batch_rows(value: str) -> int:
    """0 stands for the whole file."""
    if value == _WHOLE:
        return 0
    if not value.isdecimal() or not int(value):
        raise ValueError(f"{value!r} is neither a number of rows, from 1, nor {_WHOLE!r}")
    return int(value)


@click.command("compress")
@data_options
@click.option(
    "--batch-rows",
    "sizes",
    type=_batch_rows,
    multiple=True,
    metavar=f"N|{_WHOLE}",
    help=f"A batch size to measure; repeatable.  [default: {str(_SIZES)[1:-1]}, {_WHOLE}]",
)
@click.option(
    "--codec",
    "names",
    multiple=True,
    metavar="NAME",
    help="A codec to measure, such as wearwire, xz-csv or zstd-json; repeatable.  [default: all]",
)
@click.option(
    "--batches", type=click.IntRange(1), default=40, help="The most batches to sample of each size."
)
@click.option(
    "--max-rows",
    type=click.IntRange(1),
    help=f"The most rows to use, from the start.  [default: as many as hold {_CELLS:,} cells]",
)
@click.option(
    "--rate",
    type=click.FloatRange(0, min_open=True),
    help="One device's readings a second, for the wait.  [default: from --time, or else 1]",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Also draw the results in this file: {', '.join(_PLOTS)}.",
)
@json_option
def command(
    data: str,
    options: DataOptions,
    sizes: tuple[int, ...],
    names: tuple[str, ...],
    batches: int,
    max_rows: int | None,
    rate: float | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Measure the bytes, speed and waiting of each codec and batch size on DATA.

    Every figure comes from a checked round trip, and every codec is charged the same frame header.
    """
    from wearwire.replay.sweep import sweep
    from wearwire.replay.sweep_codecs import codecs

    known = codecs()
    for name in names:
        if name not in known:
            fix = "pip install pcodec" if name == "pcodec" else f"choose from {', '.join(known)}"
            raise DataError(f"--codec {name} is not available: {fix}")
    chosen = {name: codec for name, codec in known.items() if name in names or not names}
    if plot and (plot.suffix.lower() not in _PLOTS or not plot.parent.is_dir()):
        raise DataError(f"--plot {plot}: name a {', '.join(_PLOTS)} file in a folder that exists")
    if rate is not None and not math.isfinite(rate):
        raise DataError(f"--rate {rate} is not a number of readings a second")

    source = load(data, options)
    limit = max_rows or _CELLS // len(source.schema.columns)
    readings = source.read().take(slice(limit))
    if not (rows := len(readings)):
        raise DataError(f"{source.name} has no rows to measure")
    if rows != source.rows:
        note(f"Measuring the first {rows:,} rows; --max-rows changes that.")
    period = 1 / rate if rate else source.schema.period
    if period is None:
        note("The wait assumes one reading a second; --rate or --time changes that.")
    wanted = [size or rows for size in sizes] or [*(size for size in _SIZES if size < rows), rows]
    wanted = sorted(set(wanted))

    results = []
    with progress_bar("Measuring") as progress:
        for result in sweep(readings, wanted, chosen, period or 1.0, batches):
            results.append(result)
            progress(len(results), len(wanted) * len(chosen))
    if plot:
        from wearwire.replay import sweep_plot

        title = Path(source.name).name + " (synthetic)" * source.schema.synthetic
        sweep_plot.plot(results, title, plot)
    lines = [
        (
            *(r.batch_rows, r.codec, r.bytes_per_row, r.wire_bytes_per_row, r.ratio),
            *(round(r.encode_rows_per_second), round(r.decode_rows_per_second), r.wait_seconds),
        )
        for r in sorted(results, key=lambda r: (r.batch_rows, r.bytes_per_row))
    ]
    summary = {
        "data": source.name,
        "synthetic": source.schema.synthetic,
        "rows": rows,
        "whole_file": rows == source.rows,
        "rate": 1 / (period or 1.0),
        "results": [asdict(result) for result in results],
    }
    emit(summary, as_json, table(_HEADER, lines))
