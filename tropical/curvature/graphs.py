"""Exact Ollivier-Ricci curvature of any NetworkX graph."""

import itertools
import numbers
from collections.abc import Callable, Hashable

import networkx as nx
import numpy as np
from tqdm.auto import tqdm

from tropical.compiled.runtime import in_threads, thread_count
from tropical.curvature import hops, weighted
from tropical.curvature.measures import Lists, by_node, is_published, spread
from tropical.curvature.transport import finished
from tropical.progress import progress

#: The most costs that the transport problem of one edge may have.
LARGEST_PROBLEM = 2**26
#: The most distances that are held at once, unless one edge needs more: 512 MB.
DISTANCES = 2**26
#: Lengths lie between this and its inverse, so that their squares and sums are finite.
SHORTEST = 1e-150
# A task has at least this many costs, or a thread would take longer to start than to finish.
_TASK = 200_000


def ollivier_ricci(
    graph: nx.Graph,
    alpha: float = 0.5,
    weight: str | None = "weight",
    measure: str = "exact",
    *,
    threads: int | None = None,
) -> dict[tuple[Hashable, Hashable], float]:
    r"""The Ollivier-Ricci curvature of every edge, by exact optimal transport.

    .. math:: \kappa(u, v) = 1 - W_1(m_u, m_v) / d(u, v)

    Here d is the shortest-path distance. The measure :math:`m_u` keeps a share ``alpha`` at u and spreads
    the rest over u's neighbours in proportion to exp(-length²). In a directed graph :math:`m_u` covers
    the predecessors of u and :math:`m_v` the successors of v. A node with none keeps all its mass.

    Parameters
    ----------
    graph
        Directed or not, connected or not, with any node labels. It is not changed. Self-loops are ignored.
    alpha
        The idleness, in [0, 1].
    weight
        The edge attribute that holds the length. An edge without it, or every edge if None, has length 1.
    measure
        ``"exact"``, or ``"published"``: as in GraphRicciCurvature, a measure is then uniform whenever its
        terms exp(-length²) sum to at most 1e-7.
    threads
        How many threads to use. The default is one for each core.

    Returns
    -------
    dict
        The curvature of each edge ``(u, v)``, in the order and orientation of ``graph.edges``.

    Raises
    ------
    ValueError
        For parallel edges, a length that is not positive and finite, or an edge whose two ends have degrees
        with a product above 2²⁶. The message names the edge.

    Examples
    --------
    >>> round(9 * ollivier_ricci(nx.karate_club_graph(), weight=None)[0, 1], 12)
    1.0
    """
    published, threads = is_published(measure), thread_count(threads)
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must lie in [0, 1], not {alpha}")
    edges, source, target, length = _read(graph, weight)
    if not edges:
        return {}
    nodes = len(graph)
    if graph.is_directed():
        into, out = _sorted_lists(nodes, target, source, length), _sorted_lists(nodes, source, target, length)
    else:
        both = np.concatenate([source, target]), np.concatenate([target, source]), np.tile(length, 2)
        into = out = _sorted_lists(nodes, *both)
        # The work that a node's edges share is worth most at the busier end.
        degree = np.diff(out.start)
        source, target = np.where(degree[source] < degree[target], (target, source), (source, target))
    order = np.argsort(source, kind="stable")
    source, target = source[order], target[order]
    sizes = (np.diff(into.start)[source].astype(np.int64) + 1) * (np.diff(out.start)[target] + 1)
    if sizes.max() > LARGEST_PROBLEM:
        raise ValueError(
            f"edge {edges[order[sizes.argmax()]]} needs a transport problem of {sizes.max():,} costs; "
            f"the limit is {LARGEST_PROBLEM:,}"
        )
    kappa = np.empty(len(edges))
    with progress(len(edges), "edge") as bar:
        if length.min() == length.max():
            found = _in_tasks(
                lambda span: hops.curve(into, out, float(alpha), source[span], target[span]),
                sizes,
                threads,
                bar,
            )
        else:
            measures = spread(into, float(alpha), published), spread(out, float(alpha), published)
            found = _weighted((into, out), measures, source, target, threads, bar)
    kappa[order] = finished(found)
    return dict(zip(edges, kappa.tolist(), strict=True))


def _read(graph: nx.Graph, weight: str | None) -> tuple[list, np.ndarray, np.ndarray, np.ndarray]:
    """The edges other than loops, with the numbers of their ends and their lengths."""
    if not isinstance(graph, nx.Graph):
        raise ValueError(f"expected a NetworkX graph, not a {type(graph).__name__}")
    if graph.is_multigraph():
        for u, v in graph.edges():
            if u != v and graph.number_of_edges(u, v) > 1:
                raise ValueError(f"edge {(u, v)} has parallel copies: merge them into one, with one length")
        graph = nx.DiGraph(graph) if graph.is_directed() else nx.Graph(graph)
    # Whole adjacency dictionaries are several times faster to read than graph.edges.
    adjacency = dict(graph.adjacency())
    labels = np.fromiter(adjacency, object, len(adjacency))
    index = dict(zip(adjacency, itertools.count()))
    source = np.repeat(np.arange(len(index)), np.fromiter(map(len, adjacency.values()), int, len(index)))
    target = np.fromiter(map(index.__getitem__, itertools.chain(*adjacency.values())), int, len(source))
    keep = source != target if graph.is_directed() else source < target
    source, target = source[keep], target[keep]
    edges = list(zip(labels[source].tolist(), labels[target].tolist(), strict=True))
    if weight is None:
        return edges, source, target, np.ones(len(edges))
    attributes = itertools.chain(*[neighbours.values() for neighbours in adjacency.values()])
    values = [data.get(weight, 1.0) for data in itertools.compress(attributes, keep.tolist())]
    if all(issubclass(kind, numbers.Real) for kind in set(map(type, values))):
        length = np.array(values, np.float64)
    else:
        length = np.array([value if isinstance(value, numbers.Real) else np.nan for value in values], float)
    for e in np.flatnonzero(~((length >= SHORTEST) & (length <= 1 / SHORTEST)))[:1]:
        raise ValueError(
            f"edge {edges[e]} has {weight}={values[e]!r}: a length must be a positive number, "
            f"from {SHORTEST:g} to {1 / SHORTEST:g}"
        )
    return edges, source, target, length


def _sorted_lists(nodes: int, owner: np.ndarray, other: np.ndarray, length: np.ndarray) -> Lists:
    """Each owner's neighbours in increasing order: two passes of a counting sort."""
    start, owner, length = by_node(nodes, other.astype(np.uint32), owner.astype(np.uint32), length)
    return by_node(nodes, owner, np.repeat(np.arange(nodes, dtype=np.uint32), np.diff(start)), length)


def _spans(sizes: np.ndarray, limit: float) -> list[slice]:
    """Cut a list of edges into runs whose sizes sum to about ``limit``."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit)) + 1
    return [slice(*ends) for ends in itertools.pairwise([0, *cuts, len(sizes)])]


def _in_tasks(work: Callable[[slice], np.ndarray], sizes: np.ndarray, threads: int, bar: tqdm) -> np.ndarray:
    """Run ``work`` on runs of edges and join the results."""
    pieces = []
    for piece in in_threads(work, _spans(sizes, max(_TASK, sizes.sum() / (16 * threads))), threads):
        pieces.append(piece)
        bar.update(len(piece))
    return np.concatenate(pieces)


def _weighted(
    graph: tuple[Lists, Lists],
    measures: tuple[Lists, Lists],
    source: np.ndarray,
    target: np.ndarray,
    threads: int,
    bar: tqdm,
) -> np.ndarray:
    """The curvature of edges sorted by source, from the table of distances or from batches."""
    nodes = len(graph[0].start) - 1
    sizes = np.diff(measures[0].start)[source].astype(np.int64) * np.diff(measures[1].start)[target] + 1
    parts = threads if sizes.sum() > _TASK / 10 else 1
    table = nodes**2 <= min(DISTANCES, 2 * sizes.sum())

    def batch(span: slice) -> np.ndarray:
        tails, heads = source[span], target[span]
        if table:
            offset, distances = np.empty(0, np.int64), np.empty(nodes**2)
            fill, given = weighted.fill_table, (distances, graph[1])
        else:
            offset = np.concatenate([[0], np.cumsum(sizes[span])])
            distances, first = np.empty(offset[-1]), np.searchsorted(tails, np.arange(nodes + 1))
            fill, given = weighted.fill_batch, (distances, offset, first, heads, graph, measures)  # type: ignore[assignment]
        list(in_threads(lambda part: fill(*given, part, parts), range(parts), threads))
        return _in_tasks(
            lambda run: weighted.curve(distances, offset[run.start :], *measures, tails[run], heads[run]),
            10 * sizes[span],
            threads,
            bar,
        )

    return np.concatenate([batch(span) for span in _spans(sizes, np.inf if table else DISTANCES)])
