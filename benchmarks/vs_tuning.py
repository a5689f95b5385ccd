"""Tuning the CNN-GRU, against a loop over nn.Conv1d and nn.GRU models under BFO and under Optuna.

Both sides search the default method's space on the same five folds, with the same first weights,
batch size and steps. The peer too resamples each fold and fits each skip path only once, and has
torch's fused Adam. A score is the AUC, averaged over the folds. Times are CPU seconds;
wearwire's include a last fit on all rows, except in the time to Optuna's score.
"""

import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
import torch

from benchmarks.harness import Comparison, data_file
from benchmarks.plain_network import PlainNetwork
from wearwire.estimators import CNNGRUClassifier, SearchCV
from wearwire.estimators.cnn_gru_fold import TrainingFold
from wearwire.estimators.cnn_gru_weights import draw_weights
from wearwire.estimators.trials import auc_loss, make_folds
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods.bfo_cnn_gru import BUDGET, axes
from wearwire.optimize import BacterialForaging, Choice, Integer, Log, Settings, Space, minimize
from wearwire.tables import open_table

FILES = {"Pima": "diabetes.csv", "Debrecen": "messidor_features.arff"}
OPTUNA_SEEDS = 2
# To reach Optuna's score wearwire may go on past the budget, as time is what counts there.
LONG_BUDGET = 4 * BUDGET
COLONY = BacterialForaging(population=8)


class Task:
    def __init__(self, data: Dataset, seed: int) -> None:
        self.X, self.y, self.seed = fit_scaling(data.inputs, data.X)(data.X), data.y, seed
        self.folds = make_folds(5, self.X, self.y, None, seed)
        self.model = CNNGRUClassifier(smote=True, device="cpu", random_state=seed)
        self.space = Space(axes(self.model))

    def search(self, budget: int) -> tuple[float, list[tuple[float, float]]]:
        """wearwire's time in all, and each finished setting's (time, score)."""
        start, clock = time.process_time(), {}
        search = SearchCV(self.model, self.space, COLONY, budget, self.folds)
        search.set_params(
            random_state=self.seed,
            progress=lambda done, _: clock.update({done: time.process_time() - start}),
        ).fit(self.X, self.y)
        return time.process_time() - start, [
            (min(at for done, at in clock.items() if done > place), 1 - trial["loss"])
            for place, trial in enumerate(search.history_)
            if trial["loss"] is not None
        ]


class Loop:
    """One model at a time, one fold at a time."""

    def __init__(self, task: Task) -> None:
        torch.manual_seed(task.seed)
        self.trainer = task.model._trainer(task.X, task.y, task.folds, len(task.y))

    def scores(self, settings: Settings) -> Iterator[float]:
        """The AUC so far, after each fold."""
        trainer, proba, truth, folds = self.trainer, [], [], []
        for number, (fold, test) in enumerate(zip(trainer.folds, trainer.tests, strict=True)):
            weights, bias = fold.skip(settings["C"])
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


def against_loop(name: str, task: Task) -> Comparison:
    ours, trials = task.search(BUDGET)
    start, loop = time.process_time(), Loop(task)
    # SearchCV draws its optimiser's seed so, and both sides then begin with the same colony.
    seed = np.random.RandomState(task.seed).randint(2**31)
    result = minimize(
        lambda batch: [1 - [*loop.scores(s)][-1] for s in batch], task.space, COLONY, BUDGET, seed
    )
    return Comparison(
        f"BFO tuning of the CNN-GRU on {name}, {BUDGET} settings",
        "a loop over nn.Conv1d and nn.GRU",
        10,
        [ours],
        [time.process_time() - start],
        f"AUC {max(score for _, score in trials):.4f} against {1 - result.loss:.4f}",
    )


def tpe(task: Task) -> tuple[float, float, float]:
    """Optuna's final score, when it first had it, and when it ended."""
    start, loop = time.process_time(), Loop(task)

    def suggest(trial: optuna.Trial, name: str, axis):
        if isinstance(axis, Choice):
            return axis.values[trial.suggest_int(name, 0, axis.size - 1)]
        if isinstance(axis, Integer):
            return trial.suggest_int(name, axis.low, axis.high)
        return trial.suggest_float(name, axis.low, axis.high, log=isinstance(axis, Log))

    def objective(trial: optuna.Trial) -> float:
        settings = {name: suggest(trial, name, axis) for name, axis in task.space.axes.items()}
        for fold, score in enumerate(loop.scores(settings), 1):
            trial.report(score, fold)
            if fold < len(task.folds) and trial.should_prune():
                raise optuna.TrialPruned
        trial.set_user_attr("seconds", time.process_time() - start)
        return score

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=8, seed=task.seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    study.optimize(objective, n_trials=BUDGET)
    return study.best_value, study.best_trial.user_attrs["seconds"], time.process_time() - start


def against_optuna(name: str, tasks: list[Task]) -> Comparison:
    ours, theirs, whole, remarks = [], [], [], []
    for task in tasks:
        goal, reached, ended = tpe(task)
        _, trials = task.search(LONG_BUDGET)
        ours.append(min((at for at, score in trials if score >= goal), default=math.inf))
        theirs.append(reached)
        whole.append(ended)
        remarks.append(f"{max(score for _, score in trials):.4f} against {goal:.4f}")
    return Comparison(
        f"time to the peer's final score on {name}",
        "Optuna's TPE with pruning over that loop",
        3,
        ours,
        theirs,
        f"best AUC {', '.join(remarks)}; Optuna is timed to its best trial, "
        f"and ends after {statistics.median(whole):.0f} s",
    )


def run(data_dir: Path) -> Iterator[Comparison]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    torch.set_num_threads(1)
    for name, file in FILES.items():
        data = Dataset.of(open_table(data_file(data_dir, file)).read())
        tasks = [Task(data, seed) for seed in range(OPTUNA_SEEDS)]
        # Imports, torch's optimiser's among them, are no part of either side's time.
        CNNGRUClassifier(smote=True, epochs=1).fit(tasks[0].X, data.y)
        torch.optim.Adam([torch.zeros(1)]).step()
        yield against_loop(name, tasks[0])
        yield against_optuna(name, tasks)
