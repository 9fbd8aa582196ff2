import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

from tropical import models
from tropical.data import files


@pytest.mark.parametrize(
    ("backbone", "shape", "head", "parameters"),
    [
        ("cnn", (28, 28, 1), "dense", 112_074),
        ("cnn", (28, 28, 1), "maxout", 241_424),
        ("cnn", (28, 28, 1), "tropical", 112_074),
        ("cnn", (32, 32, 3), "dense", 141_898),
        ("cnn", (32, 32, 3), "maxout", 271_248),
        ("cnn", (32, 32, 3), "tropical", 141_898),
        ("resnet50", (32, 32, 3), "dense", 23_666_378),
        ("resnet50", (32, 32, 3), "maxout", 23_795_728),
        ("resnet50", (32, 32, 3), "tropical", 23_666_378),
    ],
)
def test_parameter_counts_equal_table_6(backbone, shape, head, parameters):
    assert sum(np.prod(v.shape) for v in models.build(backbone, head, shape).trainable_weights) == parameters


def test_one_seed_gives_every_head_the_same_backbone():
    state = random.getstate()
    first, second, other = (
        models.features(models.build(head=head, seed=seed)).get_weights()[-2]
        for head, seed in (("dense", 1), ("tropical", 1), ("dense", 2))
    )
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, other)
    assert random.getstate() == state


@pytest.mark.parametrize("head", models.HEADS)
def test_saving_keeps_the_logits(tmp_path, sample, head):
    model = models.build(head=head)
    models.save(model, tmp_path / "m.keras")
    both = (
        keras.ops.convert_to_numpy(m(sample.x_test[:3])) for m in (model, models.load(tmp_path / "m.keras"))
    )
    np.testing.assert_array_equal(*both)


def test_a_truncated_model_is_named(tmp_path):
    models.save(models.build(), path := tmp_path / "cut.keras")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match=r"cut\.keras"):
        models.load(path)


def test_a_model_that_would_run_code_is_refused(tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    with pytest.raises(ValueError, match=r"code\.keras"):
        models.load(tmp_path / "code.keras")


def test_a_model_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    models.save(models.build(), tmp_path / "big.keras")
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match=r"big\.keras.*limit"):
        models.load(tmp_path / "big.keras")


def test_an_unknown_head_lists_the_choices():
    with pytest.raises(ValueError, match="dense, maxout, tropical"):
        models.build(head="relu")


def test_other_users_of_pythons_generator_do_not_change_the_weights(monkeypatch):
    quiet, cnn = models.build(seed=3).get_weights(), models.BACKBONES["cnn"]

    def interrupted(x):
        random.random()  # as another thread may, at any moment
        return cnn(x)

    monkeypatch.setitem(models.BACKBONES, "cnn", interrupted)
    assert all(map(np.array_equal, quiet, models.build(seed=3).get_weights(), strict=True))


def test_a_small_file_that_describes_huge_weights_is_refused(tmp_path):
    models.save(keras.Sequential([keras.Input((784,)), keras.layers.Dense(20)]), tmp_path / "a.keras")
    with zipfile.ZipFile(tmp_path / "a.keras") as old, zipfile.ZipFile(tmp_path / "b.keras", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"units": 20', b'"units": 2000000000'))
    with pytest.raises(ValueError, match=r"b\.keras.*past the limit of 8 GiB"):
        models.load(tmp_path / "b.keras")


def test_models_that_are_built_in_several_threads_get_the_weights_of_their_seeds():
    def weights(seed):
        return models.build(input_shape=(18, 18, 1), seed=seed).get_weights()

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(weights, range(8)))
    np.testing.assert_equal(found, [weights(seed) for seed in range(8)])
