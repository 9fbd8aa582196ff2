"""The neural graph, the neural data graph and neural Ricci curvature of a Keras model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from tropical.compiled.runtime import in_threads, thread_count
from tropical.curvature.measures import Lists, is_published
from tropical.curvature.results import DataGraph, NeuralCurvature, as_networkx, edges_of
from tropical.progress import progress

if TYPE_CHECKING:
    from tropical.curvature.unrolling import Unrolled

LENGTHS = ("weight", "flow")
#: The most curvatures that one call keeps in memory: 256 MB. Later results compute theirs when asked.
KEPT = 2**25
# A task covers about this many connections, so that small networks hand out many images at a time.
_TASK = 500_000


def neural_graph(model: Any) -> nx.DiGraph:
    """The network as a graph, before it sees any input.

    The nodes are those of :func:`neural_data_graph`. Each connection with a weight w other than 0 is an edge,
    which holds w as ``parameter`` and the length 1 / abs(w) as ``weight``. In max pooling w is 1.
    """
    unrolled = _unroll(model)
    start, node, parameter = unrolled.wiring.into
    live = parameter != 0  # Batch normalisation may have multiplied a unit's weights by 0.
    into = Lists(np.concatenate([[0], np.cumsum(live)])[start], node[live], 1 / np.abs(parameter[live]))
    return as_networkx(unrolled, edges_of(unrolled, into), None, parameter=parameter[live])


def neural_data_graph(model: Any, image: Any, lengths: str = "weight") -> nx.DiGraph:
    r"""The edges that carry one input through the network, with the lengths of Algorithm 1.

    For a node j whose sources have activations :math:`a_i`, let :math:`S_j = \sum_i w_{ij} a_i` and
    :math:`P_j = \sum_i \max(w_{ij} a_i, 0)`. The edge (i, j) exists if :math:`w_{ij} a_i > 0` and
    :math:`S_j > 0`. Its weight becomes :math:`\hat w_{ij} = w_{ij} S_j / P_j`, which keeps the sum.

    Parameters
    ----------
    model
        A Keras model that ``tropical.network.read`` can read.
    image
        One input, with no batch axis.
    lengths
        ``"weight"`` for :math:`1 / |\hat w_{ij}|`, or ``"flow"`` for :math:`1 / (\hat w_{ij} a_i)`.

    Notes
    -----
    In the NetworkX ``DiGraph`` that is returned, a node is (level, flat index), where the input is level 0.
    It holds its ``layer`` name and its ``activation``. An edge holds its length as ``weight``.
    """
    by_flow, unrolled = _by_flow(lengths), _unroll(model)
    image = np.asarray(image)
    batch = image if image.shape == (1, *unrolled.levels[0].shape) else image[None]
    into, activation = DataGraph(unrolled, _inputs(model, batch)[0], by_flow).build()
    return as_networkx(unrolled, edges_of(unrolled, into), activation)


def neural_ricci(
    model: Any, x: Any, lengths: str = "weight", measure: str = "exact", *, threads: int | None = None
) -> list[NeuralCurvature]:
    """The exact Ollivier-Ricci curvature, with no idleness, of each input's neural data graph.

    Parameters
    ----------
    model
        A Keras model that ``tropical.network.read`` can read.
    x
        A batch of inputs.
    lengths
        ``"weight"`` or ``"flow"``, as in :func:`neural_data_graph`.
    measure
        ``"exact"`` or ``"published"``, as in :func:`ollivier_ricci`.
    threads
        How many threads to use. The default is one for each core.

    Returns
    -------
    list[NeuralCurvature]
        One result for each input. Together they hold at most 256 MB of curvatures; beyond that, a result
        keeps its summary figures and computes its curvatures again when they are read.
    """
    by_flow, published, threads = _by_flow(lengths), is_published(measure), thread_count(threads)
    unrolled = _unroll(model)
    rows = _inputs(model, x).copy()
    worth = len(unrolled.wiring.into.node) / _TASK
    # Threads take whole images, unless there are too few to go round and each is worth sharing.
    outer, inner = (1, threads) if len(rows) < threads and worth > 0.1 else (threads, 1)
    step = max(1, int(min(1 / max(worth, 1e-2), len(rows) / (8 * threads))))

    def task(first: int) -> list[NeuralCurvature]:
        graphs = (DataGraph(unrolled, row, by_flow) for row in rows[first : first + step])
        return [NeuralCurvature(graph, published, inner) for graph in graphs]

    results, kept = [], 0
    with progress(len(rows), "image") as bar:
        for finished in in_threads(task, range(0, len(rows), step), outer):
            for result in finished:
                kept += result.size
                if kept > KEPT:
                    result.release()
            results += finished
            bar.update(len(finished))
    return results


def _by_flow(lengths: str) -> bool:
    if lengths not in LENGTHS:
        raise ValueError(f"unknown lengths {lengths!r}: choose weight or flow")
    return lengths == "flow"


# The two imports below load Keras, which the curvature of a plain graph has no use for.
def _unroll(model: Any) -> Unrolled:
    from tropical import network
    from tropical.curvature.unrolling import unroll

    return unroll(network.read(model))


def _inputs(model: Any, x: Any) -> np.ndarray:
    from tropical.curvature.unrolling import inputs

    return inputs(model, x)
