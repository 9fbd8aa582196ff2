"""A proof against a forward pass, and an MMR step against the dense Jacobian.

`python benchmarks/bench_certificates.py [certify] [mmr]`. Reading the peak of memory needs Unix.
"""

import math
import resource
import sys

import keras
import numpy as np
import tensorflow as tf
from harness import race, report
from keras import ops

from tropical import backend, certificates, data, models, network
from tropical.backend import Tensor
from tropical.certificates.hyperplanes import FAR, Distances
from tropical.training.mmr import MMR

CERTIFY = """\
`certify` in ℓ∞ at ε = 0.1, with its input checks, against the compiled forward pass of the same model on
the same MNIST images, at whichever of the batch sizes 32, 128 and 512 is fastest. The models are untrained,
which changes neither time. Times are medians of three runs after a warm-up. Here a proof is meant to be
*slower*: the aim is at most four forward passes."""

STEP = """\
The regulariser and its gradient for the paper's CNN on MNIST, which is all of a training step but the plain
cross-entropy. The dense formulation pushes the 784 × 784 identity matrix through the linearised network; it
is compiled with XLA or without, whichever is faster, and must give the same value and gradient. It needs far
more memory, so it is timed on single images and its time is multiplied by 128. Times are medians of three
runs after a warm-up. Memory is the whole process's peak after our steps."""


def certify_rows(x: np.ndarray, y: np.ndarray) -> list[dict]:
    rows = []
    for backbone, head, n in (
        ("cnn", "dense", 2000),
        ("cnn", "tropical", 2000),
        ("strided", "tropical", 2000),
        ("strided", "tropical", 20_000),
    ):
        rows.append(
            certify_row(models.build(backbone, head), np.resize(x, (n, *x.shape[1:])), np.resize(y, n))
        )
    return rows


def certify_row(model: keras.Model, x: np.ndarray, y: np.ndarray) -> dict:
    forward = backend.compile(lambda batch: model(batch, training=False))

    def passes(size: int, n: int) -> None:
        for start in range(0, n, size):
            backend.array(forward(x[start : start + size]))

    sizes = (32, 128, 512)
    best = sizes[np.argmin(race(*(lambda size=size: passes(size, 1024) for size in sizes), repeats=1))]
    ours, peer = race(lambda: certificates.certify(model, x, y), lambda: passes(best, len(x)), repeats=3)
    case = f"{model.name.replace('_', ', ')} head, {len(x):,} images"
    return {
        "case": case,
        "peer": "one forward pass",
        "ours_seconds": ours,
        "peer_seconds": peer,
        "forward passes": ours / peer,
    }


def dense_distances(net: network.Network, x: Tensor, y: Tensor) -> tuple[Distances, Distances]:
    """The distances for one image, from Jacobians that have a row for every pixel."""
    d, activations = math.prod(net.input_shape), net.activations(x)
    jacobian, hidden = ops.reshape(ops.eye(d), (d, *net.input_shape)), []

    def distances(values: Tensor, jacobian: Tensor) -> Distances:
        size, values = ops.abs(ops.reshape(jacobian, (d, -1))), ops.reshape(values, (1, -1))
        norms = ops.max(size, axis=0), ops.sum(size, axis=0)
        return Distances(*(ops.where(norm > 1e-12, values / ops.maximum(norm, 1e-12), FAR) for norm in norms))

    for stage, before in zip(net.stages, activations, strict=False):
        if isinstance(stage, network.Affine):
            jacobian = stage.linear(jacobian, stage.weights()[0])
        elif isinstance(stage, network.Relu):
            hidden.append(distances(ops.abs(before), jacobian))
            jacobian = jacobian * ops.cast(before > 0, "float32")
        elif isinstance(stage, network.MaxPool):
            windows = stage.windows()
            place = ops.argmax(ops.take(ops.ravel(before), windows, axis=0), axis=1, keepdims=True)
            winners = ops.ravel(ops.take_along_axis(windows, place, axis=1))
            jacobian = ops.reshape(
                ops.take(ops.reshape(jacobian, (d, -1)), winners, axis=1), (d, *stage.output_shape)
            )
        else:
            jacobian = stage(jacobian)
    own = ops.one_hot(y, net.classes)
    gaps = (ops.sum(value * own, axis=1, keepdims=True) - value for value in (activations[-1], jacobian))
    return Distances(*(ops.concatenate(parts, axis=1) for parts in zip(*hidden, strict=True))), distances(
        *gaps
    )


def step_rows(x: np.ndarray, y: np.ndarray) -> list[dict]:
    model, objective, rng = models.build("cnn", "dense"), MMR(), np.random.default_rng(0)
    net = network.read(model)

    def ours(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return backend.array(objective.prepare(model, x, y, 0.5, rng)[2])

    def dense(x: Tensor, y: Tensor) -> Tensor:
        value, gradients = backend.weight_gradients(
            lambda: ops.sum(objective.penalty(*dense_distances(net, x, y), y, 0.5)), model.trainable_variables
        )
        return ops.concatenate([ops.ravel(part) for part in (value, *gradients)])

    ours(x[:128], y[:128])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    forms = [tf.function(dense, autograph=False, jit_compile=xla) for xla in (False, True)]
    # Noise breaks the ties of a flat background, at which the two could pick different subgradients.
    noisy = (x[:1] + rng.random(x[:1].shape, dtype=np.float32)) / 2
    expected = backend.array(forms[0](noisy, y[:1]))
    assert np.linalg.norm(ours(noisy, y[:1]) - expected) < 1e-3 * np.linalg.norm(expected)
    peers = (lambda form=form: backend.array(form(x[:1], y[:1])) for form in forms)
    fast, *slow = race(lambda: ours(x[:128], y[:128]), *peers, repeats=3)
    row = {"case": "the paper's CNN, batch 128", "peer": "dense Jacobian", "ours_seconds": fast}
    return [row | {"peer_seconds": 128 * min(slow), "our peak, GB": peak / 1e9}]


if __name__ == "__main__":
    digits, chosen = data.load("mnist-sample"), sys.argv[1:] or ("mmr", "certify")
    if "mmr" in chosen:
        report(
            "certificates-mmr",
            "A training step of MMR-Universal",
            STEP,
            step_rows(digits.x_train, digits.y_train),
        )
    if "certify" in chosen:
        report("certificates", "The cost of a proof", CERTIFY, certify_rows(digits.x_train, digits.y_train))
