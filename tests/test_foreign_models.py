"""Models that the library was not written around. Each feature works, or names what it cannot read."""

import keras
import numpy as np
import pytest
from keras import layers

from tropical import attacks, backend, certificates, curvature, models, network, training
from tropical.layers import TropicalHead


def application():
    body = keras.applications.MobileNet((32, 32, 3), alpha=0.25, include_top=False, weights=None)
    cut = keras.Model(body.input, body.get_layer("conv_pw_2_relu").output)
    return keras.Sequential([body.input, cut, layers.GlobalAveragePooling2D(), TropicalHead(3)])


def residual():
    x = keras.Input((6, 6, 3))
    hidden = layers.Conv2D(4, 3, activation="relu")(x)
    hidden = layers.Add(name="skip")([hidden, layers.Conv2D(4, 3, padding="same")(hidden)])
    return keras.Model(x, TropicalHead(3)(layers.Flatten()(hidden)))


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.hidden, self.head = layers.Dense(8, "gelu"), TropicalHead(3)

    def call(self, x):
        return self.head(self.hidden(x))


def task(shape):
    """Three classes, told apart by their brightness."""
    rng = np.random.default_rng(0)
    y = np.arange(24) % 3
    return (0.2 * rng.random((24, *shape)).T + 0.4 * y).T.astype("float32"), y


def assert_audit_is_true(model, x):
    def predict(x):
        return backend.array(model(backend.tensor(x))).argmax(axis=1)

    y = predict(x)
    report = attacks.audit(model, x, y, eps=1.0, effort=0)
    assert np.array_equal(report.success, predict(report.adversarial) != y)
    # With this budget any input can become any other.
    assert report.success.all() or len(set(y)) == 1


@pytest.mark.parametrize(
    ("make", "shape", "named"),
    [
        (application, (32, 32, 3), "conv1_relu"),
        (residual, (6, 6, 3), "skip"),
        (Subclassed, (5,), "Subclassed"),
    ],
)
def test_a_model_that_is_no_plain_chain_trains_is_audited_and_is_refused_a_proof(make, shape, named):
    keras.utils.set_random_seed(0)
    model, (x, y) = make(), task(shape)
    objective = training.Adversarial(eps=0.01, steps=1)
    history = training.train(model, x, y, objective=objective, epochs=20, learning_rate=0.02)
    assert history.loss[-1] < history.loss[0]
    assert_audit_is_true(model, x)
    for feature in (
        certificates.certify,
        certificates.exact_radius,
        lambda m, x, _: curvature.neural_ricci(m, x),
    ):
        with pytest.raises(network.UnreadableModel, match=named):
            feature(model, x, y)


def test_a_tabular_model_in_raw_units_has_every_feature(tmp_path):
    keras.utils.set_random_seed(0)
    x, y = task((4,))
    x, normalise = x * np.float32([100, 50, 200, 80]) + 1000, layers.Normalization()
    normalise.adapt(x)
    model = keras.Sequential([keras.Input((4,)), normalise, layers.Dense(6, "relu"), TropicalHead(3)])
    training.train(model, x, y, epochs=100, learning_rate=0.03)
    models.save(model, tmp_path / "m.keras")
    model, x, y = models.load(tmp_path / "m.keras"), x[:4], y[:4]

    radius = certificates.exact_radius(model, x, y, bounds=None)
    assert radius.exact.all()
    assert (certificates.certified_radius(model, x, y, bounds=None) > 0).all()
    assert not certificates.certify(model, x, y, eps=1.01 * radius.upper.max(), bounds=None).any()
    assert attacks.audit(model, x, y, eps=1.05 * radius.upper.max(), bounds=None).success.all()
    assert all(result.size for result in curvature.neural_ricci(model, x))


def test_adapting_a_normalisation_again_outdates_its_proofs():
    model = keras.Sequential([keras.Input((1,)), layers.Normalization(), layers.Dense(1)])
    model.layers[1].set_weights([np.ones((1, 1)), np.zeros(1)])
    for mean, proved in ((0.0, True), (0.45, False)):
        model.layers[0].adapt(np.float32([[mean - 1], [mean + 1]]))
        assert certificates.certify(model, [[0.5]], [1], eps=0.1)[0] == proved
        assert attacks.audit(model, [[0.5]], [1], eps=0.1, prove=False).success[0] != proved


@pytest.mark.skipif(backend.NAME != "torch", reason="needs the PyTorch back end")
def test_a_torch_module_takes_a_tropical_head_and_is_audited():
    import torch

    keras.utils.set_random_seed(0)
    head = TropicalHead(3)
    head.build((None, 32))
    module, (x, y) = torch.nn.Sequential(torch.nn.Linear(5, 32), torch.nn.ReLU(), head), task((5,))
    inputs, labels = backend.tensor(x), backend.tensor(y).long()
    module.to(inputs.device)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(300):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(inputs), labels).backward()
        optimiser.step()
    assert training.accuracy(module, x, y) > 0.9
    assert_audit_is_true(module, x)
    for feature in (certificates.certify, training.train):
        with pytest.raises(ValueError, match="Keras model"):
            feature(module, x, y)
