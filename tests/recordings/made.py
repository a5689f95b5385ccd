"""Small made-up recordings, written by each format's own library where it has one."""

import zipfile

import edfio
import numpy as np
import wfdb

from wearwire.tables import DataOptions, open_table
from wearwire.tables.options import option_fields
from wearwire.wire.batch import Batch

E4_START = 1_600_000_000


def opened(path, **options):
    return open_table(path, DataOptions(**option_fields(options)))


def samples(batch, name):
    """A channel's seconds and values, in the rows that have it."""
    present = ~batch.missing(name)
    return batch.seconds()[present], batch[name][present]


def by_subject(table, size):
    """What `batches` gives, in the order of `read`."""
    rows = Batch.concat(list(table.batches(size)))
    return rows.take(np.argsort(rows["subject"], kind="stable"))


def counts(length, seed=0, top=100):
    return np.random.default_rng(seed).integers(-top, top, length)


def write_wfdb(folder, name, signals, rate=100, fmt="16", unit="mV", gain=200.0, **fields):
    """`signals` are counts by name. A longer one has several samples in a frame."""
    folder.mkdir(exist_ok=True)
    n, frames = len(signals), min(map(len, signals.values()))
    wfdb.wrsamp(
        name,
        rate,
        [unit] * n,
        list(signals),
        e_d_signal=list(signals.values()),
        samps_per_frame=[len(values) // frames for values in signals.values()],
        fmt=[fmt] * n,
        adc_gain=[gain] * n,
        baseline=[3] * n,
        write_dir=str(folder),
        **fields,
    )
    return folder / name


def annotate(record, marks, suffix="atr"):
    """`marks` maps a sample's number to a beat's code, or to a rhythm such as `(VT`."""
    marks = dict(sorted(marks.items()))
    codes = ["+" if text.startswith("(") else text for text in marks.values()]
    notes = [text + "\0" if text.startswith("(") else "" for text in marks.values()]
    where = np.array(list(marks))
    wfdb.wrann(record.name, suffix, where, codes, aux_note=notes, write_dir=str(record.parent))


def write_ecg(folder, name, seconds=60, rate=200, seed=0):
    """Narrow beats and, one in five, a wide ventricular one. Returns each beat's code by sample."""
    rng, times = np.random.default_rng(seed), np.arange(seconds * rate) / rate
    places = np.cumsum(rng.uniform(0.7, 0.9, int((seconds - 1) / 0.9)))
    beats = {round(t * rate): "V" if rng.random() < 0.2 and t > 3 else "N" for t in places}
    ecg = rng.normal(0, 2, len(times))
    for sample, code in beats.items():
        height, width = (-260, 0.035) if code == "V" else (220, 0.012)
        ecg += height * np.exp(-0.5 * ((times - sample / rate) / width) ** 2)
    record = write_wfdb(folder, name, {"MLII": ecg.round().astype(int)}, rate)
    annotate(record, beats)
    return beats


def write_edf(path, rates, seconds=10, **fields):
    """`rates` by channel. A .bdf name makes BDF."""
    bdf = path.suffix == ".bdf"
    kind, file = (edfio.BdfSignal, edfio.Bdf) if bdf else (edfio.EdfSignal, edfio.Edf)
    signals = [
        kind(counts(int(seconds * rate), n) / 7, rate, label=name, physical_dimension="uV")
        for n, (name, rate) in enumerate(rates.items())
    ]
    file(signals, **fields).write(path)
    return path


def write_e4(path, seconds=20, start=E4_START):
    """A folder, or a zip. Heart rate begins ten seconds late, as it does on the wristband."""
    files = {"info.txt": "about", "tags.csv": f"{start + 5.01}\n"}
    for n, (name, rate, late) in enumerate([("BVP", 64, 0), ("EDA", 4, 0), ("HR", 1, 10)]):
        values = "".join(f"{value / 100:.2f}\n" for value in counts(seconds * rate, n))
        files[f"{name}.csv"] = f"{start + late:.6f}\n{rate:.6f}\n{values}"
    axes = "".join(f"{x},{y},{z}\n" for x, y, z in counts((seconds * 32, 3)))
    files["ACC.csv"] = f"{start}.0, {start}.0, {start}.0\n32.0, 32.0, 32.0\n{axes}"
    files["IBI.csv"] = f"{start}.000000, IBI\n2.515625,0.75\n3.300151,0.784526\n"
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        path.mkdir(parents=True)
        for name, text in files.items():
            (path / name).write_text(text)
    return path
