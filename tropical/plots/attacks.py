"""Figures of adversarial examples and audits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tropical.experiments import NAMES
from tropical.plots.style import COLORS, HEAD_COLORS, axes

if TYPE_CHECKING:
    from tropical.attacks import Curve, Report

__all__ = ["audit_gaps", "error_curves", "examples", "grouped_errors", "verdicts"]

_NORMS = {"linf": r"$\ell_\infty$", "l2": r"$\ell_2$", "l1": r"$\ell_1$"}


def _colour(name: str, index: int) -> str:
    """A head's own colour, or one that no head has."""
    spare = [colour for colour in COLORS if colour not in HEAD_COLORS.values()]
    return HEAD_COLORS.get(name, spare[index % len(spare)])


def examples(
    x: Any, adversarial: Any, *, before: Any = None, after: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw images, their perturbations and their adversarial examples in three rows, with optional labels.

    Images are channels-last in [0, 1]. In the middle row red is brighter and blue darker, each image
    stretched to its own largest change.
    """
    ax = axes(ax)
    x, adversarial = (np.reshape(v, (*np.shape(v)[:3], -1)) for v in (x, adversarial))
    for i, (clean, attacked) in enumerate(zip(x, adversarial, strict=True)):
        change = (attacked - clean).mean(axis=-1)
        peak = np.abs(change).max() or 1.0
        rows = (clean, "gray", 0, 1), (change, "RdBu_r", -peak, peak), (attacked, "gray", 0, 1)
        for row, (image, colours, low, high) in enumerate(rows):
            extent = i - 0.47, i + 0.47, row + 0.47, row - 0.47
            ax.imshow(
                image.squeeze(), cmap=colours, vmin=low, vmax=high, extent=extent, interpolation="nearest"
            )
    ax.set(xlim=(-0.5, len(x) - 0.5), ylim=(2.5, -0.5))
    ax.set_yticks(range(3), ["image", "change", "example"])
    captions = [] if before is None else [f"{a} → {b}" for a, b in zip(before, after, strict=True)]
    ax.set_xticks(range(len(captions)), captions)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def verdicts(reports: Mapping[str, Report], *, ax: Axes | None = None) -> Axes:
    """Draw a bar for each audit, divided into proved, undecided, broken and misclassified images."""
    ax = axes(ax)
    shares = np.array(
        [[r.bracket[0], np.ptp(r.bracket), r.error - r.clean_error, r.clean_error] for r in reports.values()]
    )
    kinds = {"proved": COLORS[0], "undecided": "#CCCCCC", "broken": COLORS[1], "misclassified": "#333333"}
    for share, end, (kind, colour) in zip(shares.T, shares.cumsum(axis=1).T, kinds.items(), strict=True):
        ax.barh(list(reports), share, left=end - share, height=0.6, color=colour, label=kind)
    ax.set(xlim=(0, 1), ylim=(len(reports) - 0.5, -0.5), xlabel="share of the images")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def error_curves(curves: Mapping[str, Curve], *, ax: Axes | None = None) -> Axes:
    """Draw the error against the budget for each result of :func:`~tropical.attacks.minimum_norm`."""
    ax = axes(ax)
    for index, (name, curve) in enumerate(curves.items()):
        eps = np.unique(np.append(curve.distance[curve.success], 0))
        line = ("-", "--", "-.", ":")[index % 4]
        ax.step(eps, curve.error_at(eps), line, where="post", color=_colour(name, index), label=name)
        ax.set_xlabel(f"budget ε in {_NORMS[curve.norm]}")
    ax.set(ylim=(0, 1.02), xlim=(0, None), ylabel="error")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if any(curves):
        ax.legend()
    return ax


def audit_gaps(rows: Sequence[Mapping[str, Any]], *, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Draw, on three axes, how far the audit raises the error that the paper's attack finds in each norm.

    ``rows`` come from :func:`~tropical.experiments.results`. A model with seed 0 is drawn where both
    of its cells were run; they use the same images. A grey bar shows its clean error.
    """
    pairs = {"linf": "pgd-linf", "l2": "pgd-l2", "l1": "slide"}
    errors: dict[tuple[str, str, int], dict[str, float]] = {}
    for row in rows:
        if row["n"] and not row["seed"]:
            group = ", ".join(NAMES[row[key]] for key in ("data", "backbone") if row[key] != "cnn")
            errors.setdefault((group, row["model"], row["epochs"]), {})[row["attack"]] = row["error"]
    errors = {k: e for k, e in errors.items() if any({a, f"audit-{n}"} <= set(e) for n, a in pairs.items())}
    groups = list(dict.fromkeys(group for group, _, _ in errors))
    lines: list[Any] = [line for group in groups for line in (group, *(k for k in errors if k[0] == group))]
    if ax is None:
        ax = plt.subplots(1, 3, figsize=(9.5, 1.2 + 0.21 * len(lines)), sharey=True)[1]
    for panel, (norm, attack) in zip(ax, pairs.items(), strict=True):
        for key, error in errors.items():
            place = lines.index(key)
            panel.axhline(place, color="#E5E5E5", lw=0.8, zorder=0)
            panel.barh(place, error.get("clean", 0), 0.55, color="#D4D4D4", zorder=0)
            if {attack, f"audit-{norm}"} <= set(error):
                weak, strong = error[attack], error[f"audit-{norm}"]
                colour = _colour(key[1].removesuffix("-at"), 0)
                panel.plot([weak, strong], [place, place], color=colour, lw=2.5, solid_capstyle="butt")
                panel.plot(weak, place, "o", color=colour, mfc="white", ms=8, mew=1.5, clip_on=False)
                panel.plot(strong, place, "o", color=colour, ms=5, clip_on=False)
        panel.set(xlim=(0, 1), ylim=(len(lines) - 0.3, -0.5), xlabel="error")
        panel.set_title(f"{_NORMS[norm]}: from {'SLIDE' if norm == 'l1' else 'PGD'} ○ to the audit ●")
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.tick_params(axis="y", length=0)
    names = [line if isinstance(line, str) else f"{NAMES[line[1]]}, {line[2]} epochs" for line in lines]
    ax[0].set_yticks(range(len(lines)), names)
    for group in groups:
        ax[0].get_yticklabels()[lines.index(group)].set_fontweight("bold")
    return ax


def grouped_errors(errors: Mapping[str, Mapping[str, float]], *, ax: Axes | None = None) -> Axes:
    """Draw ``errors[model][attack]`` as labelled bars, grouped by attack."""
    ax = axes(ax)
    names, width = list(next(iter(errors.values()))), 0.84 / len(errors)
    for index, (model, row) in enumerate(errors.items()):
        places = np.arange(len(names)) + (index - (len(errors) - 1) / 2) * width
        bars = ax.bar(places, [row[name] for name in names], width, color=_colour(model, index), label=model)
        ax.bar_label(bars, fmt=lambda value: f"{100 * value:.0f}", fontsize=8)
    ax.set_xticks(range(len(names)), names)
    ax.set_ylabel("error")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(ncols=len(errors), loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
