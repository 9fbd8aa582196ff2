"""Differentiable distances from an input to the hyperplanes of a ReLU network.

Near an input, each unit's pre-activation z is affine, with some gradient v. It changes sign at ℓ1 distance
``|z| / ‖v‖∞`` and ℓ∞ distance ``|z| / ‖v‖₁``. So every unit's gradient is needed: a whole Jacobian a layer.

A convolutional unit sees only its receptive field, and only those entries are kept here. Units come in
*groups* that share a field, such as the channels at one position. Each stage is then the same three steps:
gather the groups that a window covers, weigh them, and add up the entries that belong to the same input.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from tropical.backend import Tensor
from tropical.network import (
    Affine,
    AveragePool,
    Conv,
    Dense,
    MaxPool,
    Network,
    Relu,
    Scale,
    Stage,
    Tropical,
    Windowed,
)

#: The distance to a hyperplane that does not exist. Infinity would turn gradients into NaN.
FAR = 1e30


class Distances(NamedTuple):
    """ℓ1 and ℓ∞ distances to some hyperplanes, each of shape (n, hyperplanes)."""

    l1: Tensor
    linf: Tensor


@dataclass(frozen=True)
class _Jacobian:
    """``values[g, r, i, c]`` is the derivative at image i of unit c of group g in the input ``field[g, r]``.

    A field is padded with -1. The axis of the images has length 1 while all have the same derivatives.
    """

    values: Tensor
    field: np.ndarray

    @property
    def width(self) -> int:
        return int(self.values.shape[-1])

    def arrange(self, units: Tensor) -> Tensor:
        """Lay out a number for each unit of each image so that it broadcasts against ``values``."""
        return ops.transpose(ops.reshape(units, (-1, len(self.field), self.width)), (1, 0, 2))[:, None]

    def times(self, factors: Tensor) -> _Jacobian:
        return _Jacobian(self.values * self.arrange(factors), self.field)

    def norms(self) -> tuple[Tensor, Tensor]:
        """The ℓ∞ and ℓ1 norms of each unit's gradient."""
        units = len(self.field) * self.width
        peak, total = (ops.reshape(ops.transpose(v, (1, 0, 2)), (-1, units)) for v in _norms(self.values))
        return peak, total


def require_dense_head(network: Network) -> None:
    """Refuse a tropical head, whose flat regions have no decision hyperplane."""
    last = network.stages[-1]
    if isinstance(last, Tropical):
        raise ValueError(
            f"layer '{last.name}' is a tropical head. Its margins are flat on whole regions, where no "
            "hyperplane shows how near the boundary is; use a dense head"
        )


def jacobian_entries(network: Network) -> int:
    """About how many numbers the largest Jacobian in :func:`hyperplane_distances` takes, for one input."""
    d, field, jump, largest = math.prod(network.input_shape), np.ones(2), np.ones(2), 1
    for stage in network.stages:
        if isinstance(stage, Windowed):
            field, jump = field + (np.array(stage.extent) - 1) * jump, jump * stage.strides
        elif isinstance(stage, Dense):
            field = np.full(2, d)
        seen = min(d, int(field.prod()) * network.input_shape[-1])
        largest = max(largest, math.prod(stage.output_shape) * seen)
    return largest


def hyperplane_distances(network: Network, x: Tensor, y: Tensor) -> tuple[Distances, Distances]:
    """The distances to the hyperplane of every ReLU, and to the hyperplane where each class ties with ``y``.

    The second are signed: negative for a class that beats ``y``. Where a gradient is zero, as in
    their column ``y``, there is no hyperplane, and the distance is 10³⁰.
    """
    require_dense_head(network)
    activations, d = network.activations(x), math.prod(network.input_shape)
    jacobian = _Jacobian(ops.ones((d, 1, 1, 1)), np.arange(d)[:, None])
    hidden, gate = [], None
    for stage, before in zip(network.stages, activations, strict=False):
        if isinstance(stage, Relu):
            sizes = ops.abs(ops.reshape(before, (-1, math.prod(stage.input_shape))))
            hidden.append(distances(sizes, *jacobian.norms()))
            # Applied by the next stage, which may need it for fewer units.
            gate = ops.cast(before > 0, "float32")
        elif isinstance(stage, Affine | MaxPool):
            jacobian, gate = _advance(jacobian, stage, before, gate), None
    logits, classes = jacobian if gate is None else jacobian.times(gate), network.classes
    if logits.width < classes:  # gather the logits into one group, so that their gradients can be subtracted
        single = _split(logits, 1)
        logits = _merge(single, np.arange(classes)[None], single.values * ops.eye(classes)[:, None, None])
    own = ops.one_hot(y, classes)
    slopes = _Jacobian(ops.sum(logits.values * own, axis=-1, keepdims=True) - logits.values, logits.field)
    gaps = logit_gaps(activations[-1], y)
    hidden = hidden or [Distances(gaps[:, :0], gaps[:, :0])]
    joined = Distances(*(ops.concatenate(parts, axis=1) for parts in zip(*hidden, strict=True)))
    return joined, distances(gaps, *slopes.norms())


def logit_gaps(logits: Tensor, y: Tensor) -> Tensor:
    """The label's logit minus each class's."""
    return ops.sum(logits * ops.one_hot(y, logits.shape[1]), axis=-1, keepdims=True) - logits


def distances(value: Tensor, peak: Tensor, total: Tensor) -> Distances:
    """How far affine functions are from 0, given their values and the ℓ∞ and ℓ1 norms of their gradients."""
    return Distances(
        *(ops.where(norm > 1e-12, value / ops.maximum(norm, 1e-12), FAR) for norm in (peak, total))
    )


def _norms(values: Tensor) -> tuple[Tensor, Tensor]:
    size = ops.abs(values)
    return ops.max(size, axis=1), ops.sum(size, axis=1)


def _advance(jacobian: _Jacobian, stage: Stage, before: Tensor, gate: Tensor) -> _Jacobian:
    """The Jacobian after a stage, whose input is ``before``. ``gate`` is a ReLU's, not yet applied."""
    if gate is not None and not isinstance(stage, MaxPool):
        jacobian = jacobian.times(gate)
    if isinstance(stage, Scale):
        return jacobian.times(stage.weights()[0] * ops.ones((1, *stage.input_shape)))
    channels = stage.input_shape[-1]
    jacobian = _split(jacobian, math.gcd(jacobian.width, channels))
    width, inputs = jacobian.width, math.prod(stage.input_shape)
    units = stage.windows() if isinstance(stage, Windowed) else np.arange(inputs).reshape(-1, 1, channels)
    if isinstance(stage, Conv | Dense):
        groups = units.reshape(len(units), -1)[:, ::width] // width
        kernel = ops.reshape(stage.weights()[0], (groups.shape[1], width, -1))
        rows = ops.reshape(_gather(jacobian, groups), (groups.shape[1], -1, width))
        return _merge(jacobian, groups, ops.matmul(rows, kernel))
    groups = np.moveaxis(units[..., ::width], 1, 2).reshape(-1, units.shape[1]) // width
    inside = (groups.T >= 0)[:, :, None, None, None]
    if isinstance(stage, AveragePool):
        share = ops.convert_to_tensor(inside / inside.sum(axis=0), "float32")
    else:
        rivals = ops.take(jacobian.arrange(ops.stop_gradient(before)), np.maximum(groups.T, 0), axis=0)
        share = ops.one_hot(ops.argmax(ops.where(inside, rivals, -np.inf), axis=0), groups.shape[1], axis=0)
        if gate is not None:
            share = share * ops.cast(rivals > 0, "float32")
    return _merge(jacobian, groups, _gather(jacobian, groups) * share)


def _gather(jacobian: _Jacobian, groups: np.ndarray) -> Tensor:
    """The values of the groups in each window, with the place in the window as the first axis."""
    return ops.take(jacobian.values, np.maximum(groups.T, 0), axis=0)


def _merge(jacobian: _Jacobian, groups: np.ndarray, terms: Tensor) -> _Jacobian:
    """Add up the weighted values of each window's groups, entry by entry of the union of their fields."""
    inputs = np.where(groups[..., None] < 0, -1, jacobian.field[groups])
    flat = inputs.reshape(len(groups), -1)
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    rank = np.cumsum(np.diff(ordered, axis=1, prepend=-1) > 0, axis=1) - 1  # padding gets -1
    field = np.full((len(groups), rank.max() + 1), -1)
    window, place = np.nonzero(rank >= 0)
    field[window, rank[window, place]] = ordered[window, place]
    target = np.full(flat.shape, -1, np.int32)  # segment_sum drops a negative index
    target[window, order[window, place]] = window * field.shape[1] + rank[window, place]
    segments = np.moveaxis(target.reshape(inputs.shape), 1, 0).ravel()
    width = terms.shape[-1]
    total = ops.segment_sum(ops.reshape(terms, (len(segments), -1)), segments, field.size)
    return _Jacobian(ops.reshape(total, (*field.shape, -1, width)), field)


def _split(jacobian: _Jacobian, width: int) -> _Jacobian:
    """The same Jacobian in smaller groups, as after a reshape to fewer channels."""
    parts = jacobian.width // width
    if parts == 1:
        return jacobian
    field = np.repeat(jacobian.field, parts, axis=0)
    values = ops.reshape(jacobian.values, (*jacobian.field.shape, -1, parts, width))
    return _Jacobian(ops.reshape(ops.transpose(values, (0, 3, 1, 2, 4)), (*field.shape, -1, width)), field)
