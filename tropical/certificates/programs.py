"""A ReLU network on a ball, as a mixed-integer linear programme.

Every unit is an affine *form* in the programme's variables: a row whose first entry is the constant. A ReLU
whose sign is fixed on the ball needs nothing more. Each of the others gets a variable and a binary switch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tropical.network import Affine, MaxPool, Network, Relu, Tropical

Step = tuple[sparse.csr_array, np.ndarray] | np.ndarray | None


@dataclass(frozen=True)
class Weights:
    """A network in float64. A step is a matrix and its bias, a pooling's windows, or None for a ReLU."""

    steps: list[Step]
    prototypes: np.ndarray | None = None
    bias: np.ndarray | None = None
    labels: np.ndarray | None = None

    @classmethod
    def of(cls, network: Network) -> Self:
        """The current weights of a network."""
        steps: list[Step] = []
        for stage in network.stages:
            if isinstance(stage, Affine):
                steps.append(stage.matrix())
            elif isinstance(stage, Relu):
                steps.append(None)
            elif isinstance(stage, MaxPool):
                windows = np.moveaxis(stage.windows(), 1, 2).reshape(-1, stage.size[0] * stage.size[1])
                # Repeating a member of the window in place of padding leaves the maximum as it is.
                steps.append(np.where(windows < 0, windows.max(axis=1, keepdims=True), windows))
            elif isinstance(stage, Tropical):
                return cls(steps, *stage.arrays(), stage.labels)
        return cls(steps)


class Program:
    """The constraints that tie a network's units to a perturbation of size at most ``eps``.

    The variables are a constant 1, then the perturbation, which ``low`` and ``high`` limit, then the rest.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, norm: str, eps: float) -> None:
        self.norm, self.eps, self.d = norm, eps, len(low)
        self.lower = np.append(1.0, np.maximum(low, -eps))
        self.upper = np.append(1.0, np.minimum(high, eps))
        self.binary = np.zeros(1 + self.d, bool)
        #: Forms that must not be negative.
        self.rows: list[np.ndarray] = []
        #: For each layer of ReLUs: its first variable, and forms below and above its variables.
        self.relaxations: list[tuple[int, np.ndarray, np.ndarray]] = []

    def branch(self) -> Program:
        """A copy that can take further variables and constraints."""
        other = object.__new__(Program)
        vars(other).update(vars(self), rows=[*self.rows], relaxations=[*self.relaxations])
        return other

    def pad(self, forms: np.ndarray) -> np.ndarray:
        """The same forms with zeros for the variables added since they were made."""
        return np.pad(forms, ((0, 0), (0, len(self.lower) - forms.shape[1])))

    def variables(self, lower: np.ndarray, upper: np.ndarray, binary: bool = False) -> np.ndarray:
        """Add variables with these bounds, and return their forms."""
        start = len(self.lower)
        self.lower, self.upper = np.append(self.lower, lower), np.append(self.upper, upper)
        self.binary = np.append(self.binary, np.full(len(lower), binary))
        return np.eye(len(lower), len(self.lower), start)

    def switches(self, count: int) -> np.ndarray:
        """Add binary variables, and return their forms."""
        return self.variables(np.zeros(count), np.ones(count), binary=True)

    def least(self, forms: np.ndarray) -> np.ndarray:
        """Lower bounds on forms, from replacing each ReLU by a line below or above it, last layer first."""
        forms = self.pad(forms)
        best = self._least_directly(forms)
        for start, below, above in reversed(self.relaxations):
            weights = forms[:, start : start + len(below)].copy()
            forms[:, start : start + len(below)] = 0
            forms[:, :start] += np.maximum(weights, 0) @ below + np.minimum(weights, 0) @ above
            best = np.maximum(best, self._least_directly(forms))
        return best - 1e-9 * np.abs(best)

    def _least_directly(self, forms: np.ndarray) -> np.ndarray:
        ends = np.where(forms > 0, self.lower, self.upper)
        if self.norm == "l1":  # spend the budget on the steepest inputs first
            inputs = slice(1, 1 + self.d)
            order = np.argsort(-np.abs(forms[:, inputs]), axis=1)
            wanted = np.take_along_axis(ends[:, inputs], order, axis=1)
            spent = np.diff(np.minimum(np.abs(wanted).cumsum(axis=1), self.eps), axis=1, prepend=0)
            np.put_along_axis(ends[:, inputs], order, np.sign(wanted) * spent, axis=1)
        return np.einsum("ij,ij->i", forms, ends)

    def run(self, steps: list[Step], x: np.ndarray) -> np.ndarray:
        """Add a network that is applied to ``x`` plus the perturbation, and return its outputs' forms."""
        forms = sparse.hstack([x[:, None], sparse.eye_array(self.d)], format="csr")
        for step in steps:
            if isinstance(step, tuple):
                forms = step[0] @ forms + _constant(step[1], forms)
            elif step is None:
                forms = self.relu(_dense(forms))
            else:
                units = _dense(forms)
                forms = units[step[:, 0]]
                for members in step.T[1:]:  # max(a, b) = a + relu(b - a)
                    excess = self.relu(self.pad(units[members]) - self.pad(forms))
                    forms = self.pad(forms) + excess
        return _dense(forms)

    def relu(self, z: np.ndarray) -> np.ndarray:
        """Add ``h = max(z, 0)``, and return the forms of ``h``."""
        low, high = self.least(z), -self.least(-z)
        free = (low < 0) & (high > 0)
        passed = z * (low >= 0)[:, None]
        z, low, high = self.pad(z[free]), low[free, None], high[free, None]
        chord = (z - _constant(low[:, 0], z)) * high / (high - low)
        self.relaxations.append((len(self.lower), z * (high > -low), chord))
        h = self.variables(np.zeros(len(z)), high[:, 0])
        on = self.switches(len(z))
        h, z, passed = self.pad(h), self.pad(z), self.pad(passed)
        self.rows += [h - z, high * on - h, z - h - low * (_constant(np.ones(len(z)), z) - on)]
        passed[free] = h
        return passed

    def above_max(self, forms: np.ndarray) -> np.ndarray:
        """Add a variable that is at least the largest of the forms."""
        low, high = self.least(forms), -self.least(-forms)
        top = self.variables(low.max(keepdims=True), high.max(keepdims=True))
        self.rows.append(top - self.pad(forms[high >= low.max()]))
        return top

    def below_max(self, forms: np.ndarray) -> np.ndarray:
        """Add a variable that is at most the largest of the forms: switches say which form that is."""
        low, high = self.least(forms), -self.least(-forms)
        forms = forms[high >= low.max()]
        # How far each form can fall short of the largest.
        gaps = np.array([-self.least(form - forms).min() for form in forms[:, None]])
        top = self.variables(low.max(keepdims=True), high.max(keepdims=True))
        chosen = self.switches(len(forms))
        one = _constant(np.ones(1), chosen)
        slack = gaps[:, None] * (one - chosen)
        self.rows += [self.pad(forms) + slack - self.pad(top), chosen.sum(axis=0) - one]
        return top

    def margin(self, weights: Weights, outputs: np.ndarray, y: int, rival: int) -> np.ndarray:
        """A form whose least value is the least margin of class ``y`` over one rival class or prototype."""
        if weights.prototypes is None or weights.bias is None:
            return outputs[[y]] - outputs[[rival]]

        def score(index: int, bound: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            assert weights.prototypes is not None and weights.bias is not None
            shifted = outputs - _constant(weights.prototypes[index], outputs)
            top, bottom = bound(shifted), bound(-shifted)
            return self.pad(top) + self.pad(bottom) + _constant(weights.bias[[index]], self.pad(top))

        # A distance is convex, so only the own prototypes' need switches.
        own = [score(int(index), self.below_max) for index in np.flatnonzero(weights.labels == y)]
        nearest = self.above_max(-np.concatenate([self.pad(form) for form in own]))
        theirs = score(rival, self.above_max)
        return self.pad(theirs) + self.pad(nearest)


def _constant(values: np.ndarray, like: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
    """Constant forms, as wide as ``like`` and sparse if it is."""
    forms = sparse.csr_array(
        (values, (np.arange(len(values)), np.zeros(len(values), int))), (len(values), like.shape[1])
    )
    return forms if sparse.issparse(like) else forms.toarray()


def _dense(forms: np.ndarray | sparse.csr_array) -> np.ndarray:
    return forms if isinstance(forms, np.ndarray) else forms.toarray()
