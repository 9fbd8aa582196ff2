"""Transport along the edges of a graph with any positive lengths.

Distances come in one of two layouts. A small or dense graph gets the table of all pairs. A large sparse
one gets a *batch*: for each of some edges, the matrix from the measure behind it to the measure ahead,
followed by the distance between its ends.
"""

import numpy as np

from tropical.compiled.runtime import U, kernel, signed
from tropical.curvature.measures import Lists
from tropical.curvature.paths import distance_to, grow, new_search, restart
from tropical.curvature.transport import DUST, allocate, solve_cold


@kernel
def fill_table(table: np.ndarray, out: Lists, part: int, parts: int) -> None:
    """Write the distance from p to s to ``table[p * nodes + s]``, for one share of the sources p."""
    nodes = len(out.start) - 1
    search = new_search(nodes)
    for p in range(part, nodes, parts):
        restart(search, p)
        while search.sizes[0]:
            grow(search, out)
        for s in range(nodes):
            table[p * nodes + s] = search.distance[s]


@kernel
def fill_batch(
    batch: np.ndarray,
    offset: np.ndarray,
    first: np.ndarray,
    target: np.ndarray,
    graph: tuple[Lists, Lists],
    measures: tuple[Lists, Lists],
    part: int,
    parts: int,
) -> None:
    """Write the rows that belong to one share of the nodes, with a single search from each.

    The edges of node u are ``first[u]:first[u + 1]``, and the numbers of edge e begin at ``offset[e]``.
    """
    (into, out), (behind, ahead) = graph, measures
    nodes = len(out.start) - 1
    search = new_search(nodes)
    asked, answer = np.full(nodes, -1, np.int32), np.empty(nodes)
    for p in range(part, nodes, parts):
        restart(search, p)
        for e in range(first[p], first[p + 1]):
            batch[offset[e + 1] - 1] = distance_to(search, into, out, target[e])
        for k in range(signed(out.start[p]) - 1, signed(out.start[p + 1])):
            u = p if k < out.start[p] else signed(out.node[k])
            if first[u] == first[u + 1]:
                continue
            # A measure lists its own node first, then neighbours in increasing order.
            support = behind.node[behind.start[u] : behind.start[u + 1]]
            row = 0 if support[0] == p else 1 + np.searchsorted(support[1:], p)
            if row == len(support) or support[row] != p:
                continue
            for e in range(first[u], first[u + 1]):
                columns = ahead.node[ahead.start[target[e]] : ahead.start[target[e] + 1]]
                at = offset[e] + row * len(columns)
                for j, s in enumerate(columns):
                    if asked[s] != p:
                        asked[s], answer[s] = p, distance_to(search, into, out, signed(s))
                    batch[U(at + j)] = answer[s]


@kernel
def curve(
    distances: np.ndarray,
    offset: np.ndarray,
    behind: Lists,
    ahead: Lists,
    source: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """The curvature of the given edges, from a batch and its ``offset``, or from the table and no offsets."""
    nodes, table = len(behind.start) - 1, len(offset) == 0
    side = entries = 1
    for e in range(len(source)):
        m = signed(behind.start[source[e] + 1] - behind.start[source[e]])
        n = signed(ahead.start[target[e] + 1] - ahead.start[target[e]])
        side, entries = max(side, m, n), max(entries, m * n)
    problem = allocate(side, entries)
    places, masses = np.empty((2, side), np.int64), np.empty((2, side))
    surplus, kappa = np.zeros(nodes), np.empty(len(source))
    for e in range(len(source)):
        u, v = source[e], target[e]
        p0, p1 = signed(behind.start[u]), signed(behind.start[u + 1])
        s0, s1 = signed(ahead.start[v]), signed(ahead.start[v + 1])
        # Mass that both measures put on one node stays there, which is optimal in a metric.
        for k in range(p0, p1):
            surplus[behind.node[k]] = behind.value[k]
        m = n = 0
        for k in range(s0, s1):
            s = ahead.node[k]
            places[1, n], masses[1, n] = signed(s) if table else k - s0, ahead.value[k] - surplus[s]
            surplus[s] = max(-masses[1, n], 0.0)
            n += masses[1, n] > DUST
        for k in range(p0, p1):
            p = behind.node[k]
            places[0, m], masses[0, m] = p * nodes if table else offset[e] + (k - p0) * (s1 - s0), surplus[p]
            surplus[p] = 0.0
            m += masses[0, m] > DUST
        tall, m, n = signed(m < n), max(m, n), min(m, n)
        for i in range(m):
            problem.supply[i] = masses[tall, i]
            for j in range(n):
                problem.cost[U(i * n + j)] = distances[U(places[tall, i] + places[1 - tall, j])]
        for j in range(n):
            problem.demand[j] = masses[1 - tall, j]
        kappa[e] = 1 - solve_cold(problem, m, n) / distances[u * nodes + v if table else offset[e + 1] - 1]
    return kappa
