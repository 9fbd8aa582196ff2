"""Transport along the edges of a graph whose lengths are all equal.

Around an edge (u, v) every distance is at most three steps. A neighbour of u is three steps from a
neighbour of v unless a triangle, square or pentagon gives a short cut. Bit masks find the short cuts, and
the neighbours that have none are merged into one row and one column, so most problems are tiny.
"""

from typing import NamedTuple

import numpy as np

from tropical.compiled.lanes import first_bit
from tropical.compiled.runtime import U, inner, kernel, signed
from tropical.curvature.measures import Lists
from tropical.curvature.transport import DUST, Problem, allocate, solve_cold


class Around(NamedTuple):
    """What is known around one node u. Its i-th predecessor is bit ``i`` of a mask of several words."""

    bit: np.ndarray  # For each node, its bit, or -1.
    follows: np.ndarray  # For each node, u if that has an edge to it.
    slot: np.ndarray  # For each node, where its masks are in ``near`` and ``far``, or 0: an empty mask.
    near: np.ndarray  # The predecessors of u that reach a node in one step,
    far: np.ndarray  # and in two, not through u.
    known: np.ndarray  # For each node, u if its ``far`` is filled in.


class Sides(NamedTuple):
    """The two sides of one edge's problem."""

    masks: np.ndarray  # ``near`` then ``far``, for each column.
    direct: np.ndarray  # A column's distance from u.
    demand: np.ndarray
    rows: np.ndarray  # The bits of the predecessors that have a row of their own.
    supply: np.ndarray
    covered: np.ndarray  # For each bit, the mass that v's measure has on the same node.
    special: np.ndarray  # The mask of ``rows``.


@inner
def _mark(around: Around, into: Lists, out: Lists, u: int, words: int, clear: bool) -> None:
    """Fill in what is known around ``u``, or wipe it."""
    slots = 1
    for k in range(words):
        around.near[k] = 0
    for e in range(out.start[u], out.start[u + 1]):
        around.follows[out.node[e]] = u
    for i in range(into.start[u + 1] - into.start[u]):
        p = into.node[into.start[u] + i]
        around.bit[p] = -1 if clear else i
        for e in range(out.start[p], out.start[p + 1]):
            t = out.node[e]
            if clear:
                around.slot[t] = 0
            elif t != u:
                if around.slot[t] == 0:
                    around.slot[t] = slots * words
                    for k in range(words):
                        around.near[U(slots * words + k)] = 0
                    slots += 1
                around.near[U(around.slot[t] + (signed(i) >> 6))] |= 1 << (signed(i) & 63)


@inner
def _masks(around: Around, into: Lists, u: int, s: int, words: int, masks: np.ndarray, at: int) -> bool:
    """Write the two masks of node ``s`` from ``masks[at]`` on, and say whether it has a short cut."""
    slot, found = around.slot[s], 0
    for k in range(words):
        far = 0
        if slot and around.known[s] == u:
            far = around.far[U(slot + k)]
        else:
            for e in range(into.start[s], into.start[s + 1]):
                far |= around.near[U(around.slot[into.node[e]] + k)]
            around.far[U(slot + k)] = far
        masks[U(at + k)], masks[U(at + words + k)] = around.near[U(slot + k)], far
        found |= around.near[U(slot + k)] | far
    around.known[s] = u
    return found != 0


@inner
def _wasserstein(
    p: Problem, around: Around, sides: Sides, into: Lists, out: Lists, alpha: float, u: int, v: int
) -> float:
    """W1 in steps. Mass that both measures put on one node stays there, which is optimal in a metric."""
    before, after = signed(into.start[u + 1] - into.start[u]), signed(out.start[v + 1] - out.start[v])
    words = (before + 63) >> 6
    at_u, each_u = (alpha, (1 - alpha) / before) if before else (1.0, 0.0)
    at_v, each_v = (alpha, (1 - alpha) / after) if after else (1.0, 0.0)
    masks, special = sides.masks, sides.special
    for k in range(words):
        special[k] = 0

    n, plain, left_at_u = 0, 0.0, at_u
    for e in range(-1, after):
        s, mass = (v, at_v) if e < 0 else (signed(out.node[U(out.start[v] + e)]), each_v)
        bit = around.bit[U(s)]
        if s == u:
            left_at_u, mass = at_u - mass, mass - at_u
        elif bit >= 0:
            special[U(bit >> 6)] |= 1 << (bit & 63)
            sides.covered[U(bit)], mass = mass, mass - each_u
        if mass <= DUST:
            continue
        at, follows = 2 * words * n, around.follows[U(s)] == u
        if s == u or follows:  # The way through u is as short as any of two steps.
            for k in range(words):
                masks[U(at + k)], masks[U(at + words + k)] = around.near[U(around.slot[U(s)] + k)], 0
        elif not _masks(around, into, u, s, words, masks, at):
            plain += mass
            continue
        for k in range(words):
            special[k] |= masks[U(at + k)] | masks[U(at + words + k)]
        sides.direct[U(n)] = 0 if s == u else 1 if follows else 2
        sides.demand[U(n)] = mass
        n += 1
    if plain > 0:
        for k in range(2 * words):
            masks[U(2 * words * n + k)] = 0
        sides.direct[U(n)], sides.demand[U(n)] = 2, plain
        n += 1

    # The rows: u (-2), the predecessors with no short cut (-1), and the others.
    m, others = 0, before
    if left_at_u > DUST:
        sides.rows[0], sides.supply[0], m = -2, left_at_u, 1
    for k in range(words):
        bits = special[k]
        while bits:
            bit = 64 * k + first_bit(bits)
            sides.rows[U(m)], sides.supply[U(m)] = bit, each_u - sides.covered[U(bit)]
            m += sides.supply[U(m)] > DUST
            sides.covered[U(bit)] = 0.0
            others -= 1
            bits &= bits - 1
    if others * each_u > DUST:
        sides.rows[U(m)], sides.supply[U(m)] = -1, others * each_u
        m += 1

    down, across = (1, m) if m < n else (n, 1)
    for i in range(m):
        bit = sides.rows[i]
        for j in range(n):
            steps = sides.direct[j] + (bit > -2)
            if bit >= 0:
                at = 2 * words * j + (bit >> 6)
                near, far = masks[U(at)] >> (bit & 63) & 1, masks[U(at + words)] >> (bit & 63) & 1
                steps = min(steps, 3 - max(2 * near, far))
            p.cost[U(i * down + j * across)] = steps
    supply, demand, m, n = (sides.demand, sides.supply, n, m) if m < n else (sides.supply, sides.demand, m, n)
    for i in range(m):
        p.supply[i] = supply[i]
    for j in range(n):
        p.demand[j] = demand[j]
    return solve_cold(p, m, n)


@kernel
def curve(into: Lists, out: Lists, alpha: float, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The curvature of the given edges. The edges of one source must be listed together."""
    nodes = len(into.start) - 1
    side = entries = slots = columns = 1
    for e in range(len(source)):
        u, v = source[e], target[e]
        m, n = signed(into.start[u + 1] - into.start[u]) + 2, signed(out.start[v + 1] - out.start[v]) + 2
        side, entries, columns = max(side, m, n), max(entries, m * n), max(columns, 2 * n * (m // 64 + 1))
        if e == 0 or u != source[e - 1]:
            reached = 1
            for p in into.node[into.start[u] : into.start[u + 1]]:
                reached += signed(out.start[p + 1] - out.start[p])
            slots = max(slots, min(reached, nodes + 1) * (m // 64 + 1))
    problem = allocate(side, entries)
    marks, whole, real = np.full((3, nodes), -1, np.int32), np.zeros((3, side), np.int64), np.zeros((3, side))
    around = Around(
        marks[0],
        marks[1],
        np.zeros(nodes, np.int64),
        np.empty(slots, np.int64),
        np.empty(slots, np.int64),
        marks[2],
    )
    sides = Sides(np.empty(columns, np.int64), whole[0], real[0], whole[1], real[1], real[2], whole[2])
    kappa = np.empty(len(source))
    for e in range(len(source)):
        u = source[e]
        words = (signed(into.start[u + 1] - into.start[u]) + 63) >> 6
        if e == 0 or u != source[e - 1]:
            _mark(around, into, out, u, words, False)
        kappa[e] = 1 - _wasserstein(problem, around, sides, into, out, alpha, u, target[e])
        if e + 1 == len(source) or u != source[e + 1]:
            _mark(around, into, out, u, words, True)
    return kappa
