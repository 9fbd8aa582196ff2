"""MMR-Universal: push the hyperplanes of a ReLU network away from the training images, in ℓ1 and ℓ∞."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tropical import backend, network, threats
from tropical.backend import Tensor
from tropical.certificates.hyperplanes import (
    Distances,
    hyperplane_distances,
    jacobian_entries,
    require_dense_head,
)
from tropical.network import Network
from tropical.training import sweep
from tropical.training.objectives import Objective

# Entries of the largest Jacobian that is held at a time.
_BATCH_ENTRIES = 2**21
# From this many for one image, the sweep wins back its seconds of compiling within a few batches.
_SWEEP_ENTRIES = 2**18
# Halvings that locate the k-th largest penalty. Penalties closer than 2⁻¹⁶ to it share the last places.
_HALVINGS = 16


@dataclasses.dataclass(frozen=True)
class MMR(Objective):
    """Cross-entropy plus the maximum-margin regulariser of Croce and Hein, for a model with a dense head.

    For p = 1 and p = ∞, a hyperplane at ℓp distance t costs ``max(0, 1 - t / gamma_p)``. The regulariser is
    ``lambda_p`` times the mean cost of the k nearest ReLU hyperplanes, plus the same for the hyperplanes of
    all rival classes, whose distance is negative if the rival wins. Wide margins in both norms give one in
    every ℓp: see :func:`~tropical.certificates.linear_region`. The defaults are those for MNIST.

    On data that is slow to learn, such as SVHN, train plainly for a few epochs first. A fresh network has
    tiny gradients, which makes the regulariser steep enough to keep it from learning at all.

    The regulariser sees batch normalisation and dropout in inference mode.

    Parameters
    ----------
    gamma_1, gamma_inf
        The margins to aim for, in the units of the inputs. Scale both with the budget to be defended.
    lambda_1, lambda_inf
        The weights of the two norms.
    nearest
        k as a share of the ReLUs, at the start and at the end of training.
    ramp
        The share of training over which the weights rise from 0.
    """

    gamma_1: float = 1.0
    gamma_inf: float = 0.15
    lambda_1: float = 3.0
    lambda_inf: float = 12.0
    nearest: tuple[float, float] = (0.2, 0.05)
    ramp: float = 0.1

    def __post_init__(self) -> None:
        for name in ("gamma_1", "gamma_inf", "lambda_1", "lambda_inf", "ramp"):
            object.__setattr__(self, name, threats.budget(getattr(self, name), name))
        if not (self.gamma_1 and self.gamma_inf):
            raise ValueError(
                f"gamma_1 and gamma_inf must be positive, not {self.gamma_1} and {self.gamma_inf}"
            )
        object.__setattr__(self, "nearest", tuple(self.nearest))
        if len(self.nearest) != 2 or not all(0 < share <= 1 for share in self.nearest):
            raise ValueError(f"nearest must be two shares above 0 and at most 1, not {self.nearest}")

    @classmethod
    def for_budget(cls, eps: float, strength: float = 1.0) -> MMR:
        """MNIST's settings, with the margins scaled to an ℓ∞ budget and the weights times ``strength``."""
        return cls(10 * eps, 1.5 * eps, strength * cls.lambda_1, strength * cls.lambda_inf)

    def prepare(
        self, model: keras.Model, x: np.ndarray, y: np.ndarray, progress: float, rng: np.random.Generator
    ) -> tuple[Any, ...]:
        """Differentiate the regulariser a few images at a time, so that any batch fits in memory."""
        net = network.read(model)
        require_dense_head(net)
        run, step = _regulariser(self, net, model)
        parts = (_flatten(run(x[i : i + step], y[i : i + step], progress)) for i in range(0, len(x), step))
        return x, y, sum(parts) / len(x)

    def loss(self, model: keras.Model, progress: Tensor, *tensors: Tensor) -> Tensor:
        x, y, prepared = tensors
        # This term has the regulariser's value and its gradient, at the current weights.
        weights = _flatten(model.trainable_variables)
        penalty = prepared[0] + ops.sum(prepared[1:] * (weights - ops.stop_gradient(weights)))
        return super().loss(model, progress, x, y) + penalty

    def penalty(self, hidden: Distances, decision: Distances, y: Tensor, progress: Tensor) -> Tensor:
        """Each example's regulariser, from :func:`~tropical.certificates.hyperplane_distances`."""
        start, end = self.nearest
        k = ops.maximum(ops.round((start + (end - start) * progress) * hidden.l1.shape[1]), 1.0)
        classes = decision.l1.shape[1]
        rivals = (1 - ops.one_hot(y, classes)) / (classes - 1)
        total = 0.0
        for i, (gamma, weight) in enumerate(
            ((self.gamma_1, self.lambda_1), (self.gamma_inf, self.lambda_inf))
        ):
            near, wrong = (ops.relu(1 - distances[i] / gamma) for distances in (hidden, decision))
            total = total + weight * (_mean_of_largest(near, k) + ops.sum(wrong * rivals, axis=1))
        return total * (ops.minimum(progress / self.ramp, 1.0) if self.ramp else 1.0)


@functools.lru_cache(maxsize=4)
def _regulariser(objective: MMR, net: Network, model: keras.Model) -> tuple[Callable[..., Any], int]:
    """A function for the regulariser's sum and then its gradients, and how many images to give it at once."""
    if jacobian_entries(net) >= _SWEEP_ENTRIES and sweep.suits(net):
        swept = sweep.Regulariser(net, model, objective.penalty)
        return swept, swept.images

    def run(x: Tensor, y: Tensor, progress: Tensor) -> list[Tensor]:
        value, gradients = backend.weight_gradients(
            lambda: ops.sum(objective.penalty(*hyperplane_distances(net, x, y), y, progress)),
            model.trainable_variables,
        )
        return [value, *gradients]

    return backend.compile(run), max(1, _BATCH_ENTRIES // jacobian_entries(net))


def _flatten(tensors: Sequence[Tensor]) -> Tensor:
    return ops.concatenate([ops.reshape(tensor, (-1,)) for tensor in tensors])


def _mean_of_largest(values: Tensor, k: Tensor) -> Tensor:
    """The mean of the k largest in each row of values from [0, 1]. Bisection is far faster than sorting."""
    fixed = ops.stop_gradient(values)

    def above(level: Tensor) -> tuple[Tensor, Tensor]:
        chosen = ops.cast(fixed > level, "float32")
        return chosen, ops.sum(chosen, axis=1, keepdims=True)

    level = ops.zeros((1, 1))
    for halving in range(1, _HALVINGS + 1):
        higher = level + 2.0**-halving
        level = ops.where(above(higher)[1] >= k, higher, level)
    (maybe, at_most), (surely, at_least) = above(level), above(level + 2.0**-_HALVINGS)
    share = ops.minimum((k - at_least) / ops.maximum(at_most - at_least, 1.0), 1.0)
    return ops.sum(values * (surely + share * (maybe - surely)), axis=1) / k
