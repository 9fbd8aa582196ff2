"""Convolutions as matrix products against TensorFlow's own. Whole numbers make the two agree exactly."""

import keras
import numpy as np
import pytest
from keras import layers

from tropical import backend, threats

pytestmark = pytest.mark.skipif(
    backend.NAME != "tensorflow" or bool(backend.gpus()), reason="only TensorFlow on a CPU swaps operations"
)


def compare(shape, layer, training=False):
    """Check the output and all gradients. Returns whether the output came from matrix products."""
    rng, pixels, kinds = np.random.default_rng(0), keras.Input(shape), set()
    model = keras.Model(pixels, layers.Flatten()(layer(pixels)))
    model.set_weights([rng.integers(-3, 4, weight.shape) for weight in model.weights])
    x = keras.Variable(rng.integers(-3, 4, (3, *shape)), dtype="float32")
    slope = rng.integers(-3, 4, (3, model.output_shape[1])).astype(np.float32)

    def results(forward):
        def weighted():
            output = forward(x * 1.0, training=training)
            return output * slope, output

        (_, output), gradients = backend.weight_gradients(weighted, [x, *model.trainable_variables])
        return [output, *gradients]

    def swapped():
        found = results(classifier.forward)
        kinds.update(operation.type for operation in found[0].graph.get_operations())
        return found

    classifier = threats.check(model, x.numpy(), bounds=None).classifier
    for ours, theirs in zip(backend.compile(swapped)(), results(model), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return "MatMul" in kinds


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (2, 5)])
@pytest.mark.parametrize("strides", [(1, 1), (2, 3)])
def test_padded_filters_on_tiny_maps(size, strides):
    for shape in (1, 1, 3), (2, 2, 3), (4, 1, 2), (1, 3, 2):
        assert compare(shape, layers.Conv2D(4, size, strides, "same"))


@pytest.mark.parametrize(
    ("shape", "options", "swapped"),
    [
        ((2, 2, 3), {"kernel_size": 2}, True),
        ((4, 1, 3), {"kernel_size": (2, 1), "strides": (3, 1), "use_bias": False}, True),
        ((16, 15, 3), {"kernel_size": 1, "strides": 2, "activation": "relu"}, True),
        ((9, 8, 3), {"kernel_size": 1}, False),
        ((3, 3, 3), {"kernel_size": 3, "padding": "same"}, False),
        ((2, 2, 3), {"kernel_size": 3, "padding": "same", "dilation_rate": 2}, False),
        ((2, 2, 4), {"kernel_size": 1, "groups": 2}, False),
    ],
)
def test_other_convolutions_keep_their_results_whether_or_not_they_fit(shape, options, swapped):
    assert compare(shape, layers.Conv2D(4, **options), training=True) == swapped
