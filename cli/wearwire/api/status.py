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


def describe(cohort: Mapping[str, Any]) -> Section:
    """One cohort's metrics, for people."""
    version = cohort["model_version"]
    heading = (
        f"stream {cohort['stream']}{' (synthetic)' * cohort['synthetic']}, "
        f"{cohort['features']:,} feature{'s' * (cohort['features'] != 1)}, "
        f"{f'model version {version}' if version else 'no batch model'}: "
        f"{cohort['judged']:,} labelled predictions, each made before its label was learned"
    )
    rows = [("positive class", cohort["positive"])]
    rows += [(f"AUC, {title}", cohort[key]) for key, title in MODELS.items()]
    rows += [(name, cohort[name]) for name in ("sensitivity", "specificity", "accuracy")]
    if episodes := cohort["episodes"]:
        rows += [
            ("episodes caught", f"{episodes['caught']:,} of {episodes['episodes']:,}"),
            ("median delay, s", episodes["median_delay_seconds"]),
            ("false alerts a subject-hour", episodes["false_alerts_per_subject_hour"]),
            ("share under alert", episodes["share_under_alert"]),
        ]
    return Section((), [row for row in rows if row[1] is not None], heading)
