"""How the hot loops run: compiled, without the interpreter lock, on threads."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

_compile: Any = functools.partial(numba.njit, cache=True, nogil=True, error_model="numpy")
kernel: Any = _compile()
# For code that allocates nothing: without reference counts, passing a tuple of arrays is free.
inner: Any = _compile(_nrt=False, forceinline=True)
# For a helper of such code that returns a slice, which only its caller may make.
pasted: Any = _compile(inline="always")

# Casts for compiled code. An unsigned index spares the test for a negative one.
U: Any = np.uint64
signed: Any = np.int64


@register_jitable
def aligned(size: int) -> np.ndarray:
    """Room for floats that starts on a cache line."""
    room = np.empty(size + 16, np.float32)
    start = -signed(room.ctypes.data) % 64 // 4
    return room[start : start + size]


def thread_count(threads: int | None) -> int:
    """``threads`` itself, checked, or the number of cores that this process may use."""
    if threads is None:
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return threads


def in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> Iterator[Result]:
    """``map(function, tasks)`` on several threads. An interrupt cancels the tasks that have not begun."""
    if threads == 1 or len(tasks) <= 1:
        yield from map(function, tasks)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(function, tasks)


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(None))


def shared_out[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Like :func:`in_threads`, for tasks so brief that starting a thread for them would cost as much.

    The threads are kept. Each gets a run of at least two tasks, and the caller takes the first run itself.
    """
    threads = max(1, min(thread_count(None), len(tasks) // 2))
    runs = [tasks[len(tasks) * i // threads : len(tasks) * (i + 1) // threads] for i in range(threads)]
    others = _helpers().map(lambda run: list(map(function, run)), runs[1:])
    return [*map(function, runs[0]), *itertools.chain.from_iterable(others)]
