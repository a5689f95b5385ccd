"""The overview in Prometheus' format."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wearwire.dashboard.views import View

COUNTERS = {"predictions": "Predictions made.", "stored_bytes": "Bytes of readings received."}
GAUGES = {
    "readings": "Readings in the store.",
    "learned": "Labelled examples that the online learner has been given.",
    "unscored": "Readings that no model fitted.",
    "waiting_frames": "Frames that wait for an earlier one.",
    "quarantined": "Messages in quarantine.",
    "devices": "Devices that have sent a reading.",
    "devices_online": "Devices that have neither finished nor gone silent.",
    "workers": "Workers that hold a lease.",
    "unacknowledged": "Alerts that nobody has acknowledged, counted up to 1,000.",
    "readings_per_second": "Readings scored a second, over the last minute.",
    "lag_seconds": "The longest that a recent frame waited in a worker.",
    "compression_ratio": "The latest frames as CSV, over their size.",
}
MODELS = {
    "auc": "served",
    "batch_auc": "batch",
    "online_auc": "online",
    "no_change_auc": "no-change",
}


@dataclass(frozen=True, eq=False)
class _Overview(Collector):
    view: View

    def collect(self) -> Iterator[Metric]:
        for family, names in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, meaning in names.items():
                if self.view[name] is not None:
                    yield family(f"wearwire_{name}", meaning, value=self.view[name])
        labels = ["stream", "cohort", "model"]
        auc = GaugeMetricFamily("wearwire_auc", "AUC of the latest predictions.", labels=labels)
        for group in self.view["cohorts"]:
            for key, model in MODELS.items():
                if group[key] is not None:
                    auc.add_metric([group["stream"], str(group["cohort"]), model], group[key])
        yield auc


def exposition(overview: View) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Overview(overview))
    return generate_latest(registry)
