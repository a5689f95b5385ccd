"""ARFF as Weka reads it, and the slips that published files have."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from wearwire.tables.engine import Engine
from wearwire.tables.formats.part import Declared, InputFile, Part, tidy_names
from wearwire.tables.formats.sheet import from_rows
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind

MAX_LISTED_REPAIRS = 100
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
TOKEN = re.compile(rf"""{QUOTED}|%.*|[,{{}}'"]|[^\s,{{}}%'"][^\s,{{}}%]*""")
NEEDS_TOKENS = re.compile(r"""[\s'"{}%]""")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
KINDS = {"numeric": Kind.NUMBER, "real": Kind.NUMBER, "integer": Kind.NUMBER, "string": Kind.TEXT}
JAVA_DATE = {"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "H": "%H"}
JAVA_DATE |= {"h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "EEEE": "%A"}
JAVA_DATE |= {"Z": "%z", "X": "%z", "z": "%Z", "D": "%j"}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    date_format: str | None = None


class ArffParser:
    """Reads the header at once, and then yields rows. A missing cell is empty."""

    def __init__(self, name: str, lines: Iterable[str]) -> None:
        self.name = name
        self.line = 0
        self.repairs: list[str] = []
        self.repaired = 0
        self.attributes: list[Attribute] = []
        self._lines = iter(lines)
        for text in self._content():
            keyword, *rest = self._tokens(text)
            if keyword.lower() == "@data" and self.attributes:
                return
            if keyword.lower() == "@attribute":
                self.attributes.append(self._attribute(rest))
            elif keyword.lower() != "@relation":
                raise self._fault(f"expected @relation or @attribute, not {keyword[:40]!r}")
        raise DataError(f"{name} has no @data line")

    def __iter__(self) -> Iterator[list[str]]:
        checked = [
            (position, attribute, frozenset(attribute.categories))
            for position, attribute in enumerate(self.attributes)
            if attribute.kind in (Kind.CATEGORY, Kind.TIMESTAMP)
        ]
        for text in self._content():
            row = self._row(text)
            for position, attribute, allowed in checked:
                if row[position] and row[position] not in allowed:
                    row[position] = self._conform(row[position], attribute)
            yield row

    def _content(self) -> Iterator[str]:
        for text in self._lines:
            self.line += 1
            if (text := text.strip()) and not text.startswith("%"):
                yield text

    def _tokens(self, text: str) -> list[str]:
        tokens = [token for token in TOKEN.findall(text) if token[0] != "%"]
        if "'" in tokens or '"' in tokens:
            raise self._fault("a quote is not closed")
        return tokens

    def _attribute(self, tokens: list[str]) -> Attribute:
        if len(tokens) < 2:
            raise self._fault("an attribute needs a name and a type")
        name, kind, rest = _value(tokens[0]), re.split(r"[\[(]", tokens[1].lower())[0], tokens[2:]
        if kind == "{" and "}" in rest:
            values = [_value(token) for token in rest[: rest.index("}")] if token != ","]
            return Attribute(name, Kind.CATEGORY, tuple(dict.fromkeys(values)))
        if kind == "date":
            pattern = _strptime_format(_value(rest[0])) if rest else None
            return Attribute(name, Kind.TIMESTAMP, date_format=pattern)
        if kind not in KINDS:
            raise self._fault(f"{name!r} is not numeric, nominal, string or date")
        return Attribute(name, KINDS[kind])

    def _row(self, text: str) -> list[str]:
        width = len(self.attributes)
        if not NEEDS_TOKENS.search(text):
            cells = text.split(",")
            if len(cells) == width and all(cells):
                return ["" if cell == "?" else cell for cell in cells] if "?" in text else cells
        tokens = self._tokens(text)
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            self._repair("ignored the row's weight")
            del tokens[-4 if tokens[-4] == "," else -3 :]
        if tokens and tokens[0] == "{":
            return self._sparse(tokens)
        cells = [token for token in tokens if token != ","]
        if len(cells) != width or "{" in cells or "}" in cells:
            raise self._fault(f"{len(cells)} values for {width} attributes")
        commas = len(tokens) - width
        if commas >= width:
            self._repair(f"ignored a {'trailing' if tokens[-1] == ',' else 'doubled'} comma")
        if commas and "\t" in re.sub(QUOTED, "", text).partition("%")[0]:
            self._repair("ignored a stray tab")
        return ["" if cell == "?" else _value(cell) for cell in cells]

    def _sparse(self, tokens: list[str]) -> list[str]:
        """What a sparse row leaves out is zero, or the first category; it is not missing."""
        zeros = {Kind.NUMBER: "0", Kind.TEXT: "", Kind.TIMESTAMP: ""}
        row = [zeros.get(a.kind, a.categories[0] if a.categories else "") for a in self.attributes]
        cells = [token for token in tokens[1:-1] if token != ","]
        if tokens[-1] != "}" or len(cells) % 2:
            raise self._fault("a sparse row is {INDEX VALUE, ...}")
        for index, cell in zip(cells[::2], cells[1::2], strict=True):
            if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(row):
                raise self._fault(f"{index[:40]!r} is not the index of an attribute")
            row[int(index)] = "" if cell == "?" else _value(cell)
        return row

    def _conform(self, cell: str, attribute: Attribute) -> str:
        if attribute.kind is Kind.CATEGORY:
            raise self._fault(f"{cell[:40]!r} is not a declared value of {attribute.name!r}")
        try:
            if attribute.date_format is None:
                return datetime.fromisoformat(cell).isoformat()
            return datetime.strptime(cell, attribute.date_format).isoformat()
        except (ValueError, re.error) as error:
            raise self._fault(
                f"{cell[:40]!r} is not a date as {attribute.name!r} has it"
            ) from error

    def _repair(self, what: str) -> None:
        self.repaired += 1
        if self.repaired <= MAX_LISTED_REPAIRS:
            self.repairs.append(f"line {self.line}: {what}")

    def _fault(self, what: str) -> DataError:
        return DataError(f"{self.name}, line {self.line}: {what}")


def read_arff(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    with file.text(options.encoding) as text:
        parser = ArffParser(file.name, text)
        query = from_rows(engine, parser, len(parser.attributes))
    notes = parser.repairs
    if parser.repaired > len(notes):
        notes.append(f"and {parser.repaired - len(notes):,} more repairs")
    names = tidy_names([attribute.name for attribute in parser.attributes], notes)
    declared = {
        name: Declared(attribute.kind, attribute.categories)
        for name, attribute in zip(names, parser.attributes, strict=True)
    }

    def place(row: int) -> str:
        with file.text(options.encoding) as text:
            again = ArffParser(file.name, text)
            next(islice(again, row, None))
            return f"line {again.line}"

    return Part(file, names, query, place, declared, notes)


def _value(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])


def _strptime_format(java: str) -> str:
    """Java's SimpleDateFormat in strptime's terms."""

    def translate(match: re.Match[str]) -> str:
        run = match[0]
        return match[1] or JAVA_DATE.get(run, JAVA_DATE.get(run[0], run))

    return re.sub(r"'([^']+)'|([A-Za-z])\2*", translate, java.replace("%", "%%"))
