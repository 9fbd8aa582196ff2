"""Ollivier-Ricci curvature of a layered graph, with no idleness.

Every edge goes from one level to the next, so an edge is the only path between its ends, and the cost of
a transport problem is a min-plus product of at most three layers' lengths. Neighbouring targets share that
product, and neighbouring edges share dual prices.
"""

from typing import NamedTuple

import numpy as np

from tropical.compiled.lanes import LANES, add, full, load, minimum, store
from tropical.compiled.runtime import U, inner, kernel, signed
from tropical.curvature.measures import Lists, by_node, longest, spread
from tropical.curvature.transport import Problem, allocate, solve

#: A curvature counts as negative below this: many edges are flat, up to rounding.
NEGATIVE = -1e-12


class Block(NamedTuple):
    """The layout of a table of distances: from ``a`` to ``b`` is entry ``row[a] * width + column[b]``.

    ``rows`` and ``columns`` list the nodes inside; for the others ``row`` and ``column`` are -1.
    """

    row: np.ndarray
    column: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


@inner
def _choose_columns(block: Block, into: Lists, ahead: Lists, first: int, stop: int) -> tuple[int, int]:
    """Take targets from ``first`` on while their measures cover few nodes: (next target, nodes covered)."""
    count, room, v = 0, 32, first
    while v < stop:
        if into.start[v] < into.start[v + 1]:
            support = ahead.node[ahead.start[v] : ahead.start[v + 1]]
            new = 0
            for s in support:
                new += block.column[s] < 0
            room = max(room, 4 * len(support))
            if count + new > room:
                break
            for s in support:
                if block.column[s] < 0:
                    block.column[s], block.columns[count] = count, s
                    count += 1
        v += 1
    return v, count


@inner
def _choose_rows(block: Block, columns: int, into: Lists, top: int, lowest: int) -> int:
    """List the columns' ancestors down to node ``lowest``, level by level, and return their number.

    Columns from node ``top`` on are one level above the rest, which are targets with no successor.
    """
    count = 0
    for k in range(-2 * columns, len(block.rows)):
        if k >= count:
            break
        b = block.rows[k] if k >= 0 else block.columns[k % columns]
        if k < 0 and (b >= top) != (k < -columns):
            continue
        for a in into.node[into.start[b] : into.start[b + 1]]:
            if a >= lowest and block.row[a] < 0:
                block.row[a], block.rows[count] = count, a
                count += 1
    return count


@inner
def _fill(table: np.ndarray, width: int, block: Block, rows: int, columns: int, into: Lists) -> None:
    """The min-plus product, from the columns downwards. Each row is final before it is passed down."""
    for k in range(rows * width):
        table[k] = np.inf
    for j in range(columns):
        b = block.columns[j]
        for e in range(into.start[b], into.start[b + 1]):
            table[U(block.row[into.node[e]] * width + j)] = into.value[e]
    for k in range(rows):
        b = block.rows[k]
        for e in range(into.start[b], into.start[b + 1]):
            at, length = block.row[into.node[e]] * width, full(into.value[e])
            if at < 0:
                break
            for j in range(0, width, LANES):
                store(table, at + j, minimum(load(table, at + j), add(load(table, k * width + j), length)))


@inner
def _wasserstein(
    p: Problem,
    table: np.ndarray,
    width: int,
    block: Block,
    behind: Lists,
    ahead: Lists,
    prices: tuple,
    u: int,
    v: int,
) -> float:
    """W1 from the measure behind ``u`` to the one ahead of ``v``. The smaller gives the solver's columns."""
    p0, s0 = signed(behind.start[u]), signed(ahead.start[v])
    m, n = behind.start[u + 1] - p0, ahead.start[v + 1] - s0
    down, across = (1, m) if m < n else (n, 1)
    for j in range(n):
        column = block.column[ahead.node[U(s0 + j)]]
        for i in range(m):
            p.cost[U(i * down + j * across)] = table[U(block.row[behind.node[U(p0 + i)]] * width + column)]
    supply, demand, price = behind.value[p0:], ahead.value[s0:], prices[1][s0:]
    if m < n:
        supply, demand, price, m, n = demand, supply, prices[0][p0:], n, m
    total = 0.0
    if n == 1:
        for i in range(m):
            total += supply[i] * p.cost[i]
        return total
    for i in range(m):
        p.supply[i] = supply[i]
    for j in range(n):
        p.demand[j], p.price[j] = demand[j], price[j]
    total = solve(p, m, n)
    least = np.inf
    for j in range(n):
        least = min(least, p.price[j])
    for j in range(n):
        price[j] = p.price[j] - least
    return total


@inner
def _trace(
    table: np.ndarray, width: int, block: Block, out: Lists, a: int, b: int, weight: float, slope: np.ndarray
) -> None:
    """Add ``weight`` times its length to the slope of every edge on a shortest path from ``a`` to ``b``."""
    while a != b:
        least, best = np.inf, 0
        for k in range(signed(out.start[a]), signed(out.start[a + 1])):
            row = block.row[out.node[k]]
            rest = table[row * width + block.column[b]] if row >= 0 else 0.0 if out.node[k] == b else np.inf
            if out.value[k] + rest < least:
                least, best = out.value[k] + rest, k
        slope[best] += weight * out.value[best]
        a = signed(out.node[best])


@inner
def _trace_plan(
    p: Problem,
    table: np.ndarray,
    width: int,
    block: Block,
    out: Lists,
    behind: Lists,
    ahead: Lists,
    u: int,
    v: int,
    weight: float,
    slope: np.ndarray,
) -> None:
    """Trace every route of the plan that :func:`_wasserstein` has just found for the edge (u, v)."""
    p0, s0 = signed(behind.start[u]), signed(ahead.start[v])
    m, n = behind.start[u + 1] - p0, ahead.start[v + 1] - s0
    rows, columns = max(m, n), min(m, n)
    for j in range(columns):
        for slot in range(j * rows, j * rows + (p.senders[j] if columns > 1 else rows)):
            i = signed(p.sender[slot]) if columns > 1 else slot
            a, b = (p0 + j, s0 + i) if m < n else (p0 + i, s0 + j)
            mass = p.amount[slot] if columns > 1 else behind.value[a] * ahead.value[b]
            _trace(
                table,
                width,
                block,
                out,
                signed(behind.node[a]),
                signed(ahead.node[b]),
                weight * mass,
                slope,
            )


@kernel
def curve(
    into: Lists,
    levels: np.ndarray,
    published: bool,
    part: int,
    parts: int,
    kappa: np.ndarray,
    slope: np.ndarray,
) -> None:
    """Write the curvature of each edge of ``into`` to ``kappa``, or share ``part`` of ``parts`` of them.

    Level l holds the nodes from ``levels[l]`` up to ``levels[l + 1]``. If ``slope`` is not empty, it
    gains the derivative of Σ log(1 - min(κ, 0)) in each edge's log length, with the plans held fixed.
    """
    nodes = len(into.start) - 1
    target = np.empty(len(into.node), np.uint32)
    for v in range(nodes):
        for e in range(into.start[v], into.start[v + 1]):
            target[e] = v
    out = by_node(nodes, into.node, target, into.value)
    behind, ahead = spread(into, 0.0, published), spread(out, 0.0, published)
    prices = np.zeros(len(behind.node)), np.zeros(len(ahead.node))
    m, n = longest(behind), longest(ahead)
    problem = allocate(max(m, n), m * n)
    block = Block(np.full(nodes, -1), np.full(nodes, -1), np.full(nodes, -1), np.full(nodes, -1))
    table, outward, turn = np.empty(0), np.zeros(len(slope)), 0
    for level in range(1, len(levels) - 1):
        stop = levels[level]
        while stop < levels[level + 1]:
            first = stop
            stop, columns = _choose_columns(block, into, ahead, first, levels[level + 1])
            turn += 1
            if turn % parts == part:
                rows = _choose_rows(block, columns, into, levels[level + 1], levels[max(level - 2, 0)])
                width = -(-columns // LANES) * LANES
                if len(table) < rows * width:
                    table = np.empty(2 * rows * width)
                _fill(table, width, block, rows, columns, into)
                for v in range(first, stop):
                    for e in range(into.start[v], into.start[v + 1]):
                        u = signed(into.node[e])
                        total = _wasserstein(problem, table, width, block, behind, ahead, prices, u, v)
                        kappa[e] = 1 - total / into.value[e]
                        if len(slope) and kappa[e] < NEGATIVE:
                            slope[e] -= 1
                            _trace_plan(
                                problem, table, width, block, out, behind, ahead, u, v, 1 / total, outward
                            )
                for k in range(rows):
                    block.row[block.rows[k]] = -1
            for k in range(columns):
                block.column[block.columns[k]] = -1
    for e in range(len(slope)):  # The successor lists hold the edges of each source in this same order.
        slope[e] += outward[out.start[into.node[e]]]
        out.start[into.node[e]] += 1
