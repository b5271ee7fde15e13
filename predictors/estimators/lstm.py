"""A small LSTM regressor, a comparator for hydration. Importing this module loads torch."""

import torch

from predictors.estimators.scaled import ScaledRegressor
from predictors.numerics.arrays import Floats


class LSTMRegressor(ScaledRegressor):
    """Reads each row of X as `steps` equal blocks of features, the oldest first."""

    def __init__(self, steps: int = 1, hidden: int = 32, updates: int = 200, random_state: int = 0) -> None:
        self.steps = steps
        self.hidden = hidden
        self.updates = updates
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats) -> None:
        sequences, target = self._sequences(X), torch.tensor(y, dtype=torch.float32)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self.memory_ = torch.nn.LSTM(sequences.shape[2], self.hidden, batch_first=True)
            self.output_ = torch.nn.Linear(self.hidden, 1)
            parameters = [*self.memory_.parameters(), *self.output_.parameters()]
            optimiser = torch.optim.AdamW(parameters, lr=0.01, weight_decay=0.1)
            for _ in range(self.updates):
                batch = torch.randperm(len(target))[:128]
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(self._forward(sequences[batch]), target[batch]).backward()
                optimiser.step()

    def _predict(self, X: Floats) -> Floats:
        with torch.no_grad():
            return self._forward(self._sequences(X)).double().numpy()

    def _forward(self, sequences: torch.Tensor) -> torch.Tensor:
        return self.output_(self.memory_(sequences)[0][:, -1])[:, 0]

    def _sequences(self, X: Floats) -> torch.Tensor:
        return torch.tensor(X, dtype=torch.float32).reshape(len(X), self.steps, -1)
