"""Convex polyhedra, and the integer arithmetic in which they are computed."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tropical.geometry.checks import Floats

# Homogeneous integer coordinates. A point ends in a positive weight and a direction in zero.
# An affine function ends in its constant, so that its value is a dot product.
Vector = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Polyhedron:
    """The convex hull of ``vertices`` plus the cone of ``rays``, in the chart whose last coordinate is 0."""

    #: Shape ``(v, d - 1)``.
    vertices: Floats
    #: Shape ``(r, d - 1)``. Directions, as smallest integer vectors. A bounded polyhedron has none.
    rays: Floats
    #: 0 for a point, 1 for a segment, ray or line, and so on.
    dimension: int
    #: The classes, or points, that share the least score on it.
    classes: tuple[int, ...]

    @property
    def interior_point(self) -> Floats:
        """A point of the relative interior."""
        return self.vertices.mean(axis=0) + self.rays.sum(axis=0)

    def __repr__(self) -> str:
        def show(points: Floats) -> str:
            return " ".join("(" + ", ".join(f"{value:g}" for value in point) + ")" for point in points)

        rays = f"; rays {show(self.rays)}" if len(self.rays) else ""
        return f"<dimension {self.dimension}; classes {self.classes}; vertices {show(self.vertices)}{rays}>"


def as_integers(points: Floats, bias: Floats, factor: int = 1) -> tuple[list[Vector], list[int], int]:
    """Return the points in the chart and their biases as multiples of ``1 / scale``, and that scale.

    A float is read as the shortest decimal that prints it, so 0.3 - 0.2 equals 0.1.
    Every integer returned is a multiple of ``factor``.
    """
    table = [[Fraction(repr(value)) for value in row] for row in np.column_stack([points, bias]).tolist()]
    scale = factor * math.lcm(*(value.denominator for row in table for value in row))
    chart = [tuple(int((value - row[-2]) * scale) for value in row[:-2]) for row in table]
    return chart, [int(row[-1] * scale) for row in table], scale


def polyhedron(generators: list[Vector], scale: int, dimension: int, classes: tuple[int, ...]) -> Polyhedron:
    """Round exact generators to floats, keeping their order."""
    vertices = [[value / (g[-1] * scale) for value in g[:-1]] for g in generators if g[-1]]
    rays = np.array([g[:-1] for g in generators if not g[-1]], dtype=float).reshape(-1, len(vertices[0]))
    return Polyhedron(np.array(vertices), rays, dimension, classes)


def dot(u: Vector, v: Vector) -> int:
    return math.sumprod(u, v)  # type: ignore[return-value]


def difference(u: Vector, v: Vector) -> Vector:
    return tuple(a - b for a, b in zip(u, v, strict=True))


def primitive(vector: list[int]) -> Vector:
    """Divide by the greatest common divisor."""
    divisor = math.gcd(*vector) or 1
    return tuple(value // divisor for value in vector)


def crossing(u: Vector, at_u: int, v: Vector, at_v: int) -> Vector:
    """Return the zero, between ``u`` and ``v``, of a linear function whose values there differ in sign."""
    return primitive([abs(at_v) * a + abs(at_u) * b for a, b in zip(u, v, strict=True)])


def term(point: Vector, bias: int, top: int, bottom: int) -> Vector:
    """Return the affine function ``(x - p)[top] - (x - p)[bottom] + bias`` on the chart."""
    full = (*point, 0)
    return (*((i == top) - (i == bottom) for i in range(len(point))), bias - full[top] + full[bottom])
