"""Exact bisectors and flat regions in small dimensions, by the double description method in integers."""

from dataclasses import dataclass
from functools import reduce
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

from tropical.geometry import checks
from tropical.geometry.checks import Floats
from tropical.geometry.polyhedra import (
    Polyhedron,
    Vector,
    as_integers,
    crossing,
    difference,
    dot,
    polyhedron,
    term,
)

MAX_COORDINATES = 7
MAX_POINTS = 8


@dataclass(frozen=True)
class Cell:
    """A polyhedron without lines: its constraints, and for each generator a bit mask of the tight ones."""

    constraints: tuple[Vector, ...]
    generators: dict[Vector, int]

    @classmethod
    def sector(cls, point: Vector, top: int, bottom: int) -> Cell:
        """Return the cone in which ``x - point`` has the given argmax and argmin."""
        n = len(point)
        subsets = (s for s in product((0, 1), repeat=n + 1) if s[top] and not s[bottom])
        generators = [(*point, 1), *((*(value - s[-1] for value in s[:-1]), 0) for s in subsets)]
        constraints = ((0,) * n + (1,), *_walls(point, top, bottom))
        tight = {
            g: sum(1 << i for i, wall in enumerate(constraints) if dot(wall, g) == 0) for g in generators
        }
        return cls(constraints, tight)

    def __bool__(self) -> bool:
        return any(g[-1] for g in self.generators)

    def cut(self, function: Vector, *, equal: bool = False) -> Cell:
        """Return the part on which ``function`` is not negative, or on which it is zero."""
        if not self:
            return self
        bit, masks = 1 << len(self.constraints), self.generators
        values = {g: dot(function, g) for g in masks}
        kept = {g: masks[g] | bit * (v == 0) for g, v in values.items() if v == 0 or (v > 0 and not equal)}
        for u, v in product([g for g in masks if values[g] > 0], [g for g in masks if values[g] < 0]):
            shared = masks[u] & masks[v]
            # Two generators span an edge iff no third one is tight wherever both are.
            if shared.bit_count() >= len(u) - 2 and sum(m & shared == shared for m in masks.values()) == 2:
                kept[crossing(u, values[u], v, values[v])] = shared | bit
        return Cell((*self.constraints, function), kept)

    def inside(self) -> Vector:
        """Return a point of the relative interior."""
        return tuple(map(sum, zip(*self.generators, strict=True)))

    def rounded(self, scale: int, classes: tuple[int, ...]) -> Polyhedron:
        inside = self.inside()
        normals = [(0,) * (len(inside) - 1), *(c[:-1] for c in self.constraints if dot(c, inside) == 0)]
        dimension = len(inside) - 1 - int(np.linalg.matrix_rank(np.array(normals)))
        return polyhedron(sorted(self.generators), scale, dimension, classes)


def _walls(point: Vector, top: int, bottom: int) -> list[Vector]:
    """Return functions that are all non-negative exactly where ``x - point`` has this argmax and argmin."""
    others = [i for i in range(len(point) + 1) if i not in (top, bottom)]
    pairs = [(top, bottom), *((top, i) for i in others), *((i, bottom) for i in others)]
    return [term(point, 0, *pair) for pair in pairs]


def bisector(points: ArrayLike, bias: ArrayLike | None = None) -> list[Polyhedron]:
    """Return the set on which all the scores ``d(x, points[i]) + bias[i]`` are equal, as convex cells.

    Each cell is the part of the set inside one sector of every point, and none lies within another.
    The list is empty if the set is. Floats are read as in :func:`planar_diagram`.

    Parameters
    ----------
    points
        Shape ``(n, d)``, with n from 2 to 8 and d from 2 to 7.
    bias
        One number a point. The default is zero.

    Examples
    --------
    >>> bisector([[0, 0, 0], [4, 1, 0], [1, 5, 0]])
    [<dimension 0; classes (0, 1, 2); vertices (3, 3.5)>]
    """
    (points,) = checks.rows(points=points)
    if not 2 <= len(points) <= MAX_POINTS:
        raise ValueError(f"a bisector needs from 2 to {MAX_POINTS} points, got {len(points)}")
    sites, biases, scale = _exact(points, bias)
    return [cell.rounded(scale, tuple(range(len(sites)))) for cell in equidistant(sites, biases)]


def equidistant(sites: list[Vector], biases: list[int]) -> list[Cell]:
    """Return the maximal cells of the bisector of integer points."""
    pairs = list(permutations(range(len(sites[0]) + 1), 2))
    cells = [(Cell.sector(sites[0], *pair), term(sites[0], biases[0], *pair)) for pair in pairs]
    for known, (site, bias) in enumerate(zip(sites[1:], biases[1:], strict=True), start=2):
        cones = [(term(site, bias, *pair), _walls(site, *pair)) for pair in pairs]
        found = {}
        for (cell, score), (other, walls) in product(cells, cones):
            if part := reduce(Cell.cut, walls, cell.cut(difference(score, other), equal=True)):
                found[extremes(part.inside(), sites[:known])] = part, score
        # A cell lies within another iff it has all of the other's argmaxes and argmins, and more.
        cells = [cell for kind, cell in found.items() if not any(other < kind for other in found)]
    return [cell for cell, _ in cells]


def extremes(x: Vector, sites: list[Vector]) -> frozenset[tuple[int, int, int]]:
    """Return ``(i, k, l)`` for every closed sector ``(k, l)`` of ``sites[i]`` that holds the point ``x``."""
    sectors: list[tuple[int, int, int]] = []
    for i, site in enumerate(sites):
        u = [*(a - x[-1] * b for a, b in zip(x[:-1], site, strict=True)), 0]
        tops, bottoms = ([k for k, value in enumerate(u) if value == end] for end in (max(u), min(u)))
        sectors += product([i], tops, bottoms)
    return frozenset(sectors)


def flat_regions(
    p: ArrayLike, q: ArrayLike, bias: ArrayLike | None = None
) -> dict[tuple[int, int], Polyhedron]:
    """Return the ``d (d - 1)`` regions on which ``d(x, q) - d(x, p)`` is constant, for d from 2 to 7.

    The key ``(k, l)`` is the argmax and argmin that ``x - p`` and ``x - q`` share there. The region's
    ``classes`` say who wins on it, 0 for ``p`` and 1 for ``q``, given the two numbers in ``bias``.
    :func:`is_flat` tests single points in any dimension.

    Examples
    --------
    >>> flat_regions([0, 0, 0], [1, 0.5, 0])[1, 0]
    <dimension 2; classes (0,); vertices (0, 0.5); rays (-1, 0) (0, 1)>
    """
    points = np.array(checks.single(p=p, q=q))
    sites, biases, scale = _exact(points, bias)
    regions = {}
    for top, bottom in permutations(range(points.shape[1]), 2):
        cell = reduce(Cell.cut, _walls(sites[1], top, bottom), Cell.sector(sites[0], top, bottom))
        levels = [term(site, offset, top, bottom)[-1] for site, offset in zip(sites, biases, strict=True)]
        regions[top, bottom] = cell.rounded(scale, tuple(i for i in (0, 1) if levels[i] == min(levels)))
    return regions


def _exact(points: Floats, bias: ArrayLike | None) -> tuple[list[Vector], list[int], int]:
    if not 2 <= points.shape[1] <= MAX_COORDINATES:
        raise ValueError(f"cells are listed for 2 to {MAX_COORDINATES} coordinates, got {points.shape[1]}")
    return as_integers(points, checks.head(points, bias).bias)
