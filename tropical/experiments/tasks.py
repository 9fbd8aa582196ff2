"""The two units of work. Each writes its files atomically, so it is safe to kill one or to run it twice."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from tropical import attacks, data, models, records, threats, training
from tropical.experiments.grid import Cell, Run
from tropical.experiments.store import Store
from tropical.training.loop import held_out_figures

# The last training images, which are held out wherever a setting is chosen.
_VALIDATION = 1000
_TRIAL_IMAGES, _TRIAL_BATCH = 1536, 32
_load = functools.lru_cache(maxsize=1)(data.load)


@functools.lru_cache(maxsize=1)
def _model(path: Path, weights: str | None) -> Any:
    model = models.load(path)
    if records.digest(*model.get_weights()) != weights:
        raise ValueError(f"{path} does not hold the weights that its training record names; delete it")
    return model


def untrained(run: Run, dataset: data.Dataset) -> tuple[Any, training.Objective]:
    """A run's model before training, and its objective."""
    objective = training.Objective()
    if run.model == "mmr":
        objective = training.MMR.for_budget(run.eps)
    elif run.steps:
        objective = training.Adversarial(run.eps, run.steps)
    head = "dense" if run.model == "mmr" else run.model.removesuffix("-at")
    shape = dataset.x_train.shape[1:]
    return models.build(run.backbone, head, shape, dataset.classes, seed=run.seed), objective


def _trial(run: Run, model: Any, dataset: data.Dataset, strength: float) -> float:
    """The held-out error under a fast audit after a short spell of MMR. The model keeps its weights."""
    weights, objective = model.get_weights(), training.MMR.for_budget(run.eps, strength)
    x, y = (a[:-_VALIDATION][:_TRIAL_IMAGES] for a in (dataset.x_train, dataset.y_train))
    training.train(model, x, y, objective=objective, epochs=1, batch_size=_TRIAL_BATCH, seed=run.seed)
    held_out = dataset.x_train[-_VALIDATION:], dataset.y_train[-_VALIDATION:]
    error = attacks.audit(model, *held_out, eps=run.eps, effort=0).error
    model.set_weights(weights)
    return error


def train(run: Run, store: Store) -> None:
    """Train a run's model, unless it is there."""
    checkpoint = store.checkpoint(run)
    if store.model(run).exists() and store.training(run).exists() and not checkpoint.exists():
        return
    dataset = _load(run.data)
    split = len(dataset.x_train) - (_VALIDATION if run.strengths else 0)
    x, y = dataset.x_train[:split][: run.images], dataset.y_train[:split][: run.images]
    (model, objective), figures = untrained(run, dataset), dict[str, Any]()
    if run.warm_up:
        figures["warm_up_loss"] = training.train(model, x, y, epochs=run.warm_up, seed=run.seed).loss
    if run.strengths:
        choice = checkpoint.with_suffix(".json")  # kept, since a GPU need not repeat its trials exactly
        if not choice.exists():
            errors = {str(strength): _trial(run, model, dataset, strength) for strength in run.strengths}
            records.write(choice, "trials", settings=vars(run), figures=errors, seed=run.seed)
        trials = figures["validation_error"] = records.read(choice).figures
        objective = training.MMR.for_budget(run.eps, float(min(trials, key=trials.__getitem__)))
    history = training.train(
        model, x, y, objective=objective, epochs=run.epochs, seed=run.seed, checkpoint=checkpoint
    )
    models.save(model, store.model(run))
    history.save(store.training(run), model, **held_out_figures(model, dataset), **figures)
    checkpoint.unlink(missing_ok=True)


def attack(cell: Cell, index: int, store: Store) -> None:
    """Attack one shard of a cell's images."""
    weights, dataset = records.read(store.training(cell.run)).weights, _load(cell.run.data)
    if len(dataset.x_test) < cell.images:
        raise ValueError(f"{cell.run.data} has {len(dataset.x_test)} test images here, not {cell.images}")
    model = _model(store.model(cell.run), weights)
    part = slice(index * cell.shard_size, min((index + 1) * cell.shard_size, cell.images))
    x, y = dataset.x_test[part], dataset.y_test[part]
    with records.Stopwatch() as watch:
        if cell.attack == "clean":
            result = attacks.Result(x, np.zeros(len(x)), threats.check(model, x).y != y)
        elif cell.attack == "carlini-wagner":
            result = attacks.carlini_wagner(model, x, y, **cell.options)
        else:
            result = getattr(attacks, cell.attack.partition("-")[0])(model, x, y, **cell.options, seed=index)
    records.write(
        store.shard(cell, index),
        "shard",
        settings=cell.options,
        figures={"success": result.success.astype(int), "distance": result.distance.round(6)},
        seed=index,
        data=records.digest(x, y),
        weights=weights,
        seconds=watch.seconds,
        cpu_seconds=watch.cpu_seconds,
    )
