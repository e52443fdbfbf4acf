"""Mutated input yields a result or a `CosegError`, within limits on memory and CPU time."""

import multiprocessing
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

import psutil
import pytest

import coseg
from tests.fuzz import targets

MAX_MEMORY_BYTES = 2e9
MAX_CPU_SECONDS = 60
"""Per case. It detects a hang, and allows time for JIT compilation."""
CASE_COUNTS = {
    "images": 100,
    "masks": 200,
    "scribbles": 200,
    "trimaps": 50,
    "class_lists": 200,
    "grammars": 200,
    "coco": 300,
    "labelme": 300,
    "transforms": 60,
    "texture_models": 80,
    "scene_models": 60,
    "databases": 40,
    "caches": 20,
    "editor_requests": 100,
}


def serve_cases(pipe):
    """In the child process, reply to each target name and seed with `read`, `rejected` or a traceback."""
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    with ExitStack() as stack:
        root, cases = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for name, seed in iter(pipe.recv, None):
            if name not in cases:
                (root / name).mkdir()
                cases[name] = getattr(targets, f"fuzz_{name}")(root / name, stack)
            try:
                cases[name](Random(f"{name} {seed}"))
                pipe.send("read")
            except coseg.CosegError:
                pipe.send("rejected")
            except Exception:
                pipe.send(traceback.format_exc(-4))


@pytest.fixture(scope="module")
def run_case():
    def run_case(name, seed):
        pipe.send((name, seed))
        start_seconds = monitor.cpu_times().user
        while not pipe.poll(0.01):
            is_hung = monitor.cpu_times().user - start_seconds > MAX_CPU_SECONDS
            if is_hung or monitor.memory_info().rss > MAX_MEMORY_BYTES:
                child.kill()
                pytest.fail(f"Case {seed} of {name} took too much {'time' if is_hung else 'memory'}.")
        return pipe.recv()

    context = multiprocessing.get_context("spawn")
    pipe, child_pipe = context.Pipe()
    child = context.Process(target=serve_cases, args=[child_pipe], daemon=True)
    child.start()
    child_pipe.close()
    monitor = psutil.Process(child.pid)
    yield run_case
    pipe.send(None)
    child.join()


@pytest.mark.parametrize("name", CASE_COUNTS)
def test_mutated_input_is_read_or_rejected(run_case, name, case_multiplier):
    outcomes = {seed: run_case(name, seed) for seed in range(CASE_COUNTS[name] * case_multiplier)}
    counts = Counter(outcomes.values())
    failures = {outcome: seed for seed, outcome in outcomes.items() if outcome not in ("read", "rejected")}
    if failures:
        pytest.fail("\n".join(f"Case {seed}: {failure}" for failure, seed in failures.items()), pytrace=False)
    assert counts["read"]
    assert bool(counts["rejected"]) == (name not in ("caches", "editor_requests"))
