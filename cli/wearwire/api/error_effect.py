"""What a bounded error does to a model's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wearwire.inference.auc import auc
from wearwire.inference.model import Model
from wearwire.models.dataset import by_subject, label_codes
from wearwire.wire.batch import Batch
from wearwire.wire.errors import ModelMismatch
from wearwire.wire.schema import Role


def error_effect(model: Model, streams: Sequence[tuple[Batch, Batch]]) -> dict[str, Any]:
    """From each device's readings, exact and rounded. Measures that need labels may be None."""
    parts = [_scored(model, by_subject(exact), by_subject(rounded)) for exact, rounded in streams]
    before, after, labels = map(np.concatenate, zip(*parts, strict=True))
    if not len(labels):
        raise ModelMismatch("the model scores none of the rows measured; --max-rows takes more")
    moved, known = np.abs(after - before).max(axis=1), labels >= 0
    found: dict[str, Any] = {
        "examples": len(labels),
        "classes_changed": int((model.decide(before) != model.decide(after)).sum()),
        "mean_risk_change": float(moved.mean()),
        "largest_risk_change": float(moved.max()),
    }
    for name, proba in (("exact", before[known]), ("rounded", after[known])):
        right = model.decide(proba) == labels[known]
        found[f"accuracy_{name}"] = float(right.mean()) if known.any() else None
        found[f"auc_{name}"] = None
        if model.positive is not None:
            found[f"auc_{name}"] = auc(labels[known] == model.positive, proba[:, model.positive])
    return found


def _scored(model: Model, exact: Batch, rounded: Batch) -> tuple[Any, Any, Any]:
    """Each example's probabilities on both, and its class, which is -1 without a label."""
    before, after = model.score_rows(exact), model.score_rows(rounded)
    scored = ~np.isnan(before[:, 0] + after[:, 0])
    texts = np.full(int(scored.sum()), None)
    if label := exact.schema.named(Role.LABEL):
        texts = exact.texts(label)[scored]
    return before[scored], after[scored], label_codes(texts, model.classes, model.positive)
