"""The time and memory of a process, and the time of a call."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import psutil

_MEMORY_SAMPLE_SECONDS = 0.005


class ProcessUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


class TimedCall[Result](NamedTuple):
    result: Result
    seconds: float
    cpu_seconds: float


def _get_children_cpu_seconds() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def measure_process(command: Sequence[object], **environment: str) -> ProcessUsage:
    """Run `command` with additional `environment` variables, and sample its resident memory."""
    arguments, peak_bytes = list(map(str, command)), 0
    start, cpu_start = time.perf_counter(), _get_children_cpu_seconds()
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL, env=os.environ | environment)
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(_MEMORY_SAMPLE_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return ProcessUsage(
        time.perf_counter() - start, _get_children_cpu_seconds() - cpu_start, peak_bytes / 1e6
    )


def measure_command(*arguments: object, **environment: str) -> ProcessUsage:
    """Measure a `coseg` process, from start-up to exit."""
    return measure_process([sys.executable, "-m", "coseg", *arguments], **environment)


def time_call[Result](
    function: Callable[..., Result], /, *arguments: Any, **options: Any
) -> TimedCall[Result]:
    start, cpu_start = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return TimedCall(result, time.perf_counter() - start, time.process_time() - cpu_start)
