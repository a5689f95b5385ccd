"""--where on a recording, whose rows are judged a span at a time."""

from threading import Lock

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.engine import Engine, identifier
from wearwire.tables.selection import POSITION, category_value, judge
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Kind, Schema


class Condition:
    def __init__(self, where: str, schema: Schema) -> None:
        self._where, self._engine, self._lock = where, Engine(), Lock()
        self._engine.seal()
        spelled = where.replace('""', '"').casefold()
        self._names = [name for name in schema.names if name.casefold() in spelled]
        values = [f"pos AS {identifier(POSITION)}"]
        for n, name in enumerate(self._names):
            sql = f"v{n}"
            if schema[name].kind is Kind.CATEGORY:
                sql = category_value(sql, schema[name].categories)
            values.append(f"{sql} AS {identifier(name)}")
        self._query = f"SELECT {', '.join(values)} FROM span"

    def __call__(self, rows: Batch) -> NDArray[np.bool_]:
        arrays = {f"v{n}": rows[name] for n, name in enumerate(self._names)}
        with self._lock:
            self._engine.connection.register("span", arrays | {"pos": np.arange(len(rows))})
            judge(self._engine, self._query, self._where, len(rows))
            [keep] = self._engine.arrays("SELECT #2 IS TRUE FROM wanted")
            self._engine.run("DROP TABLE wanted")
            self._engine.connection.unregister("span")
        return np.asarray(keep)
