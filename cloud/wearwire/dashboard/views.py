"""What every view is given, what every page shows, and the views that are plain lists."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection

from wearwire.dashboard.query import Query
from wearwire.store import alert_listings, model_groups, quarantine, status, trainings, versions
from wearwire.store.alert_listings import AlertFilter
from wearwire.store.alerts import KINDS
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.schema import Role

View = dict[str, Any]

ROWS = 50
VERSIONS = 20
_EXCERPT_BYTES = 160


@dataclass
class Asked:
    """One request, and the transaction that answers it."""

    db: Connection
    schemas: Schemas
    query: Query

    @cached_property
    def monitored(self) -> set[str]:
        return status.monitored_streams(self.db)

    @cached_property
    def groups(self) -> list[GroupRow]:
        return model_groups.of_stream(self.db, None)

    @cached_property
    def groups_of_cases(self) -> list[GroupRow]:
        """Those whose rows are unrelated. With no alerts on risk there is no policy to say so."""

        def has_cases(group: GroupRow) -> bool:
            if group.alert_policy is not None:
                return bool(group.alert_policy["cases"])
            schema = self.schemas.of(self.db, group.digest)
            related = group.window or schema.named(Role.TIME) or schema.named(Role.SUBJECT)
            return schema.tabular and not related

        return list(filter(has_cases, self.groups))


def header(asked: Asked) -> View:
    """What every page shows."""
    db, groups = asked.db, asked.groups
    return {
        "unacknowledged": alert_listings.unacknowledged(db),
        "synthetic": any(asked.schemas.of(db, group.digest).synthetic for group in groups),
        "has_cases": bool(asked.groups_of_cases),
        "workers": status.living_workers(db),
        "unmonitored_streams": sorted({group.stream for group in groups} - asked.monitored),
        "now": time.time(),
    }


def alerts(asked: Asked) -> View:
    query = asked.query
    wanted = AlertFilter(
        query.choice("state", alert_listings.STATES),
        query.choice("kind", KINDS),
        query.text("name"),
        query.whole("subject"),
        query.number("since"),
    )
    listed = alert_listings.page_of(asked.db, wanted, query.page(ROWS))
    of_cases = {group.id for group in asked.groups_of_cases}
    for alert in listed:
        is_case = alert["kind"] == "risk" and alert["cohort"] in of_cases
        alert["case_of"] = alert["cohort"] if is_case else None
    return {"alerts": listed[:ROWS], "more": len(listed) > ROWS}


def models(asked: Asked) -> View:
    """Every version that is served, on each page, and a page of the others."""
    page = asked.query.page(VERSIONS)
    others = versions.listing(asked.db, serving=False, page=page)
    return {
        "models": versions.listing(asked.db, serving=True) + others[:VERSIONS],
        "more": len(others) > VERSIONS,
        "trainings": trainings.listing(asked.db),
    }


def quarantined(asked: Asked) -> View:
    """Each sender's latest message and its total, or with a `topic`, each of its messages."""
    page, topic = asked.query.page(ROWS), asked.query.text("topic")
    listed = (
        quarantine.of_topic(asked.db, topic, page) if topic else quarantine.by_topic(asked.db, page)
    )
    for message in listed:
        levels = message["topic"].split("/")
        message["device"], message["stream"] = unquote(levels[-1]), unquote("".join(levels[1:2]))
        message["excerpt"] = _excerpt(bytes(message.pop("payload")))
    return {"messages": listed[:ROWS], "more": len(listed) > ROWS}


def _excerpt(payload: bytes) -> str:
    """The start of a message, as text if it is text, and otherwise as hexadecimal."""
    text = " ".join(payload[:_EXCERPT_BYTES].decode(errors="replace").split())
    readable = text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text[:-1]
    return text if readable else payload[: _EXCERPT_BYTES // 5].hex(" ")
