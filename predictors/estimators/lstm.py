"""A small LSTM regressor, a comparator for hydration. Importing this module loads torch."""

import torch

from predictors.estimators.scaled import ScaledRegressor
from predictors.numerics.arrays import Floats

BATCH_SIZE = 128


class LSTMRegressor(ScaledRegressor):
    """One LSTM layer (Hochreiter and Schmidhuber, 1997) and a linear output, on standardised inputs.

    Parameters
    ----------
    steps : int, default=1
        Each row of X is read as this many equal blocks of features, the oldest first.
    hidden : int, default=32
        The size of the hidden state.
    updates : int, default=200
        The number of steps of Adam, each on a random batch.
    random_state : int, default=0
    """

    def __init__(self, steps: int = 1, hidden: int = 32, updates: int = 200, random_state: int = 0) -> None:
        self.steps = steps
        self.hidden = hidden
        self.updates = updates
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats) -> None:
        sequences = self._sequences(X)
        target = torch.tensor(y, dtype=torch.float32)

        # The caller's random state is left as it was.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self.lstm_ = torch.nn.LSTM(sequences.shape[2], self.hidden, batch_first=True)
            self.output_ = torch.nn.Linear(self.hidden, 1)

            parameters = [*self.lstm_.parameters(), *self.output_.parameters()]
            optimiser = torch.optim.AdamW(parameters, lr=0.01, weight_decay=0.1)

            for _ in range(self.updates):
                batch = torch.randperm(len(target))[:BATCH_SIZE]
                optimiser.zero_grad()
                loss = torch.nn.functional.mse_loss(self._forward(sequences[batch]), target[batch])
                loss.backward()
                optimiser.step()

    def _predict(self, X: Floats) -> Floats:
        with torch.no_grad():
            return self._forward(self._sequences(X)).double().numpy()

    def _forward(self, sequences: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm_(sequences)
        return self.output_(states[:, -1])[:, 0]

    def _sequences(self, X: Floats) -> torch.Tensor:
        return torch.tensor(X, dtype=torch.float32).reshape(len(X), self.steps, -1)
