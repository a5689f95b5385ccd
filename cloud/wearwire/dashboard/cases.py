"""Independent rows, each a case of its own, the newest first."""

from wearwire.dashboard.views import Asked, View
from wearwire.store import frames, listings
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Kind

CASES = 50
VALUES = 60


def cases(asked: Asked) -> View:
    """Of the model group `cohort`, or else the newest. `show=alerted` or one `alert` narrows it."""
    db, query, groups = asked.db, asked.query, asked.groups_of_cases
    if not groups:
        return {"rows": [], "more": False, "cohorts": []}
    group = next((g for g in groups if g.id == query.whole("cohort")), groups[0])
    alerted = query.choice("show", ["alerted"]) is not None
    listed = listings.cases(db, group.id, alerted, query.whole("alert"), query.page(CASES))
    stored = {f.id: f for f in frames.with_ids(db, {case["frame_id"] for case in listed[:CASES]})}
    batches = {key: frames.unpack(db, asked.schemas, [frame]) for key, frame in stored.items()}
    for case in listed[:CASES]:
        frame, code = stored[case["frame_id"]], group.code(case["label"])
        case |= {
            "device": frame.subject,
            "number": frame.offset + case["row"] + 1,
            "agrees": None
            if code < 0 or not case["predicted"]
            else code == group.code(case["predicted"]),
            "values": _values(batches[frame.id].take(slice(case["row"], case["row"] + 1))),
        }
    return {
        "rows": listed[:CASES],
        "more": len(listed) > CASES,
        "cohort": group.id,
        "positive": group.positive_class,
        "cohorts": [{"cohort": each.id, "stream": each.stream} for each in groups],
    }


def _values(row: Batch) -> list[View]:
    values = []
    for column in row.schema.features[:VALUES]:
        cells = row.numbers if column.kind in (Kind.NUMBER, Kind.INTEGER) else row.texts
        values.append({"name": column.name, "value": cells(column.name)[0], "unit": column.unit})
    return values
