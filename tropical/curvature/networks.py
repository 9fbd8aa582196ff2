"""The three architectures of the curvature paper."""

import keras

from tropical.layers import TropicalHead

__all__ = ["ARCHITECTURES", "build"]

#: For each architecture, the channels of its 6 × 6 convolutions and the widths of its hidden dense layers.
ARCHITECTURES = {
    "two-layer": ((), (20, 15)),
    "four-layer": ((), (15, 25, 20, 15)),
    "cnn": ((6, 16), (120, 84)),
}


def build(architecture: str, *, head: str = "dense", seed: int = 0) -> keras.Model:
    """Build an untrained network that maps MNIST pixels in [0, 1] to ten logits.

    Parameters
    ----------
    architecture
        ``"two-layer"`` (784-20-15-10), ``"four-layer"`` (784-15-25-20-15-10) or ``"cnn"`` (6 then 16
        kernels of 6 × 6 with stride 2, then 120, 84 and 10 units).
    head
        ``"dense"``, as in the paper, or ``"tropical"``. The layers below start from the same weights.
    seed
        Fixes the initial weights.
    """
    if architecture not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {architecture!r}: choose from {', '.join(ARCHITECTURES)}")
    if head not in ("dense", "tropical"):
        raise ValueError(f"unknown head {head!r}: choose dense or tropical")
    channels, widths = ARCHITECTURES[architecture]
    keras.utils.set_random_seed(seed)
    model = keras.Sequential([keras.Input((28, 28, 1))], name=architecture.replace("-", "_"))
    for index, count in enumerate(channels, 1):
        model.add(keras.layers.Conv2D(count, 6, strides=2, activation="relu", name=f"conv{index}"))
    model.add(keras.layers.Flatten(name="flatten"))
    for index, width in enumerate(widths, 1):
        model.add(keras.layers.Dense(width, activation="relu", name=f"dense{index}"))
    model.add((keras.layers.Dense if head == "dense" else TropicalHead)(10, name="logits"))
    return model
