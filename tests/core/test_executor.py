import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from coseg.core.executor import MAX_PIXELS_IN_FLIGHT, create_executor, limit_native_threads, map_in_order

LATE_BLAS_SCRIPT = """
import cv2, json, threadpoolctl
from coseg.core.executor import limit_native_threads

def get_counts():
    return [info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas"]

threadpoolctl.threadpool_limits(3, "blas")
before = get_counts()
with limit_native_threads():
    import scipy.linalg
    during = get_counts()
print(json.dumps([before, during, get_counts()]))
"""


@pytest.mark.parametrize(
    ("pixel_count", "expected"), [(1, 32), (MAX_PIXELS_IN_FLIGHT // 3, 3), (MAX_PIXELS_IN_FLIGHT * 2, 1)]
)
def test_pending_tasks_are_bounded_by_count_and_pixels(pixel_count, expected):
    futures = []

    def submit_item(item):
        futures.append(Future())
        futures[-1].set_result(item)
        return futures[-1]

    results = map_in_order(submit_item, range(200), 32, lambda _: pixel_count)
    assert max(len(futures) - index for index in results) == expected


def test_executor_preserves_order():
    with create_executor(8) as executor:
        assert list(executor.map(str, range(200))) == list(map(str, range(200)))


def get_thread_counts():
    blas_counts = {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}
    return {cv2.getNumThreads(), *blas_counts}


@pytest.fixture
def initial_counts():
    opencv_count = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with threadpool_limits(2, "blas"):
        yield get_thread_counts()
    cv2.setNumThreads(opencv_count)


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_overlapping_limits_restore_counts_after_last_exit(initial_counts, exit_order):
    environment = dict(os.environ)
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        runs = [(thread, limit_native_threads()) for thread in (first_thread, second_thread)]
        for thread, limit in runs:
            thread.submit(limit.__enter__).result()
        counts = [get_thread_counts()]
        for thread, limit in (runs[index] for index in exit_order):
            thread.submit(limit.__exit__, None, None, None).result()
            counts.append(get_thread_counts())
    assert initial_counts != {1}
    assert counts == [{1}, {1}, initial_counts]
    assert os.environ == environment


def test_exception_restores_counts(initial_counts):
    with pytest.raises(KeyError), limit_native_threads():
        raise KeyError
    assert get_thread_counts() == initial_counts


def test_blas_that_loads_under_limit_is_limited_then_released():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", LATE_BLAS_SCRIPT], env=environment)
    before, during, after = json.loads(output)
    if len(during) == len(before):
        pytest.skip("SciPy has no separate BLAS on this platform")
    assert (set(during), set(after)) == ({1}, {3})
