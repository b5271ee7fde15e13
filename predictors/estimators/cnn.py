"""A 1-D CNN over windows of machine readings. Its state is plain arrays; torch loads only when it is used."""

from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from predictors.numerics.arrays import Split
from predictors.storage import storable

if TYPE_CHECKING:
    from torch import Tensor

    from predictors.estimators.cnn_network import Network

# Series of shape (windows, minutes, channels) and constants of shape (windows, constants), standardised.
Windows = tuple[NDArray, NDArray]

# Building a network takes longer than scoring a window with it. Kept apart from the state that is stored.
_built: "WeakKeyDictionary[WindowCNN, Network]" = WeakKeyDictionary()


@storable("window-cnn")
class WindowCNN(BaseEstimator):
    """The network of Kim et al. (Front Med, 2022), with an output for each column of `y`.

    It trains on a GPU where there is one, and scores on the CPU, so that a stored model gives the same
    answers on any machine. Learned: `weights_`, `shape_` (channels, constants, outputs) and `losses_`.
    """

    def __init__(
        self,
        epochs: int = 12,
        patience: int = 10,
        batch_size: int = 256,
        learning_rate: float = 0.02,
        weight_decay: float = 0.3,
        seed: int = 0,
    ) -> None:
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.seed = seed

    def fit(self, X: Windows, y: NDArray, split: Split | None = None) -> Self:
        """`y` is (windows, outputs) of 0, 1 or NaN. `split` names rows to learn from, and rows to stop by."""
        import torch

        from predictors.estimators import cnn_network

        series, constants = X
        if not (np.isfinite(series.sum()) and np.isfinite(constants.sum())):
            raise ValueError("The windows have gaps. Fill them before training.")
        self.shape_ = (series.shape[2], constants.shape[1], y.shape[1])
        device = cnn_network.best_device()
        learn, stop = split or (np.arange(len(y)), np.arange(0))
        # The caller's random state is left as it was.
        with torch.random.fork_rng():
            torch.manual_seed(self.seed)
            network = cnn_network.Network(*self.shape_).to(device)
            self.losses_ = cnn_network.train(
                network,
                [_tensor(part).to(device) for part in (series, constants, y)],
                torch.tensor(learn, device=device),
                torch.tensor(stop, device=device),
                **{name: value for name, value in self.get_params().items() if name != "seed"},
            )
        self.weights_ = network.arrays()
        _built.pop(self, None)
        return self

    def decision_function(self, X: Windows) -> NDArray:
        """Log-odds, of shape (windows, outputs)."""
        return self._network().log_odds(*map(_tensor, X)).numpy().astype(float)

    def contributions(self, X: Windows, output: int) -> Windows:
        """What each input adds to one output's log-odds against the average window, in the shapes of `X`.

        These are Aumann-Shapley values, the SHAP values of a differentiable model, by Captum's integrated
        gradients. Nothing is sampled, so a window always gets the same reasons.
        """
        from captum.attr import IntegratedGradients

        series, constants = IntegratedGradients(self._network()).attribute(
            tuple(map(_tensor, X)), target=output, n_steps=8
        )
        return series.detach().numpy(), constants.detach().numpy()

    def _network(self) -> "Network":
        from predictors.estimators.cnn_network import Network

        if self not in _built:
            _built[self] = Network(*self.shape_).eval().requires_grad_(False)
            _built[self].load_arrays(self.weights_)
        return _built[self]


def _tensor(values: NDArray) -> "Tensor":
    import torch

    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
