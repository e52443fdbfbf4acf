"""OpenBLAS calls C's `exit(1)` when an allocation fails, which no Python exception handler sees."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def override_native_exit(status: int, message: str) -> Iterator[None]:
    """If native code calls `exit` during the block, print `message` and exit with `status` instead.

    It needs glibc, which can remove an exit handler again. Elsewhere it does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    encoded_message, is_active = f"{message}\n".encode(), True

    def handle_exit(_: object) -> None:
        if is_active:
            try:
                os.write(2, encoded_message)
            finally:
                os._exit(status)

    libc, handler = ctypes.CDLL(None), ctypes.CFUNCTYPE(None, ctypes.c_void_p)(handle_exit)
    # The last argument is an arbitrary address, by which `__cxa_finalize` selects handlers to run and remove.
    libc["__cxa_atexit"](handler, None, handler)
    try:
        yield
    finally:
        is_active = False
        libc["__cxa_finalize"](handler)
