"""Run benchmarks, print their tables, and write each one's results to benchmarks/results/NAME.json."""

import argparse
import sys
import tempfile
import traceback
from contextlib import nullcontext
from pathlib import Path

from benchmarks.harness.context import Context
from benchmarks.harness.network_cache import cache_network_outputs
from benchmarks.harness.results import collect_provenance, write_results
from benchmarks.harness.tables import format_table, serialize_tables
from benchmarks.registry import BENCHMARKS


def run_benchmark(name: str, data_directory: Path, limit: int | None, cache_directory: Path | None) -> None:
    """Run the benchmark `name`. Its results are written unless `limit` is set."""
    benchmark, provenance = BENCHMARKS[name], collect_provenance(name)
    cache = (
        cache_network_outputs(cache_directory)
        if cache_directory and not benchmark.is_timed
        else nullcontext()
    )
    with cache, tempfile.TemporaryDirectory() as scratch_directory:
        tables = serialize_tables(benchmark.run(Context(data_directory, Path(scratch_directory), limit)))
    for table in tables:
        print(f"{table['title']}\n\n{format_table(table)}\n", flush=True)
    if limit is None:
        print(f"Wrote {write_results(name, provenance, tables)}\n", flush=True)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the directory of the datasets")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; all by default")
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help="a trial on the first N groups or images, which writes no results",
    )
    parser.add_argument(
        "--cache", type=Path, metavar="DIRECTORY", help="cache network outputs; timed benchmarks ignore it"
    )
    arguments = parser.parse_args(argv)
    if unknown_names := sorted(set(arguments.names) - BENCHMARKS.keys()):
        parser.error(f"unknown benchmark {', '.join(unknown_names)}; choose from {', '.join(BENCHMARKS)}")
    if not arguments.data.is_dir():
        parser.error(f"DATA must be a directory, not {arguments.data}")
    if arguments.limit is not None and arguments.limit < 1:
        parser.error(f"--limit must be at least 1, not {arguments.limit}")

    failed_names = []
    for name in arguments.names or BENCHMARKS:
        print(f"## {name}{f' (trial, --limit {arguments.limit})' if arguments.limit else ''}\n", flush=True)
        try:
            run_benchmark(name, arguments.data.resolve(), arguments.limit, arguments.cache)
        except Exception:  # A full run takes hours, so one failure must not cancel the other benchmarks.
            traceback.print_exc()
            failed_names.append(name)
    if failed_names:
        print(f"Failed: {', '.join(failed_names)}", file=sys.stderr)
    return int(bool(failed_names))


if __name__ == "__main__":
    sys.exit(main())
