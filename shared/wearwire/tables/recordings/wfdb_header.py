"""A WFDB header's text. wfdb takes a field that it cannot parse for the start of the next one."""

import re
from pathlib import Path

from wearwire.tables.recordings.record import header_text
from wearwire.wire.errors import DataError

RECORD_NAME = rb"\A((?:\s*#.*\n)*\s*[^#\s][^.\s]*)"
# What wfdb refuses or misreads, and the same thing in a spelling that it reads.
RESPELLINGS = [
    # PhysioNet's ECG challenges name the record with a suffix, and give a date in another form.
    (RECORD_NAME + rb"\.\w+(?=[ \t])", rb"\1"),
    (RECORD_NAME + rb"((?:[ \t]+\S+){3})[ \t]+\d+-\w+-\d+.*", rb"\1\2"),
    # Zeros stand for a length or a date that is unknown.
    (RECORD_NAME + rb"((?:[ \t]+\S+){2})[ \t]+0\b.*", rb"\1\2"),
    (RECORD_NAME + rb"((?:[ \t]+\S+){4})[ \t]+0+/0+/0+\b", rb"\1\2"),
    # After a unit such as `deg.C`, wfdb loses the converter's zero, which is the default baseline.
    (
        rb"(?m)^([^#\s]\S*[ \t]+\S+[ \t]+[-+.\de]+)"
        rb"(?=/\S*[^\s\w^?%/\x80-\xff-]\S*[ \t]+\d+[ \t]+(-?\d+))",
        rb"\1(\2)",
    ),
]
NUMBER = r"(\d+\.?\d*|\.\d+)"
# The fields that values and times depend on, by their place in a line.
RECORD_FIELDS = {2: ("sampling rate", rf"{NUMBER}(/\S+)?"), 3: ("length", r"\d+")}
SIGNAL_FIELDS = {2: ("gain", rf"-?{NUMBER}(e[-+]?\d+)?(\(-?\d+\))?(/\S*)?")}
# A signal's line as far as its unit, and its description if the fields between are all there.
SIGNAL_LINE = re.compile(r"\S+\s+\S+\s+[^\s/]+(?:/(\S+))?(?:(?:\s+-?\d+){5}\s+(.+))?")
BEFORE_DESCRIPTION = 8


def respelled(text: bytes) -> bytes:
    for pattern, replacement in RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def checked_lines(path: Path) -> list[str]:
    """The record's line, and then each signal's or segment's."""
    text = path.read_bytes()
    lines = [line for line in map(header_text, text.splitlines()) if line and line[0] != "#"]
    if not lines:
        raise DataError(f"{path} is damaged or cut short: it describes no record")
    fields = [line.split() for line in lines]
    for number, own in enumerate(fields):
        for place, (name, pattern) in (SIGNAL_FIELDS if number else RECORD_FIELDS).items():
            if place < len(own) and not re.fullmatch(pattern, own[place]):
                raise DataError(f"{path} is damaged, or is not WFDB: {own[place]!r} is no {name}")
    # Fields may be left off the end of a line, so a cut would pass for a default gain.
    unended = header_text(text.rpartition(b"\n")[2]) == lines[-1]
    if unended and len(lines) > 2 and len(fields[-1]) < min(len(fields[-2]), BEFORE_DESCRIPTION):
        raise DataError(f"{path} is cut short within its last line")
    return lines


def names_and_units(path: Path, names: list[str], units: list[str]) -> tuple[list[str], list[str]]:
    """In place of wfdb's, which lack what is not ASCII, and so make volts of microvolts."""
    names, units = list(names), list(units)
    for n, line in enumerate(checked_lines(path)[1 : len(names) + 1]):
        if found := SIGNAL_LINE.match(line):
            units[n], names[n] = found[1] or units[n], found[2] or names[n]
    return names, [re.sub("^[µμ]", "u", unit) for unit in units]
