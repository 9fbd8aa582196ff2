"""The audit's gradient search: short runs towards every rival, then long ones where they came close."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy.special import softmax

from tropical import backend
from tropical.attacks import losses
from tropical.attacks.hunt import Hunt
from tropical.backend import Tensor
from tropical.threats import Classifier, Norm
from tropical.threats.norms import unblocked, unit


@dataclasses.dataclass(frozen=True)
class Round:
    """Runs of ``steps`` steps towards each of an image's best ``rivals``, if its closeness is ``least``.

    With no ``restarts``, one run a rival leaves from the image. Otherwise that many leave from random points.
    With ``resume``, these lie round the image's best point so far. The stand-in for tropical layers cools
    from ``hot`` to ``cold``, and ``pace`` multiplies the length of the steps.

    With ``blur``, the first half of a run takes its gradients at noisy points, at first that many strides
    away. A network that was trained to be flat round its images shows there which pixels matter. A blurred
    run that is given one rival does not keep to it, but follows those that lead.
    """

    rivals: int
    restarts: int
    steps: int
    least: float = -np.inf
    hot: float = 0.1
    cold: float = 0.003
    blur: float = 0.0
    resume: bool = False
    pace: float = 1.0


_GLANCE = (Round(3, 0, 2, cold=0.01), Round(1, 0, 6))
FAST = {
    "linf": (*_GLANCE, Round(1, 1, 16, 0.85)),
    **dict.fromkeys(("l2", "l1"), (*_GLANCE, Round(1, 1, 16, blur=4))),
}
_SURVEY = (Round(9, 0, 3, cold=0.01), Round(2, 0, 12))
# The ℓ2 and ℓ1 balls hold many more local optima than the cube, and reach beyond what training flattened.
_WIDE, _NEAR = Round(1, 3, 40, 0.5, hot=0.2, blur=6), Round(1, 4, 50, 0.88, blur=3, resume=True)
STANDARD = {
    "linf": (*_SURVEY, Round(3, 1, 20, 0.6), Round(2, 2, 30, 0.8), Round(2, 3, 60, 0.92, hot=0.05)),
    "l2": (*_SURVEY, Round(1, 1, 30, blur=4), _WIDE, Round(2, 3, 40, 0.75, hot=0.2), _NEAR),
    "l1": (
        *_SURVEY,
        Round(1, 2, 30, blur=4),
        _WIDE,
        Round(2, 3, 40, 0.75, blur=2),
        # Long steps swap whole pixels in and out. Short ones then share out the last of the budget.
        Round(2, 3, 50, 0.85, hot=0.2, pace=6),
        _NEAR,
        Round(1, 4, 50, 0.92, blur=2, pace=6),
        Round(2, 2, 100, 0.95, pace=4),
        Round(2, 0, 40, 0.95, hot=0.01, resume=True, pace=0.12),
    ),
}
TRANSFER = (_SURVEY[0], Round(2, 0, 20))
#: What each further unit of effort adds.
EXTRA = (Round(9, 1, 20), Round(3, 3, 50, 0.4, hot=0.2, blur=4), Round(2, 8, 100, 0.75, hot=0.05), _NEAR)

# The length of a run's first step, in strides.
_FIRST_STEP = {"linf": 1.5, "l2": 2.5, "l1": 2.0}
# By how much the ball is widened at the start of a run, for successive restarts.
_SWELL = {"linf": (0, 0, 1), "l2": (0, 1, 0), "l1": (1, 2, 0)}


@functools.cache
def stepper(norm: Norm) -> Callable[..., Any]:
    """A projected step with momentum. It involves no model, so it is compiled once for all of them."""

    def step(gradient: Tensor, momentum: Tensor, delta: Tensor, *limits: Tensor) -> tuple[Tensor, Tensor]:
        low, high, eps, length = limits
        momentum = (0.5 if norm.name == "linf" else 0.25) * momentum + unit(gradient)
        # In ℓ1 a dense step beats a sparse one, since the projection keeps only its largest entries.
        free = (
            ops.sign(momentum)
            if norm.name == "linf"
            else unit(unblocked(momentum, low - delta, high - delta))
        )
        return norm.project(delta + length * free, eps, low, high), momentum

    return backend.compile(step)


def aim(y: np.ndarray, rival: np.ndarray, classes: int) -> np.ndarray:
    """Weights on the logits whose sum is the rival's lead over the label."""
    columns = np.arange(classes)
    return (columns == rival[:, None]).astype(np.float32) - (columns == y[:, None])


def _leaders(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Like :func:`aim`, with the rival's weight shared among those that lead, whatever the logits' scale."""
    own = np.arange(logits.shape[1]) == y[:, None]
    width = np.maximum(0.15 * logits.std(axis=1, keepdims=True), 1e-30)
    return softmax(np.where(own, -np.inf, logits / width), axis=1) - own


def _blur(seed: int, step: int, style: np.ndarray, d: int) -> np.ndarray:
    """Noise of about unit length, the same for every run of one style, whichever batch it is in."""
    noise = np.random.default_rng([seed, step]).standard_normal((style.max() + 1, d), np.float32)
    return noise[style] / d**0.5


def search(
    hunt: Hunt, rounds: Sequence[Round], rng: np.random.Generator, guide: Classifier | None = None
) -> None:
    """Run the rounds. With a ``guide``, gradients come from that model, while the real one still judges."""
    batch, (n, d) = hunt.batch, hunt.batch.x.shape
    classes, rows = batch.logits.shape[1], np.arange(n)
    clean = batch.logits - batch.logits[rows, batch.y, None]
    clean[rows, batch.y] = -np.inf
    reached = np.full_like(clean, -np.inf)  # each rival's best lead in a run of its own
    for number, plan in enumerate(rounds):
        slots = max(plan.restarts, 1)
        noise = hunt.norm.start(rng, slots, d) * bool(plan.restarts)
        detours = rng.standard_normal((slots, classes), dtype=np.float32)
        seed = int(rng.integers(2**32)) if plan.blur else 0
        # A margin that has not moved at all says nothing about how far the boundary is.
        unknown = (hunt.closeness <= 0) & (plan.least <= 0.6)
        images = np.flatnonzero(~hunt.broken & ((hunt.closeness >= plan.least) | unknown))
        order = np.lexsort((-clean[images], -reached[images]))[:, : min(plan.rivals, classes - 1)]
        # The likeliest runs go first, since an image that breaks needs none of its others.
        slot, rank, position = np.indices((slots, order.shape[1], len(images))).reshape(3, -1)
        for part in hunt.problem.batches(len(slot)):
            image, rival, style = images[position[part]], order[position[part], rank[part]], slot[part]
            start = hunt.eps[image, None] * noise[style] + (hunt.delta[image] if plan.resume else 0)
            gaps = _climb(hunt, plan, image, rival, start, detours[style], style, seed, guide)
            np.maximum.at(reached, (image, rival), gaps)
            hunt.report(0.9 * (number + part.stop / len(slot)) / len(rounds))


def _climb(
    hunt: Hunt,
    plan: Round,
    image: np.ndarray,
    rival: np.ndarray,
    start: np.ndarray,
    detour: np.ndarray,
    style: np.ndarray,
    seed: int,
    guide: Classifier | None,
) -> np.ndarray:
    """One batch of runs. Returns the best lead that each run's own rival reached."""
    real, step = hunt.problem.classifier, stepper(hunt.norm)
    batch = hunt.batch[image]
    weights, best = aim(batch.y, rival, batch.logits.shape[1]), np.full(len(image), -np.inf, np.float32)
    # Some runs begin in a larger ball that shrinks, which finds corners that are uphill from nowhere near.
    swell = np.array(_SWELL[hunt.norm.name], np.float32)[(style + bool(plan.restarts)) % 3]
    swell *= min(plan.pace, 1.0) * (plan.steps >= 8)
    live, delta, momentum = np.arange(len(image)), start.clip(batch.low, batch.high), np.zeros_like(start)
    inside, moved = np.full(len(image), not plan.resume), np.zeros(len(image), bool)
    for t in range(plan.steps + 1):
        if not (going := ~hunt.broken[image[live]]).all():
            live, batch, delta, momentum = live[going], batch[going], delta[going], momentum[going]
        if not len(live):
            break
        share, point = t / plan.steps, batch.x + delta
        fading = max(0.0, 1 - 2 * share)  # blur and swell both end halfway
        if blur := plan.blur * fading:
            noise = blur * hunt.stride[image[live], None] * _blur(seed, t, style[live], delta.shape[1])
            point = batch.x + (delta + noise).clip(batch.low, batch.high)
        if t < plan.steps:
            # Without blur, a restart first heads for a random mix of logits, to get away from the last run.
            target = weights[live] + (3 * detour[live] if plan.restarts and t < 2 and not blur else 0)
            temperature = plan.hot * (plan.cold / plan.hot) ** share
            logits, gradient = (guide or real).gradient(losses.weighted, point, target, temperature)
        if t == plan.steps or guide:
            logits = real.logits(point)
        hunt.passes += len(live)
        logits, valid = backend.array(logits), inside[live] & (not blur)
        if plan.blur and plan.rivals == 1:
            weights[live] = _leaders(Classifier.finite(logits), batch.y)
        logits, counted = logits[valid], live[valid]
        hunt.note(image[counted], logits, delta if valid.all() else delta[valid])
        best[counted] = np.maximum(best[counted], (logits * weights[counted]).sum(axis=1))
        if t < plan.steps:
            growth = swell[live] * fading
            inside[live] = growth == 0
            pace = plan.pace * max((1 + math.cos(math.pi * share)) / 2, 0.15 if plan.blur else 0.0)
            eps = hunt.eps[image[live]] * (1 + growth)
            length = hunt.stride[image[live]] * _FIRST_STEP[hunt.norm.name] * pace
            state = step(gradient, momentum, delta, batch.low, batch.high, eps[:, None], length[:, None])
            delta, momentum = map(backend.array, state)
            if t == min(2, plan.steps - 1):
                moved[live] = momentum.any(axis=1)
    if not guide:
        hunt.blind[image[live[~moved[live]]]] = True
    return best
