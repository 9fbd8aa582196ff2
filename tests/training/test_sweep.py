"""The compiled sweep against the framework's own derivative of the whole regulariser.

Every chain has five affine layers, as the paper's CNN has, because numba compiles once for each depth.
"""

import keras
import numpy as np
import pytest
from keras import layers

from tropical import backend, models, network
from tropical.compiled import lanes
from tropical.training import mmr, sweep

pytestmark = pytest.mark.skipif(
    not lanes.SUITS_PROCESSOR or bool(backend.gpus()), reason="only an x86 CPU uses the sweep"
)


def conv(filters, size=3, **options):
    return layers.Conv2D(filters, size, activation="relu", **options)


def dense(*widths):
    return [
        layers.Flatten(),
        *(layers.Dense(width, "relu") for width in widths[:-1]),
        layers.Dense(widths[-1]),
    ]


def normalised(layer):
    return [layer, layers.BatchNormalization(), layers.ReLU()]


CHAINS = {
    "pooled": lambda: [conv(5), layers.MaxPooling2D(), conv(70, 2), conv(17, 2), *dense(130, 3)],
    "padded, overlapping": lambda: [
        conv(4, padding="same"),
        layers.MaxPooling2D(3, 2, "same"),
        conv(16, (2, 3), padding="same", dilation_rate=2),
        layers.GlobalMaxPooling2D(),
        *dense(6, 7, 70)[1:],
    ],
    "strided, normalised": lambda: [
        layers.Rescaling(2.0, -1.0),
        layers.BatchNormalization(),
        *normalised(layers.Conv2D(6, 2, 3, use_bias=False)),
        conv(8, strides=2, padding="same"),
        conv(9, 1),
        layers.Flatten(),
        *normalised(layers.Dense(10)),
        layers.Dense(1, "sigmoid"),
    ],
}


def both_ways(model, x, y, monkeypatch):
    """The regulariser and its gradient as one vector, by the framework alone and with the sweep."""
    found = []
    for threshold in (np.inf, 0):
        monkeypatch.setattr(mmr, "_SWEEP_ENTRIES", threshold)
        mmr._regulariser.cache_clear()
        found.append(backend.array(mmr.MMR().prepare(model, x, y, 0.5, None)[2]))
    assert isinstance(mmr._regulariser(mmr.MMR(), network.read(model), model)[0], sweep.Regulariser)
    mmr._regulariser.cache_clear()
    return found


@pytest.mark.parametrize(("name", "channels"), list(zip(CHAINS, (1, 2, 3), strict=True)))
def test_value_and_gradients_equal_the_frameworks(name, channels, monkeypatch):
    rng = np.random.default_rng(0)
    model = keras.Sequential([keras.Input((11, 10, channels)), *CHAINS[name]()])
    for weight in model.weights:
        value = rng.normal(size=weight.shape) / np.sqrt(np.prod(weight.shape[:-1]) + 1)
        weight.assign(np.abs(value) + 0.5 if "variance" in weight.name else value)
    x = rng.random((11, 11, 10, channels), np.float32)
    x[:2, :6] = 0.5  # which ties the poolings
    y = rng.integers(0, max(2, model.output_shape[1]), len(x))
    monkeypatch.setattr(sweep, "_UNITS", 6000)
    expected, found = both_ways(model, x, y, monkeypatch)
    ends = np.cumsum([1, *(np.prod(v.shape) for v in model.trainable_variables)])[:-1]
    for ours, theirs in zip(np.split(found, ends), np.split(expected, ends), strict=True):
        assert theirs.any()
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.abs(theirs).max())


def test_the_papers_cnn(monkeypatch):
    x = np.random.default_rng(0).random((2, 22, 22, 3), np.float32)
    expected, found = both_ways(models.build("cnn", "dense", x.shape[1:]), x, np.arange(2), monkeypatch)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "middle",
    [
        lambda: [conv(4), layers.AveragePooling2D(2)],
        lambda: [layers.Conv2D(4, 3), layers.MaxPooling2D(), layers.ReLU()],
        lambda: [conv(4), layers.BatchNormalization()],
        lambda: [conv(4), layers.Reshape((3, 24, 2)), layers.Dense(3, "relu")],
        lambda: [layers.Rescaling(np.arange(8.0)[:, None, None]), conv(4)],
    ],
)
def test_other_chains_are_left_to_the_framework(middle):
    assert not sweep.suits(network.read(keras.Sequential([keras.Input((8, 8, 1)), *middle(), *dense(3)])))
