"""Bytes against ventricular beats caught, on held-out patients: `python -m benchmarks.sending DIR`.

The MIT-BIH records are dealt in turn into two halves. A model and its threshold come from one half
alone, and `tradeoff` measures the other: first the smallest lossless stream, scored in the cloud,
and then devices that send only events. The smallest of those choices is then really replayed,
through a broker to a worker.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import wearwire.api as ww
from benchmarks.harness import data_file
from wearwire.mqtt.broker import local_broker

OPTIONS: dict[str, Any] = {"label": "beat", "positive": "V", "channels": "MLII"}
ALL_ROWS = 10**9
# The longest batch that a frame holds, at which a lossless stream is smallest.
LOSSLESS_SECONDS = 182
EVENTS: dict[str, Any] = {"batch_seconds": 60, "max_error": [0.025, 0.05], "context": 0}


def halves(records: Path, folder: Path) -> list[Path]:
    found = [folder / "even", folder / "odd"]
    for at, header in enumerate(sorted(records.glob("*.hea"))):
        found[at % 2].mkdir(exist_ok=True)
        for file in records.glob(f"{header.stem}.*"):
            (found[at % 2] / file.name).symlink_to(file.resolve())
    return found


def replayed(test: Path, model: Path, choice: dict[str, Any]) -> dict[str, Any]:
    """What `wearwire replay` prints for this choice."""
    wearwire = [sys.executable, "-m", "wearwire.cli"]
    options = (
        f"--label beat --positive V --channel MLII --send events --context {EVENTS['context']}"
    )
    options += f" --batch-rows {choice['batch_rows']} --max-error {choice['max_error'] or 0} --json"
    with local_broker() as broker:
        link = ["--broker", broker.url]
        store = ["--db", str(model.with_suffix(".db"))]
        with subprocess.Popen([*wearwire, "worker", *link, *store]) as worker:
            try:
                command = [*wearwire, "replay", str(test), "--model", str(model), *link]
                printed: dict[str, Any] = json.loads(
                    subprocess.check_output(command + options.split())
                )
            finally:
                worker.terminate()
    return printed


def measure(train: Path, test: Path, method: str) -> None:
    model = train.with_suffix(".model")
    ww.train(train, method, window="0.7s", **OPTIONS).save(model)
    data = ww.load(test, **OPTIONS)
    found = ww.tradeoff(
        data, model, send="cloud", batch_seconds=LOSSLESS_SECONDS, max_rows=ALL_ROWS
    )
    [cloud] = found.results
    print(f"held out: {', '.join(data.table.subjects)}; {found.to_dict()['events']:,} V beats")
    events = ww.tradeoff(data, model, send="events", max_rows=ALL_ROWS, **EVENTS).results
    for row in (cloud, *events):
        print(
            f"{row['send']}, max error {row['max_error']}: {row['bytes_per_hour']:,.0f} bytes/h, "
            f"{cloud['bytes'] / row['bytes']:.1f}x fewer, {row['share_sent']:.1%} of samples, "
            f"caught {row['caught']:,} ({row['caught'] / cloud['caught']:.1%} of the cloud's), "
            f"{row['caught_with_signal']:,} with their signal, "
            f"{row['false_alerts']:,} false alerts",
            flush=True,
        )
    smallest = min(events, key=lambda row: row["bytes"])
    real = replayed(test, model, smallest)
    print(
        f"frames and schemas: {smallest['wire_bytes']:,} bytes by tradeoff, {real['wire_bytes']:,} "
        f"in a replay ({real['wire_bytes'] / smallest['wire_bytes'] - 1:+.1%}), "
        f"with {real['resent_frames']} frames resent",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    parser.add_argument("--method", default="logistic")
    parser.add_argument("--half", type=int, choices=(0, 1), help="hold out only this one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = halves(data_file(arguments.data_dir, "recordings/mitdb"), Path(folder))
        for half in (0, 1) if arguments.half is None else [arguments.half]:
            measure(parts[1 - half], parts[half], arguments.method)


if __name__ == "__main__":
    main()
