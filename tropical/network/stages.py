"""The stages that a network is made of, each as a tensor function and as plain arrays."""

import math
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import sparse

from tropical.backend import Tensor

Shape = tuple[int, ...]


def _or(value: Any, default: float) -> Tensor:
    return ops.convert_to_tensor(default if value is None else value, "float32")


def _array(tensor: Tensor) -> np.ndarray:
    return np.asarray(ops.convert_to_numpy(tensor), dtype=np.float64)


@dataclass(frozen=True)
class Stage:
    """One step of a network. Shapes leave out the batch axis; calling a stage applies it to a batch."""

    layer: keras.Layer
    input_shape: Shape
    output_shape: Shape

    @property
    def name(self) -> str:
        """The name of the Keras layer. A layer with an activation gives two stages of one name."""
        return str(self.layer.name)

    def __call__(self, x: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Windowed(Stage):
    """A stage in which each output position sees a rectangle of its input."""

    size: tuple[int, int]
    strides: tuple[int, int]
    padding: str
    dilation: tuple[int, int]

    @property
    def pads(self) -> tuple[tuple[int, int], ...]:
        """The padding before and after the rows, then the columns."""
        totals = [
            max((self.output_shape[i] - 1) * self.strides[i] + self.extent[i] - self.input_shape[i], 0)
            for i in (0, 1)
        ]
        return tuple((total // 2, total - total // 2) for total in totals)

    @property
    def extent(self) -> tuple[int, ...]:
        """The height and width that a window covers, gaps of a dilation included."""
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation, strict=True))

    def windows(self) -> np.ndarray:
        """The flat inputs of each window, shape (positions, window size, input channels); -1 is padding."""
        index = np.arange(math.prod(self.input_shape)).reshape(self.input_shape)
        index = np.pad(index, (*self.pads, (0, 0)), constant_values=-1)
        view = np.lib.stride_tricks.sliding_window_view(index, self.extent, axis=(0, 1))
        view = view[:: self.strides[0], :: self.strides[1], :, :: self.dilation[0], :: self.dilation[1]]
        return np.moveaxis(view, 2, -1).reshape(-1, math.prod(self.size), self.input_shape[-1])


@dataclass(frozen=True)
class Affine(Stage):
    """The map ``linear(x, kernel) + bias``, where ``linear(x, abs(kernel))`` applies its absolute matrix."""

    @property
    def fan_in(self) -> int:
        """The number of products in one output."""
        raise NotImplementedError

    def weights(self) -> tuple[Tensor, Tensor]:
        """The kernel and the bias as tensors, through which gradients reach the model's variables."""
        return ops.convert_to_tensor(self.layer.kernel), _or(self.layer.bias, 0.0)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The kernel, in Keras' layout, and one bias a channel, as float64 arrays."""
        kernel, bias = (_array(weight) for weight in self.weights())
        return kernel, bias + np.zeros(self.output_shape[-1:])

    def linear(self, x: Tensor, kernel: Tensor) -> Tensor:
        """Apply the stage with this kernel and no bias."""
        raise NotImplementedError

    def matrix(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The sparse matrix ``A``, shape (outputs, inputs), and ``b`` of ``A @ x.ravel() + b``."""
        kernel, bias = self.arrays()
        rows, columns, values = np.broadcast_arrays(*self._entries(kernel))
        keep = (columns >= 0) & (values != 0)
        shape = math.prod(self.output_shape), math.prod(self.input_shape)
        matrix = sparse.csr_array((values[keep], (rows[keep], columns[keep])), shape=shape)
        return matrix, np.broadcast_to(bias, self.output_shape).flatten()

    def _entries(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and values of the matrix; they broadcast together, and column -1 is dropped."""
        raise NotImplementedError

    def __call__(self, x: Tensor) -> Tensor:
        kernel, bias = self.weights()
        return self.linear(x, kernel) + bias


@dataclass(frozen=True)
class Dense(Affine):
    """A dense layer on the last axis. A ``binary`` one turns its single logit z into the two (0, z)."""

    binary: bool = False

    @property
    def fan_in(self) -> int:
        return self.input_shape[-1]

    def weights(self) -> tuple[Tensor, Tensor]:
        kernel, bias = super().weights()
        if not self.binary:
            return kernel, bias
        second = ops.convert_to_tensor([0.0, 1.0])
        return kernel * second, bias * second

    def linear(self, x: Tensor, kernel: Tensor) -> Tensor:
        return ops.matmul(x, kernel)

    def _entries(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.arange(math.prod(self.output_shape)).reshape(-1, 1, kernel.shape[1])
        return rows, np.arange(math.prod(self.input_shape)).reshape(-1, kernel.shape[0], 1), kernel


@dataclass(frozen=True)
class Conv(Affine, Windowed):
    """A two-dimensional convolution. The kernel has shape (rows, columns, inputs, outputs)."""

    @property
    def fan_in(self) -> int:
        return math.prod(self.size) * self.input_shape[-1]

    def linear(self, x: Tensor, kernel: Tensor) -> Tensor:
        return ops.conv(x, kernel, self.strides, self.padding, "channels_last", self.dilation)

    def _entries(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.arange(math.prod(self.output_shape)).reshape(-1, 1, kernel.shape[-1])
        return rows, self.windows().reshape(-1, self.fan_in, 1), kernel.reshape(self.fan_in, -1)


@dataclass(frozen=True)
class AveragePool(Affine, Windowed):
    """Average pooling, which leaves padding out of the mean. Its kernel is the number 1."""

    @property
    def fan_in(self) -> int:
        return math.prod(self.size)

    def weights(self) -> tuple[Tensor, Tensor]:
        return ops.ones(()), ops.zeros(())

    def linear(self, x: Tensor, kernel: Tensor) -> Tensor:
        return kernel * ops.average_pool(x, self.size, self.strides, self.padding, "channels_last")

    def _entries(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        windows = self.windows()
        rows = np.arange(math.prod(self.output_shape)).reshape(len(windows), 1, -1)
        return rows, windows, kernel / (windows >= 0).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Scale(Affine):
    """A factor and an offset for each unit: rescaling, or normalisation in inference mode."""

    @property
    def fan_in(self) -> int:
        return 1

    def weights(self) -> tuple[Tensor, Tensor]:
        factor, centre, offset = self.parts()
        return factor, offset - factor * centre

    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """The stage as ``factor * (x - centre) + offset``."""
        layer = self.layer
        if isinstance(layer, keras.layers.Rescaling):
            return _or(layer.scale, 1.0), ops.zeros(()), _or(layer.offset, 0.0)
        if isinstance(layer, keras.layers.Normalization):
            deviation = ops.maximum(ops.sqrt(_or(layer.variance, 1.0)), keras.config.epsilon())
            return ops.reshape(1 / deviation, (-1,)), ops.reshape(_or(layer.mean, 0.0), (-1,)), ops.zeros(())
        factor = _or(layer.gamma, 1.0) * ops.rsqrt(layer.moving_variance + layer.epsilon)
        return factor, _or(layer.moving_mean, 0.0), _or(layer.beta, 0.0)

    def linear(self, x: Tensor, kernel: Tensor) -> Tensor:
        return x * kernel

    def _entries(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        units = np.arange(math.prod(self.input_shape)).reshape(self.input_shape)
        return units, units, kernel


@dataclass(frozen=True)
class MaxPool(Windowed):
    """Max pooling. ``windows()[p, :, c]`` lists the rivals for the flat output ``p * channels + c``."""

    def __call__(self, x: Tensor) -> Tensor:
        return ops.max_pool(x, self.size, self.strides, self.padding, "channels_last")


@dataclass(frozen=True)
class Relu(Stage):
    """``max(x, 0)``."""

    def __call__(self, x: Tensor) -> Tensor:
        return ops.relu(x)


@dataclass(frozen=True)
class Reshape(Stage):
    """A flatten or a reshape: the same units in the same flat order."""

    def __call__(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (-1, *self.output_shape))


@dataclass(frozen=True)
class Tropical(Stage):
    """A tropical head, always the last stage. A logit is minus the least score of the class's prototypes."""

    @property
    def labels(self) -> np.ndarray:
        """The class of each prototype."""
        return np.repeat(np.arange(self.output_shape[0]), self.layer.prototypes_per_class)

    def weights(self) -> tuple[Tensor, Tensor]:
        """The prototypes, shape (prototypes, features), and their biases, as tensors."""
        prototypes = -ops.convert_to_tensor(self.layer.w)
        return prototypes, _or(self.layer.bias, 0.0) + ops.zeros(prototypes.shape[:1])

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The prototypes and their biases as float64 arrays."""
        prototypes, bias = self.weights()
        return _array(prototypes), _array(bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.layer(x)


@dataclass(frozen=True)
class Network:
    """The stages of a model, from its input to its logits.

    ``squash`` is the final ``"softmax"`` or ``"sigmoid"`` that the model applies and the stages leave out,
    or None. A model with one output has two classes, with logits (0, z).
    """

    stages: tuple[Stage, ...]
    squash: str | None
    # What compiled code holds on to, besides the stages: if this changes, that code is out of date.
    _constants: tuple[Any, ...] = field(default=(), repr=False)

    @property
    def input_shape(self) -> Shape:
        """The shape of one input."""
        return self.stages[0].input_shape

    @property
    def classes(self) -> int:
        """The number of logits."""
        return self.stages[-1].output_shape[0]

    def activations(self, x: Tensor) -> list[Tensor]:
        """The batch ``x``, then the output of every stage: entry ``i`` is the input of stage ``i``."""
        values = [ops.convert_to_tensor(x, "float32")]
        for stage in self.stages:
            values.append(stage(values[-1]))
        return values

    def __call__(self, x: Tensor) -> Tensor:
        return self.activations(x)[-1]
