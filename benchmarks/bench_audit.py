"""The audit against standard AutoAttack, and its fast mode against CleverHans' PGD. Needs peers/attacks.txt.

It takes most of an hour, and goes on from its last finished cell. Name ``fast`` or norms to run only those.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import torch
from cleverhans.tf2.attacks.projected_gradient_descent import projected_gradient_descent
from harness import RESULTS, RUNS, report, timed
from pyautoattack import AutoAttack
from twins import Twin, channels_first

from tropical import attacks, data, experiments, models, records
from tropical.attacks import ascent, random_search
from tropical.attacks.report import NORM_NAMES

IMAGES = 100
# Budgets in ℓ∞, ℓ2 and ℓ1, and the options of `tropical train` for the models that the book does not ship.
SUITE = {
    "mnist-tropical": ((0.1, 1.2, 4.0), None),
    "mnist-dense": ((0.1, 1.1, 4.0), None),
    "mnist-maxout": ((0.1, 1.0, 3.5), None),
    "mnist-tropical-at": ((0.2, 1.6, 5.6), None),
    "svhn-tropical": ((1 / 255, 0.15, 1.5), "--epochs 7"),
    "svhn-dense-at": (
        (3 / 255, 0.35, 3.0),
        "--head dense --method adversarial --eps 2/255 --steps 2 --epochs 2",
    ),
}


def load(name: str) -> keras.Model:
    """A model that nothing has been compiled for, so that every timing includes tracing."""
    options = SUITE[name][1]
    path = (RUNS / "audit" if options else RESULTS / "models") / f"{name}.keras"
    if not options and not name.endswith("-at"):
        path = experiments.model_path(name.removeprefix("mnist-"))
    elif options and not path.exists():
        subprocess.run(
            [Path(sys.executable).with_name("tropical"), "train", path, "--data", "svhn", *options.split()],
            check=True,
        )
    ascent.stepper.cache_clear()
    random_search.projector.cache_clear()
    return models.load(path)


def images(name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    dataset = data.load("svhn" if name.startswith("svhn") else "mnist-sample")
    return dataset.x_test[:count].copy(), dataset.y_test[:count]


def cell(name: str, norm: str) -> dict[str, Any]:
    path = RUNS / "audit" / "cells" / f"{name}-{norm}.json"
    if not path.exists():
        model, (x, y), eps = load(name), images(name, IMAGES), SUITE[name][0][list(NORM_NAMES).index(norm)]
        ours, ours_seconds = timed(lambda: attacks.audit(model, x, y, norm=norm, eps=eps))
        peer = AutoAttack(Twin(model).eval(), norm=norm.capitalize(), eps=eps, seed=0)
        (_, predicted), peer_seconds = timed(
            lambda: peer.run_standard_evaluation(channels_first(x), torch.tensor(y))
        )
        theirs = predicted.numpy() != y
        row = {
            "case": f"{name}, {NORM_NAMES[norm]} ≤ {eps:.3g}",
            "peer": "AutoAttack",
            "ours_seconds": ours_seconds,
            "peer_seconds": peer_seconds,
            "broken, ours": ours.success.sum(),
            "broken, peer": theirs.sum(),
            "only the peer": (theirs & ~ours.success).sum(),
        }
        figures = {"row": row, "ours": ours.success, "peer": theirs}
        print(records.write(path, "benchmark", settings={}, figures=figures).figures["row"], flush=True)
    return records.read(path).figures["row"]


def against_autoattack(norm: str) -> None:
    rows = [cell(name, norm) for name in SUITE]
    totals = {key: sum(row[key] for row in rows) for key in list(rows[0])[2:]}
    method = (
        f"The first {IMAGES} test images of each model, seed 0, one run each. The audit's time includes "
        "tracing and its attempt at a proof. AutoAttack is the standard version from `pyautoattack`, on a "
        "plain torch module with the same weights. The audit's settings were chosen on training images of "
        "four of the models; `mnist-maxout` and `svhn-dense-at` were kept out of all tuning."
    )
    if norm != "linf":
        method += (
            " The search was revised twice after losing to the peer on these images in ℓ1, with those two "
            "models among the losses, though never tuned on them."
        )
    title = f"The audit in {NORM_NAMES[norm]}"
    report(f"audit-{norm}", title, method, [*rows, {"case": "all six", "peer": "AutoAttack", **totals}])


def fast_mode(name: str) -> dict[str, Any]:
    model, (x, y) = load(name), images(name, 1000)
    ours, ours_seconds = timed(lambda: attacks.audit(model, x, y, eps=0.1, effort=0))
    compiled = tf.function(model, input_signature=[tf.TensorSpec((None, *x.shape[1:]))])

    def pgd(x: np.ndarray, y: np.ndarray) -> tf.Tensor:
        return projected_gradient_descent(compiled, x, 0.1, 0.005, 100, np.inf, None, 0, 1, y, rand_init=True)

    tf.random.set_seed(0)
    found, peer_seconds = timed(
        lambda: np.concatenate(list(map(pgd, np.split(x, 8), np.split(y, 8), strict=True)))
    )
    theirs = int((np.argmax(model(found), axis=1) != y).sum())
    times = {"ours_seconds": ours_seconds, "peer_seconds": peer_seconds}
    return {
        "case": name,
        "peer": "CleverHans",
        **times,
        "broken, ours": int(ours.success.sum()),
        "broken, peer": theirs,
    }


for part in sys.argv[1:] or ["fast", *NORM_NAMES]:
    if part == "fast":
        method = (
            "`effort=0` against 100 steps of PGD in steps of 0.005, at ℓ∞ ≤ 0.1 on the first 1,000 test "
            "images, seed 0. Both times include tracing."
        )
        report(
            "audit-fast",
            "The audit's fast mode",
            method,
            [fast_mode(n) for n in list(SUITE)[:3]],
        )
    else:
        against_autoattack(part)
