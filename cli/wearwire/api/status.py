"""A store's live metrics for people, as `status` and `simulate` show them."""

from collections.abc import Mapping
from typing import Any

from wearwire.api.results import Section

MODELS = {
    "auc": "served risk",
    "batch_auc": "batch model",
    "online_auc": "online learner",
    "no_change_auc": "last label again",
}
# Above this AUC, a subject's last label is taken to say something of its next.
TELLING_AUC = 0.6
REMEMBERED = (
    "Here a subject's last label foretells its next, and the online learner had been given it. "
    "That flatters its AUC, and the served risk's where it has a share. "
    "Only a batch model's AUC says what the readings alone show."
)


def describe(group: Mapping[str, Any]) -> list[Section]:
    """One model group's metrics, for people."""
    version = group["model_version"]
    heading = (
        f"stream {group['stream']}{' (synthetic)' * group['synthetic']}, "
        f"{group['features']:,} feature{'s' * (group['features'] != 1)}, "
        f"{f'model version {version}' if version else 'no batch model'}: "
        f"{group['judged']:,} labelled predictions, each made before its label was learned"
    )
    rows = [("positive class", group["positive"])]
    rows += [(f"AUC, {title}", group[key]) for key, title in MODELS.items()]
    rows += [(name, group[name]) for name in ("sensitivity", "specificity", "accuracy")]
    if episodes := group["episodes"]:
        rows += [
            ("episodes caught", f"{episodes['caught']:,} of {episodes['episodes']:,}"),
            ("median delay, s", episodes["median_delay_seconds"]),
            ("median lead, s", episodes["median_lead_seconds"] or None),
            ("false alerts a subject-hour", episodes["false_alerts_per_subject_hour"]),
            ("repeated alerts", episodes["repeated_alerts"]),
            ("share under alert", episodes["share_under_alert"]),
            ("affected subjects alerted", episodes["affected_alerted"]),
            ("unaffected subjects alerted", episodes["unaffected_alerted"]),
        ]
    batch, online, repeated = (group[f"{key}_auc"] or 0 for key in ("batch", "online", "no_change"))
    note = REMEMBERED if min(online, repeated) > max(batch, TELLING_AUC) else ""
    sections = [Section((), [row for row in rows if row[1] is not None], heading, note)]
    if classes := [(name, *own.values()) for name, own in group["by_class"].items()]:
        header = ("class", "labelled", "sensitivity", "precision", "AUC")
        sections.append(Section(header, classes, "Each class against the rest"))
    return sections
