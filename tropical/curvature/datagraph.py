"""The neural data graph of one input: the forward pass, and Algorithm 1 at every node."""

from typing import NamedTuple

import numpy as np

from tropical.compiled.runtime import kernel, signed
from tropical.curvature.measures import Lists


class Wiring(NamedTuple):
    """A network unrolled to one node a unit. Level l holds the nodes ``levels[l]:levels[l + 1]``.

    ``into`` lists each node's sources and weights. A node's input z is their weighted sum, or their
    maximum in a level that ``pools``. It passes on ``clip(factor * z + offset, low, high)``, with the four
    numbers in its row of ``response``: that covers a bias and any run of ReLUs and rescalings.
    """

    levels: np.ndarray
    pools: np.ndarray
    into: Lists
    response: np.ndarray


@kernel
def activate(wiring: Wiring, x: np.ndarray, by_flow: bool) -> tuple[Lists, np.ndarray]:
    """The edges into each node with their lengths, and each node's activation, for the flat input ``x``."""
    levels, pools, (first, source, weight), response = wiring
    nodes = levels[-1]
    activation, rescale = np.empty(nodes), np.zeros(nodes)
    winner, start = np.zeros(nodes, np.uint32), np.zeros(nodes + 1, np.uint32)
    for level in range(len(levels) - 1):
        for v in range(levels[level], levels[level + 1]):
            total, positive, edges = 0.0, 0.0, 0
            if level == 0:
                total = x[v]
            elif pools[level]:
                total, edges = -np.inf, 1
                for e in range(first[v], first[v + 1]):
                    if activation[source[e]] > total:
                        total, winner[v] = activation[source[e]], source[e]
                positive = total
            else:
                for e in range(first[v], first[v + 1]):
                    product = weight[e] * activation[source[e]]
                    total += product
                    positive += max(product, 0.0)
                    edges += product > 0
            activation[v] = min(max(response[v, 0] * total + response[v, 1], response[v, 2]), response[v, 3])
            start[v + 1] = start[v] + (edges if total > 0 else 0)
            if start[v + 1] > start[v]:
                rescale[v] = total / positive

    # One spare place lets the loop below write first and decide afterwards, with no branch to mispredict.
    node, length = np.empty(start[-1] + 1, np.uint32), np.empty(start[-1] + 1)
    for level in range(1, len(levels) - 1):
        for v in range(levels[level], levels[level + 1]):
            end = signed(start[v])
            if end == start[v + 1]:
                continue
            if pools[level]:
                node[end], length[end] = winner[v], 1.0
            else:
                for e in range(first[v], first[v + 1]):
                    node[end], length[end] = source[e], weight[e]
                    end += weight[e] * activation[source[e]] > 0
            for e in range(start[v], start[v + 1]):
                length[e] = 1 / abs(length[e] * rescale[v] * (activation[node[e]] if by_flow else 1.0))
    return Lists(start, node[:-1], length[:-1]), activation
