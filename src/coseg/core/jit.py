"""Just-in-time compilation of hot loops."""

import logging
import os
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from coseg.core.kernel_cache import KernelCache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, cache the machine code on disk, and release the GIL while it runs."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = KernelCache(function)  # Equivalent to `cache=True`, with our cache class.
    return cast(Function, dispatcher)


class _CompilationNotifier(event.Listener):  # type: ignore[misc]
    """Logs the first compilation. Numba emits the event only for a kernel that is not in its disk cache."""

    _has_logged = False

    def on_start(self, start_event: Any) -> None:
        dispatcher = start_event.data["dispatcher"]
        if not self._has_logged and dispatcher.py_func.__module__.startswith("coseg."):
            self._has_logged = True
            logging.getLogger(__name__).info(
                "Compiling for this machine. This happens once."
                if os.access(dispatcher.stats.cache_path, os.W_OK)
                else "Compiling for this machine. Set NUMBA_CACHE_DIR to keep the kernels between runs."
            )

    def on_end(self, _: object) -> None:
        """Required by the abstract base class."""


event.register("numba:compile", _CompilationNotifier())
