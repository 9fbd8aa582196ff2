"""MMR's regulariser for a plain CNN on a CPU, with the Jacobians in :mod:`tropical.compiled.jacobians`."""

import math
import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from tropical import backend
from tropical.backend import Tensor
from tropical.certificates.hyperplanes import distances, logit_gaps
from tropical.network import Conv, Dense, MaxPool, Network, Relu, Scale, Windowed

_CHAIN = re.compile(r"(Scale)*(Conv(Scale)*Relu(MaxPool)?)+Reshape(Dense(Scale)*Relu)*Dense")
# The units, over all images, that are handled at a time.
_UNITS = 2**20


def suits(net: Network) -> bool:
    """Whether :class:`Regulariser` can do this network's work, and is the faster way on this machine."""
    from tropical.compiled import lanes  # which loads numba

    return (
        lanes.SUITS_PROCESSOR
        and not backend.gpus()
        and bool(_CHAIN.fullmatch("".join(type(stage).__name__ for stage in net.stages)))
        and all(len(stage.input_shape) == 1 for stage in net.stages if isinstance(stage, Dense))
        and all(stage.weights()[0].ndim <= 1 for stage in net.stages if isinstance(stage, Scale))
    )


class Regulariser:
    """Called on a batch, gives the sum of ``penalty``, and then its gradient in each trainable variable.

    The framework differentiates all but the norms: the penalty before them, and the layers after them.
    """

    def __init__(self, net: Network, model: keras.Model, penalty: Callable[..., Tensor]) -> None:
        from tropical.compiled import jacobians

        self._net, self._chain = net, [jacobians.Wiring(*layer) for layer in _wiring(net)]
        self._sweep = jacobians.Sweep(self._chain)
        units, hidden = self._sweep.units, self._sweep.units - net.classes

        def cost(table: Tensor, y: Tensor, progress: Tensor) -> Tensor:
            value, peak, total, _ = ops.unstack(table, 4, axis=1)
            near = distances(ops.abs(value[:, :hidden]), peak[:, :hidden], total[:, :hidden])
            wrong = distances(*(row[:, hidden:units] for row in (value, peak, total)))
            return ops.sum(penalty(near, wrong, y, progress))

        def chain_rule(x: Tensor, y: Tensor, *slopes: Tensor) -> list[Tensor]:
            def weighted() -> Tensor:
                return sum(ops.sum(a * b) for a, b in zip(self._inputs(x, y), slopes, strict=True))

            return backend.weight_gradients(weighted, model.trainable_variables)[1]

        def slopes(table: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
            return backend.input_gradient(lambda table: cost(table, *others), table)

        self._read, self._chain_rule = backend.compile(self._inputs), backend.compile(chain_rule)
        self._slopes = backend.compile(slopes)
        #: How many images to pass at a time.
        self.images = max(1, _UNITS // units)

    def _inputs(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """All units' values, then each layer's weights with the scalings around it multiplied in."""
        activations, values, weights, leading = self._net.activations(x), [], list[Tensor](), ops.ones(())
        for stage, before in zip(self._net.stages, activations, strict=False):
            if isinstance(stage, Relu):
                values.append(ops.reshape(before, (-1, math.prod(stage.input_shape))))
            elif isinstance(stage, Conv | Dense):
                layer = self._chain[len(weights)]
                weights.append(ops.reshape(stage.weights()[0], (-1, layer.channels, layer.filters)))
            elif isinstance(stage, Scale) and weights:
                weights[-1] = weights[-1] * stage.weights()[0]
            elif isinstance(stage, Scale):
                leading = leading * stage.weights()[0]
        weights[0] = weights[0] * ops.reshape(leading, (-1, 1))
        return [ops.concatenate([*values, logit_gaps(activations[-1], y)], axis=1), *weights]

    def __call__(self, x: np.ndarray, y: np.ndarray, progress: float) -> list[Tensor]:
        y = np.array(y, np.int64)
        with backend.no_gradients():
            values, *weights = map(backend.array, self._read(x, y))
        table = self._sweep.measure(weights, values, y)
        cost, slopes = self._slopes(table, y, progress)
        slopes = backend.array(slopes)
        through_norms = self._sweep.gradients(weights, table, y, slopes)
        return [cost, *self._chain_rule(x, y, slopes[:, 0, : self._sweep.units], *through_norms)]


def _wiring(net: Network) -> list[Any]:
    """The fields of each layer's ``Wiring``. A dense layer is a convolution with one window."""

    def positions(stage: Windowed) -> np.ndarray:
        return stage.windows()[:, :, 0] // stage.input_shape[-1]

    chain, channels = [], net.input_shape[-1]
    pools = np.arange(math.prod(net.input_shape[:-1]))[:, None]
    for stage in net.stages:
        if isinstance(stage, MaxPool):
            pools = positions(stage)
        elif isinstance(stage, Conv | Dense):
            windows = positions(stage) if isinstance(stage, Conv) else np.arange(len(pools))[None]
            chain.append((pools, windows, channels, stage.output_shape[-1]))
            pools, channels = np.arange(len(windows))[:, None], stage.output_shape[-1]
    return chain
