"""Where each model group's training stands, for the dashboard."""

from typing import Any, Literal

from sqlalchemy import Connection, case, delete, insert, select

from wearwire.store.leases import Now
from wearwire.store.tables import model_groups, trainings, workers
from wearwire.wire.attribution import storable

State = Literal["waiting", "training", "refused"]


def note(
    db: Connection,
    group_id: int,
    state: State,
    reason: str,
    since: float,
    method: str | None = None,
) -> None:
    """Each state keeps its latest row, so a refusal is still known during the next attempt."""
    clear(db, group_id, state, "waiting", "training")
    row = {"group_id": group_id, "state": state, "since": since, "method": method}
    db.execute(insert(trainings).values(**row, reason=storable(reason[:1000])))


def clear(db: Connection, group_id: int, *states: State) -> None:
    own = trainings.c.group_id == group_id, trainings.c.state.in_(states)
    db.execute(delete(trainings).where(*own))


def listing(db: Connection) -> list[dict[str, Any]]:
    """A training that no living worker runs has the state `interrupted`."""
    running = select(workers.c.id).where(workers.c.training, workers.c.expires_at > Now()).exists()
    state = case(
        ((trainings.c.state == "training") & ~running, "interrupted"), else_=trainings.c.state
    )
    query = select(
        model_groups.c.stream,
        trainings.c.group_id.label("cohort"),
        state.label("state"),
        *trainings.c["method", "reason", "since"],
    ).join(model_groups, model_groups.c.id == trainings.c.group_id)
    return [row._asdict() for row in db.execute(query.order_by(trainings.c.since.desc()).limit(50))]
