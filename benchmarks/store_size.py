"""The bytes that a reading takes in a store, here and in release 0.1.0.

`python -m benchmarks.store_size`. Both get the same messages of the synthetic ward, and score every
reading with a batch model and the online learner. What does not grow with the readings is left out.
"""

import sqlite3
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import psycopg

from benchmarks import released, traffic, vs_postgresql
from wearwire.mqtt.broker import local_broker
from wearwire.worker.worker import CHECKPOINT_SECONDS

BEDS = 100
# The tables that grow with the readings, in either version.
TABLES = (
    *("frames", "frame_heads", "last_labels", "spans", "zones"),
    *("predictions", "prediction_blocks", "block_kinds"),
)
# Each table's pages, and those of its indexes.
SIZES = {
    "SQLite": f"""SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
        WHERE tbl_name IN {TABLES} GROUP BY 1""",
    "PostgreSQL": f"""SELECT relname, pg_total_relation_size(oid) FROM pg_class
        WHERE relkind = 'r' AND relname IN {TABLES} ORDER BY 1""",
}


def main() -> None:
    loads = {
        "frames of 64": (1280, lambda beds: traffic.frames(beds, 64)),
        "frames of 2": (400, lambda beds: traffic.frames(beds, 2)),
        "single JSON readings": (200, traffic.single_json),
    }
    with (
        tempfile.TemporaryDirectory() as name,
        local_broker(engine="mosquitto") as broker,
        vs_postgresql.server() as postgres,
    ):
        folder = Path(name)
        sources = {"0.1.0": released.unpack(folder / "release"), "now": released.ROOT}
        model = released.ward_model(sources["0.1.0"], folder)
        print("| traffic | database | version | bytes a reading | by table |")
        print("| --- " * 5 + "|")
        for load, (seconds, make) in loads.items():
            messages = make(traffic.ward(BEDS, seconds))
            for database, (version, source) in product(SIZES, sources.items()):
                file, sqlite = folder / f"{load} {version}.db", database == "SQLite"
                url = f"sqlite:///{file}" if sqlite else postgres.new_database()
                options = "--broker", broker.url, "--model", model, "--db", url
                with released.worker(source, *options), traffic.sender(broker.port) as sender:
                    sender.flat_out(messages)
                    # The worker's upkeep adds to the store, so it gets its turn.
                    time.sleep(CHECKPOINT_SECONDS + 2)
                with closing(sqlite3.connect(file) if sqlite else psycopg.connect(url)) as store:
                    found = store.execute(SIZES[database]).fetchall()
                    scored = store.execute("SELECT count(batch_risk) FROM predictions").fetchall()
                assert scored == [(BEDS * seconds,)]
                sizes = {name: size / (BEDS * seconds) for name, size in found}
                parts = ", ".join(f"{name} {size:.1f}" for name, size in sizes.items())
                total = f"{sum(sizes.values()):.1f}"
                print(f"| {load} | {database} | {version} | {total} | {parts} |", flush=True)


if __name__ == "__main__":
    main()
