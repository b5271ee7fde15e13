"""The network of Kim et al. (Front Med, 2022) and its training loop. Importing this module loads torch."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

FILTERS = (16, 32, 32, 64)
KERNEL = 3
HIDDEN = 128
DROPOUT = 0.3
SCORING_BATCH = 1024


def best_device() -> torch.device:
    """A GPU where there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def dense_layers(outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(FILTERS[-1], HIDDEN),
        nn.SELU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.SELU(),
        nn.Dropout(DROPOUT),
        nn.Linear(HIDDEN, outputs),
    )


class Network(nn.Module):
    """Four blocks of convolution, batch norm, SELU and average pooling, then two dense layers.

    Two rearrangements make it about three times quicker than the same layers written with `Conv1d`.
    Convolving a constant channel only adds an offset to each filter, so constants enter through one
    linear layer instead of being repeated for every minute. And a window is treated as an image one
    pixel high with its channels innermost, the layout that the CPU and GPU kernels are fastest on.
    """

    def __init__(self, channels: int, constants: int, outputs: int) -> None:
        super().__init__()

        with warnings.catch_warnings():
            # With no constants this layer is empty, and rightly adds nothing.
            warnings.filterwarnings("ignore", "Initializing zero-element tensors")
            self.offsets = nn.Linear(constants, FILTERS[0], bias=False)

        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, after, (1, KERNEL), padding="same", bias=False)
            for before, after in zip((channels, *FILTERS), FILTERS, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(filters) for filters in FILTERS)
        self.dense = dense_layers(outputs)

        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, series: Tensor, constants: Tensor) -> Tensor:
        """Log-odds (windows, outputs) from series (windows, minutes, channels) and (windows, constants)."""
        x = series.unsqueeze(1).permute(0, 3, 1, 2)

        for block, (convolve, normalise) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            x = convolve(x)
            if block == 0:
                x = x + self.offsets(constants)[:, :, None, None]

            # Rounding up keeps the last minute, the most telling one, when the length is odd.
            x = functional.avg_pool2d(functional.selu(normalise(x)), (1, 2), ceil_mode=True)

        return self.dense(x.mean(dim=(2, 3)))

    def log_odds(self, series: Tensor, constants: Tensor) -> Tensor:
        """Score the windows in batches, with no gradients and no dropout."""
        self.eval()
        with torch.no_grad():
            batches = zip(series.split(SCORING_BATCH), constants.split(SCORING_BATCH), strict=True)
            return torch.cat([self(*batch) for batch in batches])

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the weights, as NumPy arrays."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


def cross_entropy(log_odds: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy over the targets that are known; a NaN target counts for nothing."""
    known = targets.isfinite().float()
    return functional.binary_cross_entropy_with_logits(log_odds, targets.nan_to_num(), weight=known)


def train(
    network: Network,
    examples: Sequence[Tensor],
    learning_rows: Tensor,
    stopping_rows: Tensor,
    *,
    epochs: int,
    patience: int,
    batch_size: int,
    learning_rate: float,
    weight_decay: float,
) -> list[float]:
    """Train by Adam on a one-cycle schedule, and return the loss on `stopping_rows` after each epoch.

    `examples` are series, constants and targets. Training stops once that loss has not improved for
    `patience` epochs, and leaves the network with its best weights. With no such rows it runs every epoch.
    """
    series, constants, targets = examples
    stopping_inputs = series[stopping_rows], constants[stopping_rows]

    batches = math.ceil(len(learning_rows) / batch_size)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=epochs * batches)

    losses: list[float] = []
    best_weights = network.arrays()
    for epoch in range(epochs):
        network.train()
        shuffled = learning_rows[torch.randperm(len(learning_rows))]

        # Batches of nearly equal size: a small last one would upset the batch norms.
        for rows in shuffled.tensor_split(batches):
            optimiser.zero_grad()
            log_odds = network(series.index_select(0, rows), constants.index_select(0, rows))
            cross_entropy(log_odds, targets[rows]).backward()
            optimiser.step()
            schedule.step()

        if not len(stopping_rows):
            continue

        loss = cross_entropy(network.log_odds(*stopping_inputs), targets[stopping_rows])
        losses.append(loss.item())

        epochs_since_best = epoch - int(np.argmin(losses))
        if epochs_since_best == 0:
            best_weights = network.arrays()
        elif epochs_since_best >= patience:
            break

    if losses:
        network.load_arrays(best_weights)
    return losses
