"""Trains a batch model from the store, in a process of its own, and promotes it if it is better."""

import json
import os
import sys
import time

import numpy as np

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.readings import Mask
from wearwire.inference.model import Model
from wearwire.models import model_file
from wearwire.models.alert_choice import takes_a_budget
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, Sums
from wearwire.models.online.served_risk import errors
from wearwire.models.training import train
from wearwire.store import frames, model_groups, trainings, versions
from wearwire.store.database import Store
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.errors import DataError, WearwireError
from wearwire.worker.examples import StoredExamples, load_all_examples, rows_for
from wearwire.worker.group_inputs import stored_inputs
from wearwire.worker.model_group import proba_in_order
from wearwire.worker.schedule import MOST_EXAMPLES

HELD_OUT = 0.25
FEWEST_HELD_OUT = 40
# These settings name the hardware of an earlier training. A model file must not be able to send
# the store's rows to another machine.
HARDWARE_SETTINGS = ("scheduler", "device", "n_jobs")


def retrain(
    store: Store, group_id: int, reason: str, method: str, budget: int | None, seed: int
) -> int:
    """Train on a model group's latest labelled readings. Returns the new model's version."""
    schemas, started = Schemas(), time.time()
    with store.read() as db:
        row = model_groups.get(db, group_id)
        rows = rows_for(row, len(schemas.of(db, row.digest).features), MOST_EXAMPLES)
        stored = frames.latest(db, row.id, rows, labelled=True, since=row.since_frame)
        if not stored:
            raise DataError("no labelled reading is stored")
        # The schedule compares with this count, which retention or memory may keep above ours.
        labels = sum(Sums.loads(model_groups.checkpoint(db, row.id)[0]).counts.values())
        if row.model_version is None:
            like = FeatureMap.loads(model_groups.feature_map(db, row.id)).inputs
        else:
            rival = model_file.loads(versions.file(db, row.model_version))
            like = rival.inputs
        inputs = stored_inputs(db, schemas, stored, like, given=row.given_model is not None)
        seen = load_all_examples(db, schemas, inputs, stored)
        y = np.array([row.code(label) for label in seen.labels.tolist()], dtype=np.int64)
        y[seen.left_out] = -1
        learn, test = y >= 0, None
        if row.model_version is not None:
            learn, test = _hold_out(seen, y, versions.last_frame(db, row.model_version), inputs)
            rival_X = (
                seen.X
                if rival.inputs == inputs
                else load_all_examples(db, schemas, rival.inputs, stored).X
            )
    settings = {}
    if row.model_version is not None and rival.method == method:
        settings = {k: v for k, v in rival.settings.items() if k not in HARDWARE_SETTINGS}
        budget = budget or rival.budget
    data = _dataset(row, inputs, seen, y, learn)
    kept = row.model_version is not None and takes_a_budget(data)
    false_alerts = rival.false_alerts if kept else None
    model = train(data, method, budget, seed, settings=settings, false_alerts=false_alerts)
    losses = {}
    if test is not None:
        losses["loss"] = _brier(model, row, seen.X[test], y[test])
        losses["rival_loss"] = _brier(rival, row, rival_X[test], y[test])
    with store.write() as db:
        now = model_groups.get(db, row.id)
        # An operator's rollback in the meantime stands.
        better = not losses or losses["loss"] < losses["rival_loss"]
        promoted = better and now.model_version == row.model_version
        drift = None if now.drifted_at == row.drifted_at else now.drift
        labels = max(labels, int((y >= 0).sum()))
        model_groups.change(db, row.id, trained_at=started, trained_rows=labels, drift=drift)
        trainings.clear(db, row.id, "waiting", "training", "refused")
        last_frame = int(seen.frame_ids[learn].max())
        file = model_file.dumps(model)
        return versions.add(
            db,
            row.id,
            model,
            file,
            promoted=promoted,
            reason=reason,
            last_frame=last_frame,
            **losses,
        )


def _hold_out(
    seen: StoredExamples, y: Indices, rival_last_frame: int, inputs: Inputs
) -> tuple[Mask, Mask]:
    """Masks for training and for the latest examples, which neither model has trained on."""
    labelled = np.flatnonzero(y >= 0)
    if not len(labelled):
        raise DataError("no labelled reading is stored")
    cut = max(seen.frame_ids[labelled[int(len(labelled) * (1 - HELD_OUT))]], rival_last_frame + 1)
    later = seen.frame_ids >= cut
    test = later & (y >= 0)
    gap = inputs.overlap + (inputs.horizon.rows if inputs.horizon else 0)
    for spool in np.unique(seen.spools[later]) if gap else ():
        own = seen.spools == spool
        # An example that overlaps a training one, or its horizon, is not unseen.
        test[own] &= seen.offsets[own] >= seen.offsets[own & later].min() + gap
    if test.sum() < FEWEST_HELD_OUT or len(np.unique(y[test])) < 2:
        raise DataError("too few new labels to compare a new model with the present one")
    return ~later & (y >= 0), test


def _dataset(row: GroupRow, inputs: Inputs, seen: StoredExamples, y: Indices, use: Mask) -> Dataset:
    """As a table would give it: each subject's examples together, oldest first."""
    timed = not np.isnan(seen.seconds).any()
    subjects = None
    if any(name is not None for name in seen.stated):
        subjects = np.unique(seen.stated.astype(str), return_inverse=True)[1]
    elif inputs.overlap or inputs.horizon or timed:
        subjects = np.unique(seen.spools, return_inverse=True)[1]
    ahead = inputs.horizon.rows if inputs.horizon else 0
    rows = seen.spools * (seen.offsets.max() + 2 * (inputs.overlap + ahead) + 1) + seen.offsets
    data = Dataset(
        inputs,
        seen.X,
        y,
        tuple(row.classes),
        row.positive,
        rows if inputs.overlap or ahead else np.arange(len(y)),
        subjects,
        seen.seconds if timed else None,
        known=rows + ahead if ahead else None,
    )
    order = np.arange(len(y)) if subjects is None else np.lexsort((data.rows, subjects))
    return data.take(order[use[order]])


def _brier(model: Model, row: GroupRow, X: Floats, y: Codes) -> float:
    return float(np.square(errors(y, proba_in_order(model, row, X))).sum(axis=1).mean() / 2)


def main() -> None:
    """The job comes on standard input, which keeps a database password off the command line."""
    job = json.loads(sys.stdin.readline())
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        with Store(job.pop("url")) as store:
            try:
                retrain(store, **job)
                return
            except DataError as error:
                why = str(error)
            except MemoryError:
                why = "the trainer ran out of memory; try a lighter --method"
            with store.write() as db:
                trainings.note(db, job["group_id"], "refused", why, time.time(), job["method"])
    except WearwireError as error:
        why = str(error)
    sys.exit(f"no new model yet: {why}")


if __name__ == "__main__":
    main()
