"""Every batch model that a model group has had, or turned down."""

import json
import time
from typing import Any, Protocol

from sqlalchemy import Connection, insert, select

from wearwire.store import model_groups as group_rows
from wearwire.store.tables import model_groups, models
from wearwire.wire.errors import DataError


class Trained(Protocol):
    """What the store lists about a model."""

    @property
    def method(self) -> str: ...
    @property
    def rows(self) -> int: ...
    @property
    def history(self) -> list[dict[str, Any]]: ...


def add(
    db: Connection, group_id: int, model: Trained, file: bytes, *, promoted: bool, **values: Any
) -> int:
    """Keep a model, and serve it if it is promoted. Returns its version."""
    # A failed setting's loss is infinite, which JSON cannot say.
    history = json.loads(json.dumps(model.history), parse_constant=lambda _: None)
    about = {"method": model.method, "rows": model.rows, "history": history, "file": file}
    row = insert(models).values(
        group_id=group_id, promoted=promoted, created_at=time.time(), **about, **values
    )
    version: int = db.execute(row.returning(models.c.id)).scalar_one()
    if promoted:
        group_rows.change(db, group_id, model_version=version)
    return version


def file(db: Connection, version: int) -> bytes:
    found: bytes = _get(db, version, models.c.file)
    return found


def last_frame(db: Connection, version: int) -> int:
    """The newest frame that this model may have trained on."""
    found: int = _get(db, version, models.c.last_frame)
    return found


def serve(db: Connection, version: int) -> None:
    """Roll back, or forward, to a kept version."""
    group_rows.change(db, _get(db, version, models.c.group_id), model_version=version)


def listing(
    db: Connection, serving: bool | None = None, page: slice = slice(None)
) -> list[dict[str, Any]]:
    """The newest first. `loss` and `rival_loss` are Brier scores on rows that neither saw."""
    served = model_groups.c.model_version.is_not_distinct_from(models.c.id)
    query = select(
        models.c.id.label("version"),
        model_groups.c.stream,
        models.c.group_id.label("cohort"),
        served.label("serving"),
        *models.c["method", "reason", "promoted", "created_at", "rows", "loss", "rival_loss"],
        models.c.history,
    ).join(model_groups, model_groups.c.id == models.c.group_id)
    query = query if serving is None else query.where(served if serving else ~served)
    query = query.order_by(models.c.id.desc()).slice(page.start, page.stop)
    return [row._asdict() for row in db.execute(query)]


def _get(db: Connection, version: int, column: Any) -> Any:
    found = db.scalar(select(column).where(models.c.id == version))
    if found is None:
        raise DataError(f"there is no model version {version}: `wearwire models` lists them")
    return found
