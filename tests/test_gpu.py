"""What a GPU could get wrong. These tests also run, and pass more easily, without one."""

import numpy as np
import pytest

from tropical import attacks, backend, experiments, models, threats, training


@pytest.fixture(scope="module")
def dense():
    return models.load(experiments.model_path("dense"))


def test_logits_change_with_the_batch_by_less_than_the_searches_allow(dense, sample):
    whole, single = (threats.check(dense, sample.x_test[:256], batch_size=size) for size in (256, 1))
    logits = whole.logits()
    assert (
        whole.classifier.precision * np.abs(logits).max(axis=1) > np.abs(logits - single.logits()).T
    ).all()


def test_examples_on_the_boundary_hold_one_at_a_time(dense, sample):
    x, y = sample.x_test[:32], sample.y_test[:32]
    found = attacks.minimum_norm(dense, x, y, norm="l2", effort=0)
    assert found.success.all()
    assert (threats.check(dense, found.adversarial, batch_size=1).y != y).all()


def test_a_seed_fixes_the_weights_of_a_cnn(sample):
    weights = []
    for _ in range(2):
        model = models.build("cnn", "tropical")
        objective = training.Adversarial(steps=2)
        training.train(model, sample.x_train[:512], sample.y_train[:512], objective=objective, epochs=1)
        weights.append(np.concatenate([w.ravel() for w in model.get_weights()]))
    np.testing.assert_array_equal(*weights)


@pytest.mark.skipif(backend.NAME != "torch", reason="PyTorch's own settings")
@pytest.mark.parametrize("spelling", ["old", "new"])
def test_a_users_choice_of_tf32_is_set_aside_and_put_back(spelling):
    import torch

    rng = np.random.default_rng(0)
    x, w = rng.random((256, 512), np.float32), rng.standard_normal((512, 16), np.float32)
    try:
        if spelling == "old":
            torch.set_float32_matmul_precision("high")
        else:
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        logits = threats.check(lambda rows: rows @ backend.tensor(w), x).logits()
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose(logits, x.astype(float) @ w, atol=2e-4)


def test_a_numpy_function_is_audited_though_it_cannot_read_a_gpus_tensors(monkeypatch):
    if not backend.gpus():
        monkeypatch.setattr(backend, "gpus", lambda: ["a stand-in"])
    monkeypatch.setattr(backend, "on_cpu", backend.array)

    def model(x):
        if not isinstance(x, np.ndarray):
            raise TypeError("this tensor is on the GPU")
        return np.concatenate([0.5 - x, x - 0.5], axis=1)

    report = attacks.audit(model, [[0.1], [0.45], [0.58], [0.7]], [0, 0, 1, 1], eps=0.1)
    assert report.success.tolist() == [False, True, True, False]
