"""The stacked network against torch's own layers and optimiser."""

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.plain_network import PlainNetwork
from wearwire.estimators.cnn_gru_fold import NetworkSettings, TrainingFold, TrainingPlan
from wearwire.estimators.cnn_gru_training import TORCH, train
from wearwire.estimators.cnn_gru_weights import draw_weights, stack_weights, unstack_weights
from wearwire.inference.cnn_gru import NUMPY, SIGNAL_LAYERS, forward, voters

WIDTHS = [(3, 6), (5, 4), (1, 1)]
SHAPES = [(8,), (7,), (1,), (8, 3), (5, 2), (1, 4)]


def random_networks(shape, rng, signals=0):
    drawn = [
        draw_weights(shape, *widths, classes=3, seed=0, signals=signals) for widths in WIDTHS * 2
    ]
    return [{k: rng.normal(size=w.shape).astype(np.float32) for k, w in n.items()} for n in drawn]


@pytest.mark.parametrize("shape", SHAPES)
def test_outputs_and_gradients_match_conv1d_and_gru(shape):
    rng = np.random.default_rng(0)
    networks = random_networks(shape, rng)
    stacked = {
        k: torch.tensor(w).double().requires_grad_() for k, w in stack_weights(networks).items()
    }
    x = torch.tensor(rng.normal(size=(2, 11, *shape)))
    shares = torch.tensor(voters(shape, [filters for filters, _ in WIDTHS * 2]))
    logits = forward(TORCH, stacked, x.movedim(1, -1))
    (logits.sin() * shares[..., None]).sum().backward()
    grads = {k: torch.zeros_like(w) if w.grad is None else w.grad for k, w in stacked.items()}
    gradients = unstack_weights(grads, networks)

    for place, network in enumerate(networks):
        layers = PlainNetwork(network).double()
        expected = layers(x[place // len(WIDTHS)])
        expected.sin().mean(1).sum().backward()
        torch.testing.assert_close(logits[place, : expected.shape[1]].movedim(-1, 0), expected)
        for name, gradient in gradients[place].items():
            torch.testing.assert_close(gradient.ravel(), layers.own[name].grad.ravel())
            padded = grads[name][place]
            assert padded.count_nonzero() == gradient.count_nonzero(), "the padding would learn"


@pytest.mark.parametrize("shape", SHAPES)
def test_numpy_predicts_what_torch_trains(shape):
    rng = np.random.default_rng(1)
    stacked = stack_weights(random_networks(shape, rng))
    x = rng.normal(size=(2, *shape, 9)).astype(np.float32)
    expected = forward(TORCH, {k: torch.tensor(w) for k, w in stacked.items()}, torch.tensor(x))
    np.testing.assert_allclose(forward(NUMPY, stacked, x), expected, atol=1e-4)


def test_raw_samples_pass_through_strided_convolutions_in_numpy_as_in_torch():
    rng = np.random.default_rng(3)
    networks = random_networks((8, 3), rng, signals=2)
    x, signals = rng.normal(size=(2, 5, 8, 3)), 0.01 * rng.normal(size=(2, 5, 64, 2))
    rows_last = np.moveaxis(x, 1, -1), None, np.moveaxis(signals, 1, -1)
    logits = forward(NUMPY, stack_weights(networks), *rows_last)

    for place, network in enumerate(networks):
        group = place // len(WIDTHS)
        maps = torch.tensor(signals[group]).mT
        for name, width in SIGNAL_LAYERS.items():
            kernel = torch.tensor(network.pop(name)).double().reshape(width, -1, 5)
            bias = torch.tensor(network.pop(f"{name}_bias")).double().ravel()
            maps = nn.functional.conv1d(maps, kernel, bias, stride=2, padding=2).relu()
        layers = PlainNetwork(network).double()
        maps = torch.cat([maps, layers.conv(torch.tensor(x[group]).mT).relu()], 1)
        states = layers.gru(nn.functional.avg_pool1d(maps, 2).mT)[0]
        expected = layers.readout(states[:, -1]).detach()
        np.testing.assert_allclose(logits[place, 0].T, expected, atol=1e-8)


def test_training_matches_cross_entropy_and_adam():
    rng = np.random.default_rng(2)
    X, codes, steps = rng.normal(size=(40, 6)), np.arange(40) % 3, 8
    options = {"sequence": None, "balance": None, "most_rows": 99, "seed": 0}
    folds = [TrainingFold(X, codes, rows, 3, **options) for rows in np.arange(40).reshape(2, 20)]
    candidates = [NetworkSettings(3, 6, 0.01, 0.0, 1.0), NetworkSettings(5, 4, 0.03, 0.0, 0.1)]
    drawn = [draw_weights((6,), c.filters, c.hidden, 3, seed=0) for c in candidates]
    for network in drawn:
        network["readout"] += rng.normal(size=network["readout"].shape)
    trained = train([drawn] * 2, folds, candidates, TrainingPlan(steps, 20, "cpu", 0))

    for fold, ends in zip(folds, trained, strict=True):
        for candidate, start, end in zip(candidates, drawn, ends, strict=True):
            layers, (weights, bias) = PlainNetwork(start).double(), fold.skip(candidate.C)
            adam = torch.optim.Adam(layers.parameters(), betas=(0.9, 0.99))
            skip = torch.tensor(fold.X @ weights.T + bias)[:, None]
            truth = torch.tensor(fold.codes)[:, None].expand(-1, candidate.filters)
            for step in range(steps):
                adam.zero_grad()
                adam.param_groups[0]["lr"] = candidate.learning_rate * (1 - step / steps)
                logits = layers(torch.tensor(fold.x).double()) + skip
                nn.functional.cross_entropy(logits.transpose(1, 2), truth).backward()
                adam.step()
            for name, values in end.items():
                expected = layers.own[name].detach().ravel()
                np.testing.assert_allclose(values.ravel(), expected, atol=2e-4, err_msg=name)
