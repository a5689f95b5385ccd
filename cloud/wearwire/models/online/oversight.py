"""What scored examples and their labels say: OS-ELM's weight, its calibration, and any drift."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.models.online.drift import ERROR, INPUTS, DriftMonitor
from wearwire.models.online.served_risk import ServedRisk, errors

# After the error has moved, old labels mislead: keep the fewest blocks that can show a move. After
# the inputs have moved, old labels still hold, and it is the scaler that is out of date.
KEPT_BLOCKS = {"error": 5, "inputs": 8}
MOST_KEPT = 200_000


class Oversight:
    """`drift` is the cause of a drift that has yet to be answered: "inputs" or "error".

    With `blend` off, OS-ELM is never put on trial.
    """

    def __init__(self, blend: bool) -> None:
        self._blend, self._recovering, self._labels_to_keep = blend, False, 0
        self.load({})

    def record(self) -> dict[str, Any]:
        return {
            "blend": self.served.record(),
            "error": self._error.record(),
            # The inputs' reference is on this feature map's scale, and would be large.
            "inputs": {"block": self._inputs.block},
        }

    def load(self, record: Mapping[str, Any]) -> None:
        self.served = ServedRisk(record.get("blend"))
        self.served.trial.weight *= self._blend
        self._inputs = DriftMonitor(INPUTS, **record.get("inputs", {}))
        self._error = DriftMonitor(ERROR, **record.get("error", {}))
        self._scored = self._judged = 0
        self.drift: str | None = None

    def restart(self) -> None:
        """Go on as another worker will when it loads this record, but for the trial's evidence."""
        (trial := self.served.trial).restart(self.served.curve.calibrate)
        self.load(self.record())
        self.served.trial = trial

    def watch(self, scaled: Floats, H: Floats, y: Codes, *scored: NDArray[Any]) -> None:
        """Take scored examples, with their subjects and their batch, online and served scores."""
        self._scored += len(y)
        if (known := y >= 0).any():
            rows = slice(None) if known.all() else known
            subjects, batch, online, served = (column[rows] for column in scored)
            self.put_on_trial(H[rows], y[rows], subjects, batch, online)
            self.judge(y[rows], subjects, online, served)
        if self._inputs.update(np.concatenate([scaled, np.abs(scaled)], axis=1)):
            self.drift = self.drift or "inputs"

    def put_on_trial(
        self, H: Floats, y: Codes, subjects: Indices, batch: Floats, online: Floats
    ) -> None:
        """Try OS-ELM against the batch model, on examples whose labels have just come."""
        trial = self.served.trial
        if self._blend and (both := ~np.isnan(batch[:, 0])).any():
            examples = H, y, subjects, batch, online
            scored = examples if both.all() else [array[both] for array in examples]
            trial.observe(*scored, calibrate=self.served.curve.calibrate)
            if trial.failed_for:
                self._drift_in_the_error(trial.failed_for)
        if self._recovering and trial.weight and not self.drift:
            # The errors of the failing batch model would pass for usual, and hide the next drift.
            self._error, self._recovering = DriftMonitor(ERROR, self._error.block), False

    def judge(self, y: Codes, subjects: Indices, online: Floats, served: Floats) -> None:
        """Enter scores whose labels have come in the record of errors."""
        # Until the refit, scores are of an OS-ELM that is about to be replaced.
        if self.drift != "error":
            self.served.observe(y, online, served, subjects)
        wrong = errors(y, served)
        brier = np.einsum("ij,ij->i", wrong, wrong) / 2
        brier = brier[~np.isnan(brier)]
        self._judged += len(brier)
        if self._error.update(brier[:, None]):
            self._drift_in_the_error(KEPT_BLOCKS["error"] * self._error.detected_at)

    def examples_to_keep(self, usual: int) -> int:
        """How many of the latest examples OS-ELM should start afresh from."""
        if self.drift == "inputs":
            blocks = KEPT_BLOCKS["inputs"] * self._inputs.block
            return min(max(usual, blocks), MOST_KEPT)
        if self.drift == "error":
            examples_a_label = max(self._scored / max(self._judged, 1), 1.0)
            return min(int(self._labels_to_keep * examples_a_label), MOST_KEPT)
        return MOST_KEPT

    def _drift_in_the_error(self, labels_ago: int) -> None:
        self.drift, self._labels_to_keep, self._recovering = "error", labels_ago, True
        self.served.restart()
        self.served.trial.note_drift(labels_ago)
