"""Train many CNN-GRUs as one stacked network: every candidate on every fold."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from wearwire.estimators.cnn_gru_fold import NetworkSettings, TrainingFold, TrainingPlan
from wearwire.estimators.cnn_gru_weights import stack_weights, unstack_weights
from wearwire.inference.cnn_gru import Ops, Weights, forward, voters
from wearwire.wire.errors import DataError

TORCH = Ops(torch, torch.baddbmm, torch.sigmoid, torch.relu, torch.lerp, lambda x: x.unbind(1))

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.99, 1e-8
# Dropout reads a stretch of this many random columns, drawn once; drawing anew is slow.
_NOISE_COLUMNS = 4096
# Augmentation: the deviation of the log gain, that of the noise, and the largest shift as a share.
_GAIN, _JITTER, _SHIFT = 0.3, 0.05, 1 / 32


def train(
    networks: list[list[Weights]],
    folds: Sequence[TrainingFold],
    candidates: Sequence[NetworkSettings],
    plan: TrainingPlan,
) -> list[list[Weights]]:
    """Take the plan's steps from `networks[fold][candidate]`, and return where they end.

    The optimiser is Adam, at a rate that falls to zero over the plan. It is written
    out because torch's takes one rate for a whole tensor, and here each network has its own.
    """
    device = _device(plan.device)

    def tensor(values: object) -> torch.Tensor:
        return torch.as_tensor(np.asarray(values, dtype=np.float32), device=device)

    begun = [network for row in networks for network in row]
    stacked, count, size = stack_weights(begun), len(begun), plan.batch_size
    flat = tensor(np.hstack([w.reshape(count, -1) for w in stacked.values()])).requires_grad_()
    widths = [weights[0].size for weights in stacked.values()]

    def named() -> dict[str, torch.Tensor]:
        parts = zip(stacked.items(), torch.split(flat, widths, dim=1), strict=True)
        return {name: part.view(like.shape) for (name, like), part in parts}

    each = [*candidates] * len(folds)
    rates = tensor([c.learning_rate for c in each])[:, None]
    dropout = tensor([c.dropout for c in each])[:, None, None]
    shares = tensor(voters(folds[0].x.shape[1:], [c.filters for c in each]) / size)[..., None]
    x = tensor(np.concatenate([fold.x for fold in folds]))
    own = [fold.signals for fold in folds if fold.signals is not None]
    signals = tensor(np.concatenate(own)) if own else None
    truth = tensor(np.concatenate([fold.truth for fold in folds]))
    skips = tensor(np.concatenate([_skip_logits(fold, candidates) for fold in folds]))
    batches = torch.as_tensor(_batches(folds, plan), device=device)
    rng = np.random.default_rng([plan.seed, 1])
    starts = rng.integers(_NOISE_COLUMNS, size=plan.steps).tolist()
    noise = tensor(rng.random((stacked["state"].shape[-1], _NOISE_COLUMNS + size)))
    keep = (noise >= dropout) / (1 - dropout)

    # A generator of its own, so that the draws do not depend on the widths in the stack.
    variation = np.random.default_rng([plan.seed, 2])
    mean, square = torch.zeros_like(flat), torch.zeros_like(flat)
    with _one_thread(), torch.enable_grad():
        for taken, (rows, start) in enumerate(zip(batches, starts, strict=True), 1):
            # Raw samples, if any, are the last of these.
            read = [part[rows].movedim(1, -1) for part in (x, signals) if part is not None]
            if folds[0].augmented:
                read[-1] = augment(read[-1], variation)
            logits = forward(TORCH, named(), read[0], keep[..., start : start + size], *read[1:])
            with torch.no_grad():
                # The gradient of the votes' mean cross-entropy, without a graph to find it.
                skip = skips[rows].movedim(1, -1).reshape(count, 1, -1, size)
                error = (logits + skip).softmax(2)
                error.view(len(folds), -1, *error.shape[2:]).sub_(truth[rows].mT[:, None])
                error *= shares
                (gradient,) = torch.autograd.grad(logits, flat, error)
                mean.lerp_(gradient, 1 - _MOMENTUM)
                square.lerp_(gradient.square_(), 1 - _MEMORY)
                spread = square.div(1 - _MEMORY**taken).sqrt_().add_(_EPSILON)
                pace = (1 - (taken - 1) / plan.steps) / (1 - _MOMENTUM**taken)
                flat.addcdiv_(mean * rates, spread, value=-pace)

    ended = unstack_weights({k: w.detach().cpu().numpy() for k, w in named().items()}, begun)
    return [ended[start : start + len(candidates)] for start in range(0, count, len(candidates))]


def augment(signals: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """(folds, samples, channels, rows) as other sensors might have recorded them.

    Each channel of each row gets a gain and noise (Um et al. 2017), and the batch a small shift.
    """
    _, samples, channels, rows = signals.shape
    reach = int(samples * _SHIFT)
    shifted = (np.arange(samples) + rng.integers(-reach, reach + 1)).clip(0, samples - 1)
    gain = np.exp(rng.normal(0, _GAIN, (channels, rows)))
    noise = rng.normal(0, _JITTER, (samples, 1, rows))
    return torch.addcmul(signals.new_tensor(noise), signals[:, shifted], signals.new_tensor(gain))


def _skip_logits(fold: TrainingFold, candidates: Sequence[NetworkSettings]) -> np.ndarray:
    skips = (fold.skip(candidate.C) for candidate in candidates)
    return np.stack([fold.X @ weights.T + bias for weights, bias in skips], axis=1)


def _batches(folds: Sequence[TrainingFold], plan: TrainingPlan) -> np.ndarray:
    """(steps, folds, rows): places in the folds laid end to end, reshuffled each epoch."""
    needed, orders, start = plan.steps * plan.batch_size, [], 0
    for fold in folds:
        rows = len(fold.x)
        epochs = np.tile(np.arange(start, start + rows), (math.ceil(needed / rows), 1))
        order = np.random.default_rng(plan.seed).permuted(epochs, axis=1).ravel()[:needed]
        orders.append(order.reshape(-1, plan.batch_size))
        start += rows
    return np.stack(orders, axis=1)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise DataError(f"torch cannot use the device {name!r}: {error}") from error


@contextmanager
def _one_thread() -> Iterator[None]:
    """The tensors are too small to share out, and waiting threads spin on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
