"""What the user says about a table, on the command line or in a TOML file."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from wearwire.wire.errors import DataError
from wearwire.wire.positive import any_of
from wearwire.wire.time_units import TIME_UNITS, rows_or_duration

# Options that take a count of rows or a duration.
SPANS = ("window", "stride", "horizon")


@dataclass(frozen=True)
class DataOptions:
    """Each field is the command-line option of the same name. `missing` holds `COL=VALUE`.

    Several positive classes are held as one name, which `any_of` makes.
    """

    label: str | None = None
    no_label: bool = False
    positive: str | None = None
    subject: str | None = None
    run: str | None = None
    time: str | None = None
    time_unit: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    where: str | None = None
    window: int | str | None = None
    stride: int | str | None = None
    horizon: int | str | None = None
    history: bool | None = None
    independent: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int | None = None
    channel: tuple[str, ...] = ()
    labels: str | None = None
    detect: str | None = None

    def __post_init__(self) -> None:
        if self.no_label and (self.label is not None or self.positive is not None):
            raise DataError("--no-label cannot go with --label or --positive")
        if self.time_unit is not None and self.time_unit not in TIME_UNITS:
            raise DataError(f"--time-unit is one of {', '.join(TIME_UNITS)}")
        if self.detect not in (None, "qrs"):
            raise DataError(f"--detect finds qrs, not {self.detect!r}")
        if self.decimal not in (None, ".", ","):
            raise DataError("--decimal is a point or a comma")
        if self.delimiter is not None and self.delimiter != "tab" and len(self.delimiter) != 1:
            raise DataError("--delimiter is one character, or the word tab")
        try:
            " ".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError) as error:
            raise DataError(f"--encoding: {error}") from error
        for rule in self.missing:
            if "=" not in rule:
                raise DataError(f"--missing takes COL=VALUE, as in Glucose=0, not {rule!r}")
        for name in SPANS:
            object.__setattr__(self, name, rows_or_duration(name, getattr(self, name)))
        if self.skip is not None and self.skip < 0:
            raise DataError("--skip counts lines, so it is at least 0")
        if self.stride is not None and self.window is None:
            raise DataError("--stride needs --window")


def read_spec(path: str | Path) -> dict[str, Any]:
    """The fields of `DataOptions` that a TOML file sets."""
    try:
        spec = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise DataError(f"{path} is not TOML in UTF-8: {error}") from error
    return option_fields(spec, f"{path}: ")


def option_fields(given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """Options as TOML or Python spells them, as fields of `DataOptions`. `origin` starts errors."""
    defaults = {field.name: field.default for field in fields(DataOptions)}
    found: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in defaults:
            known = ", ".join(defaults).replace("_", "-")
            raise DataError(f"{origin}{key!r} is not a data option; they are {known}")
        if name == "missing" and isinstance(value, dict):
            value = [f"{c}={_word(v)}" for c, values in value.items() for v in _listed(values)]
        if name == "positive":
            found[name] = any_of(map(_word, _listed(value))) or None
        elif defaults[name] == ():
            found[name] = tuple(map(_word, _listed(value)))
        elif name in ("skip", "header", "history", "no_label", "independent"):
            kind, example = (int, "2") if name == "skip" else (bool, "true")
            value = value.item() if hasattr(value, "item") else value  # numpy's own numbers
            if type(value) is not kind:
                raise DataError(f"{origin}{key} takes a value such as {example}, not {value!r}")
            found[name] = value
        else:
            found[name] = _word(value)
    return found


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
