"""The curvature experiments on full MNIST: ``python -m tropical.curvature.study [STUDY ...]``.

Each study writes one record for each network that it trains or reads, and skips the records that exist, so
it can be interrupted. The chapters read the records.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import keras
import numpy as np
import typer

from tropical import attacks, data, models, records, threats, training
from tropical.curvature import networks, statistics
from tropical.curvature.measures import MEASURES
from tropical.curvature.neural import LENGTHS, neural_ricci
from tropical.curvature.regulariser import CurvaturePenalty
from tropical.training.objectives import Adversarial

__all__ = ["STUDIES", "Setup", "Size", "run"]

#: The budgets of the paper's tables and figures.
BUDGETS = (0.03, 0.05, 0.07, 0.1, 0.2)
#: Where the distribution functions are tabulated.
GRID = np.concatenate([np.arange(-50, -10, 2.0), np.arange(-10, -2, 0.5), np.linspace(-2, 1, 61)]).round(2)
#: The label that each panel of the paper's Figure 1 shows.
FIGURE_LABELS = {"plain": 2, "decay": 4, "adversarial": 3}
# At the full budget from the first step, the narrow networks learn nothing.
_RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "decay": {"weight_decay": 1e-3},
    "adversarial": {"objective": Adversarial(eps=0.1, steps=10, ramp=0.3)},
    **{
        f"penalty-{measure}-{strength:g}": {"objective": CurvaturePenalty(strength, measure=measure)}
        for measure in MEASURES
        for strength in (0.3, 3.0)
    },
}


@dataclasses.dataclass(frozen=True)
class Size:
    """How large the studies are. The defaults are those of the book."""

    epochs: int = 10
    #: Test images of each label in a group.
    group: int = 70
    #: Test images for radii and audits. A fifth of them give mean curvatures.
    images: int = 500
    seeds: int = 2


@dataclasses.dataclass(frozen=True)
class Setup:
    """One network and how it is trained."""

    architecture: str
    recipe: str = "plain"
    head: str = "dense"
    seed: int = 0

    @property
    def name(self) -> str:
        """The stem of its files."""
        head = "" if self.head == "dense" else f"-{self.head}"
        return f"{self.architecture}-{self.recipe}{head}" + (f"-seed{self.seed}" if self.seed else "")

    def train(self, mnist: Any, size: Size, folder: Path) -> keras.Model:
        """Train it with Adam at 1e-3 on batches of 128, or load it if ``folder`` has it already."""
        path = folder / f"{self.name}.keras"
        if not path.exists():
            model = networks.build(self.architecture, head=self.head, seed=self.seed)
            recipe = _RECIPES[self.recipe]
            training.train(model, mnist.x_train, mnist.y_train, epochs=size.epochs, seed=self.seed, **recipe)
            models.save(model, path)
        return models.load(path)


#: The seven set-ups of the paper.
PAPER = (*(Setup(a, r) for a in ("two-layer", "four-layer") for r in FIGURE_LABELS), Setup("cnn"))


def _variants(model: keras.Model, x: np.ndarray) -> Iterator[tuple[str, list]]:
    for lengths, measure in itertools.product(LENGTHS, MEASURES):
        yield f"{lengths}/{measure}", neural_ricci(model, x, lengths, measure)


def _aucs(results: list) -> np.ndarray:
    return np.array([result.auc for result in results])


def _margins(model: keras.Model, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The logit of the label minus the largest other."""
    logits = threats.check(model, x, y).logits().astype(np.float64)
    own = np.arange(logits.shape[1]) == y[:, None]
    return logits[own] - np.where(own, -np.inf, logits).max(axis=1)


def _survives(model: keras.Model, x: np.ndarray, y: np.ndarray, eps: float) -> np.ndarray:
    """The paper's test of robustness: correct when clean, and after PGD."""
    options: dict[str, Any] = {"steps": 40, "step_size": 2 / 255, "random_start": False, "batch_size": 500}
    return ~attacks.pgd(model, x, y, eps=eps, **options).success


def tables(model: keras.Model, setup: Setup, x: np.ndarray, y: np.ndarray, size: Size) -> dict[str, Any]:
    """Tables I and II and Figures 1 and 2 for one set-up, under both lengths and both measures."""
    robust = [_survives(model, x, y, eps) for eps in BUDGETS]
    groups = np.array([statistics.first_of_each_label(mask, y, size.group) for mask in robust])
    used = groups.any(axis=0)
    groups, labels = groups[:, used], y[used]
    figures: dict[str, Any] = {
        "eps": BUDGETS,
        "accuracy": np.mean(_margins(model, x, y) > 0),
        "robust_accuracy": np.mean(robust, axis=1),
        "group_sizes": [np.bincount(labels[group], minlength=10) for group in groups],
        "grid": GRID,
    }
    for variant, results in _variants(model, x[used]) if used.any() else ():
        auc, negative = _aucs(results), np.array([result.negative for result in results])
        curves = []
        for group in groups & (labels == FIGURE_LABELS[setup.recipe]):
            pooled = [np.sort(results[k].curvatures) for k in np.flatnonzero(group)]
            shares = [np.searchsorted(kappa, GRID + 1e-12) / len(kappa) for kappa in pooled]
            curves.append(np.mean(shares, axis=0).round(4) if shares else None)
        by_label = [
            [statistics.group_mean(auc, labels, g & (labels == k)) for k in range(10)] for g in groups
        ]
        figures["edges"] = np.mean([result.size for result in results])
        figures[variant] = {
            "auc": [statistics.group_mean(auc, labels, group) for group in groups],
            "auc_change": [statistics.group_difference(auc, labels, group, groups[0]) for group in groups],
            "negative": [statistics.group_mean(negative, labels, group) for group in groups],
            "negative_change": [statistics.group_difference(negative, labels, g, groups[0]) for g in groups],
            "auc_by_label": np.round(by_label, 4),
            "cdf": curves,
        }
    return figures


def radii(model: keras.Model, setup: Setup, x: np.ndarray, y: np.ndarray, size: Size) -> dict[str, Any]:
    """For each correct image: the smallest ℓ∞ attack found, the logit margin, the ink and the four AUCs."""
    count = size.images // (4 if setup.architecture == "cnn" else 1)
    margin = _margins(model, x[:count], y[:count])
    x, y, margin = x[:count][margin > 0], y[:count][margin > 0], margin[margin > 0]
    found = attacks.minimum_norm(model, x, y, norm="linf")
    return {
        "images": count,
        "label": y,
        "radius": np.where(found.success, found.distance, np.inf).astype(float).round(5),
        "margin": margin.round(3),
        "ink": x.sum(axis=(1, 2, 3), dtype=float).round(1),
        **{variant: _aucs(results).round(4) for variant, results in _variants(model, x)},
    }


def heads(model: keras.Model, setup: Setup, x: np.ndarray, y: np.ndarray, size: Size) -> dict[str, Any]:
    """The curvature of the layers below the head, where a tropical model's graph ends."""
    count = size.images // (20 if setup.architecture == "cnn" else 5)
    features = keras.Sequential([keras.Input(x.shape[1:]), *model.layers[:-1]])
    figures: dict[str, Any] = {"images": count, "accuracy": np.mean(_margins(model, x, y) > 0)}
    for variant, results in _variants(features, x[:count]):
        figures["edges"] = np.mean([result.size for result in results])
        negative = np.nanmean([result.negative for result in results])
        figures[variant] = {"auc": np.nanmean(_aucs(results)), "negative": negative}
    return figures


def regulariser(model: keras.Model, setup: Setup, x: np.ndarray, y: np.ndarray, size: Size) -> dict[str, Any]:
    """Accuracy, curvature, and robust accuracy under the audit."""
    figures: dict[str, Any] = {"accuracy": np.mean(_margins(model, x, y) > 0), "eps": (0.03, 0.07)}
    x, y = x[: size.images], y[: size.images]
    figures["audit"] = [np.mean(~attacks.audit(model, x, y, eps=eps).success) for eps in figures["eps"]]
    for measure in MEASURES:
        results = neural_ricci(model, x[: size.images // 5], measure=measure)
        figures["edges"] = np.mean([result.size for result in results])
        negative = np.nanmean([result.negative for result in results])
        figures[measure] = {"auc": np.nanmean(_aucs(results)), "negative": negative}
    return figures


#: Each study's name, and what it measures on one network.
STUDIES: dict[str, Callable[..., dict[str, Any]]] = {
    study.__name__: study for study in (tables, radii, heads, regulariser)
}


def setups(study: str, size: Size) -> list[Setup]:
    """The networks of one study."""
    seeds = range(size.seeds)
    if study == "heads":
        pairs = itertools.product(networks.ARCHITECTURES, ("dense", "tropical"), seeds)
        return [Setup(a, head=head, seed=seed) for a, head, seed in pairs if a != "cnn" or seed == 0]
    if study == "regulariser":
        return [Setup("two-layer", recipe, seed=seed) for seed in seeds for recipe in _RECIPES]
    return list(PAPER)


def run(study: str, setup: Setup, mnist: Any, results: Path, work: Path, size: Size) -> records.Record:
    """Measure one network for one study, unless its record exists.

    The checkpoints of the paper's set-ups go to ``results`` and the others to ``work``.
    """
    path = results / study / f"{setup.name}.json"
    if not path.exists():
        model = setup.train(mnist, size, results / "models" if setup in PAPER else work)
        with records.Stopwatch() as watch:
            figures = STUDIES[study](model, setup, mnist.x_test, mnist.y_test, size)
        records.write(
            path,
            f"curvature-{study}",
            settings=vars(setup) | vars(size) | {"training": repr(_RECIPES[setup.recipe])},
            figures=figures,
            seed=setup.seed,
            data=records.digest(mnist.x_test, mnist.y_test),
            weights=records.digest(*model.get_weights()),
            seconds=watch.seconds,
            cpu_seconds=watch.cpu_seconds,
        )
    return records.read(path)


def main(
    studies: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(STUDIES)}; default all.")
    ] = None,
    results: Annotated[Path, typer.Option(help="Where records go.")] = Path("book/results/curvature"),
    work: Annotated[Path, typer.Option(help="Where other checkpoints go.")] = Path("runs/curvature"),
) -> None:
    """Run the curvature studies on full MNIST. Records that exist are kept."""
    for study in set(studies or ()) - set(STUDIES):
        raise typer.BadParameter(f"unknown study {study!r}: choose from {', '.join(STUDIES)}")
    mnist = data.load("mnist")
    for study in studies or STUDIES:
        for setup in setups(study, Size()):
            record = run(study, setup, mnist, results, work, Size())
            typer.echo(f"{study:12} {setup.name:42} {record.cpu_seconds:6.0f} CPU s")


if __name__ == "__main__":
    typer.run(main)
