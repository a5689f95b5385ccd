"""The CNN-GRU as anyone would write it in torch: the tuning benchmark's peer, and an oracle."""

import torch
from torch import nn

from wearwire.inference.cnn_gru import KERNEL_WIDTH, Weights


class PlainNetwork(nn.Module):
    """Starts from one of wearwire's networks. `own` maps the weights' names to its parameters."""

    def __init__(self, weights: Weights, dropout: float = 0.0) -> None:
        super().__init__()
        filters, patch = weights["kernel"].shape
        _, hidden, inputs = weights["input"].shape
        self.scale = nn.Parameter(torch.ones(weights["scale"].size)) if "scale" in weights else None
        self.conv = nn.Conv1d(patch // KERNEL_WIDTH, filters, KERNEL_WIDTH, padding="same")
        self.gru = nn.GRU(inputs, hidden, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.readout = nn.Linear(hidden, len(weights["readout"]))
        self.own = {
            "scale": self.scale,
            "kernel": self.conv.weight,
            "kernel_bias": self.conv.bias,
            "input": self.gru.weight_ih_l0,
            "input_bias": self.gru.bias_ih_l0,
            "state": self.gru.weight_hh_l0,
            "state_bias": self.gru.bias_hh_l0,
            "readout": self.readout.weight,
            "readout_bias": self.readout.bias,
        }
        for name, values in weights.items():
            self.own[name].data.view(-1).copy_(torch.tensor(values).ravel())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """(rows, votes, classes)."""
        x = x.transpose(1, 2) if self.scale is None else (x * self.scale)[:, None]
        if x.shape[2] % 2:
            x = nn.functional.pad(x, (0, 1))
        maps = nn.functional.avg_pool1d(self.conv(x).relu(), 2)
        if self.scale is None:
            return self.readout(self.dropout(self.gru(maps.transpose(1, 2))[0][:, -1:]))
        return self.readout(self.dropout(self.gru(maps)[0]))
