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

import paho.mqtt.client as paho

import wearwire.api as ww
from benchmarks.harness import data_file
from wearwire.mqtt.broker import local_broker
from wearwire.replay.choices import publish_bytes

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


def replay(test: Path, model: Path, choice: dict[str, Any]) -> None:
    """Count the packets that a listener at the broker hears of a real `wearwire replay`."""
    wearwire, heard = [sys.executable, "-m", "wearwire.cli"], []
    options = "--label beat --positive V --channel MLII --send events --json"
    options += f" --context {EVENTS['context']} --batch-rows {choice['batch_rows']}"
    options += f" --max-error {choice['max_error'] or 0}"
    listener = paho.Client(paho.CallbackAPIVersion.VERSION2)
    listener.on_message = lambda _, __, message: heard.append((message.topic, message.payload))
    with local_broker() as broker:
        listener.connect("127.0.0.1", broker.port)
        listener.subscribe([("wearwire/+/up/#", 0), ("wearwire/+/down/#", 0)])
        listener.loop_start()
        link, store = ["--broker", broker.url], ["--db", str(model.with_suffix(".db"))]
        serving = [*wearwire, "worker", *link, *store]
        with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as worker:
            try:
                next(line for line in worker.stdout or () if "listening" in line)
                command = [*wearwire, "replay", str(test), "--model", str(model), *link]
                printed = json.loads(subprocess.check_output(command + options.split()))
            finally:
                worker.terminate()
        listener.disconnect()
        listener.loop_stop()
    said = choice["bytes"]
    once, whole = (sum(publish_bytes(t, len(p)) for t, p in each) for each in (set(heard), heard))
    print(
        f"tradeoff says {said:,} bytes; a replay sent {whole:,} ({whole / said - 1:+.1%}) with "
        f"{printed['resent_frames']} frames resent, and {once:,} ({once / said - 1:+.1%}) without",
        flush=True,
    )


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
    replay(test, model, min(events, key=lambda row: row["bytes"]))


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
