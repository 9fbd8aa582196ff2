"""SPSA, which estimates the gradient from the model's outputs alone."""

from typing import Any

import numpy as np
from keras import ops

from tropical import backend, threats
from tropical.attacks import losses
from tropical.attacks.adam import adam
from tropical.attacks.result import Batch, Result, run
from tropical.backend import Tensor
from tropical.threats import Bounds

_LINF = threats.norm("linf")


@backend.compile
def _update(
    slopes: Tensor, delta: Tensor, mean: Tensor, square: Tensor, low: Tensor, high: Tensor, *numbers: Tensor
) -> tuple[Tensor, ...]:
    eps, learning_rate, step = numbers
    direction, mean, square = adam(slopes, mean, square, step)
    return _LINF.project(delta + learning_rate * direction, eps, low, high), mean, square


def spsa(
    model: Any,
    x: Any,
    y: Any,
    *,
    eps: float = 0.1,
    steps: int = 100,
    samples: int = 128,
    learning_rate: float | None = None,
    delta: float | None = None,
    bounds: Bounds = (0.0, 1.0),
    batch_size: int = 128,
    seed: int = 0,
) -> Result:
    """An ℓ∞ attack that needs no gradients: simultaneous perturbation stochastic approximation.

    A step draws ``samples`` vectors v of random signs, and averages ``v (f(x + δv) - f(x - δv)) / 2δ``, where
    f is the best rival's lead over the label. That costs ``2 samples`` forward passes. Adam follows the
    estimate from a random start, and an image leaves the batch as soon as it is misclassified.

    ``learning_rate`` and ``delta`` default to 0.005 of the range of ``bounds``, or to ``eps / 20`` without
    bounds. The probes, unlike the examples, may lie up to ``delta`` outside the bounds.
    """
    problem = threats.check(model, x, y, bounds=bounds, batch_size=batch_size)
    eps, steps, samples = (
        threats.budget(eps),
        threats.count(steps, "steps"),
        threats.count(samples, "samples"),
    )
    default = eps / 20 if problem.span is None else 0.005 * problem.span
    rate = default if learning_rate is None else threats.budget(learning_rate, "learning_rate")
    width = default if delta is None else threats.budget(delta, "delta")
    if eps and not width:
        raise ValueError("delta must be positive")
    classifier, rng = problem.classifier, np.random.default_rng(seed)

    def probe(points: Tensor, labels: Tensor, offsets: Tensor) -> Tensor:
        rows = ops.reshape(points[:, None] + offsets, (-1, offsets.shape[1]))
        return losses.lead(classifier.logits(rows), labels)

    leads = classifier.compiled("spsa", probe)
    together = max(1, problem.batch_size // (2 * samples))  # images whose probes fit in one batch

    def search(batch: Batch) -> np.ndarray:
        found = np.clip(eps * _LINF.start(rng, *batch.x.shape), batch.low, batch.high)
        mean, square, live = np.zeros_like(found), np.zeros_like(found), np.arange(len(batch))
        for step in range(1, steps + 1):
            lead = losses.leads(problem.logits(batch.x[live] + found[live]), batch.y[live])
            live = live[lead <= batch.tolerance[live]]
            if not len(live):
                break
            # All images share one draw of signs, so their estimates are one matrix product.
            signs = 2 * rng.integers(2, size=(samples, found.shape[1]), dtype=np.int8).astype(np.float32) - 1
            offsets = np.concatenate([signs, -signs]) * width
            parts = [backend.tensor(offsets[part]) for part in problem.batches(2 * samples)]
            groups = np.split(live, range(together, len(live), together))
            with backend.no_gradients():
                values = [
                    leads(batch.x[group] + found[group], batch.y[group].repeat(len(part)), part)
                    for group in groups
                    for part in parts
                ]
            pairs = backend.array(ops.concatenate(values)).reshape(len(live), 2, samples)
            slopes = np.nan_to_num(pairs[:, 0] - pairs[:, 1]) @ signs / (2 * width * samples)
            state = found[live], mean[live], square[live], batch.low[live], batch.high[live]
            found[live], mean[live], square[live] = map(
                backend.array, _update(slopes, *state, eps, rate, float(step))
            )
        return found

    return run(problem, search, _LINF, eps, "SPSA")
