"""The pooled convolution against the framework's own operations.

Small whole numbers make every sum exact and many windows tie, so the two must agree to the last bit.
"""

import keras
import numpy as np
import pytest
from keras import layers, ops

from tropical import attacks, backend, models, threats, training
from tropical.attacks import losses
from tropical.compiled import lanes, pooled

needs_fusion = pytest.mark.skipif(
    backend.NAME != "tensorflow" or not lanes.SUITS_PROCESSOR or bool(backend.gpus()),
    reason="only TensorFlow on an x86 CPU uses the pooled convolution",
)


def whole(rng, *shape):
    return rng.integers(-2, 3, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("n", "height", "width", "channels", "filters"),
    [(1, 4, 4, 1, 32), (13, 9, 6, 3, 64), (61, 5, 7, 16, 96), (2, 8, 8, 21, 160), (3, 13, 13, 64, 64)],
)
def test_output_and_gradients_equal_the_frameworks_with_ties_included(n, height, width, channels, filters):
    rng = np.random.default_rng(n)
    arrays = whole(rng, n, height, width, channels), whole(rng, 3, 3, channels, filters), whole(rng, filters)
    x, weights, bias = arrays
    out, winners = pooled.forward(x, weights, bias)
    slope, variables = whole(rng, *out.shape), [keras.Variable(array) for array in arrays]

    def reference():
        result = ops.max_pool(ops.relu(ops.conv(*variables[:2]) + variables[2]), 2, 2)
        return result * backend.tensor(slope), result

    (_, expected), gradients = backend.weight_gradients(reference, variables)
    found = (
        pooled.input_gradient(slope, winners, weights, x.shape),
        *pooled.weight_gradients(slope, winners, x),
    )
    for ours, theirs in zip((out, *found), (expected, *gradients), strict=True):
        np.testing.assert_array_equal(ours, backend.array(theirs))


def test_a_broken_weight_reaches_the_output():
    weights = np.ones((3, 3, 1, 32), np.float32)
    weights[2, 2, 0, 5] = np.nan
    out, _ = pooled.forward(np.ones((1, 4, 4, 1), np.float32), weights, np.zeros(32, np.float32))
    assert np.flatnonzero(np.isnan(out)).tolist() == [5]


@pytest.fixture
def calls(monkeypatch):
    """The names of the compiled loops, as they are run."""
    seen = []
    for name in ("forward", "input_gradient", "weight_gradients"):
        real = getattr(pooled, name)
        monkeypatch.setattr(pooled, name, lambda *a, name=name, real=real: seen.append(name) or real(*a))
    return seen


def convolution(filters=32, size=3, activation="relu", **options):
    return layers.Conv2D(filters, size, activation=activation, **options)


def chain(*steps):
    return lambda x: keras.Sequential(steps)(x)


def with_shortcut(x):
    hidden = convolution()(x)
    return layers.MaxPooling2D()(hidden) + layers.AveragePooling2D(2)(hidden)


BODIES = {
    "plain": (lambda: chain(convolution(), layers.MaxPooling2D()), True),
    "padded": (lambda: chain(convolution(padding="same"), layers.MaxPooling2D()), True),
    "own ReLU": (lambda: chain(convolution(activation=None), layers.ReLU(), layers.MaxPooling2D()), True),
    "shortcut": (lambda: with_shortcut, True),
    "tanh": (lambda: chain(convolution(activation="tanh"), layers.MaxPooling2D()), False),
    "5×5": (lambda: chain(convolution(size=5), layers.MaxPooling2D()), False),
    "strided": (lambda: chain(convolution(strides=2), layers.MaxPooling2D()), False),
    "dilated": (lambda: chain(convolution(dilation_rate=2), layers.MaxPooling2D()), False),
    "grouped": (lambda: chain(convolution(groups=2), layers.MaxPooling2D()), False),
    "20 filters": (lambda: chain(convolution(20), layers.MaxPooling2D()), False),
    "no bias": (lambda: chain(convolution(use_bias=False), layers.MaxPooling2D()), False),
    "overlapping pool": (lambda: chain(convolution(), layers.MaxPooling2D(strides=1)), False),
    "padded pool": (lambda: chain(convolution(), layers.MaxPooling2D(padding="same")), False),
    "float64": (lambda: chain(convolution(dtype="float64"), layers.MaxPooling2D(dtype="float64")), False),
}


@needs_fusion
@pytest.mark.parametrize("name", BODIES)
def test_a_model_keeps_its_logits_and_gradients_whether_or_not_it_fits(name, calls):
    keras.utils.set_random_seed(0)
    body, fits = BODIES[name]
    pixels = keras.Input((11, 9, 2))
    model = keras.Model(pixels, layers.Dense(4)(layers.Flatten()(body()(pixels))))
    x, y = np.random.default_rng(0).random((5, 11, 9, 2), np.float32), np.arange(5) % 4
    classifier = threats.check(model, x, y).classifier
    calls.clear()
    logits, gradient = classifier.gradient(losses.cross_entropy, x.reshape(5, -1), y)
    assert calls == ["forward", "input_gradient"] * fits
    _, expected = backend.input_gradient(lambda x: losses.cross_entropy(model(x), y), backend.tensor(x))
    np.testing.assert_allclose(logits, model(x), atol=1e-5)
    np.testing.assert_allclose(np.reshape(gradient, x.shape), expected, atol=1e-5)


@needs_fusion
def test_training_takes_the_same_steps_as_with_the_frameworks_convolution(calls, monkeypatch):
    x, y = np.random.default_rng(0).random((40, 20, 20, 3), np.float32), np.arange(40) % 10
    found = []
    for fused in (True, False):
        monkeypatch.setattr(lanes, "SUITS_PROCESSOR", fused)
        calls.clear()
        model = models.build("cnn", "dense", x.shape[1:])
        found.append(training.train(model, x, y, epochs=3, batch_size=20).loss)
        assert calls.count("weight_gradients") == 12 * fused
    np.testing.assert_allclose(*found, rtol=1e-4)


@needs_fusion
def test_an_attack_leaves_the_model_as_it_was(calls):
    model, x = models.build(input_shape=(20, 20, 1)), np.zeros((2, 20, 20, 1), np.float32)
    attacks.pgd(model, x, None, steps=1)
    assert "input_gradient" in calls
    calls.clear()
    model.compile(jit_compile=True)
    assert model.predict(x, verbose=0).shape == (2, 10)
    assert calls == []


@needs_fusion
def test_a_second_derivative_is_refused_and_not_taken_as_zero():
    model, x = models.build(input_shape=(20, 20, 1)), np.zeros((2, 20, 20, 1), np.float32)
    forward = threats.check(model, x).classifier.forward

    def penalty(x):
        return backend.weight_gradients(
            lambda: backend.input_gradient(forward, x)[1], model.trainable_variables
        )

    with pytest.raises(LookupError, match="second derivative"):
        backend.compile(penalty)(x)
