"""A fleet whose devices score for themselves, and send what they choose."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

from wearwire.device.scorer import Scorer, device_model
from wearwire.device.selector import Selector
from wearwire.replay.plan import Plan
from wearwire.wire.batch import Batch
from wearwire.wire.reports import Send, withheld_in


class ScoringDevices:
    """The spool notes how many rows each device has `taken`. A run that resumes scores those again
    and sends none of them, so each device goes on in the state that it was in.
    """

    def __init__(self, plan: Plan, count: int, notes: Mapping[str, str]) -> None:
        assert plan.model is not None
        model, send = device_model(plan.model), Send(plan.send)
        self._scorers = [Scorer(model) for _ in range(count)]
        self._selectors = [
            Selector(model, send, plan.context, plan.max_error) for _ in range(count)
        ]
        self.taken = [int(notes.get(f"taken {device}", 0)) for device in range(count)]
        self._ended = [f"ended {device}" in notes for device in range(count)]
        self._notes: dict[str, str] = {}
        self.rows = self._risks = self._alerts = self._withheld = 0

    def counts(self) -> dict[str, int]:
        """Of this run."""
        return {
            "scored": self.rows,
            "risks": self._risks,
            "alerts": self._alerts,
            "withheld": self._withheld,
        }

    def catch_up(self, device: int, rows: Batch) -> None:
        """Rows that an earlier run has taken."""
        if not self._ended[device]:
            selector = self._selectors[device]
            selector.add(rows, self._scorers[device].push(rows))
            selector.drop(selector.due())

    def choose(self, device: int, rows: Batch) -> list[Batch]:
        self._scorers[device].check(rows, of_a_file=True)
        scores = self._scorers[device].push(rows)
        self._selectors[device].add(rows, scores)
        self.rows += len(rows)
        self._risks += int((scores.risks >= 0).sum())
        self._alerts += int(scores.raised.sum())
        self.taken[device] += len(rows)
        self._notes[f"taken {device}"] = str(self.taken[device])
        return self._take(device, everything=False)

    def end(self, devices: Iterable[int]) -> Iterator[tuple[int, Batch]]:
        """These devices have no more rows, and send what they were still in doubt about."""
        for device in devices:
            self._ended[device], self._notes[f"ended {device}"] = True, ""
            yield from ((device, batch) for batch in self._take(device, everything=True))

    def notes(self) -> dict[str, str]:
        """What has changed since the last call, to be committed with the frames."""
        notes, self._notes = self._notes, {}
        return notes

    def _take(self, device: int, everything: bool) -> list[Batch]:
        batches = self._selectors[device].take(everything)
        self._withheld += sum(map(withheld_in, batches))
        return batches


def identity(plan: Plan) -> list[object] | None:
    """What a spool must have been made with, for a run to resume from it."""
    if plan.model is None:
        return None
    return [hashlib.sha256(plan.model.read_bytes()).hexdigest(), plan.send, plan.context]
