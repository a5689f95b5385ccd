"""Tuning the CNN-GRU: what stacking gains, what screening gains, and how Optuna compares.

Each side searches the default method's space on the same five folds of 70% of the rows, with the
same first weights, batch size and steps. The peer too resamples each fold and fits each skip path
only once, and has torch's fused Adam. The settings that a search chose are fitted on those 70% and
measured on the rest. Times are CPU seconds.
"""

import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
import torch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.harness import Comparison, data_file, take_turns
from benchmarks.plain_network import PlainNetwork
from wearwire.estimators import CNNGRUClassifier, SearchCV
from wearwire.estimators.cnn_gru_fold import TrainingFold
from wearwire.estimators.cnn_gru_weights import draw_weights
from wearwire.estimators.trials import auc_loss, make_folds
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods.bfo_cnn_gru import BUDGET, axes
from wearwire.optimize import BacterialForaging, Integer, Log, Settings, Space
from wearwire.tables import open_table

FILES = {"Pima": "diabetes.csv", "Debrecen": "messidor_features.arff"}
SEEDS = 5
# Optuna may spend this many times wearwire's CPU.
ALLOWANCE = 3


class Task:
    """One seed's split of a table."""

    def __init__(self, data: Dataset, seed: int) -> None:
        parts = train_test_split(data.X, data.y, test_size=0.3, stratify=data.y, random_state=seed)
        X, X_test, self.y, self.y_test = parts
        prepare = fit_scaling(data.inputs, X)
        self.X, self.X_test, self.seed = prepare(X), prepare(X_test), seed
        self.folds = make_folds(5, self.X, self.y, None, seed)
        self.model = CNNGRUClassifier(smote=True, device="cpu", random_state=seed)
        self.space = Space(axes(self.model))

    def search(self, finalists: int | None = None) -> tuple[float, float]:
        """wearwire's time, with its last fit, and its held-out AUC."""
        search = SearchCV(self.model, self.space, BacterialForaging(), BUDGET, self.folds)
        start = time.process_time()
        search.set_params(random_state=self.seed, finalists=finalists).fit(self.X, self.y)
        return time.process_time() - start, self._auc(search)

    def held_out_auc(self, settings: Settings) -> float:
        return self._auc(clone(self.model).set_params(**settings).fit(self.X, self.y))

    def _auc(self, model: CNNGRUClassifier | SearchCV) -> float:
        return roc_auc_score(self.y_test, model.predict_proba(self.X_test)[:, 1])


class Loop:
    """One model at a time, one fold at a time."""

    def __init__(self, task: Task) -> None:
        torch.manual_seed(task.seed)
        self.C = task.model.C
        self.trainer = task.model._trainer(task.X, task.y, task.folds, len(task.y))

    def scores(self, settings: Settings) -> Iterator[float]:
        """The AUC so far, after each fold."""
        trainer, proba, truth, folds = self.trainer, [], [], []
        for number, (fold, test) in enumerate(zip(trainer.folds, trainer.tests, strict=True)):
            weights, bias = fold.skip(self.C)
            network = self._trained(fold, torch.tensor(fold.X @ weights.T + bias), settings)
            x = torch.tensor(fold.network_input(trainer.X[test]).T).float()
            with torch.no_grad():
                logits = network.eval()(x)
            skip = torch.tensor(trainer.X[test] @ weights.T + bias + fold.shift)
            proba.extend((logits + skip[:, None]).softmax(2).mean(1).tolist())
            truth.extend(trainer.codes[test, None] == [0, 1])
            folds.extend([number] * len(test))
            yield 1 - auc_loss(np.array(proba), np.array(truth), np.array(folds))

    def _trained(self, fold: TrainingFold, skip: torch.Tensor, settings: Settings) -> PlainNetwork:
        steps, size, _, seed = self.trainer.plan
        drawn = draw_weights(fold.x.shape[1:], settings["filters"], settings["hidden"], 2, seed)
        network, rate = PlainNetwork(drawn, settings["dropout"]), settings["learning_rate"]
        adam = torch.optim.Adam(network.parameters(), rate, betas=(0.9, 0.99), fused=True)
        x, skip = torch.tensor(fold.x), skip.float()[:, None]
        truth = torch.tensor(fold.codes)[:, None].expand(-1, settings["filters"])
        order = torch.cat([torch.randperm(len(x)) for _ in range(math.ceil(steps * size / len(x)))])
        for step, rows in enumerate(order.split(size)[:steps]):
            adam.zero_grad()
            adam.param_groups[0]["lr"] = rate * (1 - step / steps)
            logits = network(x[rows]) + skip[rows]
            torch.nn.functional.cross_entropy(logits.transpose(1, 2), truth[rows]).backward()
            adam.step()
        return network


def stacking(name: str, task: Task) -> Comparison:
    """Both sides train the same batch of settings to the end."""
    batch = [
        task.space.decode(x)
        for x in BacterialForaging().start(len(task.space.axes), BUDGET, 0).ask()
    ]
    stacked, loop = task.model.fold_scorer(task.X, task.y, task.folds), Loop(task)
    sides = take_turns(
        lambda: stacked(batch), lambda: [[*loop.scores(s)] for s in batch], 3, time.process_time
    )
    work = f"stacking: train {len(batch)} settings on five folds of {name}"
    return Comparison(work, "a loop over nn.Conv1d and nn.GRU", 10, *sides)


def screening(name: str, task: Task, seconds: float, auc: float) -> Comparison:
    in_full, its_auc = task.search(finalists=BUDGET)
    work = f"screening: BFO over {BUDGET} settings on {name}"
    remark = f"held-out AUC {auc:.4f} against {its_auc:.4f}"
    return Comparison(work, "wearwire, training each in full", 2, [seconds], [in_full], remark)


def tpe(task: Task, seconds: float) -> tuple[float, Settings, Settings]:
    """Optuna's time, and its choice after `seconds` and after `ALLOWANCE` times as many."""
    start, loop = time.process_time(), Loop(task)

    def suggest(trial: optuna.Trial, name: str, axis):
        if isinstance(axis, Integer):
            return trial.suggest_int(name, axis.low, axis.high)
        return trial.suggest_float(name, axis.low, axis.high, log=isinstance(axis, Log))

    def objective(trial: optuna.Trial) -> float:
        settings = {name: suggest(trial, name, axis) for name, axis in task.space.axes.items()}
        for fold, score in enumerate(loop.scores(settings), 1):
            trial.report(score, fold)
            if fold < len(task.folds) and trial.should_prune():
                raise optuna.TrialPruned
        trial.set_user_attr("settings", settings)
        return score

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=4, seed=task.seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    # As in wearwire, the first trial is the model's own settings.
    study.enqueue_trial({name: getattr(task.model, name) for name in task.space.axes})
    choices = []
    for limit in (seconds, ALLOWANCE * seconds):
        while time.process_time() - start < limit:
            study.optimize(objective, n_trials=1)
        choices.append(study.best_trial.user_attrs["settings"])
    return time.process_time() - start, *choices


def against_optuna(name: str, tasks: list[Task], searches: list[tuple[float, float]]) -> Comparison:
    theirs, aucs = [], []
    for task, (seconds, auc) in zip(tasks, searches, strict=True):
        spent, *choices = tpe(task, seconds)
        theirs.append(spent)
        aucs.append([auc, *map(task.held_out_auc, [*choices, {}])])
    ours, equal, longer, untuned = np.transpose(aucs)
    error = statistics.stdev(ours - longer) / math.sqrt(len(tasks))
    return Comparison(
        f"tune on {name}, with the peer given {ALLOWANCE} times the CPU",
        "Optuna's TPE with pruning over that loop",
        ALLOWANCE,
        [seconds for seconds, _ in searches],
        theirs,
        f"the ratio is set, and the held-out AUC is the result: {ours.mean():.4f} against "
        f"{longer.mean():.4f} over {len(tasks)} splits (standard error of the difference "
        f"{error:.4f}); Optuna at equal CPU {equal.mean():.4f}; untuned {untuned.mean():.4f}",
    )


def run(data_dir: Path) -> Iterator[Comparison]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    torch.set_num_threads(1)
    for name, file in FILES.items():
        data = Dataset.of(open_table(data_file(data_dir, file)).read())
        tasks = [Task(data, seed) for seed in range(SEEDS)]
        # Imports, torch's optimiser's among them, are no part of either side's time.
        CNNGRUClassifier(smote=True, epochs=1).fit(tasks[0].X, tasks[0].y)
        torch.optim.Adam([torch.zeros(1)]).step()
        yield stacking(name, tasks[0])
        searches = [task.search() for task in tasks]
        yield screening(name, tasks[0], *searches[0])
        yield against_optuna(name, tasks, searches)
