"""The CNN-GRU's weights and its forward pass, for a stack of networks at once.

The pass is written against `Ops`, so torch can train with it and numpy can predict with it.
Weights have the network first, and activations have the row last.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

KERNEL_WIDTH = 5

Floats = NDArray[np.floating[Any]]
Weights = dict[str, Floats]


class Ops(NamedTuple):
    """What numpy and torch spell differently. `xp` is the library itself."""

    xp: Any
    affine: Callable[[Any, Any, Any], Any]
    sigmoid: Callable[[Any], Any]
    relu: Callable[[Any], Any]
    lerp: Callable[[Any, Any, Any], Any]
    unstack: Callable[[Any], Any]  # along the second axis


NUMPY = Ops(
    np,
    affine=lambda bias, weight, x: weight @ x + bias,
    # numpy's tanh uses the processor's vector units, and scipy's expit does not.
    sigmoid=lambda x: 0.5 * np.tanh(0.5 * x) + 0.5,
    relu=lambda x: np.maximum(x, 0),
    lerp=lambda start, end, share: start + share * (end - start),
    unstack=lambda x: x.swapaxes(0, 1),
)


def draw_weights(
    shape: tuple[int, ...], filters: int, hidden: int, classes: int, seed: int
) -> Weights:
    """One network, for examples of this shape: (columns,) or (steps, channels)."""
    rng = np.random.default_rng(seed)

    def draw(*size: int) -> Floats:
        return rng.normal(0, size[-1] ** -0.5, size)

    table = len(shape) == 1
    weights: Weights = {
        "kernel": draw(filters, KERNEL_WIDTH * (1 if table else shape[1])),
        "kernel_bias": np.zeros((filters, 1)),
        "input": draw(3, hidden, (shape[0] + 1) // 2 if table else filters),
        "input_bias": np.zeros((3, hidden, 1)),
        "state": draw(3, hidden, hidden),
        "state_bias": np.zeros((3, hidden, 1)),
        # The network starts by adding nothing to the skip path.
        "readout": np.zeros((classes, hidden)),
        "readout_bias": np.zeros((classes, 1)),
    }
    return weights | {"scale": np.ones((shape[0], 1))} if table else weights


def stack_weights(networks: list[Weights]) -> Weights:
    """Narrower networks are padded with zeros, which change no output and get no gradient."""
    stacked: Weights = {}
    for name in networks[0]:
        widest = np.max([network[name].shape for network in networks], axis=0)
        stacked[name] = np.zeros((len(networks), *widest), dtype=np.float32)
        for slot, network in zip(stacked[name], networks, strict=True):
            slot[tuple(map(slice, network[name].shape))] = network[name]
    return stacked


def unstack_weights(stacked: Weights, like: list[Weights]) -> list[Weights]:
    """Each network without its padding."""
    return [
        {name: stacked[name][i][tuple(map(slice, own.shape))] for name, own in network.items()}
        for i, network in enumerate(like)
    ]


def voters(shape: tuple[int, ...], filters: list[int]) -> Floats:
    """(networks, votes, 1): each vote's share. Padding has none, and a window has one vote."""
    counts = np.array(filters)[:, None] if len(shape) == 1 else np.ones((len(filters), 1))
    return np.asarray((np.arange(counts.max()) < counts) / counts)[..., None]


def forward(ops: Ops, weights: Mapping[str, Any], x: Any, keep: Any = None) -> Any:
    """Logits of shape (networks, votes, classes, rows).

    `x` is (groups, columns, rows) for a table and (groups, steps, channels, rows) for windows.
    The networks fall in order into equal groups, each of which reads the same rows.
    `keep` is dropout's factor for each state that is read out: (networks, hidden, rows).
    """
    xp, table = ops.xp, x.ndim == 3
    networks, filters, _ = weights["kernel"].shape
    length, rows = x.shape[1], x.shape[-1]
    if table:
        x = x[:, None] * weights["scale"].reshape(len(x), -1, length, 1)
        x = x.reshape(networks, 1, length, rows)
    else:
        x = x.swapaxes(1, 2)

    # "Same" convolution as one product. An odd length gets one more position, to pool in pairs.
    edge = [xp.zeros_like(x[:, :, :1])] * (KERNEL_WIDTH // 2)
    padded = xp.concatenate([*edge, x, *edge, *edge[: length % 2]], 2)
    length += length % 2
    patches = xp.stack([padded[:, :, at : at + length] for at in range(KERNEL_WIDTH)], 2)
    maps = ops.affine(
        weights["kernel_bias"].reshape(len(x), -1, 1),
        weights["kernel"].reshape(len(x), -1, KERNEL_WIDTH * x.shape[1]),
        patches.reshape(len(x), -1, length * rows),
    )
    maps = ops.relu(maps).reshape(networks, filters, length // 2, 2, rows).sum(3) * 0.5

    # On a table the GRU steps over the feature maps, and on a window over time.
    states = _gru(ops, weights, ops.unstack(maps if table else maps.swapaxes(1, 2)))
    votes = states if table else states[-1:]
    if keep is not None:
        votes = [state * keep for state in votes]
    return xp.stack([ops.affine(weights["readout_bias"], weights["readout"], h) for h in votes], 1)


def probabilities(stacked: Weights, shares: Floats, x: Floats, skip: Floats) -> Floats:
    """(networks, classes, rows): the mean of the votes, each with the skip path's logits added.

    `x` is one group, as in `forward`; `skip` is (networks, classes, rows).
    """
    logits = forward(NUMPY, stacked, x[None]) + skip[:, None]
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    proba: Floats = (odds * (shares / odds.sum(axis=2))[:, :, None]).sum(axis=1)
    return proba


def _gru(ops: Ops, weights: Mapping[str, Any], steps: Any) -> list[Any]:
    """The state after each step, by torch's form of the equations."""
    networks, _, hidden, _ = weights["state"].shape
    input_bias, input_weight, state_bias, state_weight = (
        weights[name].reshape(networks, 3 * hidden, -1)
        for name in ("input_bias", "input", "state_bias", "state")
    )

    def gates(joined: Any) -> Any:
        return ops.unstack(joined.reshape(networks, 3, hidden, -1))

    states: list[Any] = []
    for x in steps:
        reset, update, new = gates(ops.affine(input_bias, input_weight, x))
        # The first state is zero, which leaves only the bias.
        state = states[-1] if states else ops.xp.zeros_like(new)
        recalled = ops.affine(state_bias, state_weight, state) if states else state_bias
        old_reset, old_update, old_new = gates(recalled)
        new = ops.xp.tanh(new + ops.sigmoid(reset + old_reset) * old_new)
        states.append(ops.lerp(new, state, ops.sigmoid(update + old_update)))
    return states
