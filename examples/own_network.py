"""A small convolutional network that trains by epochs. Sweep it with own_network.yaml.

cadsearch seeds each epoch, logs the curves, stops trailing trials, and saves and restores it.
"""

import numpy as np
import torch
from torch import nn


class SmallNetwork:
    """Three convolutions and a linear head. A score is a log odds."""

    def __init__(self, width=16, learning_rate=1e-3, device="cpu"):
        self.device = device
        layers = []
        for channels in (width, 2 * width, 4 * width):
            layers += [nn.LazyConv2d(channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        head = [nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4 * width, 1)]
        self.network = nn.Sequential(*layers, *head).to(device)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), learning_rate)

    def fit_epoch(self, X, y, sample_weight=None):
        """X has the shape (images, channels, height, width), and is read as it is indexed."""
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        losses = []
        self.network.train()
        for batch in np.array_split(np.random.permutation(len(y)), max(len(y) // 32, 1)):  # noqa: NPY002
            loss = nn.functional.binary_cross_entropy_with_logits(
                self._log_odds(X[batch]), self._tensor(y[batch]), self._tensor(weights[batch])
            )
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.item())
        return {"loss": np.mean(losses)}

    def decision_function(self, X):
        self.network.eval()
        with torch.no_grad():
            return self._log_odds(X).cpu().numpy()

    def _log_odds(self, images):
        return self.network(2 * self._tensor(images) - 1).squeeze(1)

    def _tensor(self, values):
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


if __name__ == "__main__":
    from cadsearch.models import check_learner

    images, labels = np.random.default_rng(0).random((48, 1, 16, 16)), np.arange(48) % 2
    check_learner(SmallNetwork, {"epochs": 3}, X=images, y=labels)
    print("SmallNetwork keeps the contract over 3 epochs.")
