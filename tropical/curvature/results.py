"""The curvature of one input's neural data graph, and the ways to look at it."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import networkx as nx
import numpy as np

from tropical.compiled.runtime import in_threads
from tropical.curvature import layered
from tropical.curvature.datagraph import activate
from tropical.curvature.measures import Lists
from tropical.curvature.transport import finished

if TYPE_CHECKING:
    from tropical.curvature.unrolling import Unrolled

#: The area under a distribution function of curvature is taken from here to 1.
AUC_FLOOR = -50.0


class Edges(NamedTuple):
    """The edges of a neural data graph, as parallel arrays in the order of its curvatures."""

    #: The level that an edge enters. The input is level 0.
    level: np.ndarray
    #: The flat index of its source, in the level below.
    source: np.ndarray
    #: The flat index of its target.
    target: np.ndarray
    #: Its length.
    length: np.ndarray


class Bottleneck(NamedTuple):
    """One edge of negative curvature."""

    #: The name of the layer that it belongs to.
    layer: str
    #: Its source, as (row, column, channel) or (unit,) in the level below.
    source: tuple[int, ...]
    #: Its target, as an index into the layer's output.
    target: tuple[int, ...]
    #: Its index in the layer's kernel, or None in a pooling layer.
    weight: tuple[int, ...] | None
    #: Its length.
    length: float
    #: Its curvature.
    curvature: float


@dataclasses.dataclass(frozen=True)
class DataGraph:
    """The recipe for one input's graph. Following it again costs one forward pass."""

    unrolled: Unrolled
    x: np.ndarray
    by_flow: bool

    def build(self) -> tuple[Lists, np.ndarray]:
        """The edges into each node, and each node's activation."""
        return activate(self.unrolled.wiring, self.x.astype(np.float64), self.by_flow)

    def curvatures(self, published: bool, threads: int = 1) -> np.ndarray:
        """The curvature of each edge."""
        into, levels = self.build()[0], self.unrolled.wiring.levels
        kappa, no_slope = np.empty(len(into.node)), np.empty(0)

        def share(part: int) -> None:
            layered.curve(into, levels, published, part, threads, kappa, no_slope)

        list(in_threads(share, range(threads), threads))
        return finished(kappa)


def totals(kappa: np.ndarray) -> tuple[int, float, int]:
    """The number of edges, that number times their AUC, and how many are negative. They add across graphs."""
    area = len(kappa) - float(np.maximum(kappa, AUC_FLOOR).sum())
    return len(kappa), area, int(np.count_nonzero(kappa < layered.NEGATIVE))


def edges_of(unrolled: Unrolled, into: Lists) -> Edges:
    """Lists of sources as flat arrays, numbered within their levels."""
    level, target = unrolled.locate(np.repeat(np.arange(len(into.start) - 1), np.diff(into.start)))
    return Edges(level, into.node - unrolled.wiring.levels[level - 1], target, into.value)


def as_networkx(
    unrolled: Unrolled, edges: Edges, activation: np.ndarray | None, **extra: np.ndarray
) -> nx.DiGraph:
    """A graph with nodes (level, flat index), whose edges hold their length as ``weight``, and ``extra``."""
    graph = nx.DiGraph()
    for number, level in enumerate(unrolled.levels):
        graph.add_nodes_from(((number, unit) for unit in range(np.prod(level.shape))), layer=level.name)
    if activation is not None:
        nx.set_node_attributes(graph, dict(zip(graph, activation.tolist(), strict=True)), "activation")
    names, columns = ("weight", *extra), (column.tolist() for column in (*edges, *extra.values()))
    graph.add_edges_from(
        ((level - 1, source), (level, target), dict(zip(names, values, strict=True)))
        for level, source, target, *values in zip(*columns, strict=True)
    )
    return graph


class NeuralCurvature:
    """The curvature of every edge in the neural data graph of one input.

    It describes the model as it was when :func:`neural_ricci` ran.

    Attributes
    ----------
    auc : float
        The area under the empirical distribution function of the curvatures on [-50, 1], which is
        1 - mean(max(κ, -50)). More means more bottlenecks. NaN if the graph has no edges.
    negative : float
        The share of edges with negative curvature. NaN if the graph has no edges.
    size : int
        The number of edges.
    """

    def __init__(self, graph: DataGraph, published: bool, threads: int = 1) -> None:
        self._graph, self._published = graph, published
        kappa = graph.curvatures(published, threads)
        self._kept: np.ndarray | None = kappa
        self.size, area, negative = totals(kappa)
        self.auc, self.negative = (area / self.size, negative / self.size) if self.size else (np.nan, np.nan)

    def __repr__(self) -> str:
        return f"NeuralCurvature(size={self.size}, auc={self.auc:.4g}, negative={self.negative:.3g})"

    def release(self) -> None:
        """Free the memory of :attr:`curvatures`, which will be computed again whenever they are needed."""
        self._kept = None

    @property
    def curvatures(self) -> np.ndarray:
        """The curvature of each edge, ordered by level, then target, then source."""
        return self._graph.curvatures(self._published) if self._kept is None else self._kept

    @property
    def edges(self) -> Edges:
        """The ends and the length of each edge."""
        return edges_of(self._graph.unrolled, self._graph.build()[0])

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of the levels, ``"input"`` and then the dense, convolutional and pooling layers."""
        return tuple(level.name for level in self._graph.unrolled.levels)

    def by_layer(self) -> dict[str, np.ndarray]:
        """The curvatures of the edges that enter each layer."""
        cuts = np.searchsorted(self.edges.level, np.arange(2, len(self.layers)))
        return dict(zip(self.layers[1:], np.split(self.curvatures, cuts), strict=False))

    def on_weights(self, layer: str) -> np.ndarray:
        """An array like the layer's kernel: the mean curvature of each weight's edges, or NaN if none."""
        levels = self._graph.unrolled.levels
        kernels = {level.name: level.kernel for level in levels if level.kernel is not None}
        if layer not in kernels:
            raise ValueError(
                f"the graph has no layer '{layer}' with weights: choose from {', '.join(kernels)}"
            )
        number, edges = self.layers.index(layer), self.edges
        inside = edges.level == number
        index = levels[number].weight_index(edges.source[inside], edges.target[inside])
        total, count = np.zeros((2, *kernels[layer].shape))
        np.add.at(total, index, self.curvatures[inside])
        np.add.at(count, index, 1)
        return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)

    def on_input(self) -> np.ndarray:
        """An array like the input that shows which pixels feed the bottlenecks.

        Each edge hands max(-κ, 0) to its source. Each node hands what it has to its own sources, in
        proportion to their contributions. What reaches a node that only its bias keeps on stays there.
        """
        (into, activation), first = self._graph.build(), self._graph.unrolled.wiring.levels
        target = np.repeat(np.arange(first[-1]), np.diff(into.start))
        flow = (1.0 if self._graph.by_flow else np.abs(activation[into.node])) / into.value
        share = flow / np.bincount(target, flow)[target]
        own, blame = np.maximum(-self.curvatures, 0), np.zeros(first[-1])
        for level in range(len(first) - 2, 0, -1):
            span = slice(into.start[first[level]], into.start[first[level + 1]])
            np.add.at(blame, into.node[span], own[span] + share[span] * blame[target[span]])
        return blame[: first[1]].reshape(self._graph.unrolled.levels[0].shape)

    def bottlenecks(self, count: int = 10) -> list[Bottleneck]:
        """The edges of most negative curvature, worst first: at most ``count`` of them."""
        if count < 0:
            raise ValueError(f"count must not be negative, but it is {count}")
        kappa, edges, levels = self.curvatures, self.edges, self._graph.unrolled.levels
        worst = np.argpartition(kappa, count)[:count] if count < len(kappa) else np.arange(len(kappa))
        worst = worst[np.lexsort((worst, kappa[worst]))]
        found = []
        for e in worst[kappa[worst] < layered.NEGATIVE]:
            below, level = levels[edges.level[e] - 1], levels[edges.level[e]]
            source, target = edges.source[e], edges.target[e]
            ends = np.unravel_index(source, below.shape), np.unravel_index(target, level.shape)
            weight = None if level.kernel is None else _plain(level.weight_index(source, target))
            length, curvature = float(edges.length[e]), float(kappa[e])
            found.append(Bottleneck(level.name, _plain(ends[0]), _plain(ends[1]), weight, length, curvature))
        return found

    def to_networkx(self) -> nx.DiGraph:
        """The graph of :func:`neural_data_graph`, with a ``curvature`` on each edge."""
        unrolled, (into, activation) = self._graph.unrolled, self._graph.build()
        return as_networkx(unrolled, edges_of(unrolled, into), activation, curvature=self.curvatures)


def _plain(index: tuple) -> tuple[int, ...]:
    return tuple(map(int, index))
