"""From Keras layers to stages, refusing whatever the stages would not reproduce."""

import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from tropical import backend
from tropical.layers import TropicalHead
from tropical.network.stages import (
    AveragePool,
    Conv,
    Dense,
    MaxPool,
    Network,
    Relu,
    Reshape,
    Scale,
    Shape,
    Stage,
    Tropical,
)


class UnreadableModel(ValueError):
    """The model is not a chain of layers that :func:`read` knows. The message names the layer."""


_CHECKED: weakref.WeakKeyDictionary[keras.Model, Network] = weakref.WeakKeyDictionary()


def read(model: keras.Model) -> Network:
    """Read a Sequential or Functional model, nested or not, that is one chain of known layers.

    The layers are ``Dense``, ``Conv2D``, max and average pooling in two dimensions (global too),
    ``Flatten``, ``Reshape``, ``Rescaling``, ``Normalization``, ``BatchNormalization``, dropout and noise
    (left out, as in inference), ReLU, a last :class:`~tropical.layers.TropicalHead`, and a final softmax or
    single sigmoid. While the model keeps its structure, every call returns the same object.

    Raises
    ------
    UnreadableModel
        For any other layer, a branch, a precision other than float32, or a model whose outputs the stages
        do not reproduce.

    Examples
    --------
    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "relu"), TropicalHead(2)])
    >>> [type(stage).__name__ for stage in read(model).stages]
    ['Dense', 'Relu', 'Tropical']
    """
    if not isinstance(model, keras.Model):
        raise UnreadableModel(f"cannot read a {type(model).__name__}: only a Keras model shows its layers")
    network = _assemble(model)
    if _CHECKED.get(model) != network:
        _check(model, network)
        _CHECKED[model] = network
    return _CHECKED[model]


def _refuse(layer: Any, reason: str) -> UnreadableModel:
    return UnreadableModel(f"cannot read layer '{layer.name}' ({type(layer).__name__}): {reason}")


def _chain(layer: Any) -> Iterator[Any]:
    """The layers inside ``layer`` in the order in which they run, or ``layer`` itself."""
    if not isinstance(layer, keras.Model):
        yield layer
    elif type(layer).call is keras.Sequential.call:
        for inner in layer.layers:
            yield from _chain(inner)
    elif isinstance(layer, keras.Function):
        for inner in reversed(list(_calls(layer))):
            yield from _chain(inner)
    else:
        raise _refuse(layer, "a model with its own call() does not show what it computes")


def _calls(model: keras.Model) -> Iterator[Any]:
    """The operations of a Functional model, from its output back to its input.

    ``model.layers`` would hide a bare ``a + b``, and list once a layer that is used twice.
    """
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise _refuse(model, "it has several inputs or outputs")
    tensor = model.outputs[0]
    while tensor is not model.inputs[0]:
        operation, index, _ = tensor._keras_history
        node = operation._inbound_nodes[index]
        if len(node.input_tensors) != 1:
            raise _refuse(operation, "it joins branches, and only a chain can be read")
        if node.arguments.kwargs.get("training"):
            raise _refuse(operation, "it is fixed in training mode")
        yield operation
        tensor = node.input_tensors[0]


_L = keras.layers
_INERT = (_L.Dropout, _L.SpatialDropout2D, _L.GaussianDropout, _L.GaussianNoise, _L.AlphaDropout, _L.Identity)
_SCALES = (_L.Rescaling, _L.Normalization, _L.BatchNormalization)
_POOLS = {_L.MaxPooling2D: MaxPool, _L.AveragePooling2D: AveragePool}
_GLOBAL_POOLS = {_L.GlobalMaxPooling2D: MaxPool, _L.GlobalAveragePooling2D: AveragePool}
_ACTIVATIONS = {getattr(keras.activations, name): name for name in ("linear", "relu", "softmax", "sigmoid")}


def _stages(layer: Any, shape: Shape) -> list[Stage]:
    """The stages of one layer, without its activation. Types match exactly: a subclass may do anything."""
    kind = type(layer)
    if kind in (*_INERT, _L.Activation, _L.ReLU, _L.Softmax):
        return []
    if kind not in (
        _L.Dense,
        _L.Conv2D,
        _L.Flatten,
        _L.Reshape,
        TropicalHead,
        *_SCALES,
        *_POOLS,
        *_GLOBAL_POOLS,
    ):
        raise _refuse(layer, "it is none of dense, convolution, pooling, reshape, scaling, dropout and ReLU")
    if getattr(layer, "data_format", "channels_last") != "channels_last":
        raise _refuse(layer, "its channels do not come last")
    out = tuple(layer.compute_output_shape((None, *shape))[1:])
    if kind is _L.Dense:
        return [Dense(layer, shape, out)]
    if kind is _L.Conv2D:
        if layer.groups != 1:
            raise _refuse(layer, "it has groups")
        return [Conv(layer, shape, out, layer.kernel_size, layer.strides, layer.padding, layer.dilation_rate)]
    if kind in _POOLS:
        return [_POOLS[kind](layer, shape, out, layer.pool_size, layer.strides, layer.padding, (1, 1))]
    if kind in _GLOBAL_POOLS:
        pool = _GLOBAL_POOLS[kind](
            layer, shape, (1, 1, shape[2]), (shape[0], shape[1]), (1, 1), "valid", (1, 1)
        )
        return [pool, Reshape(layer, pool.output_shape, out)]
    if kind in (_L.Flatten, _L.Reshape):
        return [Reshape(layer, shape, out)]
    if set(keras.tree.flatten(getattr(layer, "axis", ()))) - {-1, len(shape), None}:
        raise _refuse(layer, "it does not normalise the last axis")
    if getattr(layer, "invert", False):
        raise _refuse(layer, "it undoes a normalisation")
    return [(Tropical if kind is TropicalHead else Scale)(layer, shape, out)]


def _activation(layer: Any) -> str:
    if type(layer) is _L.ReLU:
        if layer.max_value is not None or layer.negative_slope or layer.threshold:
            raise _refuse(layer, "it has a cap, a slope or a threshold")
        return "relu"
    if type(layer) is _L.Softmax:
        return "softmax"
    function = getattr(layer, "activation", keras.activations.linear)
    if function not in _ACTIVATIONS:
        raise _refuse(layer, f"its activation is {getattr(function, '__name__', function)}, not ReLU")
    return _ACTIVATIONS[function]


def _assemble(model: keras.Model) -> Network:
    layers = list(_chain(model))
    declared = getattr(model, "input_shape", None)
    if declared is None or None in declared[1:]:
        raise _refuse(model, "its input has no fixed shape; start it with keras.Input(shape)")
    shape: Shape = tuple(declared[1:])
    stages: list[Stage] = []
    squash = None
    for layer in layers:
        new, activation = _stages(layer, shape), _activation(layer)
        if layer.dtype_policy.name != "float32":
            raise _refuse(layer, f"it computes in {layer.dtype_policy.name}; rebuild the model in float32")
        shape = new[-1].output_shape if new else shape
        if activation == "relu":
            new.append(Relu(layer, shape, shape))
        if squash and (new or activation != "linear"):
            raise _refuse(layer, f"it follows a {squash}, which may only come last")
        if new and stages and isinstance(stages[-1], Tropical):
            raise _refuse(layer, "it follows a tropical head, which may only come last")
        stages += new
        if activation in ("softmax", "sigmoid"):
            squash = activation
    if not stages or len(shape) != 1:
        raise _refuse(model, f"it does not map its input to one row of logits, but to shape {shape}")
    last = stages[-1]
    if shape == (1,) and isinstance(last, Dense) and squash != "softmax":
        stages[-1] = replace(last, output_shape=(2,), binary=True)
    elif shape == (1,):
        raise _refuse(last.layer, "a single output must come from a dense layer, with a sigmoid or nothing")
    elif squash == "sigmoid":
        raise _refuse(layers[-1], "a sigmoid on several outputs does not pick one class")
    return Network(tuple(stages), squash, tuple(map(_constants, layers)))


def _constants(layer: keras.Layer) -> tuple[Any, ...]:
    names = ("scale", "offset", "epsilon", "mean", "variance")
    settings = (
        ops.convert_to_numpy(getattr(layer, name)).tobytes() for name in names if hasattr(layer, name)
    )
    return (*map(id, layer.weights), *settings)


def _check(model: keras.Model, network: Network) -> None:
    """Refuse a model whose outputs on a few random inputs differ from those of its stages."""
    rng = np.random.default_rng(0)
    x = np.concatenate([draw(size=(2, *network.input_shape)) for draw in (rng.uniform, rng.normal)])
    with backend.full_precision():
        found = network(x)
        expected = ops.convert_to_numpy(keras.tree.flatten(model(x.astype(np.float32), training=False))[0])
    if not np.isfinite(expected).all():
        raise ValueError(f"model '{model.name}' gives NaN or infinite outputs")
    tolerance = 1e-4 * np.abs(ops.convert_to_numpy(found)).max() + 1e-6
    found = ops.convert_to_numpy(ops.softmax(found) if network.squash else found)[:, -expected.shape[1] :]
    if not np.allclose(found, expected, rtol=0, atol=tolerance):
        raise _refuse(model, "its layers, applied one after another, do not reproduce its outputs")
