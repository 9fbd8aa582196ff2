"""Convolutions on maps of a few pixels as matrix products, in TensorFlow's graphs.

A deep network such as ResNet50 shrinks a 32×32 image to 2×2 and then to one pixel. Most taps of a 3×3
filter see only padding there, and oneDNN's convolution takes up to 40 times as long as the products alone.
"""

import itertools
import math
from collections.abc import Iterator

from tropical.backend.core import NAME, Tensor

if NAME == "tensorflow":
    import tensorflow as tf

# The most pixels in the output of a 1×1 filter, and in the input of a larger one. Beyond them nothing is won.
_POINTWISE_PIXELS, _PIXELS = 64, 4


def as_products(output: Tensor) -> Tensor:
    """A faster equal of ``output`` if it is a convolution on a small map, and otherwise ``output`` itself."""
    operation = output.op
    if operation.type != "Conv2D":
        return output
    x, weights = operation.inputs
    if not (
        x.dtype == tf.float32
        and operation.get_attr("data_format") == b"NHWC"
        and operation.get_attr("dilations") == [1, 1, 1, 1]
        and not operation.get_attr("explicit_paddings")
        and x.shape[1:].is_fully_defined()
        and weights.shape.is_fully_defined()
        and weights.shape[2] == x.shape[3]
    ):
        return output
    *size, channels, filters = weights.shape
    pointwise = size == [1, 1] and math.prod(output.shape[1:3]) <= _POINTWISE_PIXELS
    if not pointwise and math.prod(x.shape[1:3]) > _PIXELS:
        return output
    axes = map(
        _overlaps, x.shape[1:3], output.shape[1:3], size, operation.get_attr("strides")[1:3], strict=True
    )
    taps, terms = tf.unstack(tf.reshape(weights, (-1, channels, filters))), []
    for (i, rows, row_pads), (j, columns, column_pads) in itertools.product(*axes):
        whole = (len(rows), len(columns)) == tuple(x.shape[1:3])  # a slice would copy it, and its gradient
        seen = x if whole else x[:, _slice(rows), _slice(columns)]
        product = tf.matmul(tf.reshape(seen, (-1, channels)), taps[i * size[1] + j])
        product = tf.reshape(product, (-1, *seen.shape[1:3], filters))
        terms.append(tf.pad(product, [(0, 0), row_pads, column_pads, (0, 0)]))
    return tf.add_n(terms)


def _slice(indices: range) -> slice:
    return slice(indices.start, indices.stop, indices.step)


def _overlaps(inputs: int, outputs: int, size: int, stride: int) -> Iterator[tuple[int, range, list[int]]]:
    """Along one axis: each tap that meets the map, the inputs it meets, and the padding of its outputs."""
    padding = max((outputs - 1) * stride + size - inputs, 0) // 2
    for tap in range(size):
        places = range(tap - padding, tap - padding + outputs * stride, stride)
        before, after = sum(place < 0 for place in places), sum(place >= inputs for place in places)
        if met := places[before : outputs - after]:
            yield tap, met, [before, after]
