"""Why a tropical head is slow to start on ResNet50, and what helps: `python studies/resnet_start.py`.

Each variant trains for one epoch of CIFAR-10, and is measured on the last 1,000 training images, which it
never sees. A variant that has its record is skipped.
"""

from pathlib import Path

import keras

from tropical import data, layers, models, training
from tropical.layers import Tensor

RESULTS = Path(__file__).resolve().parents[1] / "book" / "results" / "resnet-start"
HELD_OUT = 1000


class Smoothed(training.Objective):
    def loss(self, model: keras.Model, progress: Tensor, *tensors: Tensor) -> Tensor:
        with layers.smoothed(0.1):
            return super().loss(model, progress, *tensors)


def build(variant: str) -> keras.Model:
    model = models.build("resnet50", "dense" if variant == "dense" else "tropical", (32, 32, 3))
    if variant != "normalised":
        return model
    features = keras.layers.BatchNormalization()(model.get_layer("features").output)
    return keras.Model(model.input, model.get_layer("head")(features))


def shared_maximum(model: keras.Model, x: Tensor) -> float:
    """The share of images for which one feature gives the maximum in the distance to every prototype."""
    features = keras.Model(model.input, model.layers[-2].output).predict(x, verbose=0)
    chosen = (features[:, None] - model.layers[-1].prototypes).argmax(axis=-1)
    return float((chosen == chosen[:, :1]).all(axis=1).mean())


cifar = data.load("cifar10")
x, y = cifar.x_train, cifar.y_train
for variant in ("tropical", "smoothed", "normalised", "dense"):
    path = RESULTS / f"{variant}.json"
    if path.exists():
        continue
    model, objective = build(variant), Smoothed() if variant == "smoothed" else None
    history = training.train(model, x[:-HELD_OUT], y[:-HELD_OUT], objective=objective, epochs=1)
    figures = {"held_out_accuracy": training.accuracy(model, x[-HELD_OUT:], y[-HELD_OUT:])}
    if variant != "dense":
        figures["shared_maximum"] = shared_maximum(model, x[-HELD_OUT:])
    history.save(path, model, **figures)
    print(variant, history.loss, figures, flush=True)
