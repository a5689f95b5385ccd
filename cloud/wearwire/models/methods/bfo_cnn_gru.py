"""`bfo-cnn-gru`: a CNN-GRU tuned by bacterial foraging, beside a logistic regression.

The regression is the linear path. The network gets the share of the logits that the inner folds
support, which `--set network_share` overrides. `--set smote=false` and `--set optimizer=none` give
the other three arms of the paper's ablation. Any parameter of `CNNGRUClassifier` can be set too,
and is then not searched.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from wearwire.estimators.cnn_gru import CNNGRUClassifier
from wearwire.estimators.cnn_gru_fold import MOST_CELLS
from wearwire.estimators.cnn_gru_stack import TUNING_ROWS
from wearwire.estimators.folds import capped_sample
from wearwire.inference.steps import Blend, Chain, Step, safe_log, softmax
from wearwire.models.blend import evidence, fit_weights, supported_share
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import Fitted, TrainingTask, logistic
from wearwire.models.methods.fitting import apply_in_chunks, calibrated, folds_needed, within
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.models.network_inputs import fit_signal_sequence
from wearwire.optimize import BacterialForaging, Choice, Integer, Linear, Log
from wearwire.wire.errors import DataError

BUDGET = 40
# Where a trial is costly, settings are compared on this many of the inner folds.
SEARCH_FOLDS = 2
# On signals the network learns alone. A skip path would fit the training subjects first, and
# leave it nothing to learn from.
ON_SIGNALS = {
    "C": None,
    "filters": 12,
    "hidden": 24,
    "learning_rate": 0.01,
    "batch_size": 64,
    "max_steps": 500,
}


def axes(model: CNNGRUClassifier) -> dict[str, Linear | Choice]:
    """What is searched. The middles, which are tried first, are the model's own settings."""
    if model.signals:
        sizes = Integer(8, 16), Integer(16, 32), Log(0.005, 0.02)
    else:
        sizes = Integer(2, 8), Integer(8, 24), Log(0.004, 0.1)
    names = ("filters", "hidden", "learning_rate")
    return {**dict(zip(names, sizes, strict=True)), "dropout": Linear(0.0, 0.4)}


def fit(task: TrainingTask) -> Fitted:
    data, settings = task.data, dict(task.settings)
    share = settings.pop("network_share", None)
    if share is not None and not (isinstance(share, int | float) and 0 <= share <= 1):
        raise DataError(f"--set network_share={share}: give a number from 0 to 1")
    model = CNNGRUClassifier(smote=True, random_state=task.seed)
    if signals := fit_signal_sequence(data.inputs, data.X):
        prepare, shapes = signals
        model.set_params(**ON_SIGNALS, **shapes)
    else:
        prepare = fit_scaling(data.inputs, data.X)
    if settings.get("C", 1) is None:
        return _fit_network(task, settings, prepare, model)

    given = {"C": settings.pop("C")} if "C" in settings else {}
    linear = logistic.fit(replace(task, settings=given, budget=None, progress=None, notes=[]))
    if not signals:
        model.set_params(**given or _best(linear))
    network = _fit_network(task, settings, prepare, model)
    return _combine(task, linear, network, share, model)


def _fit_network(
    task: TrainingTask, settings: dict[str, Any], prepare: Step, model: CNNGRUClassifier
) -> Fitted:
    data = task.data
    tuning = Tuning(axes(model), {"bfo": BacterialForaging()}, BUDGET, len(data))
    if not model.signals and len(data) <= TUNING_ROWS:
        return fit_tuned(task, settings, prepare, model, tuning)

    width, classes = prepare(data.X[:1]).shape[1], len(data.classes)
    most = min(settings.get("max_rows", model.max_rows), MOST_CELLS // width) // classes
    sample = capped_sample(data.y, max(most, 8), np.random.default_rng(task.seed))
    X, y = apply_in_chunks(prepare, data.X, sample, np.float32), data.y[sample]
    folds = folds_needed(task)
    sampled = [(within(sample, train), within(sample, test)) for train, test in folds]
    # The folds whose test rows hold the most of their rarest class tell settings apart best.
    telling = sorted(sampled, key=lambda f: -np.bincount(y[f[1]], minlength=classes).min())
    small = replace(task, data=replace(data.take(sample), X=X), folds=telling[:SEARCH_FOLDS])
    fitted = fit_tuned(replace(small, score_every_row=False), settings, Chain([]), model, tuning)

    held_out = np.full((len(data), classes), np.nan)
    # `fit_tuned` has left the chosen settings on the model.
    networks = model.fold_predictors(X, y, sampled)
    for network, (_, test) in zip(networks, folds, strict=True):
        held_out[test] = apply_in_chunks(Chain([prepare, network]), data.X, test)
    if len(sample) < len(data):
        task.notes.append(f"The network learned from {len(sample):,} of {len(data):,} examples.")
    if fitted.history:
        task.notes.append(
            f"Settings were compared on {len(small.folds)} of the inner folds, "
            f"with at most {TUNING_ROWS:,} rows a fold."
        )
    predictor = fitted.predictor
    if model.signals:
        # Networks that learned from different subjects err differently on a new one, so all vote.
        rows = np.array([len(sample), *(len(train) for train, _ in sampled)])
        predictor = Blend([predictor, *networks], rows / rows.sum())
    return Fitted(Chain([prepare, predictor]), held_out, fitted.history)


def _combine(
    task: TrainingTask,
    linear: Fitted,
    network: Fitted,
    share: float | None,
    model: CNNGRUClassifier,
) -> Fitted:
    """The linear path and the network. A path with no share is left out of the model."""
    data = task.data
    paths = [calibrated(path, data.y) for path in (linear, network)]
    logs = safe_log(np.array([path.held_out for path in paths]))
    scored = ~np.isnan(logs).any(axis=(0, 2))
    if share is None and model.signals:
        share = fit_weights(logs[:, scored], data.y[scored], evidence(task, scored.sum()))[1]
    elif share is None:
        subjects = None if data.subjects is None else data.subjects[scored]
        share = supported_share(logs[:, scored], data.y[scored], subjects)
    task.notes.append(
        f"The network has {share:.0%} of the logits, and the linear path {1 - share:.0%}."
        if share
        else "The network adds nothing to the linear path, so the model is that path alone."
    )
    if share in (0, 1):
        return (network if share else linear)._replace(history=network.history)
    weights = np.array([1 - share, share])
    predictor = Blend([path.predictor for path in paths], weights)
    return Fitted(predictor, softmax(np.tensordot(weights, logs, 1)), network.history)


def _best(fitted: Fitted) -> dict[str, Any]:
    return dict(min(fitted.history, key=lambda trial: trial["loss"])["settings"])
