import keras
import numpy as np
import pytest
from keras import layers, ops

from tropical import backend, certificates, data, models, network, training
from tropical.certificates.hyperplanes import Distances
from tropical.training import mmr
from tropical.training.mmr import MMR


@pytest.fixture(scope="module")
def pooled():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(3, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(3, 2, activation="relu"),
            layers.Flatten(),
            layers.Dense(5, "relu"),
            layers.Dense(3),
        ]
    )
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(size=weight.shape) / 2 for weight in model.weights])
    return model, rng.random((5, 8, 8, 1), dtype="float32"), rng.integers(0, 3, 5)


@pytest.mark.parametrize(("progress", "k", "ramp"), [(0.05, 38, 0.5), (1.0, 10, 1.0)])
def test_the_penalty_is_the_published_formula(progress, k, ramp):
    rng = np.random.default_rng(0)
    # Ties among the distances in one row, and too few near hyperplanes in another.
    hidden, decision, y = rng.exponential(0.4, (2, 4, 200)), rng.normal(size=(2, 4, 5)), np.arange(4)
    hidden[:, 0], hidden[:, 1, 3:] = hidden[:, 0].round(1), 7
    expected = 0
    for near, wrong, gamma, weight in zip(hidden, decision, (1.0, 0.15), (3, 12), strict=True):
        wrong = wrong[~np.eye(4, 5, dtype=bool)].reshape(4, 4)
        expected += weight * sum(
            np.maximum(1 - t / gamma, 0).mean(axis=1) for t in (np.sort(near)[:, :k], wrong)
        )
    tensors = (Distances(*map(backend.tensor, part)) for part in (hidden, decision))
    found = MMR().penalty(*tensors, backend.tensor(y), progress)
    np.testing.assert_allclose(ops.convert_to_numpy(found), ramp * expected, rtol=1e-4)


def loss_and_gradients(model, x, y):
    objective = MMR(nearest=(0.5, 0.5))
    tensors = [*map(backend.tensor, objective.prepare(model, x, y, 0.5, None))]
    loss, gradients = backend.weight_gradients(
        lambda: objective.loss(model, 0.5, *tensors), model.trainable_variables
    )
    return float(loss), [*map(backend.array, gradients)]


def test_gradients_agree_with_finite_differences(pooled):
    model = pooled[0]
    training.accuracy(*pooled)
    for variable, gradient in zip(model.trainable_variables, loss_and_gradients(*pooled)[1], strict=True):
        start, direction = variable.numpy(), gradient / np.linalg.norm(gradient)
        losses = []
        for step in (2e-4, -2e-4):
            variable.assign(start + step * direction)
            losses.append(loss_and_gradients(*pooled)[0])
        variable.assign(start)
        np.testing.assert_allclose(
            (losses[0] - losses[1]) / 4e-4, np.linalg.norm(gradient), rtol=0.02, atol=0.02
        )


def test_the_result_does_not_depend_on_how_the_batch_is_divided(pooled, monkeypatch):
    training.accuracy(*pooled)
    loss, gradients = loss_and_gradients(*pooled)
    monkeypatch.setattr(mmr, "_BATCH_ENTRIES", 1)
    mmr._regulariser.cache_clear()
    other_loss, others = loss_and_gradients(*pooled)
    mmr._regulariser.cache_clear()
    assert other_loss == pytest.approx(loss, rel=1e-5)
    for one, other in zip(gradients, others, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4)


def test_training_enlarges_the_linear_regions():
    digits, radii = data.load("mnist-sample"), []
    for objective in (None, MMR()):
        keras.utils.set_random_seed(0)
        stack = [layers.AveragePooling2D(2), layers.Flatten(), layers.Dense(32, "relu"), layers.Dense(10)]
        model = keras.Sequential([keras.Input((28, 28, 1)), *stack])
        x, y = digits.x_train[:1000], digits.y_train[:1000]
        training.train(model, x, y, objective=objective, epochs=8, batch_size=50, learning_rate=5e-3)
        radii.append(certificates.linear_region(model, digits.x_test[:60], digits.y_test[:60]).radius(2))
    assert np.median(radii[1]) > 3 * np.median(radii[0]) > 0


def test_a_tropical_or_maxout_head_is_refused():
    x, y = np.zeros((2, 28, 28, 1), "float32"), np.arange(2)
    with pytest.raises(ValueError, match="use a dense head"):
        MMR().prepare(models.build(head="tropical"), x, y, 0.0, None)
    with pytest.raises(network.UnreadableModel):
        MMR().prepare(models.build(head="maxout"), x, y, 0.0, None)


@pytest.mark.parametrize("options", [{"gamma_1": 0}, {"lambda_inf": -1}, {"nearest": (0.2, 0)}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        MMR(**options)
