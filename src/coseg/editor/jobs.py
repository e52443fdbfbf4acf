"""Long operations that run in a background thread, one at a time."""

import logging
import threading
import uuid
from collections.abc import Callable
from typing import Any

from coseg.core.errors import BusyError
from coseg.core.progress import ProgressCallback
from coseg.editor.errors import EXPECTED_ERRORS, format_error

JobFunction = Callable[[ProgressCallback], dict[str, Any]]
"""Returns the JSON fields to add to the finished job's status."""


class _JobCancelledError(Exception):
    pass


class JobRunner:
    def __init__(self) -> None:
        self.status: dict[str, Any] | None = None
        """The latest job, as JSON for the page. Its `state` is running, done, failed or cancelled."""
        self._thread: threading.Thread | None = None
        self._cancelled, self._lock = threading.Event(), threading.Lock()

    def start_job(self, name: str, function: JobFunction) -> None:
        with self._lock:
            if self.status and self.status["state"] == "running":
                raise BusyError(f"Wait for the {self.status['kind']} to finish, or cancel it.")
            self._cancelled.clear()
            self.status = {"id": uuid.uuid4().hex, "kind": name, "state": "running"}
            self._thread = threading.Thread(target=self._run_job, args=[function], name="coseg-job")
            self._thread.start()

    def cancel_job(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self.cancel_job()
        if self._thread:
            self._thread.join()

    def _run_job(self, function: JobFunction) -> None:
        try:
            self._update_status(state="done", **function(self._report_progress))
        except _JobCancelledError:
            self._update_status(state="cancelled")
        except Exception as error:
            if not isinstance(error, EXPECTED_ERRORS):
                logging.getLogger(__name__).exception("A job failed.")
            self._update_status(state="failed", error=format_error(error))

    def _report_progress(self, stage: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise _JobCancelledError
        self._update_status(stage=stage, done=done, total=total)

    def _update_status(self, **fields: Any) -> None:
        # Replaced, not mutated, because request threads read it without the lock.
        self.status = {**(self.status or {}), **fields}
