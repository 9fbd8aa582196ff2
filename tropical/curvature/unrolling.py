"""Unroll a Keras model into levels of nodes, and find the weight behind an edge."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tropical import data, network
from tropical.curvature.datagraph import Wiring
from tropical.curvature.measures import Lists
from tropical.threats.problem import input_shape

#: The most connections that a model may have once its convolutions are unrolled: 800 MB of them.
CONNECTIONS = 2**26


@dataclass(frozen=True)
class Level:
    """The input, or a dense, convolutional or pooling layer. ``kernel`` is a copy of its weights, if any."""

    name: str
    shape: tuple[int, ...]
    stage: Any = None
    kernel: np.ndarray | None = None

    def weight_index(self, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where in ``kernel`` the edges from these flat inputs to these flat outputs take their weights."""
        stage = self.stage
        if self.kernel is None:
            raise ValueError(f"layer '{self.name}' has no weights")
        channels = source % self.kernel.shape[-2], target % self.kernel.shape[-1]
        if isinstance(stage, network.Dense):
            return channels
        here, there = np.unravel_index(source, stage.input_shape), np.unravel_index(target, self.shape)
        offsets = (here[k] + stage.pads[k][0] - there[k] * stage.strides[k] for k in (0, 1))
        return (*(offset // gap for offset, gap in zip(offsets, stage.dilation, strict=True)), *channels)


@dataclass(frozen=True)
class Unrolled:
    """A snapshot of a model: its levels, and the arrays that compiled code reads."""

    levels: tuple[Level, ...]
    wiring: Wiring

    def locate(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level of each node, and its flat index in that level."""
        level = np.searchsorted(self.wiring.levels, nodes, side="right") - 1
        return level, nodes - self.wiring.levels[level]


def inputs(model: Any, x: Any) -> np.ndarray:
    """A checked batch of inputs, as rows. ``threats.check`` would also compile the model, to no purpose."""
    x = data.inputs(x)
    return x.reshape(len(x), math.prod(input_shape(model, x.shape)))


def unroll(model: network.Network) -> Unrolled:
    """Give every unit a node, up to a tropical head if there is one.

    A rescaling or batch normalisation that directly follows a dense or convolutional layer is folded
    into its weights. Anywhere else it changes the activation that a node passes on.
    """
    _check_size(model)
    levels, responses = [Level("input", model.input_shape)], [_identity(math.prod(model.input_shape), 0.0)]
    matrices, foldable = [sparse.csr_array((len(responses[0]), 1))], False
    for stage in model.stages:
        response = responses[-1]
        if isinstance(stage, network.Relu):
            response[:, 2:], foldable = np.maximum(response[:, 2:], 0), False
        elif isinstance(stage, network.Scale):
            factor, offset = (np.broadcast_to(a, stage.output_shape).reshape(-1, 1) for a in stage.arrays())
            if foldable:
                matrices[-1].data *= np.repeat(factor, np.diff(matrices[-1].indptr))
            else:
                response[:, :1] *= factor
                response[:, 2:] = np.sort(np.where(factor == 0, 0, response[:, 2:]) * factor + offset)
            response[:, 1:2] = response[:, 1:2] * factor + offset
        elif isinstance(stage, network.Affine | network.MaxPool):
            foldable = isinstance(stage, network.Dense | network.Conv)
            matrix, bias = _rivals(stage) if isinstance(stage, network.MaxPool) else stage.matrix()
            # A layer that is applied twice gives two levels, which need two names.
            name = stage.name + "'" * sum(level.name.rstrip("'") == stage.name for level in levels)
            kernel = np.array(stage.layer.kernel.numpy(), np.float64) if foldable else None
            levels.append(Level(name, stage.output_shape, stage, kernel))
            matrices.append(matrix)
            responses.append(_identity(matrix.shape[0], bias))
    first = np.cumsum([0] + [len(response) for response in responses])
    into = Lists(
        np.cumsum(np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)]), dtype=np.uint32),
        np.concatenate([(m.indices + first[k - 1]).astype(np.uint32) for k, m in enumerate(matrices)]),
        np.concatenate([matrix.data for matrix in matrices]),
    )
    response = np.concatenate(responses)
    if not (np.isfinite(into.value).all() and np.isfinite(response[:, :2]).all()):
        raise ValueError("the model has NaN or infinite weights")
    pools = np.array([isinstance(level.stage, network.MaxPool) for level in levels])
    return Unrolled(tuple(levels), Wiring(first, pools, into, response))


def _check_size(model: network.Network) -> None:
    total = 0
    for stage in model.stages:
        if isinstance(stage, network.Affine):
            total += stage.fan_in * math.prod(stage.output_shape)
        if total > CONNECTIONS:
            raise ValueError(
                f"unrolled up to layer '{stage.name}', the model has {total:,} connections; "
                f"curvature is limited to {CONNECTIONS:,}"
            )


def _identity(units: int, bias: Any) -> np.ndarray:
    """The response of units that only add a bias."""
    response = np.tile([1.0, 0.0, -np.inf, np.inf], (units, 1))
    response[:, 1] = bias
    return response


def _rivals(stage: network.MaxPool) -> tuple[sparse.csr_array, float]:
    """A matrix with a 1 wherever an input lies in an output's window, and no bias."""
    windows = stage.windows().transpose(0, 2, 1).reshape(-1, math.prod(stage.size))
    rows, columns = np.nonzero(windows >= 0)
    shape = len(windows), math.prod(stage.input_shape)
    return sparse.csr_array((np.ones(len(rows)), (rows, windows[rows, columns])), shape=shape), 0.0
