"""What one subject's scores caught, and how soon and how fully a way of sending shows it."""

import numpy as np

from wearwire.device.scorer import Scorer
from wearwire.features.readings import Floats
from wearwire.inference.alerts import Timeline
from wearwire.inference.model import Model
from wearwire.models.dataset import label_codes
from wearwire.models.episodes import Alerts, Episodes
from wearwire.replay.choices import Sent
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role


class Catches:
    """A marked event or an unrelated row is caught by a risk at the model's threshold. An episode
    is caught by an alert, and alerts are false, as models/episodes.py defines.
    """

    def __init__(self, model: Model, readings: Batch) -> None:
        scorer = Scorer(model)
        scorer.check(readings, of_a_file=True)
        self.scores = scores = scorer.push(readings)
        self._inputs, policy = model.inputs, scorer.policy(readings.schema)
        self.events = self.false_alerts = 0
        # The example that caught each event, and the seconds from the event's start to it.
        self._by = np.arange(0)
        self._late: Floats = np.zeros(0)
        name, seconds = readings.schema.named(Role.LABEL), readings.seconds()
        self.labelled = bool(name and len(scores.rows) and not readings.missing(name).all())
        if name is None or not self.labelled:
            return
        codes = label_codes(readings.texts(name)[scores.rows], model.classes, model.positive)
        labels = np.where(codes < 0, -1, codes == model.positive)
        if policy.cases:
            self.false_alerts = int((scores.raised & (labels == 0)).sum())
        else:
            times = None if seconds is None else seconds[scores.rows]
            timeline = Timeline(len(labels), times, np.zeros(1, np.intp))
            horizon = model.inputs.horizon
            episodes = Episodes(timeline, labels, horizon.seconds if horizon else None)
            rows, raised, *_ = policy.run(times, scores.risks)
            outcome = episodes.judge(Alerts.of(timeline, rows, raised))
            caught = ~np.isnan(outcome.delays)
            self.events, self.false_alerts = len(episodes), int(outcome.false.sum())
            self._late, alerts = outcome.delays[caught], rows[raised]
            at = episodes.clock[episodes.firsts[caught]] + self._late
            self._by = alerts[episodes.clock[alerts].searchsorted(at - 1e-6)]
        if policy.cases or model.inputs.events:
            self.events = int((labels == 1).sum())
            self._by = np.flatnonzero((labels == 1) & (scores.risks >= (model.threshold or 0.5)))
            self._late = np.zeros(len(self._by))

    @property
    def caught(self) -> int:
        return len(self._by)

    def with_signal(self, sent: Sent) -> int:
        """How many were caught in a window of which every reading was sent."""
        rows, window = self.scores.rows[self._by], self._inputs.window or 1
        after = window // 2 if self._inputs.events else 0
        starts = np.maximum(rows + after + 1 - window, 0)
        withheld = np.append(0, (~sent.included).cumsum())
        return int(
            (withheld[np.minimum(rows + after + 1, len(sent.included))] == withheld[starts]).sum()
        )

    def delays(self, sent: Sent, period: float) -> Floats:
        """Seconds from the start of each to the frame from which the cloud knows of it."""
        rows, ready = self.scores.rows[self._by], self.scores.ready[self._by]
        closed = np.where(sent.closed[rows] > ready, sent.closed[rows], sent.closed[ready])
        delays: Floats = np.maximum(self._late + (closed - 1 - rows) * period, 0)
        return delays
