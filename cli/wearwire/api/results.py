"""What every workflow's result can do: be JSON, a data frame, text, or a page."""

import base64
import io
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from wearwire.api.checks import check_plot, public
from wearwire.wire.json_values import json_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Library = Literal["pandas", "polars"]
# Called with the steps done so far, and the steps in all.
Progress = Callable[[int, int], None]


class Section(NamedTuple):
    """A table for people to read. Without a header, each row is a name and its value."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    note: str = ""

    def __str__(self) -> str:
        parts = [cell(self.title), table(self.header, self.rows), textwrap.fill(self.note, 100)]
        return "\n".join(filter(None, parts))

    def html(self) -> str:
        def row(tag: str, values: Sequence[object]) -> str:
            return f"<tr>{''.join(_element(tag, value) for value in values)}</tr>"

        head = _element("caption", self.title) + f"<thead>{row('th', self.header)}</thead>"
        body = "".join(row("td", values) for values in self.rows)
        return f"<table>{head}<tbody>{body}</tbody></table>{_element('p', self.note)}"


# A table, or a group of lines.
Part = Section | Sequence[str]


class Result(ABC):
    """`print(result)` gives what the command prints, and a notebook shows tables and figures."""

    # The library of the data frame that went in, in which frames come back.
    library: Library = "pandas"
    # Remarks on the side, which a command prints on standard error.
    notes: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        """What the command's `--json` prints: plain JSON values, with None for NaN."""
        plain: dict[str, Any] = json_values(self._facts())
        return plain

    def to_frame(self, library: Library | None = None) -> Any:
        """The main table as a data frame.

        Args:
            library: "pandas" or "polars". Default: that of the frame that went in, or pandas.
        """
        return import_module(library or self.library).DataFrame(json_values(self._records()))

    @public
    def report(self, path: str | Path) -> None:
        """Write the result as one HTML page that loads nothing.

        Args:
            path: The file to write.
        """
        head = f'<!doctype html><meta charset="utf-8"><title>{type(self).__name__}</title>'
        Path(path).write_text(head + self._repr_html_(), encoding="utf-8")

    def to_text(self) -> str:
        """What the command prints on standard output."""
        return _text(self._parts())

    def __repr__(self) -> str:
        return _text([*self._parts(), self.notes])

    def _repr_html_(self) -> str:
        parts = [
            part.html() if isinstance(part, Section) else "".join(_element("p", p) for p in part)
            for part in (*self._parts(), self.notes)
        ]
        for title, svg in self._figures().items():
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            parts.append(
                f'<figure style="display:inline-block">{_element("figcaption", title)}'
                f'<img src="{source}" alt="{escape(cell(title))}"></figure>'
            )
        # These classes keep Jupyter from reading users' dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    @abstractmethod
    def _facts(self) -> Mapping[str, Any]:
        """The keys of `to_dict`."""

    def _records(self) -> Sequence[Mapping[str, Any]]:
        """The rows of `to_frame`."""
        facts = self._facts().items()
        return [{key: value for key, value in facts if not isinstance(value, list | tuple | dict)}]

    def _parts(self) -> Sequence[Part]:
        """What people see: tables, and groups of lines."""
        return [Section((), [(k.replace("_", " "), v) for k, v in self._records()[0].items()])]

    def _figures(self) -> dict[str, bytes]:
        """SVG pictures by their titles."""
        return {}


class PlottedResult(Result):
    """A result with one plot, which a notebook shows too where Matplotlib is installed."""

    _CAPTION: ClassVar[str]

    @public
    def plot(self, path: str | Path) -> None:
        """Draw the results. This needs the plot extra.

        Args:
            path: A .png, .svg or .pdf file to write.
        """
        check_plot(Path(path))
        self._save_plot(path)

    @abstractmethod
    def _draw(self) -> "Figure":
        """The plot. Only this imports Matplotlib."""

    def _save_plot(self, target: str | Path | io.BytesIO, form: str | None = None) -> None:
        self._draw().savefig(target, format=form, dpi=120)

    def _figures(self) -> dict[str, bytes]:
        if not find_spec("matplotlib"):
            return {}
        self._save_plot(svg := io.BytesIO(), "svg")
        return {self._CAPTION: svg.getvalue()}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right where there is a header."""
    body = [list(row) for row in rows]
    cells = [[cell(value) for value in row] for row in [header] * bool(header) + list(body)]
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


def _text(parts: Iterable[Part]) -> str:
    texts = (str(p) if isinstance(p, Section) else "\n".join(map(cell, p)) for p in parts)
    return "\n\n".join(filter(None, texts))


def _element(tag: str, value: object) -> str:
    return f"<{tag}>{escape(cell(value))}</{tag}>"
