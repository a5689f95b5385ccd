"""Results go to standard output; notes, logs and progress go to standard error."""

import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

Progress = Callable[[int, int], None]


def emit(result: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print a command's result: as JSON, as the given text, or else as one key a line."""
    if as_json:
        click.echo(json.dumps(_strict(result)))
    else:
        pairs = [(key.replace("_", " "), value) for key, value in result.items()]
        click.echo(table((), pairs) if text is None else text)


def note(message: str) -> None:
    click.echo(message, err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right where there is a header."""
    body = [list(row) for row in rows]
    cells = [list(header)] * bool(header) + [[cell(value) for value in row] for row in body]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        bool(header) and any(isinstance(row[i], int | float) for row in body)
        for i in range(len(widths))
    ]
    return "\n".join(
        "  ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def cell(value: object) -> str:
    """A value for people to read. Control characters in users' text cannot drive the terminal."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Yields a function of (done, total)."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def log_to_stderr() -> None:
    """For commands that keep running: wearwire's own log, and other libraries' warnings."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("wearwire").setLevel(logging.INFO)


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, and knows no numpy types."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
