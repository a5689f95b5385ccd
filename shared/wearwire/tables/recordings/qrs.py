"""--detect qrs: heartbeats found in the ECG, in place of the annotated ones."""

import re
from collections.abc import Sequence

import numpy as np

from wearwire.tables.recordings.record import Annotations, Floats, Record, Request, Signal
from wearwire.wire.errors import DataError

# Leads by name, the clearest first.
LEADS = (r"(ML ?)?II$", r"E[CK]G", r"(ML ?)?(I|III)$|AV[RLF]$|(MC?L|C[MSC])?V?\d$|V$")
LOWEST_RATE = 64
SECONDS_AT_ONCE, OVERLAP_SECONDS, SHORTEST_SECONDS = 3600, 10, 3
# The top of Pan and Tompkins's band. The library's own reaches 30 Hz.
WIDE_BEATS_HZ = 15
# ANSI/AAMI EC57 takes a detection within this many seconds of an annotated beat to be that beat.
MATCH_SECONDS = 0.15
REFRACTORY_SECONDS = 0.25
QRS_SECONDS = 0.08
# A beat is at least this share of a usual one's height.
FAINTEST = 0.1


def detect_beats(records: Sequence[Record], named: bool) -> tuple[dict[Record, Floats], str]:
    """Each record's beats, and a note. Annotated beats move to the detections that match them.

    `named` says that the user chose the channels, so one of them is the ECG whatever its name.
    """
    beats, annotated, found, extra = {}, 0, 0, 0
    for record in records:
        lead = _lead(record, named)
        own = [_detect(signal) for signal in record.signals if signal.name == lead]
        beats[record] = times = np.concatenate(own)
        if (known := record.annotations.get("beat")) is not None:
            matched, detections = _match(known.onsets, times)
            record.annotations["beat"] = Annotations.points(
                times[detections], known.texts[matched], known.known
            )
            annotated, found = annotated + len(known.onsets), found + len(matched)
            extra += len(times) - len(matched)
    note = f"--detect qrs found {sum(map(len, beats.values())):,} beats"
    if annotated:
        note += (
            f", among them {found:,} of the {annotated:,} annotated ({found / annotated:.2%}); "
            f"the {annotated - found:,} missed are no examples, and {extra:,} others have no label"
        )
    return beats, note


def _lead(record: Record, named: bool) -> str:
    fast = [s.name for s in record.signals if (s.clock.rate or 0) >= LOWEST_RATE]
    leads = [name for lead in LEADS for name in fast if re.match(lead, name, re.IGNORECASE)]
    if not leads and not (named and fast):
        raise DataError(
            f"--detect qrs: {record.path} has no channel that is known as an ECG of {LOWEST_RATE} "
            "Hz or more; name it with --channel"
        )
    return (leads or fast)[0]


def _detect(signal: Signal) -> Floats:
    rate, count = float(signal.clock.rate or 0), signal.clock.count
    step, overlap = round(SECONDS_AT_ONCE * rate), round(OVERLAP_SECONDS * rate)
    beats = []
    for start in range(0, count, step):
        first, stop = max(start - overlap, 0), min(start + step + overlap, count)
        values = signal.physical(signal.fetch([Request(signal.key, first, stop)])[0])
        samples = _peaks(values, rate)
        samples = samples[(start <= first + samples) & (first + samples < start + step)]
        beats.append(signal.clock.seconds(first, stop)[samples])
    return np.concatenate(beats)


def _peaks(values: Floats, rate: float) -> np.ndarray:
    """SleepECG's detector, run twice: in its own band it overlooks wide, ventricular beats."""
    from sleepecg.heartbeats import detect_heartbeats

    known = np.flatnonzero(np.isfinite(values))
    # The detector skips a flat start, and then needs a few seconds to set its thresholds.
    moving = known[values[known] != values[known[:1]]]
    if not len(moving) or len(values) - moving[0] < SHORTEST_SECONDS * rate:
        return np.empty(0, np.intp)
    ecg = np.interp(np.arange(len(values)), known, values[known])
    narrow = detect_heartbeats(ecg, rate)
    wide = detect_heartbeats(_low_passed(ecg[moving[0] :], rate), rate) + moving[0]
    if len(narrow):
        wide = wide[np.abs(narrow[_nearest(wide, narrow)] - wide) > REFRACTORY_SECONDS * rate]
    beats = _centred(ecg, np.union1d(narrow, wide), rate)
    return np.asarray(beats[np.isfinite(values[beats])])


def _low_passed(ecg: Floats, rate: float) -> Floats:
    """A second-order Butterworth filter, forwards and backwards, so that no beat is delayed."""
    margin = round(rate)
    padded = np.pad(ecg, (margin, margin + -(len(ecg) + 2 * margin) % 4096), mode="edge")
    gains = 1 / (1 + (np.fft.rfftfreq(len(padded), 1 / rate) / WIDE_BEATS_HZ) ** 4)
    return np.fft.irfft(np.fft.rfft(padded) * gains)[margin : margin + len(ecg)]


def _centred(ecg: Floats, beats: np.ndarray, rate: float) -> np.ndarray:
    """Each beat at its largest deflection, up or down, and without those that are mere noise.

    In a pause the detector lowers its threshold until it finds something, so asystole would beat.
    """
    if not len(beats):
        return beats
    reach = round(QRS_SECONDS * rate)
    around = (beats[:, None] + np.arange(-3 * reach, 3 * reach + 1)).clip(0, len(ecg) - 1)
    near = around[:, 2 * reach : 4 * reach + 1]
    sizes = np.abs(ecg[near] - np.median(ecg[around], axis=1, keepdims=True))
    peaks, heights = near[np.arange(len(near)), sizes.argmax(axis=1)], sizes.max(axis=1)
    return np.unique(peaks[heights > FAINTEST * np.quantile(heights, 0.75)])


def _nearest(times: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.searchsorted((among[1:] + among[:-1]) / 2, times)


def _match(annotated: Floats, detected: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The positions of annotated and of detected beats that are each other's nearest, and near."""
    if not len(annotated) or not len(detected):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    nearest = _nearest(annotated, detected)
    mutual = _nearest(detected[nearest], annotated) == np.arange(len(annotated))
    matched = np.flatnonzero(mutual & (np.abs(detected[nearest] - annotated) <= MATCH_SECONDS))
    return matched, nearest[matched]
