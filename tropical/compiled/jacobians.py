"""The ℓ1 and ℓ∞ norms of every unit's input gradient in a ReLU network, and their derivatives, for a CPU.

A Jacobian is never held whole. A *block* of three of its columns is pushed through the network at a time,
over only the positions that these three inputs reach. Bits mark the channels that are alive at a position,
so closed ReLUs and the losers of a pooling cost nothing. The derivatives come from pulling each block back.

All arrays of units share one order: layer, position, channel. The last layer's units are the logit gaps.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tropical.compiled.lanes import (
    SINGLES,
    add,
    add_product,
    below,
    first_bit,
    four,
    full,
    load,
    put,
    store,
    subtract,
    where,
)
from tropical.compiled.runtime import U, aligned, in_threads, inner, kernel, pasted, thread_count

# The columns in a block, the channels in a word of bits, and the images in a task.
_COLUMNS, _GROUP, _IMAGES = 3, 4 * SINGLES, 4
#: The entries that a row of units needs beyond its last.
SPARE = _GROUP
#: The rows of an image's table: each unit's value, its gradient's two norms, and where the ℓ∞ norm is taken.
VALUE, PEAK, TOTAL, COLUMN = range(4)


class Wiring(NamedTuple):
    """One layer: a ReLU and a max pooling of the layer before, if there is one, and then a convolution.

    ``pools[q]`` lists the earlier positions that compete for input position q, and ``windows[p]`` the input
    position under each tap of output position p. In both, -1 is padding.
    """

    pools: np.ndarray
    windows: np.ndarray
    channels: int
    filters: int


class _Plan(NamedTuple):
    """``uses`` inverts ``windows``. Block b reaches ``sources[first_source[b] : first_source[b + 1]]``."""

    pools: np.ndarray
    windows: np.ndarray
    uses: np.ndarray
    first_source: np.ndarray
    sources: np.ndarray
    first_target: np.ndarray
    targets: np.ndarray
    channels: int
    filters: int
    first_unit: int


class _Block(NamedTuple):
    """Values of shape (positions, columns, channels), and for each position the bits of the live channels."""

    values: np.ndarray
    bits: np.ndarray


class _Layer(NamedTuple):
    plan: _Plan
    weights: np.ndarray
    transposed: np.ndarray
    gradient: np.ndarray
    inputs: _Block
    outputs: _Block
    winners: np.ndarray


class Sweep:
    """The loops for one chain of layers. Its weights come as arrays of shape (taps, channels, filters)."""

    def __init__(self, chain: Sequence[Wiring]) -> None:
        flat = np.arange(len(chain[0].pools) * chain[0].channels)
        reach = sparse.csr_array((flat >= 0, (flat // _COLUMNS, flat // chain[0].channels)))
        self._plans, self.units, positions = list[_Plan](), 0, len(chain[0].pools)
        for pools, windows, channels, filters in chain:
            sources = reach @ _links(pools, positions)
            reach, positions = sources @ _links(windows, len(pools)), len(windows)
            uses, (position, tap) = np.full((len(pools), windows.shape[1]), -1), np.nonzero(windows >= 0)
            uses[windows[position, tap], tap] = position
            tables = pools, windows, uses, sources.indptr, sources.indices, reach.indptr, reach.indices
            arrays: Any = (np.array(table, np.int32, order="C") for table in tables)
            self._plans.append(_Plan._make([*arrays, channels, filters, self.units]))
            self.units += positions * filters

    def measure(self, weights: Sequence[np.ndarray], values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each image's table, of shape (4, units + ``SPARE``), from its units' values."""
        table = np.zeros((len(y), 4, self.units + SPARE), np.float32)
        table[:, VALUE, : self.units] = values
        self._each(weights, y, lambda layers, part: _sweep(layers, table[part], y[part], table[:0]))
        return table

    def gradients(
        self, weights: Sequence[np.ndarray], table: np.ndarray, y: np.ndarray, slopes: np.ndarray
    ) -> list[np.ndarray]:
        """The gradient in each layer's weights, given the ``slopes`` in the table's two norms."""
        parts = self._each(weights, y, lambda layers, i: _sweep(layers, table[i], y[i], slopes[i]))
        totals = (functools.reduce(np.add, gradients) for gradients in zip(*parts, strict=True))
        return [total[:, : w.shape[1], : w.shape[2]] for total, w in zip(totals, weights, strict=True)]

    def _each(self, weights: Sequence[np.ndarray], y: np.ndarray, task: Callable[..., None]) -> list[Any]:
        """Run a task on parts of a batch, which do not depend on the number of threads. So no sum does."""
        pairs = [(_padded(w), _padded(w.transpose(0, 2, 1))) for w in weights]

        def run(first: int) -> list[np.ndarray]:
            layers = tuple(_layer(plan, *pair) for plan, pair in zip(self._plans, pairs, strict=True))
            task(layers, slice(first, first + _IMAGES))
            return [layer.gradient for layer in layers]

        return list(in_threads(run, range(0, len(y), _IMAGES), thread_count(None)))


def _links(table: np.ndarray, positions: int) -> sparse.csr_array:
    """The matrix that leads from each of ``positions`` to the rows of the table that hold it."""
    rows, places = np.nonzero(table >= 0)
    return sparse.csr_array((rows >= 0, (table[rows, places], rows)), shape=(positions, len(table)))


def _zeros(*shape: int) -> np.ndarray:
    zeros = aligned(math.prod(shape)).reshape(shape)
    zeros[:] = 0
    return zeros


def _padded(weights: np.ndarray) -> np.ndarray:
    padded = _zeros(len(weights), *(math.ceil(size / _GROUP) * _GROUP for size in weights.shape[1:]))
    padded[:, : weights.shape[1], : weights.shape[2]] = weights
    return padded


def _layer(plan: _Plan, weights: np.ndarray, transposed: np.ndarray) -> _Layer:
    inputs, outputs = (
        _Block(_zeros(len(table), _COLUMNS, width), np.zeros((len(table), width // _GROUP), np.int64))
        for table, width in zip((plan.pools, plan.windows), weights.shape[1:], strict=True)
    )
    winners = np.zeros((*plan.pools.shape, inputs.bits.shape[1]), np.int64)
    return _Layer(plan, weights, transposed, _zeros(*weights.shape), inputs, outputs, winners)


@inner
def _zero() -> Any:
    return full(np.float32(0))


@inner
def _size(value: Any) -> Any:
    return where(below(value, _zero()), subtract(_zero(), value), value)


@inner
def _add_four(sums: Any, factor: float, rows: Any) -> Any:
    return (
        add_product(sums[0], full(factor), rows[0]),
        add_product(sums[1], full(factor), rows[1]),
        add_product(sums[2], full(factor), rows[2]),
        add_product(sums[3], full(factor), rows[3]),
    )


@pasted
def _reached(first: np.ndarray, positions: np.ndarray, block: int) -> np.ndarray:
    return positions[first[block] : first[block + 1]]


@inner
def _convolve(given: _Block, windows: np.ndarray, weights: np.ndarray, out: np.ndarray, p: int) -> None:
    """Fill position p of ``out`` from the live channels under its window. The sums stay in registers."""
    _, channels, width = weights.shape
    for group in range(0, width, _GROUP):
        a = b = c = _zero(), _zero(), _zero(), _zero()
        for tap in range(windows.shape[1]):
            q = windows[U(p), tap]
            for word in range(given.bits.shape[1] if q >= 0 else 0):
                bits = given.bits[U(q), word]
                while bits:
                    k = word * _GROUP + first_bit(bits)
                    bits &= bits - 1
                    row = four(weights, (tap * channels + k) * width + group, SINGLES)
                    a = _add_four(a, given.values[U(q), 0, U(k)], row)
                    b = _add_four(b, given.values[U(q), 1, U(k)], row)
                    c = _add_four(c, given.values[U(q), 2, U(k)], row)
        put(out, p * _COLUMNS * width + group, SINGLES, a)
        put(out, (p * _COLUMNS + 1) * width + group, SINGLES, b)
        put(out, (p * _COLUMNS + 2) * width + group, SINGLES, c)


@inner
def _credit(given: _Block, windows: np.ndarray, gradient: np.ndarray, slopes: np.ndarray, p: int) -> None:
    """Add to the weights' gradient what :func:`_convolve` owes it for the ``slopes`` at position p."""
    _, channels, width = gradient.shape
    for group in range(0, width, _GROUP):
        at = p * _COLUMNS * width + group
        a, b = four(slopes, at, SINGLES), four(slopes, at + width, SINGLES)
        c = four(slopes, at + 2 * width, SINGLES)
        for tap in range(windows.shape[1]):
            q = windows[U(p), tap]
            for word in range(given.bits.shape[1] if q >= 0 else 0):
                bits = given.bits[U(q), word]
                while bits:
                    k = word * _GROUP + first_bit(bits)
                    bits &= bits - 1
                    own = (tap * channels + k) * width + group
                    row = _add_four(four(gradient, own, SINGLES), given.values[U(q), 0, U(k)], a)
                    row = _add_four(row, given.values[U(q), 1, U(k)], b)
                    put(gradient, own, SINGLES, _add_four(row, given.values[U(q), 2, U(k)], c))


@inner
def _find_winners(layer: _Layer, first_unit: int, values: np.ndarray) -> None:
    """Mark the channels in which each rival of a pooling wins above 0. The first of equals wins."""
    pools, channels, winners = layer.plan.pools, layer.plan.channels, layer.winners
    for q in range(len(pools)):
        for f in range(0, channels, SINGLES):
            best, word, real = _zero(), f // _GROUP, (1 << min(SINGLES, channels - f)) - 1
            for k in range(pools.shape[1]):
                winners[q, k, word] &= ~(real << f % _GROUP)
                if pools[q, k] >= 0:
                    value = load(values, first_unit + pools[q, k] * channels + f)
                    more = below(best, value) & real
                    best = where(more, value, best)
                    for earlier in range(k):
                        winners[q, earlier, word] &= ~(more << f % _GROUP)
                    winners[q, k, word] |= more << f % _GROUP


@inner
def _route(before: _Block, layer: _Layer, q: int, backwards: bool) -> None:
    """Copy the winners' values to input position q, or add the slopes there to the winners'."""
    pools, inputs, width = layer.plan.pools, layer.inputs, before.values.shape[2]
    for k in range(pools.shape[1]):
        p = pools[U(q), k]
        for word in range(before.bits.shape[1] if p >= 0 else 0):
            bits = layer.winners[U(q), k, word] & before.bits[U(p), word]
            inputs.bits[U(q), word] |= bits
            for column in range(_COLUMNS if bits else 0):
                for f in range(0, _GROUP, SINGLES):
                    at = column * width + word * _GROUP + f
                    source, target = p * _COLUMNS * width + at, q * _COLUMNS * width + at
                    early, late = load(before.values, source), load(inputs.values, target)
                    if backwards:
                        store(before.values, source, where(bits >> f, add(early, late), early))
                    else:
                        store(inputs.values, target, where(bits >> f, early, late))


@inner
def _measure(layer: _Layer, p: int, block: int, table: np.ndarray) -> None:
    """Add a block's entries at position p to the norms."""
    values, row = layer.outputs.values, table.shape[1]
    for f in range(0, layer.plan.filters, SINGLES):
        at = layer.plan.first_unit + p * layer.plan.filters + f
        _, peak, total, place = four(table, at, row)
        for column in range(_COLUMNS):
            size = _size(load(values, (p * _COLUMNS + column) * values.shape[2] + f))
            more, here = below(peak, size), full(np.float32(block * _COLUMNS + column))
            peak, total, place = where(more, size, peak), add(total, size), where(more, here, place)
        put(table, at + PEAK * row, row, (peak, total, place))


@inner
def _differentiate(layer: _Layer, p: int, block: int, table: np.ndarray, slopes: np.ndarray) -> None:
    """Replace a block's entries at position p by the slopes that :func:`_measure` passes back to them."""
    values, row = layer.outputs.values, table.shape[1]
    for f in range(0, layer.plan.filters, SINGLES):
        at = layer.plan.first_unit + p * layer.plan.filters + f
        place, total = load(table, at + COLUMN * row), load(slopes, at + TOTAL * row)
        both = add(total, load(slopes, at + PEAK * row))
        for column in range(_COLUMNS):
            own = (p * _COLUMNS + column) * values.shape[2] + f
            entry, here = load(values, own), full(np.float32(block * _COLUMNS + column))
            slope = where(below(place, here) | below(here, place), total, both)
            negative = where(below(entry, _zero()), subtract(_zero(), slope), _zero())
            store(values, own, where(below(_zero(), entry), slope, negative))


@inner
def _mark_nonzero(block: _Block, p: int) -> None:
    width = block.values.shape[2]
    for word in range(block.bits.shape[1]):
        bits = 0
        for column in range(_COLUMNS):
            for f in range(0, _GROUP, SINGLES):
                entry = load(block.values, (p * _COLUMNS + column) * width + word * _GROUP + f)
                bits |= below(_zero(), _size(entry)) << f
        block.bits[U(p), word] = bits


@inner
def _start(layer: _Layer, block: int, value: float) -> None:
    """Write a block of the identity matrix, or with 0, wipe it."""
    channels = layer.plan.channels
    for i in range(block * _COLUMNS, min((block + 1) * _COLUMNS, len(layer.plan.pools) * channels)):
        q, k = divmod(i, channels)
        layer.inputs.values[q, i % _COLUMNS, k] = value
        layer.inputs.bits[q, k // _GROUP] |= 1 << k % _GROUP


@inner
def _push(layers: tuple[_Layer, ...], block: int, label: int) -> None:
    for depth in range(len(layers)):
        layer = layers[depth]
        plan, outputs = layer.plan, layer.outputs
        if depth:
            for q in _reached(plan.first_source, plan.sources, block):
                _route(layers[depth - 1].outputs, layer, q, False)
        for p in _reached(plan.first_target, plan.targets, block):
            _convolve(layer.inputs, plan.windows, layer.weights, outputs.values, p)
            for word in range(outputs.bits.shape[1]):
                outputs.bits[p, word] = -1
            for column in range(_COLUMNS if depth + 1 == len(layers) else 0):
                own = outputs.values[p, column, label]
                for k in range(plan.filters):
                    outputs.values[p, column, k] -= own


@inner
def _pull(layers: tuple[_Layer, ...], block: int, label: int, table: np.ndarray, slopes: np.ndarray) -> None:
    for depth in range(len(layers) - 1, -1, -1):
        layer = layers[depth]
        plan, outputs = layer.plan, layer.outputs
        targets, last = _reached(plan.first_target, plan.targets, block), depth + 1 == len(layers)
        for p in targets:
            _differentiate(layer, p, block, table, slopes)
            for column in range(_COLUMNS if last else 0):
                outputs.values[p, column, label] -= outputs.values[p, column].sum()
        if not last:
            after = layers[depth + 1]
            for q in _reached(after.plan.first_source, after.plan.sources, block):
                _convolve(after.outputs, after.plan.uses, after.transposed, after.inputs.values, q)
                _route(outputs, after, q, True)
        for p in targets:
            _mark_nonzero(outputs, p)
            _credit(layer.inputs, plan.windows, layer.gradient, outputs.values, p)


@inner
def _visit(layers: tuple[_Layer, ...], table: np.ndarray, y: np.ndarray, slopes: np.ndarray) -> None:
    for image in range(len(y)):
        for depth in range(1, len(layers)):
            _find_winners(layers[depth], layers[depth - 1].plan.first_unit, table[image, VALUE])
        for block in range(len(layers[0].plan.first_source) - 1):
            _start(layers[0], block, 1.0)
            _push(layers, block, y[image])
            if len(slopes):
                _pull(layers, block, y[image], table[image], slopes[image])
            _start(layers[0], block, 0.0)
            for depth in range(len(layers)):
                layer = layers[depth]
                for q in _reached(layer.plan.first_source, layer.plan.sources, block):
                    for word in range(layer.inputs.bits.shape[1]):
                        layer.inputs.bits[q, word] = 0
                for p in _reached(layer.plan.first_target, layer.plan.targets, block):
                    if not len(slopes):
                        _measure(layer, p, block, table[image])
                    for word in range(layer.outputs.bits.shape[1]):
                        layer.outputs.bits[p, word] = 0


@kernel
def _sweep(layers: tuple[_Layer, ...], table: np.ndarray, y: np.ndarray, slopes: np.ndarray) -> None:
    """Fill in the table's norms, or given their slopes, add up the weights' gradients."""
    _visit(layers, table, y, slopes)
