"""Curvature straight from its definition, on NetworkX and POT: slow, short and easy to check."""

from collections.abc import Hashable

import networkx as nx
import numpy as np
from scipy.special import logsumexp, softmax

from tropical.curvature.measures import UNDERFLOW, is_published
from tropical.geometry.transport import pot

__all__ = ["edge_curvature", "neighbour_measure", "transport_plan"]


def neighbour_measure(
    graph: nx.Graph,
    node: Hashable,
    *,
    alpha: float = 0.5,
    weight: str | None = "weight",
    measure: str = "exact",
) -> dict[Hashable, float]:
    """The mass that ``node`` keeps, and spreads over its successors as exp(-length²)."""
    lengths = {s: data.get(weight, 1) for s, data in graph[node].items() if s != node}
    if not lengths:
        return {node: 1.0}
    exponents = -np.square(list(lengths.values()), dtype=float)
    if is_published(measure) and logsumexp(exponents) <= np.log(UNDERFLOW):
        exponents[:] = 0
    masses = (1 - alpha) * softmax(exponents)
    return {node: alpha} | dict(zip(lengths, masses.tolist(), strict=True))


def transport_plan(
    graph: nx.Graph,
    u: Hashable,
    v: Hashable,
    *,
    alpha: float = 0.5,
    weight: str | None = "weight",
    measure: str = "exact",
) -> list[tuple[Hashable, Hashable, float, float]]:
    """A cheapest way to move m_u onto m_v, as rows of (from, to, mass, distance)."""
    backwards = graph.reverse(copy=False) if graph.is_directed() else graph
    m_u = neighbour_measure(backwards, u, alpha=alpha, weight=weight, measure=measure)
    m_v = neighbour_measure(graph, v, alpha=alpha, weight=weight, measure=measure)
    reach = [nx.single_source_dijkstra_path_length(graph, p, weight=weight) for p in m_u]
    cost = np.array([[distance[s] for s in m_v] for distance in reach], dtype=float)
    plan = pot().emd(list(m_u.values()), list(m_v.values()), cost)
    tails, heads = list(m_u), list(m_v)
    return [(tails[i], heads[j], plan[i, j], cost[i, j]) for i, j in np.argwhere(plan)]


def edge_curvature(
    graph: nx.Graph,
    u: Hashable,
    v: Hashable,
    *,
    alpha: float = 0.5,
    weight: str | None = "weight",
    measure: str = "exact",
) -> float:
    """κ(u, v) = 1 - W1(m_u, m_v) / d(u, v). The options are those of ``ollivier_ricci``."""
    plan = transport_plan(graph, u, v, alpha=alpha, weight=weight, measure=measure)
    wasserstein = sum(mass * distance for _, _, mass, distance in plan)
    return float(1 - wasserstein / nx.dijkstra_path_length(graph, u, v, weight=weight))
