"""The measure that a node spreads over its neighbours."""

import math
from typing import NamedTuple

import numpy as np

from tropical.compiled.runtime import kernel, signed

MEASURES = ("exact", "published")
#: The published measure turns uniform when its weights sum to no more than this.
UNDERFLOW = 1e-7
# A neighbour with under exp(-38) = 3e-17 of the nearest one's mass is below the rounding of the total.
_NEGLIGIBLE = 38.0


class Lists(NamedTuple):
    """Node v lists ``node[start[v]:start[v + 1]]``, each with a ``value``: a weight, length or mass."""

    start: np.ndarray
    node: np.ndarray
    value: np.ndarray


def is_published(measure: str) -> bool:
    """Whether ``measure``, which is checked, names the published one."""
    if measure not in MEASURES:
        raise ValueError(f"unknown measure {measure!r}: choose exact or published")
    return measure == "published"


@kernel
def longest(lists: Lists) -> int:
    """The greatest number of entries that one node has."""
    most = 0
    for v in range(len(lists.start) - 1):
        most = max(most, signed(lists.start[v + 1] - lists.start[v]))
    return most


@kernel
def by_node(nodes: int, owner: np.ndarray, other: np.ndarray, value: np.ndarray) -> Lists:
    """File each pair ``(other, value)`` under its ``owner``, keeping their order."""
    start = np.zeros(nodes + 1, np.uint32)
    for v in owner:
        start[v + 1] += 1
    for v in range(nodes):
        start[v + 1] += start[v]
    free = start.copy()
    lists = Lists(start, np.empty(len(owner), np.uint32), np.empty(len(owner)))
    for e, v in enumerate(owner):
        lists.node[free[v]] = other[e]
        lists.value[free[v]] = value[e]
        free[v] += 1
    return lists


@kernel
def spread(neighbours: Lists, alpha: float, published: bool) -> Lists:
    """Every node's measure: ``alpha`` on itself and the rest on its neighbours, as exp(-length²)."""
    first, neighbour, length = neighbours
    nodes = len(first) - 1
    start = np.zeros(nodes + 1, np.uint32)
    node = np.empty(len(neighbour) + nodes, np.uint32)
    mass = np.empty(len(node))
    end = 0
    for v in range(nodes):
        stays = alpha if first[v] < first[v + 1] else 1.0
        if stays > 0:
            node[end], mass[end] = v, stays
            end += 1
        if stays < 1:
            begin, nearest, total = end, np.inf, 0.0
            for e in range(first[v], first[v + 1]):
                nearest = min(nearest, length[e])
            for e in range(first[v], first[v + 1]):
                gap = (length[e] - nearest) * (0.5 * length[e] + 0.5 * nearest) * 2
                if gap < _NEGLIGIBLE:
                    node[end], mass[end] = neighbour[e], math.exp(-gap) if gap > 0 else 1.0
                    total += mass[end]
                    end += 1
            if published and total * math.exp(-nearest * nearest) <= UNDERFLOW:
                end = begin
                for e in range(first[v], first[v + 1]):
                    node[end], mass[end] = neighbour[e], 1.0
                    end += 1
                total = end - begin
            for k in range(begin, end):
                mass[k] *= (1 - stays) / total
        start[v + 1] = end
    return Lists(start, node[:end], mass[:end])
