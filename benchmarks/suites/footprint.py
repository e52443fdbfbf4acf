"""Start-up time, the overhead of the first run, peak memory and installed size."""

import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from statistics import median

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import coseg
from benchmarks.datasets.layout import (
    list_paths,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import ProcessUsage, measure_command, measure_process

_REPEAT_COUNT = 7

FOOTPRINT = define_table(
    "Footprint",
    "Start-up is the median of 7 processes. The first run after installation also compiles kernels and "
    "builds graphs. Peak memory is for iCoseg's largest group, of 41 images. The installed size includes "
    "dependencies and excludes weights.",
    *define_columns("s", "`coseg --help`", "Python alone"),
    Column("First-run overhead", "s", 1),
    *define_columns("MB", "Peak memory", "Installed size"),
)


def _compute_installed_bytes() -> int:
    paths = set(Path(coseg.__file__).parent.rglob("*"))
    pending_names, visited_names = ["coseg"], set()
    while pending_names:
        name = canonicalize_name(pending_names.pop())
        if name not in visited_names:
            visited_names.add(name)
            distribution = metadata.distribution(name)
            paths.update(Path(file.locate()) for file in distribution.files or ())
            for requirement in map(Requirement, distribution.requires or ()):
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    pending_names.append(requirement.name)
    return sum(path.stat().st_size for path in paths if path.is_file())


def run_benchmark(context: Context) -> Iterator[Row]:
    group = max(context.list_all_groups("icoseg"), key=lambda group: len(list_paths(group)))

    def measure_run(**environment: str) -> ProcessUsage:
        return measure_command("run", group, "-o", context.create_directory(), "--quiet", **environment)

    measure_run()  # Excludes the download of the weights.
    empty_caches = {name: str(context.create_directory()) for name in ("NUMBA_CACHE_DIR", "COSEG_CACHE")}
    cold_run, warm_run = measure_run(**empty_caches), measure_run(**empty_caches)
    yield FOOTPRINT.create_row(
        median(measure_command("--help").seconds for _ in range(_REPEAT_COUNT)),
        median(measure_process([sys.executable, "-c", "pass"]).seconds for _ in range(_REPEAT_COUNT)),
        cold_run.seconds - warm_run.seconds,
        measure_run().peak_megabytes,
        _compute_installed_bytes() / 1e6,
    )
