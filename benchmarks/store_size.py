"""The bytes that a reading takes in a SQLite store, here and in release 0.1.0.

`python -m benchmarks.store_size`. Both get the same messages of the synthetic ward, and score every
reading with a batch model and the online learner. What does not grow with the readings is left out.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import released, traffic
from wearwire.mqtt.broker import local_broker

BEDS = 100
# The tables that grow with the readings, each with its indexes.
SIZES = """SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
    WHERE tbl_name IN ('frames', 'spans', 'predictions', 'prediction_blocks') GROUP BY 1"""


def main() -> None:
    loads = {
        "frames of 64": (1280, lambda beds: traffic.frames(beds, 64)),
        "frames of 2": (400, lambda beds: traffic.frames(beds, 2)),
        "single JSON readings": (200, traffic.single_json),
    }
    with tempfile.TemporaryDirectory() as name, local_broker(engine="mosquitto") as broker:
        folder = Path(name)
        sources = {"0.1.0": released.unpack(folder / "release"), "now": released.ROOT}
        model = released.ward_model(sources["0.1.0"], folder)
        print("| traffic | version | bytes a reading | by table |\n" + "| --- " * 4 + "|")
        for load, (seconds, make) in loads.items():
            messages = make(traffic.ward(BEDS, seconds))
            for version, source in sources.items():
                db = folder / f"{load} {version}.db"
                options = "--broker", broker.url, "--model", model, "--db", f"sqlite:///{db}"
                with released.worker(source, *options), traffic.sender(broker.port) as sender:
                    sender.flat_out(messages)
                with closing(sqlite3.connect(db)) as store:
                    sizes = {name: n / (BEDS * seconds) for name, n in store.execute(SIZES)}
                    (scored,) = store.execute(
                        "SELECT count(batch_risk) FROM predictions"
                    ).fetchone()
                assert scored == BEDS * seconds
                parts = ", ".join(f"{name} {size:.1f}" for name, size in sizes.items())
                print(f"| {load} | {version} | {sum(sizes.values()):.1f} | {parts} |", flush=True)


if __name__ == "__main__":
    main()
