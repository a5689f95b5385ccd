"""Results go to standard output; notes, logs and progress go to standard error."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from wearwire.api.results import Progress, Result, cell, table
from wearwire.wire.json_values import json_values

__all__ = ["cell", "emit", "log_to_stderr", "note", "progress_bar", "show", "table"]


def emit(result: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print a command's result: as JSON, as the given text, or else as one key a line."""
    if as_json:
        click.echo(json.dumps(json_values(result)))
    else:
        pairs = [(key.replace("_", " "), value) for key, value in result.items()]
        click.echo(table((), pairs) if text is None else text)


def show(result: Result, as_json: bool) -> None:
    """Print what the API returned."""
    for line in result.notes:
        note(cell(line))
    emit(result.to_dict(), as_json, result.to_text())


def note(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Yields a function of (done, total)."""
    with ExitStack() as stack:
        bar = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            # Work that comes in stages, as a report's does, gets a bar for each.
            if bar is None or total != bar.length or done < bar.pos:
                stack.close()
                fresh = click.progressbar(length=total, label=title, file=sys.stderr, show_pos=True)
                bar = stack.enter_context(fresh)
            bar.update(done - bar.pos)
            if done == total:
                stack.close()

        yield show


def log_to_stderr() -> None:
    """For commands that keep running: wearwire's own log, and other libraries' warnings."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("wearwire").setLevel(logging.INFO)
