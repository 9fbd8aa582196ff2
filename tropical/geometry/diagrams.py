"""Exact decision boundaries and Voronoi cells in the plane.

A score is the largest of six affine terms, and bends along three lines through its prototype. The plane is
cut along those lines, k-d tree fashion, and a prototype is dropped from a part once another beats it all over
that part. When the remaining scores are affine, their lower envelope is a few half-plane cuts.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import NamedTuple

from numpy.typing import ArrayLike

from tropical.geometry import checks
from tropical.geometry.checks import Floats, Integers
from tropical.geometry.metric import to_chart
from tropical.geometry.polygons import Ring, clip, cross, from_infinity, join, sides
from tropical.geometry.polyhedra import (
    Polyhedron,
    Vector,
    as_integers,
    difference,
    dot,
    polyhedron,
    primitive,
    term,
)

MAX_PROTOTYPES = 10_000
# Prototypes that share a term tie with one another in quadratically many regions.
MAX_ALIGNED = 100
PAIRS = list(permutations(range(3), 2))
GRADIENTS = [term((0, 0), 0, *pair)[:2] for pair in PAIRS]
# The terms whose zero lines are the three bends of a score.
BENDS = [index for index, (top, bottom) in enumerate(PAIRS) if top < bottom]
HEXAGON = [(1, 0, 0), (1, 1, 0), (0, 1, 0), (-1, 0, 0), (-1, -1, 0), (0, -1, 0)]
# Any two lines that occur have a determinant that divides 12, so at this scale all vertices are integers.
DETERMINANTS = 12

Classes = tuple[int, ...]
Cells = list[tuple[Ring, Classes]]


@dataclass(frozen=True, eq=False)
class Diagram:
    """The decision regions of a tropical head with three features, in the chart ``(x1 - x3, x2 - x3)``.

    The decision boundary, where two classes or more share the least score, is the union of
    ``edges``, ``ties`` and ``points``.
    """

    #: Shape ``(m, 2)``, in the chart.
    prototypes: Floats
    #: The class of each prototype.
    labels: Integers
    #: Convex polygons that tile the plane. Vertices run anticlockwise; the first ray leaves the last vertex.
    cells: tuple[Polyhedron, ...]
    #: The longest segments, rays and lines along which the winners change. A line has two opposite rays.
    edges: tuple[Polyhedron, ...]
    #: Isolated ties, at prototypes whose bias lets them share the least score at their own position only.
    points: tuple[Polyhedron, ...]

    @property
    def ties(self) -> tuple[Polyhedron, ...]:
        """The cells that several classes share, which are the two-dimensional part of the boundary."""
        return tuple(cell for cell in self.cells if len(cell.classes) > 1)

    def region(self, label: int) -> tuple[Polyhedron, ...]:
        """Return the cells on which class ``label`` wins or ties."""
        return tuple(cell for cell in self.cells if label in cell.classes)


def planar_diagram(
    prototypes: ArrayLike, bias: ArrayLike | None = None, labels: ArrayLike | None = None
) -> Diagram:
    """Compute the decision regions and boundary of prototypes with three coordinates.

    All decisions are made in integer arithmetic, with each float read as the shortest decimal that
    prints it. Repeated prototypes, ties of any dimension and classes that never win are all handled.

    Parameters
    ----------
    prototypes
        Shape ``(m, 3)``: at most 10,000, and 100 on any one line of slope 0, 1 or ∞.
        :func:`from_chart` lifts points of the plane.
    bias, labels
        As in :func:`scores`. Without ``labels`` the result is the Voronoi diagram.

    Examples
    --------
    >>> planar_diagram([[0, 0, 0], [1, 2, 0]]).edges
    (<dimension 1; classes (0, 1); vertices (0, 1); rays (-1, 0) (1, 0)>,)
    """
    (prototypes,) = checks.rows(prototypes=prototypes)
    if prototypes.shape[1] != 3:
        raise ValueError(
            f"a planar diagram needs prototypes with 3 coordinates, got {prototypes.shape[1]}; "
            "from_chart lifts points of the plane"
        )
    if len(prototypes) > MAX_PROTOTYPES:
        raise ValueError(f"a planar diagram takes at most {MAX_PROTOTYPES} prototypes, got {len(prototypes)}")
    head = checks.head(prototypes, bias, labels)
    points, biases, scale = as_integers(prototypes, head.bias, DETERMINANTS)
    sites = [
        Site(tuple(term(point, offset, *pair)[2] for pair in PAIRS), offset, label)
        for point, offset, label in zip(points, biases, head.labels.tolist(), strict=True)
    ]
    aligned = max(Counter(pair for site in set(sites) for pair in enumerate(site.constants)).values())
    if aligned > MAX_ALIGNED:
        raise ValueError(
            f"at most {MAX_ALIGNED} prototypes may tie along one line of slope 0, 1 or ∞, got {aligned}: "
            "their tie regions are too many to list"
        )

    apex, boundary = (*points[0], 1), Boundary()
    sectors = (_subdivide([apex, HEXAGON[i - 1], HEXAGON[i]], sites, boundary) for i in range(6))
    cells = reduce(_merge, sectors)
    return Diagram(
        to_chart(prototypes),
        head.labels,
        tuple(polyhedron(from_infinity(ring), scale, 2, classes) for ring, classes in cells),
        tuple(polyhedron(ends, scale, 1, classes) for ends, classes in boundary.edges()),
        tuple(polyhedron([point], scale, 0, classes) for point, classes in boundary.points()),
    )


class Site(NamedTuple):
    """A prototype, as the constants of its six terms."""

    constants: tuple[int, ...]
    bias: int
    label: int


def _subdivide(ring: Ring, sites: list[Site], boundary: Boundary) -> Cells:
    """Return the cells inside ``ring``, and tell ``boundary`` of the ties on their sides."""
    values = [[a * x + b * y for x, y, w in ring if w] for a, b in GRADIENTS]
    slopes = [[a * x + b * y for x, y, w in ring if not w] for a, b in GRADIENTS]
    sites = _contenders(values, slopes, sites)

    bends: list[Vector] = []
    for k in BENDS:
        low = -math.inf if min(slopes[k], default=0) < 0 else min(values[k])
        high = math.inf if max(slopes[k], default=0) > 0 else max(values[k])
        levels = {site.bias - site.constants[k] for site in sites}
        bends = max(bends, [(*GRADIENTS[k], -level) for level in levels if low < level < high], key=len)
    if not bends:
        return _envelope(ring, sites, boundary)
    a, b, c = sorted(bends)[len(bends) // 2]
    return _merge(*(_subdivide(clip(ring, line), sites, boundary) for line in [(a, b, c), (-a, -b, -c)]))


def _contenders(values: list[list[int]], slopes: list[list[int]], sites: list[Site]) -> list[Site]:
    """Drop the sites that have a term above some other site's score on the whole polygon.

    A term minus a score is concave, so it is enough to look at the vertices and along the rays.
    """
    at_vertices = list(zip(*values, strict=True))
    heights = [
        [max(map(int.__add__, vertex, site.constants, strict=True)) for vertex in at_vertices]
        for site in sites
    ]
    steepest = [max(ray) for ray in zip(*slopes, strict=True)]
    for k in range(6):
        if slopes[k] == steepest:
            limit = min(max(map(int.__sub__, height, values[k], strict=True)) for height in heights)
            sites = [site for site in sites if site.constants[k] <= limit]
    return sites


def _envelope(ring: Ring, sites: list[Site], boundary: Boundary) -> Cells:
    """Cut a polygon on which every score is affine into the parts where each is least."""
    x, y, w = map(sum, zip(*ring, strict=True))
    owners: dict[Vector, set[int]] = defaultdict(set)
    for site in sites:
        terms = ((*gradient, constant) for gradient, constant in zip(GRADIENTS, site.constants, strict=True))
        owners[max(terms, key=lambda t: t[0] * x + t[1] * y + t[2] * w)].add(site.label)
    classes = set.union(*owners.values())
    if len(classes) == 1:
        return [(ring, tuple(classes))]

    cells: Cells = []
    for least in owners:
        gaps = {score: difference(score, least) for score in owners}
        face = reduce(clip, (gap for gap in gaps.values() if any(gap)), ring)
        if face:
            tied = {point: {score for score, gap in gaps.items() if dot(gap, point) == 0} for point in face}
            inside = _classes(owners, {least})
            for u, v in sides(face):
                boundary.add(u, v, inside, _classes(owners, tied[u] & tied[v]), _classes(owners, tied[u]))
            cells = _merge(cells, [(face, inside)])
    return cells


def _classes(owners: dict[Vector, set[int]], scores: set[Vector]) -> Classes:
    return tuple(sorted({label for score in scores for label in owners[score]}))


def _merge(first: Cells, second: Cells) -> Cells:
    """Put two lists of cells together, joining neighbours with the same classes whose union is convex."""
    shared = {classes for _, classes in first} & {classes for _, classes in second}
    waiting = {
        (side, classes): i
        for i, (ring, classes) in enumerate(first)
        if classes in shared
        for side in sides(ring)
    }
    cells, used = [], set()
    for ring, classes in second:
        for u, v in sides(ring) if classes in shared else ():
            i = waiting.get(((v, u), classes))
            if i is not None and i not in used and (union := join(ring, first[i][0], u, v)):
                used.add(i)
                ring = union
                break
        cells.append((ring, classes))
    return [cell for i, cell in enumerate(first) if i not in used] + cells


class Stretch(NamedTuple):
    """A side of a cell: where it begins and ends along its line, and who wins beside it and on it."""

    begin: float
    end: float
    ends: tuple[Vector, Vector]
    beside: Classes
    along: Classes


class Boundary:
    """Collects the sides of cells along which classes tie, and joins them into edges."""

    def __init__(self) -> None:
        self.lines: dict[Vector, tuple[list[Stretch], list[Stretch]]] = defaultdict(lambda: ([], []))
        self.corners: dict[Vector, Classes] = {}
        self.covered: set[Vector] = set()

    def add(self, u: Vector, v: Vector, beside: Classes, along: Classes, at_u: Classes) -> None:
        """Note the side from ``u`` to ``v`` of a cell that lies on its left."""
        if u[2] and len(at_u) > 1:
            self.corners[u] = at_u
        if len(along) > 1:
            self.covered |= {u, v}
            a, b, _ = cross(u, v)
            backwards = (b, -a) < (0, 0)
            u, v = (v, u) if backwards else (u, v)
            line = primitive(list(cross(u, v)))
            begin = line[1] * u[0] - line[0] * u[1] if u[2] else -math.inf
            end = line[1] * v[0] - line[0] * v[1] if v[2] else math.inf
            self.lines[line][backwards].append(Stretch(begin, end, (u, v), beside, along))

    def edges(self) -> list[tuple[list[Vector], Classes]]:
        """Return the ends and classes of each edge."""
        edges = []
        for line, banks in self.lines.items():
            for u, v, along in _runs(*map(sorted, banks)):
                if u[2] or v[2]:
                    edges.append(([u, v], along))
                else:
                    # A whole line is given by the point where it meets an axis.
                    axis = (1, 0, 0) if line[1] else (0, 1, 0)
                    x, y, w = cross(line, axis)
                    edges.append(([(x * w, y * w, w * w), u, v], along))
        return sorted(edges, key=lambda edge: (edge[1], [(p[2], p[:2]) for p in edge[0] if p[2]]))

    def points(self) -> list[tuple[Vector, Classes]]:
        """Return the ties that lie on no edge and in no shared cell."""
        return [(point, classes) for point, classes in self.corners.items() if point not in self.covered]


def _runs(left: list[Stretch], right: list[Stretch]) -> list[tuple[Vector, Vector, Classes]]:
    """Walk up both banks of a line; return the longest runs with the same winners on it and beside it."""
    runs: list[tuple[Vector, Vector, Classes]] = []
    previous, i, j = None, 0, 0
    while i < len(left) and j < len(right):
        a, b = left[i], right[j]
        u, v = (a if a.begin >= b.begin else b).ends[0], (a if a.end <= b.end else b).ends[1]
        winners = a.beside, a.along, b.beside
        if len(set(winners)) > 1:
            if previous == (u, winners):
                u = runs.pop()[0]
            runs.append((u, v, a.along))
            previous = v, winners
        i, j = i + (a.end <= b.end), j + (b.end <= a.end)
    return runs
