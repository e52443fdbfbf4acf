"""Sending the work on each image to a Dask cluster."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from coseg.core.errors import CosegError, InputError, OptionError
from coseg.core.executor import TASKS_PER_THREAD, limit_native_threads, map_in_order
from coseg.core.text import escape_unprintable
from coseg.core.version import __version__

try:
    import cloudpickle
    import distributed
    from distributed.comm import CommClosedError
except ImportError as error:
    raise OptionError("scheduler", 'needs Dask. Install it with: pip install "coseg[dask]"') from error

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 30
"""A worker may still be starting."""
_RESUME_HINT = "Finished work is kept: run the same command to resume."


class DaskExecutor:
    """Replaces `ThreadExecutor`. Dask reassigns the tasks of a worker that dies."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], initializer: Callable[[], None]
    ) -> Iterator[Result]:
        """Each worker process calls `initializer` once. If it raises, so does every item on that worker."""

        def submit(item: Item) -> Any:
            return _MonitoredFuture(self._client.submit(_run_task, shared, item, pure=False))

        try:
            # A task, unlike scattered data, can be made again when the workers that held it have died.
            shared = self._client.submit(
                pickle.loads, cloudpickle.dumps(_InitializedTask(work, initializer)), pure=False
            )
            yield from map_in_order(
                submit, items, TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values()))
            )
        except distributed.KilledWorker as error:
            raise CosegError(f"Workers keep dying, perhaps for lack of memory. {_RESUME_HINT}") from error
        except Exception as error:
            # A lost connection surfaces as a cancelled task, a closed client or a closed socket.
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise CosegError(f"The Dask scheduler was lost. {_RESUME_HINT}") from error


class _InitializedTask[Item, Result]:
    """A worker unpickles one copy, which its threads share."""

    def __init__(self, work: Callable[[Item], Result], initializer: Callable[[], None]) -> None:
        self._work, self._initializer = work, initializer
        self._lock = threading.Lock()
        self._initialization: Future[None] = Future()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._work, self._initializer)

    def __call__(self, item: Item) -> Result:
        with self._lock:
            if not self._initialization.done():
                try:
                    self._initialization.set_result(self._initializer())
                except Exception as error:
                    self._initialization.set_exception(error)
        self._initialization.result()
        return self._work(item)


class _MonitoredFuture:
    """A future that raises when no worker is left. Dask's own would wait indefinitely."""

    def __init__(self, future: Any) -> None:
        self._future = future

    def result(self) -> Any:
        # Even a finished task must be done again if its worker dies before the result is fetched.
        while self._future.status != "error":
            with suppress(TimeoutError):
                return self._future.result(_WORKER_TIMEOUT_SECONDS)
            if not _has_workers(self._future.client):
                raise CosegError(f"The Dask scheduler has no workers left. {_RESUME_HINT}")
        return self._future.result()


@contextmanager
def connect_scheduler(address: str, image_path: Path | None) -> Iterator[DaskExecutor]:
    """Check that there are workers, with this version of coseg, and that they can see one of the images."""
    with _create_client(address) as client:
        if not _has_workers(client):
            raise InputError(
                "The Dask scheduler has no workers. Start one with `dask worker "
                f"{escape_unprintable(address)}`."
            )
        for worker, report in client.run(
            _inspect_worker, image_path and str(image_path), on_error="return"
        ).items():
            if isinstance(report, Exception) or report[0] != __version__:
                raise InputError(f"The worker at {worker} needs coseg {__version__} installed.")
            if not report[1]:
                raise InputError(
                    f"The worker at {worker} cannot see {escape_unprintable(image_path)}. "
                    "Every worker needs the images at the same path."
                )
        yield DaskExecutor(client)


def _create_client(address: str) -> Any:
    """Connect in a thread: Dask's timeout misses a port that never replies, such as its dashboard's."""
    client_future: Future[Any] = Future()

    def open_client() -> None:
        try:
            client_future.set_result(
                distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            )
        except Exception as error:
            client_future.set_exception(error)

    threading.Thread(target=open_client, name="coseg-dask", daemon=True).start()
    try:
        return client_future.result(2 * _CONNECT_TIMEOUT_SECONDS)
    except Exception as error:  # A bad address, or missing TLS settings, surface as many types.
        cause = escape_unprintable(error) or "it does not reply"
        raise InputError(
            f"No Dask scheduler answers at {escape_unprintable(address)} ({cause}). "
            "Start one with `dask scheduler`, and give its own address, not its dashboard's."
        ) from error


def _has_workers(client: Any) -> bool:
    with suppress(TimeoutError):
        client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        return True
    return False


def _inspect_worker(image_path: str | None) -> tuple[str, bool]:
    """The path comes as text, since a Windows worker could not even unpickle a POSIX one."""
    return __version__, image_path is None or Path(image_path).exists()


@cache
def _limit_threads_permanently() -> ExitStack:
    """A local run restores the thread counts when it ends, but a worker does not know when that is."""
    stack = ExitStack()
    stack.enter_context(limit_native_threads())
    return stack


def _run_task[Item, Result](work: Callable[[Item], Result], item: Item) -> Result:
    _limit_threads_permanently()
    return work(item)
