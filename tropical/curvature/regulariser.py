"""Training against negative curvature, which the curvature paper proposes as future work."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from tropical import network, threats
from tropical.backend import Tensor
from tropical.curvature import layered
from tropical.curvature.measures import is_published
from tropical.curvature.results import DataGraph, edges_of
from tropical.curvature.transport import finished
from tropical.curvature.unrolling import unroll
from tropical.training.objectives import Objective

__all__ = ["CurvaturePenalty"]

# A length has a pole where a weight or S / P is 0. Below this they get no gradient, or one edge would
# drown the batch.
_FLOOR = 1e-3


@dataclasses.dataclass(frozen=True)
class CurvaturePenalty(Objective):
    r"""Cross-entropy plus ``strength`` times the mean over edges of :math:`\log(1 + \max(-\kappa, 0))`.

    With the edges, the transport plans and the shortest paths held fixed, :math:`1 - \kappa` is a sum of
    lengths divided by a length, and each length :math:`P_j / (w_{ij} S_j)` is smooth in the weights.

    Parameters
    ----------
    strength
        The weight of the penalty.
    images
        The penalty is averaged over this many images of each batch.
    measure
        ``"exact"`` or ``"published"``. The lengths are always ``"weight"``.
    """

    strength: float = 1.0
    images: int = 4
    measure: str = "exact"

    def __post_init__(self) -> None:
        threats.budget(self.strength, "strength")
        threats.count(self.images, "images")
        is_published(self.measure)

    def prepare(
        self, model: keras.Model, x: np.ndarray, y: np.ndarray, progress: float, rng: np.random.Generator
    ) -> tuple[Any, ...]:
        """Solve the transport problems. Returns the batch, the penalty, and its slopes in log lengths.

        The slopes come as two arrays for each level: summed over the edges of each weight, and over the
        edges into each node of each image.
        """
        unrolled, sample = unroll(_read(model)), x[: self.images]
        levels, first = unrolled.levels, unrolled.wiring.levels
        by_weight = [np.zeros(() if level.kernel is None else level.kernel.shape) for level in levels]
        by_node, penalty = np.zeros((len(sample), first[-1])), 0.0
        for image, nodes in zip(sample, by_node, strict=True):
            into = DataGraph(unrolled, image.ravel(), by_flow=False).build()[0]
            kappa, slope = np.zeros((2, len(into.node)))
            layered.curve(into, first, self.measure == "published", 0, 1, kappa, slope)
            share = 1 / (len(sample) * max(len(kappa), 1))
            penalty += share * np.log1p(np.maximum(-finished(kappa), 0)).sum()
            edges = edges_of(unrolled, into)
            np.add.at(nodes, first[edges.level] + edges.target, share * slope)
            for number, level in enumerate(levels):
                span = slice(into.start[first[number]], into.start[first[number + 1]])
                if level.kernel is not None:
                    index = level.weight_index(edges.source[span], edges.target[span])
                    np.add.at(by_weight[number], index, share * slope[span])
        return x, y, penalty, *by_weight[1:], *np.split(by_node, first[1:-1], axis=1)[1:]

    def loss(self, model: keras.Model, progress: Tensor, *tensors: Tensor) -> Tensor:
        """Cross-entropy plus the penalty."""
        x, y, *prepared = tensors
        return super().loss(model, progress, x, y) + self.strength * self.penalty(model, x, *prepared)

    def penalty(self, model: keras.Model, x: Tensor, value: Tensor, *slopes: Tensor) -> Tensor:
        """The penalty that :meth:`prepare` found, as a tensor with the right gradient."""
        pairs = zip(slopes[: len(slopes) // 2], slopes[len(slopes) // 2 :], strict=True)
        activation, change = x[: self.images], ops.zeros(())
        for stage in _read(model).stages:
            if isinstance(stage, network.Affine | network.MaxPool) and not isinstance(stage, network.Scale):
                by_weight, by_node = next(pairs)
                if isinstance(stage, network.Affine):
                    kernel = stage.weights()[0]
                    total = stage.linear(activation, kernel)
                    positive = (total + stage.linear(ops.abs(activation), ops.abs(kernel))) / 2
                    ratio = ops.reshape(total / ops.maximum(positive, 1e-12), ops.shape(by_node))
                    change -= ops.sum(by_weight * _log(ops.abs(kernel))) + ops.sum(by_node * _log(ratio))
            activation = stage(activation)
        return value + change - ops.stop_gradient(change)


def _log(value: Tensor) -> Tensor:
    return ops.log(ops.maximum(value, _FLOOR))


def _read(model: keras.Model) -> network.Network:
    """The model's stages, if its graph in training is the one that its weights describe."""
    read, weighted = network.read(model), False
    for stage in read.stages:
        if isinstance(stage, network.Scale) and (
            weighted or not isinstance(stage.layer, keras.layers.Rescaling)
        ):
            raise ValueError(
                f"cannot penalise curvature through layer '{stage.name}': the only scaling allowed is a "
                "Rescaling before the first weights"
            )
        weighted |= isinstance(stage, network.Dense | network.Conv)
    return read
