"""Alert: the served risks go through the alert policy, which opens and closes subjects' alerts."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from wearwire.inference.alerts import STATE, AlertPolicy, untuned_policy
from wearwire.inference.reasons import find_reasons
from wearwire.store import alerts, model_groups, thresholds
from wearwire.store.alerts import Ending, NewAlert
from wearwire.worker.recording import Recorded
from wearwire.worker.scoring import Scored
from wearwire.worker.settings import Settings

_NEW = bytes(STATE.itemsize)
# The online learner's threshold moves with every label. Smaller moves than this are not recorded.
_THRESHOLD_STEP = 0.002


def alert(
    db: Connection, recorded: Recorded, scored: Scored, now: float, settings: Settings
) -> int:
    """Update each subject's risk, and open and close their alerts. Returns how many opened."""
    group, examples, risks = recorded.group, scored.examples, scored.risks
    ids, places = np.unique(examples.subject_ids, return_inverse=True)
    subjects = [recorded.subjects[key] for key in ids.tolist()]
    lasts = np.zeros(len(ids), np.intp)
    np.maximum.at(lasts, places, np.arange(len(places)))
    for subject, risk in zip(subjects, risks[lasts].tolist(), strict=True):
        subject.risk = None if np.isnan(risk) else risk
    if (policy := _policy(recorded, scored, settings)) is None:
        return 0
    _record_policy(db, recorded, policy)

    states = np.frombuffer(bytearray().join(s.alert_state or _NEW for s in subjects), STATE)
    states["open"] = [subject.episode is not None for subject in subjects]
    rows, raised, states, compared = policy.run(
        examples.seconds, risks, places, states, not examples.timed
    )
    for subject, state in zip(subjects, states.view(f"V{STATE.itemsize}").tolist(), strict=True):
        subject.alert_state = state

    opened, closed = [], []
    peaks: dict[str, float] = {}
    # For each subject with an alert, the first of these examples that it covers.
    since = {place: 0 for place, subject in enumerate(subjects) if subject.episode}

    def note_peak(place: int, stop: int) -> None:
        span = slice(since.pop(place), stop)
        if key := subjects[place].episode:
            own = risks[span][places[span] == place]
            peaks[key] = float(np.fmax.reduce(own, initial=peaks.get(key, 0)))

    for subject in subjects if policy.cases else ():
        # An earlier policy may have taken these cases for one subject's readings.
        closed += [Ending(subject.episode, now)] if subject.episode else []
        subject.episode = None
    changes = zip(rows.tolist(), raised.tolist(), compared.tolist(), strict=True)
    for at, begins, (level, threshold) in changes:
        subject, place = subjects[places[at]], (int(examples.frame_ids[at]), int(examples.rows[at]))
        if begins:
            since[places[at]] = at
            spool, seq = recorded.frames[place[0]][:2]
            subject.episode = key = f"risk/{spool.id}/{seq}/{place[1]}"
            about = key, "risk", spool.stream, spool.device, subject.name, now, subject.id, *place
            # Rounding may leave a level that has reached its threshold just under it.
            seconds, peaks[key] = float(examples.seconds[at]), level
            opened.append(NewAlert(*about, seconds, level, min(threshold, level)))
        if subject.episode is not None and (policy.cases or not begins):
            note_peak(places[at], at + 1)
            closed.append(Ending(subject.episode, now, *place))
            subject.episode = None
    for still_open in list(since):
        note_peak(still_open, len(risks))
    if opened:
        model, typical = group.learner.model, group.learner.feature_map.typical
        if model is not None and model.typical is not None and model.inputs == examples.inputs:
            # Training saw many subjects, and the learner perhaps only this one's first readings.
            typical = model.typical
        found = find_reasons(examples.inputs, typical, examples.X[rows[raised]], group.served_risk)
        explained = [
            new._replace(reasons=[reason.text() for reason in reasons])
            for new, reasons in zip(opened, found, strict=True)
        ]
        alerts.add(db, explained, bool(settings.webhook))
    alerts.raise_peaks(db, peaks)
    alerts.end(db, closed)
    return len(opened)


def _policy(recorded: Recorded, scored: Scored, settings: Settings) -> AlertPolicy | None:
    """The served model's policy, as far as it fits these readings and the operator's settings."""
    group, examples = recorded.group, scored.examples
    if (threshold := group.alert_threshold()) is None:
        return None
    frame = next(iter(recorded.frames.values()))
    schema, tuned = frame.batch.schema, group.tuned_policy()
    # A replayed table with no time of its own arrives at any pace, so its arrival says nothing.
    timeless = schema.tabular and not examples.timed
    if tuned is None:
        cases = timeless and not (examples.inputs.window or group.learner.model)
    elif tuned.cases:
        # A model of unrelated rows may also be given one subject's readings, by a device.
        cases = timeless or (tuned.timed and examples.timed and frame.channel != "json")
    elif settings.alert_threshold is None and settings.sensitivity is None:
        return tuned
    else:
        cases = False
    if cases:
        return AlertPolicy(threshold, timed=examples.timed, cases=True)
    step = (schema.period or 0) * examples.inputs.stride
    return untuned_policy(threshold, None if timeless else step)


def _record_policy(db: Connection, recorded: Recorded, policy: AlertPolicy) -> None:
    """For `status` and the dashboard. A moving threshold is also saved with checkpoints."""
    group, horizon = recorded.group, recorded.group.learner.feature_map.inputs.horizon
    if abs(policy.threshold - group.noted_threshold) >= _THRESHOLD_STEP:
        first = int(recorded.readings.frame_ids[0])
        thresholds.add(db, group.row.id, first, policy.threshold)
        group.noted_threshold = policy.threshold
    shape = asdict(policy) | {"horizon": horizon and horizon.seconds}
    del shape["threshold"]
    if shape != group.row.alert_policy:
        saved: dict[str, Any] = {"alert_policy": shape, "alert_threshold": policy.threshold}
        model_groups.change(db, group.row.id, **saved)
        group.row = replace(group.row, **saved)
