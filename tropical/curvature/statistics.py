"""The two statistics of the curvature studies, with bootstrap intervals."""

from typing import NamedTuple

import numpy as np
from scipy import stats

__all__ = ["Estimate", "first_of_each_label", "group_difference", "group_mean", "partial_correlation"]

_RESAMPLES = 1000


class Estimate(NamedTuple):
    """A value with the ends of its 95% percentile bootstrap interval. All are NaN if there are no data."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        value, low, high = (format(number, spec or ".2f") for number in self)
        return "–" if np.isnan(self.value) else f"{value} [{low}, {high}]"


def _estimate(values: np.ndarray) -> Estimate:
    """The first value is from the data, and the others from resamples."""
    return Estimate(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())


def first_of_each_label(chosen: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """A mask of the first ``count`` chosen images of each label."""
    rank = np.cumsum(chosen[:, None] & (labels[:, None] == np.arange(labels.max() + 1)), axis=0)
    return chosen & (rank[np.arange(len(labels)), labels] <= count)


def _label_means(values: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """For each group, the mean of its labels' means, over the labels that every group has.

    Returns shape (1 + resamples, groups). Each resample gives every image one random exponential weight
    (the Bayesian bootstrap), so groups that share images move together and no small group comes up empty.
    """
    rng, means = np.random.default_rng(seed), []
    for label in np.unique(labels):
        inside = (labels == label) & groups.any(axis=0)
        members = groups[:, inside].T
        if members.any(axis=0).all():
            weights = np.vstack([np.ones(len(members)), rng.exponential(size=(_RESAMPLES, len(members)))])
            means.append((weights * values[inside]) @ members / (weights @ members))
    return np.mean(means, axis=0) if means else np.full((2, len(groups)), np.nan)


def group_mean(values: np.ndarray, labels: np.ndarray, group: np.ndarray, *, seed: int = 0) -> Estimate:
    """The mean over labels of the mean value in the masked images of that label, as in Table II."""
    return _estimate(_label_means(values, labels, group[None], seed)[:, 0])


def group_difference(
    values: np.ndarray, labels: np.ndarray, group: np.ndarray, baseline: np.ndarray, *, seed: int = 0
) -> Estimate:
    """:func:`group_mean` of ``group`` minus that of ``baseline``, over the labels that both have."""
    return _estimate(_label_means(values, labels, np.stack([group, baseline]), seed) @ [1, -1])


def partial_correlation(
    a: np.ndarray, b: np.ndarray, *controls: np.ndarray, labels: np.ndarray | None = None, seed: int = 0
) -> Estimate:
    """The rank correlation of ``a`` and ``b``, once what the controls explain is taken out of both.

    All are turned to ranks. Least squares removes a quadratic in each control, a separate one for each
    label if there are labels. With neither, this is Spearman's correlation.
    """
    ranks = stats.rankdata([a, b, *controls], axis=1).T / len(a) - 0.5
    design = np.column_stack([np.ones(len(a)), ranks[:, 2:], ranks[:, 2:] ** 2])
    labels = np.zeros(len(a)) if labels is None else labels
    rng, scatter = np.random.default_rng(seed), np.zeros((1 + _RESAMPLES, 2, 2))
    for label in np.unique(labels):
        columns = np.column_stack([ranks[:, :2], design])[labels == label]
        weights = np.vstack([np.ones(len(columns)), rng.exponential(size=(_RESAMPLES, len(columns)))])
        products = (columns[:, :, None] * columns[:, None, :]).reshape(len(columns), -1)
        gram = (weights @ products).reshape(len(weights), columns.shape[1], -1)
        scatter += gram[:, :2, :2] - gram[:, :2, 2:] @ np.linalg.pinv(gram[:, 2:, 2:]) @ gram[:, 2:, :2]
    return _estimate(scatter[:, 0, 1] / np.sqrt(scatter[:, 0, 0] * scatter[:, 1, 1]))
