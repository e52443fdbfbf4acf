"""The CPU time of max-flow on the graphs of default runs, compared with PyMaxflow."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np

import coseg
from benchmarks.datasets.layout import (
    list_paths,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import time_call
from coseg.core.types import FloatArray, Mask
from coseg.solvers.maxflow import NEIGHBOR_OFFSETS, GridCut

_IMAGES_PER_GROUP = 4

TIMES = define_table(
    "Time per graph",
    "The graphs are those that default runs solve on four images of each group. Times are for one core, "
    "from zero flow, and include graph construction. A further solve of the same graph reuses the flow.",
    "Dataset",
    Column("Graphs", "count"),
    *define_columns("CPU ms", "coseg", "PyMaxflow"),
    Column("Speedup", "ratio"),
    Column("Maximum relative difference in flow", "ppm"),
    Column("Further solve", "CPU ms"),
)


def _record_graphs(context: Context, group: Path) -> list[tuple[FloatArray, list[FloatArray]]]:
    """Return the edge weights of each graph that a run solves, with the unary terms of each solve."""
    graphs: dict[GridCut, tuple[FloatArray, list[FloatArray]]] = {}
    initialize, solve = GridCut.__init__, GridCut.solve

    def record_edges(solver: GridCut, edges: FloatArray) -> None:
        graphs[solver] = edges.copy(), []
        initialize(solver, edges)

    def record_unary(solver: GridCut, unary: FloatArray) -> Mask:
        graphs[solver][1].append(unary.copy())
        return solve(solver, unary)

    with mock.patch.multiple(GridCut, __init__=record_edges, solve=record_unary):
        coseg.run(list_paths(group)[:_IMAGES_PER_GROUP], context.create_directory())
    return [(edges, unaries) for edges, unaries in graphs.values() if unaries]


def _solve_with_coseg(edges: FloatArray, unary: FloatArray) -> GridCut:
    solver = GridCut(edges)
    solver.solve(unary)
    return solver


def _solve_with_pymaxflow(edges: FloatArray, unary: FloatArray) -> float:
    import maxflow

    graph = maxflow.Graph[float](unary.size, edges.size)
    nodes = graph.add_grid_nodes(unary.shape)
    for weights, (dy, dx) in zip(edges, NEIGHBOR_OFFSETS, strict=False):
        structure = np.zeros((3, 3))
        structure[1 + dy, 1 + dx] = 1
        graph.add_grid_edges(nodes, weights, structure, symmetric=True)
    graph.add_grid_tedges(nodes, unary.clip(0, 1e9), -unary.clip(-1e9, 0))
    flow = graph.maxflow()
    graph.get_grid_segments(nodes)
    return flow


def run_benchmark(context: Context) -> Iterator[Row]:
    _solve_with_pymaxflow(np.ones((2, 2, 2), np.float32), np.ones((2, 2), np.float32))  # Excludes the import.
    for dataset in ("icoseg", "pascal"):
        durations, further_durations, differences = [], [], []
        for group in context.list_groups(dataset):
            for edges, (unary, *further_unaries) in _record_graphs(context, group):
                solver, _, seconds = time_call(_solve_with_coseg, edges, unary)
                flow, _, baseline_seconds = time_call(_solve_with_pymaxflow, edges, unary)
                durations.append([seconds, baseline_seconds])
                differences.append(abs(solver.flow - flow) / max(flow, 1))
                further_durations += [time_call(solver.solve, terms).cpu_seconds for terms in further_unaries]
        mean_ms, baseline_ms = 1000 * np.mean(durations, axis=0)
        further_ms = 1000 * fmean(further_durations) if further_durations else None
        yield TIMES.create_row(
            dataset,
            len(durations),
            mean_ms,
            baseline_ms,
            baseline_ms / mean_ms,
            1e6 * max(differences),
            further_ms,
        )
