"""Shortest paths from one source to many targets, found only as far as the targets need."""

from typing import NamedTuple

import numpy as np

from tropical.compiled.runtime import U, inner, kernel, signed
from tropical.curvature.measures import Lists

_TRAIL = 1024


class Search(NamedTuple):
    """A ball that grows around a source. Distances up to its radius are final; the rest are upper bounds."""

    distance: np.ndarray
    waiting: np.ndarray  # Whether a node has edges to relax. It is then in ``frontier`` or ``queue``.
    frontier: np.ndarray
    queue: np.ndarray
    seen: np.ndarray  # The nodes whose distance is finite.
    sizes: np.ndarray  # Of ``frontier`` and ``seen``, then the work by which the ball lags the look-backs.
    radius: np.ndarray
    trail: np.ndarray  # The ends of paths that lead back from a target,
    trail_length: np.ndarray  # and their lengths.


@kernel
def new_search(nodes: int) -> Search:
    """Room for searches in a graph of this many nodes."""
    lists = np.zeros((3, nodes + 1), np.uint32)
    return Search(
        np.full(nodes, np.inf),
        np.zeros(nodes, np.bool_),
        lists[0],
        lists[1],
        lists[2],
        np.zeros(3, np.int64),
        np.zeros(1),
        np.empty(_TRAIL, np.uint32),
        np.empty(_TRAIL),
    )


@inner
def restart(search: Search, source: int) -> None:
    """Forget the last source and begin at this one."""
    for v in search.seen[: search.sizes[1]]:
        search.distance[v], search.waiting[v] = np.inf, False
    search.distance[source], search.waiting[source] = 0.0, True
    search.frontier[0] = search.seen[0] = source
    search.sizes[0], search.sizes[1], search.sizes[2], search.radius[0] = 1, 1, 64, 0.0


@inner
def grow(search: Search, out: Lists) -> None:
    """Widen the ball by about a fifth of its frontier.

    Settling a band of nodes at a time needs no heap, which is most of the cost of Dijkstra's algorithm.
    Within the band, a node whose distance falls is simply relaxed again.
    """
    distance, waiting, frontier, queue = search.distance, search.waiting, search.frontier, search.queue
    size, seen, radius = search.sizes[0], search.sizes[1], np.inf
    for k in range(4 if size else 0):
        radius = min(radius, distance[frontier[k * size // 4]])
    search.radius[0] = radius
    while size:
        kept = queued = 0
        for k in range(size):
            v = frontier[k]
            frontier[U(kept)] = queue[U(queued)] = v
            queued += distance[v] <= radius
            kept += distance[v] > radius
        size, again = kept, False
        for k in range(queued):
            v = queue[k]
            here, waiting[v] = distance[v], False
            search.sizes[2] -= signed(out.start[v + 1] - out.start[v]) + 1
            for e in range(out.start[v], out.start[v + 1]):
                w, through = out.node[e], here + out.value[e]
                if through < distance[w]:
                    search.seen[U(seen)] = frontier[U(size)] = w
                    seen += distance[w] == np.inf
                    size += not waiting[w]
                    again |= through <= radius
                    distance[w], waiting[w] = through, True
        if not again:
            break
    search.sizes[0], search.sizes[1] = size, seen


@inner
def _look_back(search: Search, into: Lists, target: int) -> float:
    """The distance to a target outside the ball, from paths that lead back into it; -1 if they are many."""
    best, radius = search.distance[target], search.radius[0]
    search.trail[0], search.trail_length[0] = target, 0.0
    size, done = 1, 0
    while done < size:
        v, length = search.trail[done], search.trail_length[done]
        done += 1
        if length + radius >= best:
            continue
        search.sizes[2] += 2 * signed(into.start[v + 1] - into.start[v])
        for e in range(into.start[v], into.start[v + 1]):
            best = min(best, length + into.value[e] + search.distance[into.node[e]])
        for e in range(into.start[v], into.start[v + 1]):
            if length + into.value[e] + radius < best and search.distance[into.node[e]] > radius:
                if size == _TRAIL:
                    return -1.0
                search.trail[size], search.trail_length[size] = into.node[e], length + into.value[e]
                size += 1
    return best


@inner
def distance_to(search: Search, into: Lists, out: Lists, target: int) -> float:
    """The distance from the source to ``target``, with equal work spent at either end."""
    while search.distance[target] > search.radius[0]:
        if search.sizes[2] > 0:
            grow(search, out)
        else:
            found = _look_back(search, into, target)
            if found >= 0:
                return found
    return search.distance[target]
