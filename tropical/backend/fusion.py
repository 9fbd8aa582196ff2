"""Swaps operations in TensorFlow's graphs for faster equals: pooled convolutions, and those on small maps."""

from collections.abc import Callable
from typing import Any

from tropical.backend.core import NAME, Tensor, gpus
from tropical.backend.small_maps import as_products

if NAME == "tensorflow":
    import tensorflow as tf

# From the last operation back to the first, with the attributes that each must have.
_PATTERN: dict[str, dict[str, Any]] = {
    "MaxPool": {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": b"VALID", "data_format": b"NHWC"},
    "Relu": {},
    "BiasAdd": {"data_format": b"NHWC"},
    "Conv2D": {"strides": [1, 1, 1, 1], "dilations": [1, 1, 1, 1], "explicit_paddings": []},
}


def can_fuse(x: Tensor) -> bool:
    """Whether ``x`` belongs to a TensorFlow graph that is being built for a CPU."""
    return NAME == "tensorflow" and tf.is_symbolic_tensor(x) and not gpus()


def fuse(output: Tensor, source: Tensor) -> Tensor:
    """A faster equal of a convolution's or a pooling's ``output`` if there is one, or else ``output`` itself.

    It reads the operations that were really recorded, so no layer can be mistaken for another. They stay in
    the graph for whatever else uses them, and TensorFlow drops them if nothing does. Only the graph of
    ``source`` is touched: a function that the model compiles for itself may outlive this call.
    """
    if not (tf.is_symbolic_tensor(output) and output.graph is source.graph):
        return output
    return _pooled(output) if output.op.type == "MaxPool" else as_products(output)


def _pooled(output: Tensor) -> Tensor:
    from tropical.compiled import lanes, pooled  # which loads numba

    if not lanes.SUITS_PROCESSOR:
        return output
    x, others = output, list[Tensor]()
    for kind, attributes in _PATTERN.items():
        operation = x.op
        if operation.type != kind or any(operation.get_attr(k) != v for k, v in attributes.items()):
            return output
        x, others = operation.inputs[0], [*operation.inputs[1:], *others]
    weights, bias = others
    if not (
        x.dtype == tf.float32
        and operation.get_attr("data_format") == b"NHWC"
        and x.shape[1:].is_fully_defined()
        and weights.shape.is_fully_defined()
        and weights.shape[2] == x.shape[3]
        and pooled.suits(weights.shape)
    ):
        return output
    if operation.get_attr("padding") == b"SAME":
        height, width, channels = x.shape[1:]  # whole rows are padded faster than pixels of a few channels
        x = tf.pad(tf.reshape(x, (-1, height, width * channels)), [[0, 0], [1, 1], [channels, channels]])
        x = tf.reshape(x, (-1, height + 2, width + 2, channels))

    @tf.custom_gradient
    def block(x: Tensor, weights: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
        out, winners = _call(pooled.forward, [x, weights, bias], [tf.float32, tf.int64])

        def backward(slope: Tensor) -> list[Tensor]:
            given = [tf.convert_to_tensor(slope), winners]
            found = _call(pooled.input_gradient, [*given, weights, tf.shape(x)], [tf.float32])
            found += _call(pooled.weight_gradients, [*given, x], [tf.float32, tf.float32])
            refuse = "the pooled convolution has no second derivative; call the model itself"
            return [
                tf.raw_ops.PreventGradient(input=tf.ensure_shape(gradient, value.shape), message=refuse)
                for gradient, value in zip(found, (x, weights, bias), strict=True)
            ]

        return tf.ensure_shape(out, output.shape), backward

    return block(x, weights, bias)


def _call(function: Callable[..., Any], arguments: list[Tensor], types: list[Any]) -> list[Tensor]:
    """Being stateless, the call is dropped from a graph that does not use its result."""
    return list(tf.numpy_function(function, arguments, types, stateful=False))
