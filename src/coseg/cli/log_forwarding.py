"""Showing the library's log messages, such as those about downloads and compilation on a first run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[str], None]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record.getMessage())


@contextmanager
def forward_log_messages(callback: Callable[[str], None]) -> Iterator[None]:
    logger, handler = logging.getLogger("coseg"), _CallbackHandler(callback)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
