"""An exact solver for many small transport problems.

A curvature needs one problem an edge, of perhaps 80 × 20 entries. At that size a call from Python costs
more than the solve, and neighbouring problems have nearly the same dual solution, which a general
solver cannot be told. This one is a primal-dual method that starts from any column prices:

1. Every row sends its mass to its cheapest columns, net of prices. Some columns now have too much.
2. Dijkstra's algorithm runs from those, on a graph of the columns alone. The arc from a to b costs the
   least that any row now sending to a would pay extra for b. Prices move by the distances found.
3. Mass moves along the shortest paths, which are now free, to columns with too little. Repeat from 2.

Mass only ever sits on a row's cheapest columns, so the plan is optimal once it is feasible. The search is
quadratic in the columns: give the solver the smaller side as its columns.
"""

from typing import NamedTuple

import numpy as np

from tropical.compiled.lanes import (
    LANES,
    add,
    below,
    first_bit,
    full,
    load,
    minimum,
    smallest,
    store,
    subtract,
    where,
)
from tropical.compiled.runtime import U, inner, kernel, signed

#: Mass below this is what rounding leaves of two equal masses.
DUST = 1e-15
# Costs this close, as a share of their size, are tied. Shortest-path costs tie all the time.
_TIE = 2.0**-49
# Starting prices this far above the answer have cost it digits, so the solve is repeated without them.
# Lengths of 1e34 are real: weight decay leaves weights that close to 0.
_STEEPEST = 256.0


class Problem(NamedTuple):
    """Room for one problem of m rows and n columns, reused from edge to edge.

    The caller fills ``cost`` (row-major, m × n), ``supply``, ``demand`` and ``price``. After a solve,
    column j receives ``amount[j * m + k]`` from row ``sender[j * m + k]`` for each ``k < senders[j]``.
    """

    cost: np.ndarray
    supply: np.ndarray
    demand: np.ndarray
    price: np.ndarray
    sender: np.ndarray
    amount: np.ndarray
    senders: np.ndarray
    arc: np.ndarray  # The graph of the columns, before prices.
    stale: np.ndarray  # Whether a column's arcs need to be found again.
    label: np.ndarray  # Tentative distances; infinite once a column is reached.
    asking: np.ndarray  # The price of a column that is not reached yet; else minus infinity.
    parent: np.ndarray
    order: np.ndarray  # The columns in the order reached,
    distance: np.ndarray  # and their distances.
    via: np.ndarray  # The columns that give mass along the current path,
    giver: np.ndarray  # and the slots from which they give it.
    wanted: np.ndarray  # A copy of the demand.


@kernel
def allocate(side: int, entries: int) -> Problem:
    """Room for problems with no more columns than rows, at most ``side`` rows and ``entries`` costs."""
    side += LANES
    entries += side * LANES
    floats, whole = np.zeros((8, side)), np.zeros((5, side), np.uint32)
    return Problem(
        np.zeros(entries),
        floats[0],
        floats[1],
        floats[2],
        np.empty(entries, np.uint32),
        np.empty(entries),
        whole[0],
        np.empty(entries),
        whole[1],
        floats[3],
        floats[4],
        floats[5],
        whole[2],
        floats[6],
        whole[3],
        whole[4],
        floats[7],
    )


@inner
def _send(p: Problem, m: int, i: int, j: int, mass: float) -> None:
    """Open a route from row ``i`` to column ``j``."""
    slot = U(j * m + p.senders[U(j)])
    p.sender[slot], p.amount[slot] = i, mass
    p.senders[U(j)] += 1
    p.stale[U(j)] = True


@inner
def _assign(p: Problem, m: int, n: int) -> float:
    """Step 1. A row fills its cheapest columns in turn, and overfills the last. Returns the tie margin."""
    for j in range(n):
        p.senders[j] = 0
    store(p.price, n, full(-np.inf))
    tie = 0.0
    for i in range(m):
        if p.supply[i] <= DUST:
            continue
        least = full(np.inf)
        for j in range(0, n, LANES):
            least = minimum(least, subtract(load(p.cost, i * n + j), load(p.price, j)))
        cut = smallest(least)
        cut += abs(cut) * _TIE + 1e-300
        left, best = p.supply[i], -1
        for j in range(0, n, LANES):
            tied = below(subtract(load(p.cost, i * n + j), load(p.price, j)), full(cut))
            while tied and (best < 0 or p.demand[U(best)] + DUST < left):
                if best >= 0 and p.demand[U(best)] > DUST:
                    _send(p, m, i, best, p.demand[U(best)])
                    left -= p.demand[U(best)]
                    p.demand[U(best)] = 0.0
                best = j + first_bit(tied)
                tied &= tied - 1
        _send(p, m, i, best, left)
        p.demand[U(best)] -= left
        tie = max(tie, p.cost[U(i * n + best)] * _TIE)
    return tie + 1e-300


@inner
def _refresh(p: Problem, m: int, n: int, width: int, a: int) -> None:
    """Find the arcs that leave column ``a``."""
    for j in range(0, n, LANES):
        least = full(np.inf)
        for slot in range(a * m, a * m + p.senders[U(a)]):
            row = p.sender[U(slot)] * n
            least = minimum(least, subtract(load(p.cost, row + j), full(p.cost[U(row + a)])))
        store(p.arc, a * width + j, least)
    p.stale[U(a)] = False


@inner
def _search(p: Problem, m: int, n: int, width: int, tie: float) -> int:
    """Step 2. Returns the number of columns reached: none if the plan is feasible.

    Tied columns are reached together. That keeps paths short, and without it a sliver of mass could
    shuttle to and fro almost for ever.
    """
    count, wanting = 0, 0
    for j in range(n):
        p.order[U(count)], p.distance[j], p.parent[j] = j, 0.0, -1.0
        if p.senders[j] == 0:  # Any surplus here is dust that was dropped along the way.
            p.demand[j] = max(p.demand[j], 0.0)
        count += p.demand[j] < -DUST
        wanting += p.demand[j] > DUST
    if count == 0 or wanting == 0:
        return 0
    for j in range(0, n, LANES):
        store(p.label, j, full(np.inf))
        store(p.asking, j, where(below(load(p.demand, j), full(-DUST)), full(-np.inf), load(p.price, j)))
    done, reach = 0, 0.0
    while wanting:
        least = full(np.inf)
        for k in range(done, count):
            a = signed(p.order[U(k)])
            if p.stale[U(a)]:
                _refresh(p, m, n, width, a)
            base = full(reach + p.price[U(a)])
            for j in range(0, n, LANES):
                new, old = (
                    add(subtract(load(p.arc, a * width + j), load(p.asking, j)), base),
                    load(p.label, j),
                )
                store(p.parent, j, where(below(add(new, full(tie)), old), full(a), load(p.parent, j)))
                store(p.label, j, minimum(new, old))
                least = minimum(least, minimum(new, old))
        done, reach = count, max(reach, smallest(least))
        for j in range(0, n, LANES):
            reached = below(load(p.label, j), full(reach + max(tie, reach * _TIE)))
            store(p.label, j, where(reached, full(np.inf), load(p.label, j)))
            store(p.asking, j, where(reached, full(-np.inf), load(p.asking, j)))
            while reached:
                b = U(j + first_bit(reached))
                p.order[U(count)], p.distance[U(count)] = b, reach
                count += 1
                wanting -= p.demand[b] > DUST
                reached &= reached - 1
        if count == done:  # No label is finite, which finite costs rule out.
            return -1
    for k in range(count):
        p.price[p.order[k]] -= reach - p.distance[k]
    return count


@inner
def _augment(p: Problem, m: int, n: int, width: int, tie: float, sink: int) -> bool:
    """Step 3. Move as much as one path to ``sink`` can carry, and say whether anything moved."""
    steps, b = 0, sink
    while p.parent[U(b)] >= 0:
        a, most, given = signed(p.parent[U(b)]), 0.0, 0
        free = p.arc[U(a * width + b)] + tie
        for slot in range(a * m, a * m + p.senders[U(a)]):
            row = p.sender[U(slot)] * n
            if p.cost[U(row + b)] - p.cost[U(row + a)] <= free and p.amount[U(slot)] > most:
                most, given = p.amount[U(slot)], slot
        if most == 0:
            return False
        # A row that would take two steps in a row takes one, or what it has in between would limit it.
        if steps == 0 or p.sender[U(given)] != p.sender[p.giver[U(steps - 1)]]:
            steps += 1
        p.giver[U(steps - 1)], p.via[U(steps - 1)], b = given, a, a
    moved = min(p.demand[U(sink)], -p.demand[U(b)])
    for k in range(steps):
        moved = min(moved, p.amount[p.giver[k]])
    if moved <= DUST:
        return False
    p.demand[U(b)] += moved
    p.demand[U(sink)] -= moved
    b = sink
    for k in range(steps):
        a, given = signed(p.via[k]), p.giver[k]
        i = p.sender[given]
        p.amount[given] -= moved
        if p.amount[given] <= DUST:
            p.senders[U(a)] -= 1
            last = U(a * m + p.senders[U(a)])
            p.sender[given], p.amount[given] = p.sender[last], p.amount[last]
            p.stale[U(a)] = True
        for slot in range(b * m, b * m + p.senders[U(b)]):
            if p.sender[U(slot)] == i:
                p.amount[U(slot)] += moved
                break
        else:
            _send(p, m, i, b, moved)
        b = a
    return True


@inner
def _run(p: Problem, m: int, n: int) -> float:
    """Steps 1 to 3 until the plan is feasible. Returns its cost."""
    width = -(-n // LANES) * LANES
    for j in range(n):
        p.stale[j] = True
    tie = _assign(p, m, n)
    for _ in range(1000 + m * n):
        for j in range(n):
            tie = max(tie, abs(p.price[j]) * _TIE)
        count = _search(p, m, n, width, tie)
        if count < 0:
            break
        if count == 0:
            total = 0.0
            for j in range(n):
                for slot in range(j * m, j * m + p.senders[j]):
                    total += p.amount[U(slot)] * p.cost[U(p.sender[U(slot)] * n + j)]
            return total
        for k in range(count):
            for _ in range(m):
                if p.demand[p.order[k]] <= DUST or not _augment(p, m, n, width, tie, signed(p.order[k])):
                    break
    return np.nan


@inner
def solve(p: Problem, m: int, n: int) -> float:
    """The least cost of moving ``supply`` onto ``demand``.

    ``price`` becomes an optimal dual solution, and ``demand`` is used up. The result is NaN, never an
    inexact number, if the method fails to finish.
    """
    highest = 0.0
    for j in range(n):
        p.wanted[j], highest = p.demand[j], max(highest, abs(p.price[j]))
    total = _run(p, m, n)
    if highest <= _STEEPEST * total:
        return total
    for j in range(n):
        p.demand[j], p.price[j] = p.wanted[j], 0.0
    return _run(p, m, n)


@inner
def solve_cold(p: Problem, m: int, n: int) -> float:
    """Solve with the first row as prices: they are optimal if every route passes through one node."""
    for j in range(n):
        p.price[j] = p.cost[j]
    return solve(p, m, n) if n else 0.0


def finished(values: np.ndarray) -> np.ndarray:
    """``values``, unless the solver gave up on one of them."""
    if np.isnan(values).any():
        raise RuntimeError("the transport solver did not converge on an edge; please report this graph")
    return values
