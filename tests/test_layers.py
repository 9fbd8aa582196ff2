"""These tests run on TensorFlow, PyTorch and JAX."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops
from scipy.special import softmax

from tropical.layers import Spread, TropicalEmbedding, TropicalHead, smoothed

SMALL_AND_LARGE = pytest.mark.parametrize(("units", "d"), [(5, 7), (64, 301)])


def numpy(tensor):
    return np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor)


def filled(layer, d, seed=0):
    layer.build((None, d))
    rng = np.random.default_rng(seed)
    layer.set_weights([rng.normal(size=w.shape) for w in layer.weights])
    return layer


def gradients(layer, x):
    """The gradients of the summed output in x and in w."""

    def total(x, w):
        return ops.sum(layer.stateless_call([w, layer.bias.value], [], x)[0])

    x, w = ops.convert_to_tensor(x, "float32"), ops.convert_to_tensor(layer.w.numpy())
    if keras.backend.backend() == "jax":
        import jax

        return map(numpy, jax.grad(total, (0, 1))(x, w))
    from tropical import backend

    return (
        numpy(backend.input_gradient(f, v)[1])
        for f, v in ((lambda x: total(x, w), x), (lambda w: total(x, w), w))
    )


@SMALL_AND_LARGE
@pytest.mark.parametrize("leading", [(3,), (2, 3), (2, 1, 3)])
def test_the_embedding_is_range_plus_bias(units, d, leading):
    layer = filled(TropicalEmbedding(units), d)
    x = np.random.default_rng(1).normal(size=(*leading, d)).astype("float32")
    w, bias = layer.get_weights()
    np.testing.assert_allclose(numpy(layer(x)), np.ptp(x[..., None, :] + w, axis=-1) + bias, atol=1e-5)


@SMALL_AND_LARGE
def test_nan_reaches_the_output(units, d):
    x = np.zeros((2, d), "float32")
    x[0, 3] = np.nan
    assert np.isnan(numpy(filled(TropicalEmbedding(units), d)(x))).mean(axis=1).tolist() == [1, 0]


def test_a_class_scores_by_its_nearest_prototype():
    head = filled(TropicalHead(3, prototypes_per_class=4), 6)
    x = np.random.default_rng(1).normal(size=(2, 5, 6)).astype("float32")
    scores = np.ptp(x[..., None, :] - head.prototypes, axis=-1) + head.bias.numpy()
    np.testing.assert_allclose(numpy(head(x)), -scores.reshape(2, 5, 3, 4).min(axis=-1), atol=1e-5)


@SMALL_AND_LARGE
def test_the_gradient_marks_the_two_extremes(units, d):
    layer = filled(TropicalEmbedding(units), d)
    x = np.random.default_rng(1).normal(size=(4, d)).astype("float32")
    sums = x[:, None] + layer.w.numpy()
    marks = np.eye(d)[sums.argmax(axis=-1)] - np.eye(d)[sums.argmin(axis=-1)]
    in_x, in_w = gradients(layer, x)
    np.testing.assert_allclose(in_x, marks.sum(axis=1), atol=1e-5)
    np.testing.assert_allclose(in_w, marks.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("d", [6, 2**14])
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_the_gradient_at_a_tie_is_a_subgradient(d, levels):
    layer = TropicalEmbedding(1, initializer="zeros")
    layer.build((None, d))
    x = (np.arange(d) % levels).astype("float32")
    g = next(gradients(layer, x[None]))[0].astype(float)
    # The subgradients of a norm at x are the points g of its dual ball with <g, x> = |x|.
    assert g.sum() == pytest.approx(0, abs=1e-5)
    assert np.abs(g).sum() <= 2 + 1e-5
    assert g @ x == pytest.approx(np.ptp(x), abs=1e-5)


def test_smoothing_changes_the_gradient_but_not_the_output():
    layer = filled(TropicalEmbedding(3), 5)
    x = np.random.default_rng(1).normal(size=(1, 5)).astype("float32")
    with smoothed(0.2) as called:
        output, in_x = numpy(layer(x)), next(gradients(layer, x))
    sums = x + layer.w.numpy()
    scale = 0.2 * np.ptp(sums, axis=1).mean()
    assert called[0] is layer
    np.testing.assert_array_equal(output, numpy(layer(x)))
    np.testing.assert_allclose(
        in_x[0], (softmax(sums / scale, 1) - softmax(-sums / scale, 1)).sum(0), atol=1e-5
    )


@SMALL_AND_LARGE
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_float32_weights(units, d, policy):
    x = np.random.default_rng(1).normal(size=(4, d)).astype("float32")
    low = filled(TropicalHead(units, dtype=policy), d)
    assert low.w.dtype == "float32"
    assert keras.backend.standardize_dtype(low(x).dtype) == policy.removeprefix("mixed_")
    np.testing.assert_allclose(
        numpy(ops.cast(low(x), "float32")), numpy(filled(TropicalHead(units), d)(x)), atol=0.15
    )


def test_spread_charges_for_prototypes_inside_the_margin():
    w = np.array([[0, 0, 0], [1, 0, 0], [0, 9, 0]], "float32")  # nearest neighbours at 1, 1 and 9
    assert float(Spread(0.5, margin=4)(w)) == pytest.approx(0.5 * (3 + 3 + 0) / 3)


@pytest.mark.parametrize("d", [4, 2**13])
def test_fit_learns_through_the_head(d):
    keras.utils.set_random_seed(0)
    y = np.arange(64, dtype="int32") % 2  # JAX warns of 64-bit labels
    x = np.zeros((64, d), "float32")
    x[np.arange(64), y] = 8
    model = keras.Sequential([keras.Input((d,)), TropicalHead(2, regularizer=Spread())])
    model.compile(keras.optimizers.Adam(0.3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert model.fit(x, y, epochs=8, verbose=0).history["loss"][-1] < 0.2


def test_a_saved_model_loads_in_a_fresh_process(tmp_path):
    head = TropicalHead(2, prototypes_per_class=3, regularizer=Spread(0.3, margin=2))
    model = keras.Sequential([keras.Input((4,)), TropicalEmbedding(5, use_bias=False), head])
    model.save(tmp_path / "m.keras")
    code = (
        "import keras, numpy, tropical.layers; m = keras.saving.load_model('m.keras');"
        "numpy.save('out', m.predict(numpy.eye(4), verbose=0)); assert m.layers[1].regularizer.margin == 2"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), numpy(model(np.eye(4))), atol=1e-6)


def test_a_model_of_format_1_still_opens():
    model = keras.saving.load_model(Path(__file__).parent / "fixtures/format-1.keras")
    (w1, b1), (w2, b2) = (layer.get_weights() for layer in model.layers)
    scores = np.ptp((np.ptp(np.eye(4)[:, None] + w1, axis=-1) + b1)[:, None] + w2, axis=-1) + b2
    assert b1.any() and model.layers[1].regularizer.strength == 0.5
    np.testing.assert_allclose(numpy(model(np.eye(4))), -scores.reshape(4, 2, 2).min(axis=-1), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TropicalEmbedding(0), "units"),
        (lambda: TropicalHead(3, 1.5), "prototypes_per_class"),
        (lambda: TropicalHead(3)(np.ones((2, 1))), "at least 2 features"),
        (lambda: filled(TropicalHead(3), 4)(np.ones((2, 5))), "value 4"),
    ],
)
def test_bad_sizes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
