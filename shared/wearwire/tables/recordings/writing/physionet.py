"""Tracks as a WFDB record."""

import math
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import wfdb

from wearwire.tables.formats.part import tidy_names
from wearwire.tables.recordings.physionet import AAMI
from wearwire.tables.recordings.writing.edf import to_ascii
from wearwire.tables.recordings.writing.tracks import Track, Tracks

NOTE, RHYTHM, NOTE_CHARACTERS = '"', "+", 255


def write_wfdb(path: Path, tracks: Tracks) -> dict[str, float]:
    """Returns how far each channel's values had to move, at most, to fit the format."""
    channels, rates = tracks.channels, [track.rate for track in tracks.channels]
    frame_rate = Fraction(
        math.gcd(*(rate.numerator for rate in rates)), math.lcm(*(r.denominator for r in rates))
    )
    each = [int(rate / frame_rate) for rate in rates]
    frames = max(-(-len(track.values) // n) for track, n in zip(channels, each, strict=True))
    gains = [_gain(track) for track in channels]
    counts = [np.rint(track.values * gain) for track, gain in zip(channels, gains, strict=True)]
    bits = 16 if max(np.nanmax(np.abs(own), initial=0) for own in counts) < 2**15 else 32
    # The lowest number of the format marks a sample as missing.
    padded = [np.full(frames * n, -(2 ** (bits - 1))) for n in each]
    for whole, own in zip(padded, counts, strict=True):
        whole[: len(own)] = np.nan_to_num(own, nan=whole[0])
    columns = [track.column for track in channels]
    signals = {"e_d_signal": padded, "samps_per_frame": each}
    wfdb.wrsamp(
        path.stem,
        int(frame_rate) if frame_rate.denominator == 1 else float(frame_rate),
        units=[re.sub(r"[^\w^%/-]", "_", to_ascii(c.unit or "")) or "NU" for c in columns],
        sig_name=tidy_names([to_ascii(column.name) for column in columns], []),
        fmt=[str(bits)] * len(channels),
        adc_gain=gains,
        baseline=[0] * len(channels),
        comments=[
            f"{to_ascii(c.name)} rounded by at most {c.max_error:g}" for c in columns if c.max_error
        ],
        base_datetime=tracks.start,
        write_dir=str(path.parent),
        **signals if max(each) > 1 else {"d_signal": np.column_stack(padded)},
    )
    _write_annotations(path, tracks, float(max(rates)))
    return {
        track.column.name: float(np.nanmax(np.abs(own / gain - track.values), initial=0))
        for track, own, gain in zip(channels, counts, gains, strict=True)
    }


def _gain(track: Track) -> float:
    """Counts to a unit: the converter's own if that gives back every value, or else 31 bits."""
    distinct = np.unique(track.values[~np.isnan(track.values)])
    peak, grid = float(np.abs(distinct).max(initial=0)), track.converter()
    own = (grid.divisor / grid.factor / grid.step, grid.divisor / grid.factor) if grid else ()
    for gain in (*own, 1.0):
        if peak * gain < 2**31 - 1 and (np.rint(distinct * gain) / gain == distinct).all():
            return gain
    return float(2.0 ** (30 - math.ceil(math.log2(peak))))


def _write_annotations(path: Path, tracks: Tracks, rate: float) -> None:
    """Beats and rhythms as PhysioNet writes them, and anything else as notes."""
    marks = []
    rhythm = "rhythm" if "rhythm" in tracks.annotations else tracks.label
    for name, own in tracks.annotations.items():
        following = [*own.onsets[1:].tolist(), math.nan]
        times = own.onsets.tolist(), own.ends.tolist(), following
        for onset, end, later, text in zip(*times, own.texts, strict=True):
            if math.isnan(end) and name == "beat" and text in AAMI:
                marks.append((onset, text, ""))
            elif math.isnan(end) or name != rhythm:
                marks.append((onset, NOTE, f"{name}: {text}"))
                marks += [(end, NOTE, f"{name}: end")] * (not math.isnan(end) and end != later)
            else:
                marks += [(onset, RHYTHM, f"({text}")] + [(end, RHYTHM, "(")] * (end != later)
    if marks:
        seconds, codes, notes = zip(*sorted(marks, key=lambda mark: mark[0]), strict=True)
        wfdb.wrann(
            path.stem,
            "atr",
            np.rint(np.array(seconds) * rate).astype(np.int64),
            list(codes),
            aux_note=[to_ascii(note)[:NOTE_CHARACTERS] for note in notes],
            fs=rate,
            write_dir=str(path.parent),
        )
