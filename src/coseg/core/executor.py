"""Processing images in parallel, with bounded memory and single-threaded native libraries."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, lru_cache
from typing import Any

from coseg.core.errors import OptionError

MAX_PIXELS_IN_FLIGHT = 110_000_000
"""About 1 GB, at 9 bytes per pixel. A larger image is processed alone."""
TASKS_PER_THREAD = 4
_MAX_DEFAULT_WORKERS = 16
_OPENBLAS_VARIABLE = "OPENBLAS_NUM_THREADS"


class ThreadExecutor:
    """A thread pool, by default with one thread per core. Decoders, networks and kernels release the GIL."""

    def __init__(self, count: int | None = None) -> None:
        if count is not None and count < 1:
            raise OptionError("workers", f"must be at least 1, not {count}.")
        self._requested_count = count

    @cached_property
    def _thread_count(self) -> int:
        import cv2

        return self._requested_count or min(cv2.getNumberOfCPUs(), _MAX_DEFAULT_WORKERS)

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        count_pixels: Callable[[Item], int] = lambda _: 0,
    ) -> Iterator[Result]:
        """Yield `function(item)` in the order of `items`, with the bounds of `map_in_order`."""
        pool = ThreadPoolExecutor(self._thread_count, thread_name_prefix="coseg")
        max_pending = TASKS_PER_THREAD * self._thread_count
        try:
            yield from map_in_order(
                lambda item: pool.submit(function, item), items, max_pending, count_pixels
            )
        finally:
            pool.shutdown(cancel_futures=True)


def map_in_order[Item, Result](
    submit: Callable[[Item], Future[Result]],
    items: Iterable[Item],
    max_pending: int,
    count_pixels: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Result]:
    """Yield results in order, with at most `max_pending` tasks and `MAX_PIXELS_IN_FLIGHT` pixels pending."""
    pending: deque[tuple[Future[Result], int]] = deque()
    for item in items:
        pixel_count = count_pixels(item)
        while pending and (
            len(pending) >= max_pending
            or pixel_count + sum(count for _, count in pending) > MAX_PIXELS_IN_FLIGHT
        ):
            yield pending.popleft()[0].result()
        pending.append((submit(item), pixel_count))
    while pending:
        yield pending.popleft()[0].result()


class _SharedThreadLimit:
    """A reference-counted context for a process-wide thread limit."""

    def __init__(self, create_limit: Callable[[], AbstractContextManager[None]]) -> None:
        self._create_limit = create_limit
        self._lock, self._holder_count, self._exit_stack = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._exit_stack.enter_context(self._create_limit())
            self._holder_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._exit_stack.close()


@contextmanager
def _limit_opencv_pool() -> Iterator[None]:
    import cv2

    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_count)


@contextmanager
def _limit_blas_pools() -> Iterator[None]:
    environment_value = os.environ.get(_OPENBLAS_VARIABLE)
    previous_counts = _replace_blas_counts({}, default_count=1)
    # A library that loads later, as SciPy's own OpenBLAS does, reads its thread count from the environment.
    os.environ[_OPENBLAS_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_OPENBLAS_VARIABLE, None)
        if environment_value is not None:
            os.environ[_OPENBLAS_VARIABLE] = environment_value
        # Such a library has no previous count, so it gets that of the others.
        _replace_blas_counts(
            previous_counts, max(previous_counts.values(), default=os.process_cpu_count() or 1)
        )


_opencv_limit = _SharedThreadLimit(_limit_opencv_pool)
_blas_limit = _SharedThreadLimit(_limit_blas_pools)


@lru_cache(maxsize=1)
def _scan_thread_pools(module_count: int) -> Any:
    """A scan takes milliseconds. Libraries load through imports, so `module_count` invalidates the cache."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _replace_blas_counts(counts: Mapping[str, int], default_count: int) -> dict[str, int]:
    """Set the thread count of each process-wide BLAS pool by library path, and return the previous counts."""
    from threadpoolctl import OpenBLASController

    libraries = _scan_thread_pools(len(sys.modules)).select(threading_layer="pthreads").lib_controllers
    previous_counts = {library.filepath: library.num_threads for library in libraries}
    # threadpoolctl makes the first thread that sets a count its owner, and ignores all other threads.
    OpenBLASController.clear_controlling_thread(force=True)
    for library in libraries:
        library.set_num_threads(counts.get(library.filepath, default_count))
    OpenBLASController.clear_controlling_thread()
    return previous_counts


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread.

    Contexts in different threads may overlap and exit in any order; the last one restores the process-wide
    counts.
    """
    # These libraries keep a count per calling thread, so each context sets and restores its own.
    per_thread = _scan_thread_pools(len(sys.modules)).select(
        user_api="openmp", internal_api="mkl", threading_layer="openmp"
    )
    with _blas_limit, per_thread.limit(limits=1):
        yield


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP and OpenCV to one thread.

    Their thread pools would compete with the workers, and would make floating-point sums, and therefore
    masks, depend on the core count.
    """
    with _opencv_limit, limit_blas_threads():
        yield


@contextmanager
def create_executor(count: int | None = None) -> Iterator[ThreadExecutor]:
    with limit_native_threads():
        yield ThreadExecutor(count)
