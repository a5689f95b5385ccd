"""What each column is for, and which class is the positive one."""

from collections.abc import Sequence

from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.type_inference import TypedColumn
from wearwire.wire.classes import Categories, conventional
from wearwire.wire.errors import DataError
from wearwire.wire.names import (
    LABELS,
    NUMBERED,
    RUNS,
    names_date,
    names_identifier,
    names_remarks,
    names_time,
    words,
)
from wearwire.wire.positive import any_of, positive_classes
from wearwire.wire.reports import RISK, STATE, WITHHELD
from wearwire.wire.schema import Kind, Role

MAX_GUESSED_CLASSES = 20
MAX_GUESSED_NUMBERED_CLASSES = 10


def named_roles(cells: Cells, options: DataOptions) -> dict[int, Role]:
    """The roles that options give. Each file of a folder is a subject, or else a run of one."""
    roles: dict[int, Role] = {}
    for role in (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME):
        if (name := getattr(options, role)) is not None:
            column = cells.find(name, f"--{role}")
            if column in roles:
                raise DataError(f"--{roles[column]} and --{role} both name {name!r}")
            roles[column] = role
    if cells.time and Role.TIME not in roles.values() and cells.time not in options.drop:
        roles.setdefault(cells.find(cells.time, "--time"), Role.TIME)
    if cells.file_column and 0 not in roles and cells.file_column not in options.drop:
        for role in (Role.SUBJECT, Role.RUN):
            if role not in roles.values():
                return roles | {0: role}
    return roles


def added_in_sending(names: Sequence[str]) -> list[int]:
    """The columns of an export that say how readings were sent or scored, and measure nothing."""
    added = {f"{name}_max_error" for name in names}
    if {"stream", "epoch", "seq", "row"} <= set(names):
        added |= {"stream", "epoch", "seq"}
    if RISK.name in names and STATE.name in names:
        added |= {RISK.name, STATE.name, WITHHELD.name}
    return [n for n, name in enumerate(names) if name in added]


def looks_like_classes(name: str, typed: TypedColumn, lowest: float | None = None) -> bool:
    """Few values, which recur. Numbers must be codes, as 0 to 3 are and pulse rates are not."""
    if names_identifier(name) or names_date(name) or not typed.cells or typed.clock:
        return False
    called_so = bool(LABELS.intersection(words(name)))
    recur = called_so or typed.distinct <= max(2, typed.cells // 2)
    if typed.kind is Kind.CATEGORY:
        return recur and (called_so or typed.distinct <= MAX_GUESSED_CLASSES)
    return (
        recur
        and lowest is not None
        and (
            typed.distinct <= MAX_GUESSED_CLASSES
            if called_so
            else typed.distinct <= MAX_GUESSED_NUMBERED_CLASSES and -1 <= lowest <= 2
        )
    )


def why_no_feature(name: str, typed: TypedColumn, steps: tuple[float, float]) -> str | None:
    """`steps` are the shares of steps from row to row that go one way, and that are exactly 1."""
    one_way, by_one = steps
    unique = typed.distinct == typed.cells
    if typed.kind is Kind.TIMESTAMP or names_date(name):
        return "it holds dates; --time orders rows by it"
    if names_identifier(name):
        if unique:
            return "it is an identifier"
        role = "run" if RUNS.intersection(words(name)) else "subject"
        return f"it is an identifier, and repeats; --{role} keeps each one's rows together"
    if names_remarks(name) and typed.kind in (Kind.CATEGORY, Kind.TEXT):
        return "it holds remarks"
    if typed.kind is Kind.TEXT or (
        typed.kind is Kind.CATEGORY
        and typed.distinct >= (10 if unique else max(50, typed.cells / 2))
    ):
        return "it is an identifier or free text"
    if names_time(name) and one_way >= 0.9:
        return "it is a clock; --time orders rows by it"
    if typed.kind is Kind.INTEGER and unique and typed.cells >= 10:
        if by_one >= 0.9:
            return "it is an identifier that numbers the rows"
        if NUMBERED.intersection(words(name)[-1:]):
            return "it is an identifier"
    return None


def choose_positive(
    label: str, counts: dict[str, int], asked: str | None
) -> tuple[str | None, str]:
    """The positive class, and a note that says what was chosen and why."""
    classes = list(counts)
    if asked is not None:
        return _asked_positive(label, classes, asked)
    if len(classes) != 2:
        return None, f"label {label!r}, with {len(classes)} class(es) and no positive one"
    positive, why = conventional(classes, label), "by convention"
    if positive is None:
        positive = min(reversed(classes), key=counts.__getitem__)
        why = "the rarer, since nothing shows which is the bad outcome; --positive names it"
    elif positive != conventional(classes):
        why = "the bad outcome, going by the column's name"
    return positive, f"label {label!r}; the positive class is {positive!r} ({why})"


def _asked_positive(label: str, classes: list[str], asked: str) -> tuple[str, str]:
    """Of several, some may not occur: a model of them still knows them in other patients."""
    known = Categories(classes)
    names = [asked] if known.find(asked.strip()) is not None else positive_classes(asked)[1:]
    codes = {name: known.find(name.strip()) for name in names}
    absent = [name for name, code in codes.items() if code is None]
    if len(absent) == len(codes):
        raise DataError(f"--positive: {label!r} has no class {asked!r}; it has {classes[:20]}")
    found = {classes[code] for code in codes.values() if code is not None}
    if len(found) == len(classes) > 1:
        raise DataError(f"--positive names every class of {label!r}, so none is left as negative")
    positive = any_of([*found, *absent])
    note = f"label {label!r}; the positive class is {positive!r}"
    note += ", against all the others" * (len(classes) > len(found) + 1)
    return positive, note + "".join(f"; {name!r} does not occur" for name in absent)
