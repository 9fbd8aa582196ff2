import dataclasses

import numpy as np
import pytest

from tropical import experiments, models, records, training
from tropical.experiments import Cell, Run, tasks
from tropical.experiments.store import Store


def test_mmr_keeps_the_strength_that_does_best_on_held_out_training_images(tmp_path, monkeypatch, sample):
    monkeypatch.setitem(models.BACKBONES, "cnn", lambda x: models.layers.Flatten()(x))
    run = Run("mnist-sample", "mmr", 1, images=2000, strengths=(0.01, 1e4), warm_up=1)
    store = Store.of("quick", tmp_path)
    tasks.train(run, store)
    record = records.read(store.training(run))
    errors = record.figures["validation_error"]
    best = float(min(errors, key=errors.get))
    assert len(set(errors.values())) == 2

    # The trials leave no trace in the weights.
    model, x, y = models.build(head="dense"), sample.x_train[:2000], sample.y_train[:2000]
    training.train(model, x, y, epochs=1)
    training.train(model, x, y, epochs=1, objective=training.MMR.for_budget(0.1, best))
    assert record.weights == records.digest(*model.get_weights())
    assert not list(tmp_path.rglob("*.npz"))


def test_the_papers_adversarial_resnet_trains_and_is_attacked_at_a_tiny_size(tmp_path, monkeypatch, sample):
    x = np.pad(sample.x_train[:4], ((0, 0), (2, 2), (2, 2), (0, 0))).repeat(3, axis=-1)
    colour = dataclasses.replace(sample, x_train=x, x_test=x, y_test=sample.y_train[:4])
    monkeypatch.setattr(tasks, "_load", lambda name: dataclasses.replace(colour, y_train=colour.y_test))
    (cell,) = experiments.cells("paper", data="cifar10", model="tropical-at", attack="pgd-linf")
    run = dataclasses.replace(cell.run, epochs=1, steps=1)
    tiny, store = Cell(run, cell.attack, 4, 4, cell.options | {"steps": 1}), Store.of("paper", tmp_path)
    assert experiments.run([tiny], profile="paper", folder=tmp_path) == {}
    settings = records.read(store.training(run)).settings
    assert settings["parameters"] > 23e6 and settings["objective"].startswith("Adversarial")
    assert max(records.read(store.cell(tiny)).figures["distance"]) <= 4 / 255 + 1e-6


def test_a_model_that_was_not_trained_names_the_command(tmp_path):
    with pytest.raises(FileNotFoundError, match="tropical reproduce --profile paper"):
        experiments.model_path("dense", profile="paper", folder=tmp_path)
