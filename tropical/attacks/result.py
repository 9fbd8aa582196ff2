"""The wrapper that every attack runs in. No attack grades its own work."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tropical.progress import progress
from tropical.threats import Norm, Problem


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """What an attack found.

    Attributes
    ----------
    adversarial
        The examples, in the shape of ``x``. An image that was misclassified to begin with is unchanged.
    distance
        The size of each perturbation, in the attack's norm.
    success
        Whether the model misclassifies the example. Clean errors count.
    """

    adversarial: np.ndarray
    distance: np.ndarray
    success: np.ndarray

    @property
    def error(self) -> float:
        """The share of images that are misclassified after the attack."""
        return float(self.success.mean())

    def __repr__(self) -> str:
        return f"Result({self.success.sum()} of {len(self.success)} images misclassified)"


@dataclasses.dataclass(frozen=True)
class Batch:
    """Correctly classified images as rows, with how far each pixel may move and their clean logits.

    A rival has to lead by ``tolerance`` before a search stops, so that its example stays adversarial when
    another batch size rounds differently.
    """

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    logits: np.ndarray
    tolerance: np.ndarray

    @classmethod
    def of(cls, problem: Problem, logits: np.ndarray, index: np.ndarray) -> Batch:
        x, logits = problem.flat[index], logits[index]
        tolerance = problem.classifier.precision * np.abs(logits).max(axis=1)
        return cls(x, problem.y[index], *problem.room(x), logits, tolerance)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: np.ndarray | slice) -> Batch:
        return Batch(*(array[index] for array in vars(self).values()))


def _perturbed(problem: Problem, x: np.ndarray, delta: np.ndarray, norm: Norm, eps: float) -> np.ndarray:
    """``x + delta`` in float32, inside the bounds and the budget even after rounding."""
    delta = np.nan_to_num(delta).astype(np.float64)
    if norm.order == np.inf:
        delta = delta.clip(-eps, eps)
    else:
        size = norm.size(delta)
        delta[size > eps] *= (eps * (1 - 1e-12) / size[size > eps])[:, None]
    new = (x + delta).astype(np.float32)
    new = np.where(np.abs(new.astype(np.float64) - x) > np.abs(delta), np.nextafter(new, x), new)
    return new.clip(problem.lower.ravel(), problem.upper.ravel())


def grade(problem: Problem, batch: Batch, delta: np.ndarray, norm: Norm, eps: float) -> Result:
    """Hold a search's perturbations to the rules, and see which of them the model really gets wrong."""
    found = _perturbed(problem, batch.x, delta, norm, eps)
    wrong = problem.logits(found).argmax(axis=1) != batch.y
    return Result(found, norm.size(found.astype(np.float64) - batch.x), wrong)


def run(problem: Problem, search: Callable[[Batch], np.ndarray], norm: Norm, eps: float, name: str) -> Result:
    """Give batches of correctly classified images to ``search``, and grade its perturbations."""
    logits = problem.logits()
    success = logits.argmax(axis=1) != problem.y
    adversarial, distance = problem.flat.copy(), np.zeros(len(success))
    todo = np.flatnonzero(~success & (eps > 0))
    with progress(len(todo), "image", desc=name) as bar:
        for index in (todo[part] for part in problem.batches(len(todo))):
            batch = Batch.of(problem, logits, index)
            found = grade(problem, batch, search(batch), norm, eps)
            adversarial[index], distance[index], success[index] = (
                found.adversarial,
                found.distance,
                found.success,
            )
            bar.update(len(index))
    return Result(adversarial.reshape(problem.shape), distance, success)


def need_gradients(problem: Problem, name: str) -> None:
    """Refuse a model that is cut off from its input, against which a gradient attack would do nothing."""
    if not problem.classifier.differentiable:
        raise ValueError(f"{name} needs gradients, but the model has none; use attacks.audit or attacks.spsa")
