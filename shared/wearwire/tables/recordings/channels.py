"""Signals of the same name, across records, as one column."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wearwire.tables.recordings.record import Record, Signal
from wearwire.wire.schema import Column

# Powers of ten of a volt.
VOLTS = {"v": 0, "mv": -3, "uv": -6, "nv": -9}


def match_letter_case(records: Sequence[Record]) -> None:
    """`ecg` in one record is the `ECG` of the others, unless a record has both."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    distinct: set[str] = set()
    for record in records:
        names = dict.fromkeys(signal.name for signal in record.signals)
        distinct.update(key for key, n in Counter(map(str.casefold, names)).items() if n > 1)
        for name in names:
            spellings[name.casefold()][name] += 1
    usual = {
        name: found.most_common(1)[0][0]
        for key, found in spellings.items()
        if len(found) > 1 and key not in distinct
        for name in found
    }
    for record in records if usual else ():
        record.signals = [replace(s, name=usual.get(s.name, s.name)) for s in record.signals]


def match_channels(records: Sequence[Record], warnings: list[str]) -> list[Column]:
    """A column for each name, in its usual unit. The records' signals are changed to fit."""
    units: dict[str, Counter[str | None]] = defaultdict(Counter)
    for record in records:
        for signal in record.signals:
            units[signal.name][signal.unit] += 1
    usual = {name: found.most_common(1)[0][0] for name, found in units.items()}
    notes: dict[str, str] = {}
    found: dict[str, list[Signal]] = defaultdict(list)
    for record in records:
        record.signals = [_fit(s, usual[s.name], record.path, notes) for s in record.signals]
        for signal in record.signals:
            found[signal.name].append(signal)
    warnings += [f"{path}: {note}" for note, path in notes.items()]
    holders = Counter(name for r in records for name in dict.fromkeys(s.name for s in r.signals))
    if partial := [f"{name!r} in {n:,}" for name, n in holders.items() if n < len(records)]:
        shown = ", ".join(partial[:8]) + ", ..." * (len(partial) > 8)
        warnings.append(
            f"some channels are not in all {len(records):,} records: {shown}; --channel names "
            "those to read"
        )
    return [
        Column(name, unit=own[0].unit or None, rate=_rate(name, own, warnings))
        for name, own in found.items()
    ]


def _fit(signal: Signal, unit: str | None, path: str, notes: dict[str, str]) -> Signal:
    """Multiples of the volt are converted. A signal in any other unit is a channel of its own."""
    own, wanted = ((text or "").casefold().replace("μ", "u") for text in (signal.unit, unit))
    if own == wanted:
        return signal if signal.unit == unit else replace(signal, unit=unit)
    if own in VOLTS and wanted in VOLTS:
        notes.setdefault(f"{signal.name!r} is converted from {signal.unit} to {unit}", path)
        return replace(signal, unit=unit, scale=10.0 ** (VOLTS[own] - VOLTS[wanted]))
    name = f"{signal.name} ({signal.unit or 'no unit'})"
    notes.setdefault(
        f"{signal.name!r} is not in {unit or 'the same unit'}, so it is {name!r}", path
    )
    return replace(signal, name=name)


def _rate(name: str, signals: list[Signal], warnings: list[str]) -> float | None:
    rates = {float(signal.clock.rate or 0) for signal in signals}
    if len(rates) > 1:
        shown = ", ".join(f"{rate:g}" for rate in sorted(rates))
        warnings.append(f"{name!r} has several rates ({shown} Hz); none is resampled")
    return (rates.pop() or None) if len(rates) == 1 else None
