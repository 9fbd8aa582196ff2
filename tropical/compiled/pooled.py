"""A 3×3 convolution, a ReLU and a 2×2 max pooling as one step, for a CPU.

Forwards, Winograd's F(2×2, 3×3) gives the four rivals of a pooling window with 16 products in place of 36,
and only the winner is written. Backwards, only winners above 0 pass a gradient, so at most a quarter of a
convolution's work is left. A *tile* is the 4×4 patch of the input that one pooling window sees.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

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
from tropical.compiled.runtime import U, aligned, inner, kernel, shared_out

# Tiles that are multiplied together, and the most images and pixels in a task.
_TILES, _IMAGES, _PIXELS = 6, 12, 2**14


def suits(shape: Sequence[int]) -> bool:
    """Whether to use it for weights of this shape. Larger ones overflow the cache, and the gain is lost."""
    return tuple(shape[:2]) == (3, 3) and shape[3] % 32 == 0 and shape[2] * shape[3] <= 2**14


def forward(x: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pooled output for images (n, rows, columns, channels) without padding, and who won each window."""
    shape = len(x), x.shape[1] // 2 - 1, x.shape[2] // 2 - 1, len(bias)
    out = aligned(math.prod(shape)).reshape(shape)
    winners = np.zeros((*shape[:3], 4 * math.ceil(len(bias) / 64)), np.int64)
    x, spread, bias = _readable(x), _spread(_readable(weights)), _readable(bias)
    _each(lambda part: _forward(x[part], spread, bias, out[part], winners[part]), x)
    return out, winners


def input_gradient(slope: np.ndarray, winners: np.ndarray, weights: np.ndarray, shape: Any) -> np.ndarray:
    """The gradient in images of this shape, from the ``slope`` in the pooled output."""
    channels, filters = weights.shape[2:]
    out, rows = aligned(math.prod(map(int, shape))).reshape(shape), _rows(channels, filters)
    filled = np.zeros((3, len(rows) * SINGLES, filters), np.float32)
    filled[:, : 3 * channels] = weights.reshape(3, -1, filters)
    rows[:] = filled.reshape(3, -1, SINGLES, filters).transpose(1, 3, 0, 2)
    slope, winners = _readable(slope), _readable(winners)
    _each(lambda part: _to_images(slope[part], winners[part], rows, out[part]), out)
    return out


def weight_gradients(slope: np.ndarray, winners: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients in the weights and in the bias."""
    slope, winners, x = map(_readable, (slope, winners, x))
    channels, filters = x.shape[3], slope.shape[3]

    def task(part: slice) -> tuple[np.ndarray, np.ndarray]:
        rows, bias = _rows(channels, filters), np.zeros(filters, np.float32)
        _to_weights(slope[part], winners[part], x[part], rows, bias)
        return rows, bias

    rows, bias = (functools.reduce(np.add, parts) for parts in zip(*_each(task, x), strict=True))
    rows = rows.transpose(2, 0, 3, 1).reshape(3, -1, filters)
    return rows[:, : 3 * channels].reshape(3, 3, channels, filters), bias


def _each(task: Callable[[slice], Any], images: np.ndarray) -> list[Any]:
    """Run a task on parts of a batch, which do not depend on the number of threads. So no sum does."""
    size = min(_IMAGES, math.ceil(_PIXELS / (images.shape[1] * images.shape[2])))
    parts = [slice(i, i + size) for i in range(0, max(len(images), 1), size)]
    return shared_out(task, parts)


def _readable(array: np.ndarray) -> np.ndarray:
    """A contiguous view that is read-only. Numba would compile a second time for a writeable one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@register_jitable
def _whole(size: int) -> int:
    return -(-size // SINGLES) * SINGLES


def _rows(channels: int, filters: int) -> np.ndarray:
    """Zeros for filters, laid out as (vectors in a row, filters, rows, lanes)."""
    rows = aligned(3 * _whole(3 * channels) * filters).reshape(-1, filters, 3, SINGLES)
    rows[:] = 0
    return rows


@inner
def _mix(d: Any) -> Any:
    """Winograd's transform of four inputs."""
    return subtract(d[0], d[2]), add(d[1], d[2]), subtract(d[2], d[1]), subtract(d[1], d[3])


@inner
def _stretch(g: Any) -> Any:
    """Winograd's transform of three weights."""
    ends, half, zero = add(g[0], g[2]), full(np.float32(0.5)), full(np.float32(0))
    return g[0], add_product(zero, half, add(ends, g[1])), add_product(zero, half, subtract(ends, g[1])), g[2]


@kernel
def _spread(weights: np.ndarray) -> np.ndarray:
    """The transformed filters, as (16, channels, filters). A BLAS call would leave its threads spinning."""
    step = weights[0, 0].size
    spread = aligned(16 * step)
    for at in range(0, step, SINGLES):
        a, b = _stretch(_three(weights, at, 3 * step)), _stretch(_three(weights, at + step, 3 * step))
        c = _stretch(_three(weights, at + 2 * step, 3 * step))
        for k in range(4):
            put(spread, at + 4 * k * step, step, _stretch((a[k], b[k], c[k])))
    return spread


@inner
def _unmix(m: Any) -> Any:
    """Two outputs from four products."""
    return add(add(m[0], m[1]), m[2]), subtract(subtract(m[1], m[2]), m[3])


@inner
def _transform(
    x: np.ndarray, at: int, row: int, channels: int, mixed: np.ndarray, to: int, step: int
) -> None:
    a, b = _mix(four(x, at, row)), _mix(four(x, at + channels, row))
    c, d = _mix(four(x, at + 2 * channels, row)), _mix(four(x, at + 3 * channels, row))
    for k in range(4):
        put(mixed, to + 4 * k * step, step, _mix((a[k], b[k], c[k], d[k])))


@inner
def _grow(sums: Any, value: float, weights: Any) -> Any:
    return add_product(sums[0], full(value), weights[0]), add_product(sums[1], full(value), weights[1])


@inner
def _multiply(
    mixed: np.ndarray, at: int, step: int, channels: int, spread: np.ndarray, start: int, filters: int
) -> Any:
    """Six tiles times two vectors of filters. The twelve sums stay in registers."""
    a = b = c = d = e = f = full(np.float32(0)), full(np.float32(0))
    for k in range(channels):
        weights, i = (load(spread, start + k * filters), load(spread, start + k * filters + SINGLES)), at + k
        a, b = _grow(a, mixed[U(i)], weights), _grow(b, mixed[U(i + step)], weights)
        c, d = _grow(c, mixed[U(i + 2 * step)], weights), _grow(d, mixed[U(i + 3 * step)], weights)
        e, f = _grow(e, mixed[U(i + 4 * step)], weights), _grow(f, mixed[U(i + 5 * step)], weights)
    return a, b, c, d, e, f


@inner
def _pool(products: np.ndarray, at: int, step: int, bias: Any) -> Any:
    """A window's output, and for each rival the lanes in which it wins above 0. The first of equals wins."""
    a, b = _unmix(four(products, at, step)), _unmix(four(products, at + 4 * step, step))
    c, d = _unmix(four(products, at + 8 * step, step)), _unmix(four(products, at + 12 * step, step))
    left, right = _unmix((a[0], b[0], c[0], d[0])), _unmix((a[1], b[1], c[1], d[1]))
    high, low = below(left[0], right[0]), below(left[1], right[1])
    upper, lower = where(high, right[0], left[0]), where(low, right[1], left[1])
    down, zero = below(upper, lower), full(np.float32(0))
    best = add(where(down, lower, upper), bias)
    up, down = below(zero, best) & ~down, below(zero, best) & down
    return where(below(best, zero), zero, best), (up & ~high, up & high, down & ~low, down & low)


@kernel
def _forward(
    x: np.ndarray, spread: np.ndarray, bias: np.ndarray, out: np.ndarray, winners: np.ndarray
) -> None:
    (n, height, width, channels), (_, down, across, filters) = x.shape, out.shape
    source, step, pair = _source(x), _whole(channels), 2 * SINGLES
    mixed, products, bits = aligned(16 * _TILES * step), aligned(16 * _TILES * pair), winners.reshape(-1)
    mixed[:] = 0
    image = i = j = 0
    for first in range(0, n * down * across, _TILES):
        tiles = min(_TILES, n * down * across - first)
        for t in range(tiles):
            at = ((image * height + 2 * i) * width + 2 * j) * channels
            for c in range(0, channels, SINGLES):
                _transform(source, at + c, width * channels, channels, mixed, t * step + c, _TILES * step)
            j += 1
            if j == across:
                image, i, j = (image + 1, 0, 0) if i + 1 == down else (image, i + 1, 0)
        for group in range(0, filters, pair):
            for k in range(16):
                start = k * channels * filters + group
                sums = _multiply(mixed, k * _TILES * step, step, channels, spread, start, filters)
                for t in range(_TILES):
                    store(products, (t * 16 + k) * pair, sums[t][0])
                    store(products, (t * 16 + k) * pair + SINGLES, sums[t][1])
            for t in range(tiles):
                for half in range(0, pair, SINGLES):
                    f = group + half
                    best, masks = _pool(products, t * 16 * pair + half, pair, load(bias, f))
                    store(out, (first + t) * filters + f, best)
                    for k in range(4):
                        bits[U((first + t) * winners.shape[3] + f // 64 * 4 + k)] |= masks[k] << f % 64


@register_jitable
def _source(x: np.ndarray) -> np.ndarray:
    """The images in one row, with spare entries if a vector could reach past the last."""
    flat = x.reshape(-1)
    return np.concatenate((flat, np.zeros(SINGLES, np.float32))) if x.shape[3] % SINGLES else flat


@inner
def _three(array: np.ndarray, at: int, step: int) -> Any:
    return load(array, at), load(array, at + step), load(array, at + 2 * step)


@inner
def _add_three(sums: Any, factor: float, rows: Any) -> Any:
    return (
        add_product(sums[0], full(factor), rows[0]),
        add_product(sums[1], full(factor), rows[1]),
        add_product(sums[2], full(factor), rows[2]),
    )


@inner
def _pass_back(
    slope: np.ndarray,
    winners: np.ndarray,
    image: np.ndarray,
    start: int,
    row: int,
    channels: int,
    rows: np.ndarray,
    bias: np.ndarray | None,
) -> None:
    """Let each winner in one image add its filter to its patch, or given a bias, its patch to its filter.

    In a narrow image, the spare lanes of a patch's row overlap the next row, which is written after it.
    """
    for i in range(slope.shape[0]):
        for j in range(slope.shape[1]):
            for mask in range(winners.shape[2]):
                if not winners[i, j, mask]:
                    continue
                corner = start + (2 * i + (mask >> 1 & 1)) * row + (2 * j + (mask & 1)) * channels
                for v in range(len(rows)):
                    bits, at = winners[i, j, mask], corner + v * SINGLES
                    patch = _three(image, at, row)
                    while bits:
                        f = mask // 4 * 64 + first_bit(bits)
                        bits &= bits - 1
                        own, factor = 3 * (v * slope.shape[2] + f) * SINGLES, slope[i, j, U(f)]
                        if bias is not None:
                            bias[U(f)] += np.float32(0) if v else factor
                            put(rows, own, SINGLES, _add_three(_three(rows, own, SINGLES), factor, patch))
                        else:
                            patch = _add_three(patch, factor, _three(rows, own, SINGLES))
                    if bias is None:
                        put(image, at, row, patch)


@kernel
def _to_images(slope: np.ndarray, winners: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    n, height, width, channels = out.shape
    total = aligned(height * width * channels + SINGLES)
    for image in range(n):
        total[:] = 0
        _pass_back(slope[image], winners[image], total, 0, width * channels, channels, rows, None)
        flat = out[image].reshape(-1)
        for k in range(len(flat)):
            flat[k] = total[k]


@kernel
def _to_weights(
    slope: np.ndarray, winners: np.ndarray, x: np.ndarray, rows: np.ndarray, bias: np.ndarray
) -> None:
    (n, height, width, channels), source = x.shape, _source(x)
    for image in range(n):
        start = image * height * width * channels
        _pass_back(slope[image], winners[image], source, start, width * channels, channels, rows, bias)
