"""The paper's networks: a backbone that makes features, and a head that turns them into logits."""

import math
import os
import random
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import keras
from keras import layers

from tropical import records
from tropical.data.files import check_archive, check_size, reading
from tropical.layers import Tensor, TropicalHead

# Building and loading each replace a part of Keras for a while, and must restore them in the same order.
_PATCHING = threading.RLock()


def _cnn(x: Tensor) -> Tensor:
    for pooled in (True, True, False):
        x = layers.Conv2D(64, 3, activation="relu")(x)
        x = layers.MaxPooling2D()(x) if pooled else x
    return layers.Flatten()(x)


def _strided(x: Tensor) -> Tensor:
    def finish(x: Tensor) -> Tensor:
        return layers.ReLU()(layers.BatchNormalization()(x))

    for filters, stride in ((32, 2), (32, 1), (64, 2)):
        x = finish(layers.Conv2D(filters, 3, strides=stride, padding="same", use_bias=False)(x))
    return finish(layers.Dense(256, use_bias=False)(layers.Flatten()(x)))


def _resnet50(x: Tensor) -> Tensor:
    return keras.applications.ResNet50(
        include_top=False, weights=None, input_shape=x.shape[1:], pooling="avg"
    )(x)


def _maxout(x: Tensor, classes: int) -> Tensor:
    """The difference of two maxout layers with 100 pieces a class."""
    halves = []
    for _ in range(2):
        pieces = layers.Dropout(0.5)(layers.Dense(100 * classes, activation="relu")(x))
        halves.append(keras.ops.max(layers.Reshape((classes, 100))(pieces), axis=-1))
    return layers.Subtract(name="head")(halves)


BACKBONES: dict[str, Callable[[Tensor], Tensor]] = {"cnn": _cnn, "strided": _strided, "resnet50": _resnet50}
HEADS: dict[str, Callable[..., Tensor]] = {
    "dense": lambda x, classes: layers.Dense(classes, name="head")(x),
    "maxout": _maxout,
    "tropical": lambda x, classes, **options: TropicalHead(classes, name="head", **options)(x),
}


def build(
    backbone: str = "cnn",
    head: str = "tropical",
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    features: int = 64,
    activation: str | None = "relu",
    seed: int = 0,
    **head_options: Any,
) -> keras.Model:
    """Build a classifier that takes pixels in [0, 1] and returns logits.

    Parameters
    ----------
    backbone
        ``"cnn"`` (the paper's Table 4), ``"resnet50"``, or ``"strided"``, a CNN without pooling for proofs.
    head
        ``"dense"``, ``"maxout"`` (Table 5) or ``"tropical"``.
    features, activation
        The width and activation of the dense layer named ``features``, which feeds the head.
    seed
        Fixes the first weights and the dropout. With one seed, all heads get the same backbone.
    head_options
        Passed to :class:`~tropical.layers.TropicalHead`, such as ``prototypes_per_class``.
    """
    for kind, name, table in (("backbone", backbone, BACKBONES), ("head", head, HEADS)):
        if name not in table:
            raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    if head_options and head != "tropical":
        raise ValueError(f"only a tropical head takes {', '.join(head_options)}")
    if len(input_shape) != 3:
        raise ValueError(f"input_shape must be (height, width, channels), not {tuple(input_shape)}")
    # Keras draws the seed of each initialiser from Python's generator. Seeding that one is not enough, since
    # other threads draw from it too, as a Dask worker's do.
    with _PATCHING, mock.patch("keras.src.random.seed_generator.python_random", random.Random(int(seed))):
        pixels = keras.Input(tuple(input_shape), name="pixels")
        x = BACKBONES[backbone](layers.Rescaling(2.0, -1.0)(pixels))
        x = layers.Dense(features, activation=activation, name="features")(x)
        return keras.Model(pixels, HEADS[head](x, classes, **head_options), name=f"{backbone}_{head}")


def features(model: keras.Model) -> keras.Model:
    """The part of a model from :func:`build` that comes before its head. The two share their weights."""
    return keras.Model(model.input, model.get_layer("features").output)


def save(model: keras.Model, path: str | os.PathLike[str]) -> None:
    """Save a model as a ``.keras`` file, atomically."""
    if Path(path).suffix != ".keras":
        raise ValueError(f"the name of a model file must end in .keras, unlike {path}")
    with records.atomic(path) as scratch:
        model.save(scratch)


def load(path: str | os.PathLike[str]) -> keras.Model:
    """Load a ``.keras`` file in Keras' safe mode, refusing one that is damaged or too large."""
    with _PATCHING:  # or this could be another thread's stand-in
        add_weight, sizes = keras.Layer.add_weight, []

    def counted(layer: keras.Layer, *args: Any, **options: Any) -> Any:
        """Keras makes the weights that the file's description asks for before it reads the stored ones."""
        shape = options.get("shape", args[0] if args else None)
        sizes.append(4 * math.prod(() if shape is None else shape))
        check_size(sum(sizes))
        return add_weight(layer, *args, **options)

    with _PATCHING, reading(Path(path)), mock.patch.object(keras.Layer, "add_weight", counted):
        check_archive(Path(path))
        try:
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        except TypeError as error:  # how Keras reports a class that it does not know
            raise ValueError(
                str(error).split("Exception encountered: ")[-1].split(" Full object")[0]
            ) from error
