"""Tropical polynomials, and ReLU networks written as quotients of two of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tropical.geometry import checks
from tropical.geometry.checks import Floats

MAX_VARIABLES = 4
MAX_TERMS = 200_000


class Polynomial:
    """The convex function ``max_t (coefficients[t] + exponents[t] · x)``, in at most four variables.

    ``f + g`` is the tropical sum ``max(f, g)``, ``f * g`` is the tropical product, the ordinary ``f + g``,
    and ``f ** a`` is the ordinary ``a f`` for ``a >= 0``. Exponents may be any real numbers.
    Terms that are nowhere the only largest one are dropped.

    Parameters
    ----------
    coefficients
        Shape ``(terms,)``.
    exponents
        Shape ``(terms, variables)``.

    Examples
    --------
    >>> relu = Polynomial([0, 0], [[0], [1]])
    >>> (relu * relu)([[-1], [3]]).tolist(), len(relu * relu)
    ([0.0, 6.0], 2)
    """

    def __init__(self, coefficients: ArrayLike, exponents: ArrayLike) -> None:
        (exponents,) = checks.rows(exponents=exponents)
        coefficients = checks.one_each("coefficients", coefficients, len(exponents), "rows of exponents")
        if exponents.shape[1] > MAX_VARIABLES:
            raise ValueError(f"a polynomial has at most {MAX_VARIABLES} variables, got {exponents.shape[1]}")
        needed = _upper_vertices(coefficients, exponents)
        self.coefficients: Floats = coefficients[needed]
        self.exponents: Floats = exponents[needed]

    def __len__(self) -> int:
        return len(self.coefficients)

    def terms(self, x: ArrayLike) -> Floats:
        """Return the value of every term: ``(..., variables)`` becomes ``(..., terms)``."""
        x, _ = checks.vectors(x=x, exponents=self.exponents[0])
        return x @ self.exponents.T + self.coefficients

    def __call__(self, x: ArrayLike) -> Floats:
        return self.terms(x).max(axis=-1)

    def __add__(self, other: Polynomial) -> Polynomial:
        exponents = np.vstack(checks.rows(left=self.exponents, right=other.exponents))
        return Polynomial(np.concatenate([self.coefficients, other.coefficients]), exponents)

    def __mul__(self, other: Polynomial) -> Polynomial:
        left, right = checks.rows(left=self.exponents, right=other.exponents)
        if len(self) * len(other) > MAX_TERMS:
            raise ValueError(f"a product has at most {MAX_TERMS} terms, got {len(self)} times {len(other)}")
        coefficients = np.add.outer(self.coefficients, other.coefficients).ravel()
        return Polynomial(coefficients, (left[:, None] + right).reshape(len(coefficients), -1))

    def __pow__(self, power: float) -> Polynomial:
        power = checks.number("power", power)
        return Polynomial(power * self.coefficients, power * self.exponents)


def _upper_vertices(heights: Floats, points: Floats) -> list[int]:
    """Return the indices of the points that are corners of the upper hull when lifted to their heights."""
    from scipy.spatial import ConvexHull

    # Qhull needs full dimension: whiten the points within their own span, and add a floor below them.
    basis, spread, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    base = basis[:, spread > checks.tolerance(points) * len(points)]
    if base.shape[1] == 0:
        return [int(heights.argmax())]
    lifted = np.column_stack([base, (heights - heights.min()) / (np.ptp(heights) or 1)])
    floor = np.column_stack([base, np.full(len(base), -1.0)])
    return sorted(int(i) for i in ConvexHull(np.vstack([lifted, floor])).vertices if i < len(points))


def relu_rational(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike]
) -> list[tuple[Polynomial, Polynomial]]:
    """Write each output of a small ReLU network as ``f(x) - g(x)``, a tropical rational function.

    Parameters
    ----------
    weights, biases
        Layer i maps ``x`` to ``weights[i] @ x + biases[i]``. A ReLU follows every layer but the last.

    Returns
    -------
    list
        One pair ``(f, g)`` of :class:`Polynomial` for each output.

    Examples
    --------
    >>> [(f, g)] = relu_rational([[[1], [-1]], [[1, 1]]], [[0, 0], [0]])  # |x|
    >>> (f([[-2], [3]]) - g([[-2], [3]])).tolist()
    [2.0, 3.0]
    """
    if len(weights) != len(biases) or not len(weights):
        raise ValueError(f"each layer needs weights and biases, got {len(weights)} and {len(biases)} of them")
    matrices = [checks.rows(weights=matrix)[0] for matrix in weights]
    variables = matrices[0].shape[1]
    origin = np.zeros((1, variables))
    units = [(Polynomial([0], row), Polynomial([0], origin)) for row in np.eye(variables)]
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        if matrix.shape[1] != len(units):
            raise ValueError(f"layer {layer} takes {matrix.shape[1]} inputs but is given {len(units)}")
        inputs = [(f + g, g) for f, g in units] if layer else units
        units = []
        for row, offset in zip(matrix, checks.one_each("biases", bias, len(matrix), "units"), strict=True):
            top, bottom = Polynomial([offset], origin), Polynomial([0], origin)
            for weight, pair in zip(row, inputs, strict=True):
                f, g = pair if weight >= 0 else pair[::-1]
                top, bottom = top * f ** abs(weight), bottom * g ** abs(weight)
            units.append((top, bottom))
    return units
