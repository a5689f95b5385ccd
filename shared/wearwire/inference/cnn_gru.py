"""The CNN-GRU's forward pass, for a stack of networks at once.

The pass is written against `Ops`, so torch can train with it and numpy can predict with it.
Weights have the network first, and activations have the row last.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices

KERNEL_WIDTH = 5
# The convolutions of the raw samples, with their numbers of filters. Each halves the length.
SIGNAL_LAYERS = {"signal1": 8, "signal2": 16, "signal3": 16}
# Inputs are clipped at this many deviations: the units saturate long before, and cannot overflow.
_REACH = 10.0
# Rows scored at once, by all networks together: more would fall out of the processor's cache.
_CHUNK = 512

Weights = dict[str, Floats]


class Ops(NamedTuple):
    """What numpy and torch spell differently. `xp` is the library itself."""

    xp: Any
    affine: Callable[[Any, Any, Any], Any]
    sigmoid: Callable[[Any], Any]
    relu: Callable[[Any], Any]
    lerp: Callable[[Any, Any, Any], Any]
    unstack: Callable[[Any], Any]  # along the second axis


def _affine(bias: Floats, weight: Floats, x: Floats) -> Floats:
    y: Floats = weight @ x
    y += bias
    return y


def _sigmoid(x: Floats) -> Floats:
    x *= 0.5
    np.tanh(x, out=x)
    x *= 0.5
    x += 0.5
    return x


def _lerp(start: Floats, end: Floats, share: Floats) -> Floats:
    share *= end - start
    share += start
    return share


# These write over their last argument where they can, which `forward` has always just made.
NUMPY = Ops(
    np,
    affine=_affine,
    sigmoid=_sigmoid,
    relu=lambda x: np.maximum(x, 0, out=x),
    lerp=_lerp,
    unstack=lambda x: x.swapaxes(0, 1),
)


@dataclass(frozen=True, eq=False)
class NetworkInput:
    """The columns that the network reads, as (columns,) or (steps, channels), and their scale."""

    columns: Indices
    center: Floats
    spread: Floats

    def __call__(self, X: Floats) -> Floats:
        """With the row last, as the network takes them."""
        x: Floats = X.T[self.columns] - self.center[:, None]
        x /= self.spread[:, None]
        return x.clip(-_REACH, _REACH, out=x)


@dataclass(frozen=True, eq=False)
class CNNGRU:
    """A stack of networks with their skip paths. As a step, it is a stack of one.

    `filters` is each network's width before padding, and `skip_weights` is (networks, classes,
    columns). `signal_input` finds the raw samples, in a network that reads them.
    """

    weights: Weights
    filters: list[int]
    network_input: NetworkInput
    skip_weights: Floats
    skip_bias: Floats
    signal_input: NetworkInput | None = None

    def __call__(self, X: Floats) -> Floats:
        proba: Floats = self.each(X.reshape(len(X), self.skip_weights.shape[2]))[0]
        return proba

    def each(self, X: Floats) -> Floats:
        """(networks, rows, classes): the mean of the votes, each with the skip path's logits."""
        shares = voters(self.network_input.columns.shape, self.filters)
        proba = np.empty((len(self.filters), self.skip_bias.shape[1], len(X)))
        size = max(_CHUNK // len(self.filters), 64)
        dtype = self.weights["kernel"].dtype
        for start in range(0, len(X), size):
            rows = X[start : start + size]
            x, signals = (
                read and read(rows).astype(dtype, copy=False)[None]
                for read in (self.network_input, self.signal_input)
            )
            skip = self.skip_weights @ rows.T + self.skip_bias[..., None]
            logits = forward(NUMPY, self.weights, x, signals=signals) + skip[:, None]
            odds = np.exp(logits - logits.max(axis=2, keepdims=True))
            votes = odds * (shares / odds.sum(axis=2))[:, :, None]
            proba[..., start : start + size] = votes.sum(axis=1)
        return proba.swapaxes(1, 2)


def voters(shape: tuple[int, ...], filters: list[int]) -> Floats:
    """(networks, votes, 1): each vote's share. Padding has none, and a window has one vote."""
    counts = np.array(filters)[:, None] if len(shape) == 1 else np.ones((len(filters), 1))
    return np.asarray((np.arange(counts.max()) < counts) / counts)[..., None]


def forward(
    ops: Ops, weights: Mapping[str, Any], x: Any, keep: Any = None, signals: Any = None
) -> Any:
    """Logits of shape (networks, votes, classes, rows).

    `x` is (groups, columns, rows) for a table and (groups, steps, channels, rows) for windows.
    The networks fall in order into equal groups, each of which reads the same rows.
    `keep` is dropout's factor for each state that is read out: (networks, hidden, rows).
    `signals` is (groups, samples, channels, rows): the raw samples of the time that the steps span.
    """
    xp, table = ops.xp, x.ndim == 3
    networks, length, rows = len(weights["kernel"]), x.shape[1], x.shape[-1]
    if table:
        x = x[:, None] * weights["scale"].reshape(len(x), -1, length, 1)
        x = x.reshape(networks, 1, length, rows)
    else:
        x = x.swapaxes(1, 2)
    maps = _pool(_convolve(ops, weights, "kernel", x, stride=1), (length + 1) // 2)
    if signals is not None:
        shapes = signals.swapaxes(1, 2)
        for name in SIGNAL_LAYERS:
            shapes = _convolve(ops, weights, name, shapes, stride=2)
        maps = xp.concatenate([_pool(shapes, maps.shape[2]), maps], 1)

    # On a table the GRU steps over the feature maps, and on a window over time.
    states = _gru(ops, weights, ops.unstack(maps if table else maps.swapaxes(1, 2)))
    votes = states if table else states[-1:]
    if keep is not None:
        votes = [state * keep for state in votes]
    return xp.stack([ops.affine(weights["readout_bias"], weights["readout"], h) for h in votes], 1)


def _convolve(ops: Ops, weights: Mapping[str, Any], name: str, x: Any, stride: int) -> Any:
    """A "same" convolution and ReLU: (groups, channels, length, rows) to each network's maps."""
    xp, kernel, (groups, channels, length, rows) = ops.xp, weights[name], x.shape
    # An odd length gets one more position, so that it can be halved.
    edge = [xp.zeros_like(x[:, :, :1])] * (KERNEL_WIDTH // 2)
    padded = xp.concatenate([*edge, x, *edge, *edge[: length % 2]], 2)
    length += length % 2
    patches = xp.stack([padded[:, :, at : at + length : stride] for at in range(KERNEL_WIDTH)], 2)
    maps = ops.affine(
        weights[f"{name}_bias"].reshape(groups, -1, 1),
        kernel.reshape(groups, -1, KERNEL_WIDTH * channels),
        patches.reshape(groups, KERNEL_WIDTH * channels, -1),
    )
    return ops.relu(maps).reshape(*kernel.shape[:2], -1, rows)


def _pool(maps: Any, length: int) -> Any:
    """Average pooling of (networks, filters, positions, rows) down to `length` positions."""
    width = maps.shape[2] // length
    return maps.reshape(*maps.shape[:2], length, width, -1).sum(3) * (1 / width)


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
        recurrent = ops.affine(state_bias, state_weight, state) if states else state_bias
        old_reset, old_update, old_new = gates(recurrent)
        new = ops.xp.tanh(new + ops.sigmoid(reset + old_reset) * old_new)
        states.append(ops.lerp(new, state, ops.sigmoid(update + old_update)))
    return states
