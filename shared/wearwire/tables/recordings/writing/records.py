"""Many subjects' readings, in the order in which they arrived, as a record for each."""

import pickle
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from wearwire.tables.files import natural
from wearwire.tables.recordings.writing.edf import write_edf
from wearwire.tables.recordings.writing.physionet import write_wfdb
from wearwire.tables.recordings.writing.tracks import Tracks, to_tracks
from wearwire.wire.batch import Batch
from wearwire.wire.conform import conform, union
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role

AS_A_TABLE = "write CSV or Parquet instead"
# A pause begins a new record if it is longer than this many seconds, and this many usual steps.
PAUSE_SECONDS, PAUSE_STEPS = 600, 100
NAME_CHARACTERS = 60
# A value that moves by less than this share of its channel's largest has only been rounded.
ROUNDING = 1e-12


@dataclass
class Written:
    """By channel, how far values `moved` to fit the format, and the `bounds` of any rounding."""

    rows: int = 0
    files: list[Path] = field(default_factory=list)
    moved: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, path: Path, rows: int, tracks: Tracks, moved: dict[str, float]) -> None:
        self.rows += rows
        self.files.append(path)
        self.notes += [f"{path.name}: {note}" for note in tracks.notes]
        for track in tracks.channels:
            name, peak = track.column.name, np.nanmax(np.abs(track.values), initial=0)
            if moved[name] > max(ROUNDING * peak, self.moved.get(name, 0)):
                self.moved[name] = moved[name]
            if bound := track.column.max_error:
                self.bounds[name] = max(bound, self.bounds.get(name, 0))


def write_records(path: Path, readings: Iterable[tuple[str, Batch]]) -> Written:
    """Each batch comes with its subject's name. Memory holds one subject's rows at a time.

    The suffix gives the format. A lone record is `path`, and several have their subject's name
    after its stem. A failure leaves no file.
    """
    write, written = _writer(path), Written()
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        for stem, rows in _records(path.stem, readings, folder):
            if (tracks := to_tracks(rows)).channels:
                moved = write(Path(folder, stem + path.suffix), tracks)
                written.add(path.with_stem(stem), len(rows), tracks, moved)
            else:
                written.notes.append(f"left out {stem}, which has no evenly sampled channel")
        if not written.files:
            raise DataError(f"there is no evenly sampled channel to write to {path}; {AS_A_TABLE}")
        if written.moved:
            written.notes.append(
                f"{path.suffix} cannot hold every value of {', '.join(written.moved)} exactly; "
                "a name that ends in .parquet or .csv loses nothing"
            )
        for record in written.files if path.suffix == ".hea" else ():
            # An earlier export's annotations must not pass for this one's.
            record.with_suffix(".atr").unlink(missing_ok=True)
        for file in list(Path(folder).iterdir()):
            file.replace(path.with_name(file.name))
    return written


def _writer(path: Path) -> Callable[[Path, Tracks], dict[str, float]]:
    if not path.parent.is_dir():
        raise DataError(f"{path}: there is no folder {path.parent}")
    if path.suffix == ".hea" and not re.fullmatch(r"[-\w]+", path.stem, re.ASCII):
        raise DataError(f"{path}: a WFDB record's name has only letters, digits, - and _")
    return write_wfdb if path.suffix == ".hea" else write_edf


def _records(
    stem: str, readings: Iterable[tuple[str, Batch]], folder: str
) -> Iterator[tuple[str, Batch]]:
    """Each record's name and rows. They wait on disk until all have arrived."""
    places, taken = defaultdict(list), set()
    with tempfile.TemporaryFile(dir=folder) as kept:
        for subject, rows in readings:
            time = rows.schema.named(Role.TIME)
            if time is None or not np.isfinite(rows.numbers(time)).all():
                raise DataError(f"{subject} has readings with no time; {AS_A_TABLE}")
            places[subject].append((rows.schema, kept.tell()))
            pickle.dump(rows.arrays, kept, pickle.HIGHEST_PROTOCOL)
        for subject in sorted(places, key=natural):
            parts = []
            for schema, place in places[subject]:
                kept.seek(place)
                parts.append(Batch(schema, pickle.load(kept)))
            pieces = _unbroken(_joined(parts))
            own = re.sub(r"[^-\w]", "_", subject, flags=re.ASCII)[:NAME_CHARACTERS]
            own = f"{stem}_{own}" if len(places) > 1 or len(pieces) > 1 else stem
            names = chain([own], (f"{own}_{n}" for n in count(2)))
            for rows in pieces:
                # Some file systems ignore the case of letters.
                name = next(name for name in names if name.lower() not in taken)
                taken.add(name.lower())
                yield name, rows


def _joined(parts: list[Batch]) -> Batch:
    """Under one schema, with the roles that the last one gives."""
    schemas = list(dict.fromkeys(part.schema for part in parts))
    if len(schemas) == 1:
        return Batch.concat(parts)
    last = schemas[-1]
    clocks = {(s.named(Role.TIME), s[s.named(Role.TIME) or ""].kind, s.time_unit) for s in schemas}
    if len(clocks) > 1:
        raise DataError(f"a subject's readings tell the time in several ways; {AS_A_TABLE}")
    roles = {s.named(role): role for role in Role for s in schemas if s.named(role)}
    holders = {role: name for name, role in roles.items()}
    columns = tuple(
        replace(c, role=roles[c.name]) if c.name in holders.values() else c
        for c in union(column for schema in schemas for column in schema.columns)
    )
    schema = replace(last, columns=columns)
    return Batch.concat([Batch(schema, conform(part, columns)) for part in parts])


def _unbroken(rows: Batch) -> list[Batch]:
    """A new run, a step back in time and a long pause each begin a record."""
    steps = np.diff(np.asarray(rows.seconds()))
    usual = np.median(steps) if len(steps) else 0
    breaks = (steps < 0) | (steps > max(PAUSE_SECONDS, PAUSE_STEPS * usual))
    if run := rows.schema.named(Role.RUN):
        breaks |= rows[run][1:] != rows[run][:-1]
    cuts = (np.flatnonzero(breaks) + 1).tolist()
    return list(map(rows.take, map(slice, [0, *cuts], [*cuts, len(rows)])))
